"""Stage 2: what is graded in each trace, with the artifacts in force and their evals."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from reeval_pipeline.artifacts.staleness import Staleness, manifest_use, stale_warnings
from reeval_pipeline.attempts.window import invoked_name
from reeval_pipeline.errors import TraceError
from reeval_pipeline.records.coverage import Availability, Coverage, Offered, Survey, Uses
from reeval_pipeline.records.evals import ArtifactType
from reeval_pipeline.records.rows import Attempt, StoredTrace
from reeval_pipeline.stages.planning import Planner
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.traces import attempt as saved_attempt
from reeval_pipeline.traces.model import Prompt

_OFFERED: tuple[ArtifactType, ...] = ("skill", "agent")


def attempts(traces: Iterable[StoredTrace], scope: Scope) -> Iterator[Attempt]:
    planner, staleness = Planner(scope), Staleness(scope.settings)
    with scope.shelf(Attempt) as shelf:
        for trace in traces:
            before = shelf.take(trace.key)
            attempt = Attempt(trace.key, trace)
            try:
                if trace.blob:
                    uses = before.uses if before and before.trace == trace else _uses(trace, scope)
                    if trace.format == saved_attempt.FORMAT:
                        plans, warnings = planner.saved(trace)
                        attempt = Attempt(trace.key, trace, plans=plans, uses=uses, survey=Survey(warnings=warnings))
                    else:
                        attempt = _plan(trace, uses, planner, staleness, scope)
            except TraceError as error:
                attempt = Attempt(trace.key, scope.failed(trace, error))
            yield attempt if attempt == before else shelf.put(attempt)


def _uses(stored: StoredTrace, scope: Scope) -> Uses:
    whole = scope.window(stored)
    references: list[tuple[ArtifactType, str]] = [
        ("slash-command" if type(step) is Prompt else "skill", name)
        for step in whole.trace.steps
        if (name := invoked_name(step))
    ]
    spawned = [call.subject for call in whole.tool_calls if call.kind == "subagent" and call.ok is not False]
    references += [
        ("agent", name) for name in (*spawned, *(each.type for each in whole.trace.subagents.values())) if name
    ]
    files = tuple(f"{status} {path}" for path, status in whole.changed_files.items())
    return Uses(tuple(dict.fromkeys(references)), whole.trace.offered, whole.trace.ended_at, files)


def _plan(trace: StoredTrace, uses: Uses, planner: Planner, staleness: Staleness, scope: Scope) -> Attempt:
    project = planner.project(trace.cwd)
    found = [*(planner.reference(kind, name, project) for kind, name in uses.references), planner.rules(project)]
    warnings = [warning for each in found for warning in each.warnings]
    if not (project.folder or trace.empty):
        where = trace.cwd or "not recorded"
        warnings.append(f"its project ({where}) is not on this machine, so no rules apply; name one with --project")
    path, manifest = staleness.find(trace, project.folder, warnings) or (None, None)
    # A skill that was both typed and called is one row.
    rows = {(each.row.kind, each.row.ref): each.row for each in found}.values()
    coverage = [_with_availability(staleness.check(row, uses.ended_at, manifest, project), uses) for row in rows]
    lists_unused = scope.settings.report_unused_artifacts
    unused = _unused(coverage, uses)
    survey = Survey(
        coverage=(*coverage, *(unused if lists_unused else ())),
        availability=Availability(uses.offered is not None, *_counts(coverage, unused, uses), listed=lists_unused),
        manifest=manifest_use(path, manifest, coverage) if path and manifest else None,
        warnings=tuple(map(scope.redact, dict.fromkeys(warnings + stale_warnings(coverage)))),
    )
    plans = dict.fromkeys([*(blob for each in found for blob in each.plans), *planner.own])
    folder, root = (str(path) if path else None for path in project)
    return Attempt(trace.key, trace, folder, root, tuple(plans), uses, survey)


def _with_availability(row: Coverage, uses: Uses) -> Coverage:
    if row.kind not in _OFFERED:
        return row
    offered = (uses.offered or {}).get(row.kind)
    known = "unknown" if offered is None else "offered-and-used" if row.ref in offered else "not-offered"
    return replace(row, availability=known)


def _unused(coverage: Sequence[Coverage], uses: Uses) -> list[Coverage]:
    # A typed command that is not installed here may well be one of the skills that were offered.
    used = {("agent" if row.kind == "agent" else "skill", row.ref) for row in coverage}
    return [
        Coverage(name, kind, resolved=False, tried=(), availability="offered-not-used")
        for kind in _OFFERED
        for name in (uses.offered or {}).get(kind, ())
        if (kind, name) not in used
    ]


def _counts(coverage: Sequence[Coverage], unused: Sequence[Coverage], uses: Uses) -> tuple[Offered, Offered]:
    def counted(kind: str) -> Offered:
        offered = len((uses.offered or {}).get(kind, ()))
        return Offered(offered, sum(row.kind == kind for row in coverage), sum(row.kind == kind for row in unused))

    return counted("skill"), counted("agent")
