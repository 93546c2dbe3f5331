"""The report of `eval`: cells with their rates, lift and gates, and why attempts did not pass."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from reeval_pipeline.live.cells import CellResult, Planned, failures
from reeval_pipeline.live.plan import Plan
from reeval_pipeline.live.saved import Invocation, Saved
from reeval_pipeline.reports.batch import Batch
from reeval_pipeline.reports.blocks import Block, Entries, Entry, Heading, Lines, Table, section
from reeval_pipeline.reports.data import Json, exit_data, run_data
from reeval_pipeline.reports.run import TAGS, percent
from reeval_pipeline.text import plural, shown

_REASONS_SHOWN, _LINES_SHOWN = 5, 8


def live_blocks(invocation: Invocation, warnings: Sequence[str] = (), reasons: bool = True) -> list[Block]:
    """Without `reasons` it quotes nothing from an attempt, and so can outlast a `prune`."""
    counts = Counter[str](each.live.outcome for each in invocation.attempts)
    tally = ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in ("pass", "fail", "error"))
    by_eval: dict[str, list[Entry]] = defaultdict(list)
    for cell in invocation.cells:
        by_eval[cell.planned.eval].append(_entry(cell, invocation.attempts if reasons else []))
    return [
        Heading(f"Live evals: {plural(len(by_eval), 'eval')}", 1),
        Lines([f"{plural(counts.total(), 'attempt')}: {tally}"]),
        *(block for name, entries in by_eval.items() for block in section(name, Entries(entries))),
        *_skipped(invocation.skipped),
        *section("Warnings", Lines(warnings, "! ")),
        Lines([f"The attempts are saved in {shown(invocation.folder)}."]),
    ]


def live_data(invocation: Invocation, batch: Batch) -> Json:
    attempts = [
        {
            "trace": str(path),
            "eval": live.eval,
            "cell": str(live.cell),
            "run": live.run,
            "outcome": live.outcome,
            "error": live.error,
            "durationMs": live.duration_ms,
        }
        for path, _, live in invocation.attempts
    ]
    gates = [
        {"eval": cell.planned.eval, "cell": str(cell.planned.cell), **vars(gate), "passed": gate.passed}
        for cell in invocation.cells
        for gate in cell.gates
    ]
    own = {
        "invocation": invocation.id,
        "attempts": attempts,
        "cells": list(map(_cell, invocation.cells)),
        "gates": gates,
    }
    return run_data(batch) | own | {"skippedEvals": invocation.skipped} | exit_data(failures(invocation.cells))


def plan_blocks(plan: Plan) -> list[Block]:
    rows: list[list[str | int]] = [[job.planned.eval, str(job.planned.cell), job.planned.runs] for job in plan.jobs]
    title = f"Dry run: {plural(plan.attempts, 'attempt')} would be made"
    return [Heading(title, 1), Table(["eval", "cell", "runs"], rows), *_skipped(plan.skipped)]


def plan_data(plan: Plan) -> Json:
    return {"dryRun": True, "cells": [_planned(job.planned) for job in plan.jobs], "skippedEvals": plan.skipped}


def _skipped(reasons: dict[str, str]) -> list[Block]:
    return section("Skipped", Entries([Entry("SKIP", name, [reason]) for name, reason in reasons.items()]))


def _entry(cell: CellResult, attempts: Sequence[Saved]) -> Entry:
    planned, lift = cell.planned, cell.lift
    facts = [str(planned.cell), f"{cell.passed:,} of {cell.counted:,} passed"]
    facts += [plural(cell.errors, "error")] * bool(cell.errors)
    facts += [f"needs {percent(planned.gate)}"] * (planned.gate not in (None, 1))
    if lift and lift.value is not None:
        interval = f"95% interval {lift.low * 100:+.0f} to {lift.high * 100:+.0f}"
        facts.append(f"lift {lift.value * 100:+.0f} points over {planned.baseline} ({interval}): {cell.effect}")
    if planned.min_lift is not None:
        facts.append(f"the interval must start at {planned.min_lift * 100:+g} or more")
    own = (each.live for each in attempts if (each.live.eval, each.live.cell) == (planned.eval, planned.cell))
    details = []
    for reason, count in Counter(live.error for live in own if live.error).most_common(_REASONS_SHOWN):
        first, *rest = reason.splitlines()
        details += [f"{count} × {first}", *(f"    {line}" for line in rest[:_LINES_SHOWN])]
        details += [f"    and {plural(len(rest) - _LINES_SHOWN, 'more line')}"] * (len(rest) > _LINES_SHOWN)
    return Entry("BASE" if cell.verdict == "not-gated" else TAGS[cell.outcome], " · ".join(facts), details)


def _planned(planned: Planned) -> Json:
    cell = planned.cell
    where = {"cell": str(cell), "harness": cell.harness, "environment": cell.environment}
    return {"eval": planned.eval, **where, "runs": planned.runs}


def _cell(cell: CellResult) -> Json:
    lift = cell.lift and {"baseline": str(cell.planned.baseline), **vars(cell.lift), "effect": cell.effect}
    counts = {"pass": cell.passed, "fail": cell.failed, "error": cell.errors}
    return {**_planned(cell.planned), **counts, "passRate": cell.pass_rate, "lift": lift, "outcome": cell.verdict}
