"""What the Dagster UI shows for a partition or a report."""

from collections.abc import Iterable, Sequence
from typing import Any

import dagster as dg
import msgspec

from reeval_pipeline.calibration.labels import Label
from reeval_pipeline.calibration.scoring import join
from reeval_pipeline.records.rows import Attempt, Graded, JudgeInputs, StoredTrace
from reeval_pipeline.reports.batch import Tally
from reeval_pipeline.reports.blocks import Block, Lines, Table, markdown
from reeval_pipeline.reports.calibration import calibration_blocks, sweep_blocks
from reeval_pipeline.reports.run import TAGS, reasons, votes
from reeval_pipeline.stages.calibration import Calibration, Gate, SweepRow
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.text import some

Metadata = dict[str, Any]
_PREVIEW_CHARS = 1500


def of_trace(trace: StoredTrace) -> Metadata:
    return _present(
        source=dg.MetadataValue.path(trace.path),
        error=trace.error,
        skipped=trace.empty,
        format=trace.format,
        model=trace.model,
        started=trace.started_at,
        bytes=trace.size,
        turns=trace.turns,
        tool_calls=trace.tool_calls,
        warnings="; ".join(trace.warnings),
    )


def of_attempt(attempt: Attempt, scope: Scope) -> Metadata:
    plans = [scope.plan(blob) for blob in attempt.plans]
    rows = [
        [plan.artifact.name, each.id, each.grader, scope.redact(each.error or each.skip_reason or each.assertion)]
        for plan in plans
        for each in plan.evals
    ]
    return _present(
        error=attempt.trace.error,
        artifacts=", ".join(plan.artifact.path or plan.artifact.name for plan in plans),
        evals=len(rows),
        plan=rows and _markdown(Table(["artifact", "eval", "grader", "assertion"], rows)),
        changed_files=scope.redact(some(list(attempt.uses.files), 20)),
        warnings="; ".join(attempt.survey.warnings),
    )


def of_inputs(inputs: JudgeInputs, scope: Scope) -> Metadata:
    states = inputs.states
    dropped = [line for state in states.values() for line in state.dropped]
    first = scope.store.blobs.read(next(iter(states))) if states else b""
    return _present(
        error=inputs.attempt.trace.error,
        questions=len(inputs.inputs),
        state_chars=sum(state.chars for state in states.values()),
        trace_hash=", ".join(states),
        dropped="; ".join(dropped),
        preview=first and _code(msgspec.json.format(first).decode()[:_PREVIEW_CHARS].replace("\\n", "\n")),
    )


def of_graded(graded: Graded, labels: Iterable[Label]) -> Metadata:
    labelled = {id(pair.verdict): f"{pair.label.expected} ({pair.kind})" for pair in join(labels, graded)}
    rows = [
        [
            TAGS[one.outcome],
            one.title,
            votes(one) if one.judged else "",
            labelled.get(id(one), ""),
            " ".join(reasons(one)),
        ]
        for one in graded.verdicts
    ]
    judges = {
        f"{one.judged.judge.model}, prompt {one.judged.judge.prompt_version}" for one in graded.verdicts if one.judged
    }
    return _present(
        trace_error=graded.trace.error,
        verdicts=rows and _markdown(Table(["outcome", "eval", "votes", "label", "why"], rows)),
        judge="; ".join(sorted(judges)),
        **msgspec.to_builtins(Tally.of(graded.verdicts)),
        turns=sum(one.turns for one in graded.verdicts),
    )


def of_calibration(calibration: Calibration) -> Metadata:
    failures = [Lines([f"Not passed: {'; '.join(calibration.failures)}."])] if calibration.failures else []
    report = _markdown(*calibration_blocks(calibration), *failures)
    trust = {"accuracy": calibration.accuracy, "evals": calibration.evals, "certificate": calibration.certificate}
    return _present(report=report, **msgspec.to_builtins(calibration.counts), trust=msgspec.to_builtins(trust))


def of_gates(gates: Sequence[Gate]) -> Metadata:
    rows = [[gate.name, str(gate.actual), str(gate.limit), "exceeded" if gate.exceeded else "held"] for gate in gates]
    table = rows and _markdown(Table(["gate", "count", "limit", "result"], rows))
    return _present(gates=table, **{gate.name: gate.actual for gate in gates})


def of_sweep(rows: Sequence[SweepRow]) -> Metadata:
    return {
        "report": _markdown(*sweep_blocks(rows)),
        "settings": len(rows),
        "fewest_false_passes": min(row.counts.false_pass for row in rows),
        "most_agreed": max(row.counts.agree for row in rows),
    }


def _present(**values: Any) -> Metadata:
    return {name: value for name, value in values.items() if value or isinstance(value, int | float)}


def _markdown(*blocks: Block) -> dg.MarkdownMetadataValue:
    return dg.MetadataValue.md(markdown(blocks))


def _code(text: str) -> dg.MarkdownMetadataValue:
    """Indented rather than fenced, since no text can end an indented block."""
    return dg.MetadataValue.md("\n".join(f"    {line}" for line in text.splitlines()))
