"""Where each agent keeps its sessions. Files are known by their names, so that thousands cost little."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from reeval_pipeline.config.fields import absolute
from reeval_pipeline.errors import TraceError
from reeval_pipeline.traces import gemini
from reeval_pipeline.traces.claude.sidecars import is_sidecar
from reeval_pipeline.traces.codex import rollout

Value = TypeVar("Value")

# Claude Code shortens a longer folder name to this, and adds a hash.
_SLUG_CHARS = 200


def history_folders(project: Path | None) -> list[Path]:
    """The folders that may hold one project's sessions, or with None every project's."""
    return [*_claude_folders(project), *_codex_folders(), _gemini_folder()]


def history(project: Path | None) -> list[Path]:
    """The sessions that were started in a project's folder, or with None in any."""
    return sorted([*_claude(project), *_codex(project), *_gemini(project)])


def _spellings(project: Path) -> list[str]:
    return list(dict.fromkeys([str(project), str(project.resolve())]))


def _home(variable: str, default: str) -> Path:
    return absolute(os.environ.get(variable) or default)


def _claude_folders(project: Path | None) -> list[Path]:
    root = _home("CLAUDE_CONFIG_DIR", "~/.claude") / "projects"
    if project is None:
        return [root]
    slugs = dict.fromkeys(re.sub(r"[^A-Za-z0-9]", "-", path) for path in _spellings(project))
    return [
        folder
        for slug in slugs
        for folder in (root.glob(f"{slug[:_SLUG_CHARS]}*") if len(slug) > _SLUG_CHARS else [root / slug])
    ]


def _claude(project: Path | None) -> Iterator[Path]:
    for folder in _claude_folders(project):
        yield from (path for path in folder.glob("[!.]*.jsonl" if project else "*/[!.]*.jsonl") if not is_sidecar(path))


def _codex_folders() -> list[Path]:
    return [_home("CODEX_HOME", "~/.codex") / name for name in ("sessions", "archived_sessions")]


def _codex(project: Path | None) -> Iterator[Path]:
    wanted = _spellings(project) if project else None
    for folder in _codex_folders():
        for path in folder.rglob("rollout-*.jsonl*"):
            if path.suffix in (".jsonl", ".zst") and (not wanted or _peek(rollout.project_of, path) in wanted):
                yield path


def _gemini_folder() -> Path:
    return _home("GEMINI_CLI_HOME", "~") / ".gemini" / "tmp"


def _gemini(project: Path | None) -> Iterator[Path]:
    wanted = set(map(gemini.project_hash, _spellings(project))) if project else None
    for folder in _gemini_folder().glob("*/chats"):
        chats = {path.stem: path for suffix in ("json", "jsonl") for path in folder.glob(f"session-*.{suffix}")}
        # A folder's name is its project's hash or a short name. For the second, any of its chats has the hash.
        name = folder.parent.name
        headers = (_peek(gemini.header, path) for path in reversed(chats.values()))
        hashes = (header.project_hash for header in headers if header and header.project_hash)
        if not wanted or (name if re.fullmatch("[0-9a-f]{64}", name) else next(hashes, None)) in wanted:
            yield from chats.values()


def _peek(look: Callable[[Path], Value], path: Path) -> Value | None:
    """A file that cannot be read cannot be told to be this project's."""
    with suppress(TraceError):
        return look(path)
    return None
