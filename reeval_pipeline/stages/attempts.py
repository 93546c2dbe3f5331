"""Stage 2: what is graded in each trace, with the artifacts in force and their evals."""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from reeval_pipeline.artifacts.frontmatter import plan_artifact
from reeval_pipeline.artifacts.rules import repository_root, rules_files
from reeval_pipeline.attempts.window import Window
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import TraceError, UsageError
from reeval_pipeline.graders.registry import grader_for
from reeval_pipeline.records.evals import Artifact, Eval, Plan
from reeval_pipeline.records.rows import Attempt, StoredTrace
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.text import shown


def attempts(traces: Iterable[StoredTrace], scope: Scope) -> Iterator[Attempt]:
    own = [scope.store.blobs.put(plan) for plan in config_plans(scope.config)]

    @cache
    def rules(cwd: str | None) -> list[str] | None:
        """None if the project is not on this machine."""
        if project := scope.settings.project:
            files = rules_files(project, project)
        elif cwd and Path(cwd).is_absolute() and os.path.isdir(cwd):  # noqa: PTH112
            files = rules_files(Path(cwd), repository_root(Path(cwd)))
        else:
            return None
        plans = (_checked(plan_artifact(path, name, "project-rules")) for name, path in files.items())
        return [scope.store.blobs.put(plan) for plan in plans]

    with scope.shelf(Attempt) as shelf:
        for trace in traces:
            before, found = shelf.take(trace.key), rules(trace.cwd)
            try:
                files = before.files if before and before.trace == trace else _changed_files(trace, scope)
            except TraceError as error:
                trace, files = scope.failed(trace, error), ()
            is_lost = found is None and not (trace.error or trace.empty)
            warning = f"its project ({trace.cwd or 'not recorded'}) is not on this machine, so no rules files apply"
            warnings = (scope.redact(f"{warning}; name one with --project"),) if is_lost else ()
            attempt = Attempt(trace.key, trace, (*(found or ()), *own) if trace.blob else (), files, warnings)
            yield attempt if attempt == before else shelf.put(attempt)


def config_plans(config: Config) -> list[Plan]:
    """The config's own evals. A mistake in one is the config's, and so stops the command."""
    plan = _checked(Plan(Artifact("config", "config", str(config.file)), config.evals))
    if errors := [declared.error for declared in plan.evals if declared.error]:
        raise UsageError("\n".join(errors))
    return [plan] if plan.evals else []


def _checked(plan: Plan) -> Plan:
    def checked(declared: Eval) -> Eval:
        try:
            if not declared.error:
                grader_for(declared)
        except UsageError as error:
            return replace(declared, error=f"{shown(plan.artifact.path)}:{declared.line}: {error}")
        return declared

    return Plan(plan.artifact, tuple(map(checked, plan.evals)))


def _changed_files(trace: StoredTrace, scope: Scope) -> tuple[str, ...]:
    changed = Window.whole(scope.trace(trace)).changed_files if trace.blob else {}
    return tuple(scope.redact(f"{status} {path}") for path, status in changed.items())
