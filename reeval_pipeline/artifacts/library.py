"""Finding the skills, subagents and slash commands that a trace names: the project's, the user's or a plugin's."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from reeval_pipeline.config.fields import absolute
from reeval_pipeline.records.evals import ArtifactType, Origin

BUILT_IN_AGENTS = frozenset({"general-purpose", "claude", "Explore", "Plan", "statusline-setup", "fork"})
SKILL_FOLDERS = ("skills", "src/skills", ".claude/skills")
AGENT_FOLDERS = (".claude/agents", "agents")
COMMAND_FOLDER = ".claude/commands"
_SAFE_NAME = re.compile(r"(?!\.+$)[^/\\\0]{1,200}")


class Place(NamedTuple):
    path: Path
    root: Path
    origin: Origin
    type: ArtifactType
    project: Path | None = None

    @property
    def stays_inside(self) -> bool:
        """A link that leaves its root could name any file on this machine, which would then be sent to a judge."""
        return self.path.resolve().is_relative_to(self.root.resolve())


@dataclass
class Library:
    """The user's folder. Its recursive searches are made once, however many traces ask."""

    user: Path

    @classmethod
    def of_user(cls) -> "Library":
        return cls(absolute(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"))

    def places(self, kind: ArtifactType, reference: str, project: Path | None, root: Path | None) -> list[Place]:
        """Where a reference could be, best first."""
        plugin, _, name = reference.partition(":") if ":" in reference else ("", "", reference)
        if not all(_SAFE_NAME.fullmatch(part) for part in reference.split(":")):
            return []
        projects = [(folder, root or folder) for folder in dict.fromkeys((project, root)) if folder]
        if kind == "agent":
            own = list(self._own("agent", projects, AGENT_FOLDERS, "agents", f"{name}.md"))
            from_plugins = self._in_plugins("agent", f"{name}.md", plugin, "agents")
            return [*from_plugins, *own] if plugin else [*own, *from_plugins]
        skills = [] if plugin else list(self._own("skill", projects, SKILL_FOLDERS, "skills", f"{name}/SKILL.md"))
        skills += self._in_plugins("skill", f"{name}/SKILL.md", plugin)
        file = f"{reference.replace(':', '/')}.md"
        own = list(self._own("slash-command", projects, [COMMAND_FOLDER], "commands", file))
        if plugin:
            commands = [*self._in_plugins("slash-command", f"{name}.md", plugin, "commands"), *own]
        else:
            nested = ((place, path) for place in own for path in sorted(place.path.parent.rglob("*.md")))
            commands = own + [at._replace(path=path) for at, path in nested if path.name == file and path != at.path]
        # The skill tool can load a command too.
        return (
            [*skills, *(place._replace(type="skill") for place in commands)] if kind == "skill" else commands + skills
        )

    def _own(
        self,
        kind: ArtifactType,
        projects: list[tuple[Path, Path]],
        folders: tuple[str, ...] | list[str],
        user_folder: str,
        file: str,
    ) -> Iterator[Place]:
        for project, root in projects:
            yield from (Place(project / folder / file, root, "project", kind, project) for folder in folders)
        yield Place(self.user / user_folder / file, self.user, "user", kind)

    def _in_plugins(self, kind: ArtifactType, file: str, *segments: str) -> list[Place]:
        plugins = self.user / "plugins"
        return [
            Place(path, self.user, "plugin", kind)
            for path in self._plugin_files.get(file, ())
            if set(filter(None, segments)) <= set(path.relative_to(plugins).parts[:-1])
        ]

    @cached_property
    def _plugin_files(self) -> dict[str, list[Path]]:
        """Installed copies come before marketplaces' own, and the highest version first."""

        def rank(path: Path) -> tuple[bool, list[int], str]:
            version = re.search(r"/v?(\d+(?:\.\d+)+)[^/]*/", path.as_posix().removeprefix(self.user.as_posix()))
            return "marketplaces" not in path.parts, [*map(int, version[1].split("."))] if version else [], str(path)

        files = defaultdict(list)
        for parent, folders, names in os.walk(self.user / "plugins"):
            folders[:] = set(folders) - {".git", "node_modules"}
            for path in (Path(parent, name) for name in names if name.endswith(".md")):
                files[f"{path.parent.name}/SKILL.md" if path.name == "SKILL.md" else path.name].append(path)
        return {name: sorted(paths, key=rank, reverse=True) for name, paths in files.items()}
