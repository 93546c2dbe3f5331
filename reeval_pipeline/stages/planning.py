"""The artifacts in force for a trace, and their evals. Each file is read once, however many traces use it."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from reeval_pipeline.artifacts.frontmatter import plan_artifact, skipped_plan
from reeval_pipeline.artifacts.library import BUILT_IN_AGENTS, Library, Place
from reeval_pipeline.artifacts.rules import repository_root, rules_files
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.graders.registry import Graders
from reeval_pipeline.records.coverage import Coverage
from reeval_pipeline.records.evals import Artifact, ArtifactType, Eval, Plan
from reeval_pipeline.records.rows import StoredTrace
from reeval_pipeline.stages.saved import KEPT, is_kept, plan_of
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.text import shown

_LEAVES_ROOT = "it is a link to a file outside its project or folder, which is not followed"


class Project(NamedTuple):
    folder: Path | None = None
    """None if it is not on this machine."""
    root: Path | None = None


class Resolved(NamedTuple):
    row: Coverage
    plans: Sequence[str] = ()
    warnings: Sequence[str] = ()


class Planner:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._library = scope, Library.of_user()
        self._trusted = (scope.settings.project or Path.cwd()).resolve()
        self.own = [scope.store.blobs.put(plan) for plan in config_plans(scope.config, scope.graders)]
        self.project, self.rules, self.reference = cache(self._project), cache(self._rules), cache(self._reference)

    def saved(self, attempt: StoredTrace) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """A live eval's own plan and the config's, and warnings. The project's rules were not in the workspace."""
        live, config = self._scope.window(attempt).trace.live, self._scope.config
        assert live
        warnings = (KEPT,) if any(is_kept(call, config) for call in live.calls) else ()
        return (self._scope.store.blobs.put(plan_of(live, attempt.path, config)), *self.own), warnings

    def _project(self, cwd: str | None) -> Project:
        if named := self._scope.settings.project:
            return Project(named, named)
        if not (cwd and os.path.isabs(cwd) and os.path.isdir(cwd)):
            return Project()
        folder = Path(os.path.normpath(cwd))
        return Project(folder, repository_root(folder))

    def _rules(self, project: Project) -> Resolved:
        folder, root = project
        files = rules_files(folder, root) if folder and root else {}
        found = [
            self._load(name, Place(path, root or path, "project", "project-rules", _owner(path)))
            for name, path in files.items()
        ]
        paths = tuple(map(str, files.values()))
        note = None if files else "the project has no CLAUDE.md, AGENTS.md or GEMINI.md"
        row = Coverage("project rules", "project-rules", bool(files), tried=paths, files=paths, note=note)
        return Resolved(row, [blob for blob, _ in found], [line for _, lines in found for line in lines])

    def _reference(self, kind: ArtifactType, name: str, project: Project) -> Resolved:
        if kind == "agent" and name in BUILT_IN_AGENTS:
            return Resolved(Coverage(name, kind, False, tried=(), note="a built-in agent"))
        places = self._library.places(kind, name, *project)
        found = next((at for at, place in enumerate(places) if os.path.isfile(place.path)), None)
        tried = tuple(str(place.path) for place in (places if found is None else places[: found + 1]))
        if found is not None:
            blob, warnings = self._load(name, places[found])
            row = Coverage(name, places[found].type, True, tried, path=tried[-1], files=tried[-1:])
            return Resolved(row, [blob], warnings)
        if kind == "slash-command":
            return Resolved(Coverage(name, kind, False, tried, note="a built-in command, or not installed here"))
        reason = f"the {kind} {name} was used, but is not in the project, the user's folder or a plugin"
        blob = self._scope.store.blobs.put(skipped_plan(Artifact(name, kind, ""), reason))
        return Resolved(Coverage(name, kind, False, tried, note="not found"), [blob], [reason])

    def _load(self, name: str, place: Place) -> tuple[str, list[str]]:
        trusted = all(path and path.resolve().is_relative_to(self._trusted) for path in (place.project, place.path))
        artifact = Artifact(
            name, place.type, str(place.path), origin=place.origin, folder=str(place.project or ""), trusted=trusted
        )
        plan = plan_artifact(artifact) if place.stays_inside else skipped_plan(artifact, _LEAVES_ROOT)
        warnings = [] if place.stays_inside else [f"{shown(place.path)}: {_LEAVES_ROOT}"]
        if all(each.grader == "skill-invoked" for each in plan.evals):
            warnings.append(f"{name} has only skill-invoked evals, which check that it was used and not how")
        return self._scope.store.blobs.put(_checked(plan, self._scope.graders)), warnings


def _owner(rules: Path) -> Path:
    return rules.parents[1] if rules.parent.name == ".claude" else rules.parent


def config_plans(config: Config, graders: Graders) -> list[Plan]:
    """The config's own evals. A mistake in one is the config's, and so stops the command."""
    artifact = Artifact(
        "config", "config", str(config.file), folder=str(config.settings.project or config.base), trusted=True
    )
    plan = _checked(Plan(artifact, config.evals), graders)
    if errors := [declared.error for declared in plan.evals if declared.error]:
        raise UsageError("\n".join(errors))
    return [plan] if plan.evals else []


def _checked(plan: Plan, graders: Graders) -> Plan:
    def checked(declared: Eval) -> Eval:
        try:
            if not declared.error:
                graders.build(declared, plan.artifact)
        except UsageError as error:
            return replace(declared, error=f"{shown(plan.artifact.path)}:{declared.line}: {error}")
        return declared

    return Plan(plan.artifact, tuple(map(checked, plan.evals)))
