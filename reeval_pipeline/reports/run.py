"""The report of `run`, for people."""

from collections import Counter
from collections.abc import Sequence

from reeval_pipeline.judging.consensus import Consensus
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.records.verdicts import Verdict
from reeval_pipeline.reports.batch import Batch, Tally
from reeval_pipeline.reports.blocks import Block, Entries, Entry, Heading, Lines, Table, section
from reeval_pipeline.stages.estimate import Estimate
from reeval_pipeline.text import brief, plural, shown, some

TAGS = {"pass": "PASS", "fail": "FAIL", "error": "ERROR", "needs-review": "REVIEW", "skipped": "SKIP"}
# Up to this many traces, every verdict is listed. Beyond it, only this many traces that need attention are.
_LISTED_TRACES = 25


def run_blocks(batch: Batch) -> list[Block]:
    graded, tally = batch.graded, batch.tally
    judges = ", ".join(sorted({one.judged.judge.model for one in batch.verdicts if one.judged}))
    title = f"Verdicts: {plural(len(graded), 'trace')}" + (f", judged by {judges}" if judges else "")
    totals = (
        f"{plural(len(batch.verdicts), 'verdict')}: {tally.passed:,} pass, {tally.fail:,} fail, "
        f"{tally.needs_review:,} review, {tally.error:,} error, {tally.skipped:,} skipped"
    )
    if reviewed := sum(bool(one.reviewed) for one in batch.verdicts):
        totals += f" ({reviewed:,} reviewed by a person)"
    return [
        Heading(title, 1),
        Lines([totals]),
        *_traces(batch),
        *(section("By eval", _rates(batch)) if len(graded) > 1 else []),
        *(section("By agent", _agents(batch)) if len(batch.by_agent()) > 1 else []),
        *section("Coverage", _coverage(batch)),
        *section("History", Lines(_history(batch))),
        *section("Warnings", Lines(batch.warnings, "! ")),
    ]


def closing(batch: Batch, failures: Sequence[str], success: str) -> Lines:
    spend = batch.spend
    cost = [plural(spend.turns, "turn"), plural(spend.requests, "request")]
    if usage := spend.usage:
        cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
        cost.append(f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out")
    if spend.cost_usd is not None:
        cost.append(f"${spend.cost_usd:,.4f}")
    return Lines([" · ".join([*cost, f"{batch.duration_ms / 1000:.1f} s"]), exit_line(failures, success)])


def exit_line(failures: Sequence[str], success: str) -> str:
    return f"Exit 1: {'; '.join(failures)}." if failures else f"Exit 0: {success}."


def votes(verdict: Verdict) -> str:
    """Passes, fails, partials and errors, and the mean confidence. Of a live judge call, the score that decided."""
    found, judged = Consensus.of(verdict.runs), verdict.judged
    if judged and judged.threshold is not None and not found.errors:
        wanted = (
            ""
            if verdict.is_unasserted
            else f", wanted {'under' if judged.negated else 'at least'} {judged.threshold:g}"
        )
        return f"score {found.mean_score:g} over {plural(len(verdict.runs), 'run')}{wanted}"
    inapplicable = f"/{found.not_applicable}n" if found.not_applicable else ""
    return (
        f"{found.passes}p/{found.fails}f/{found.partials}?/{found.errors}e{inapplicable} "
        f"over {plural(len(verdict.runs), 'run')}, confidence {found.mean_confidence:.2f}"
    )


def reasons(verdict: Verdict, limit: int = 400) -> list[str]:
    """Why an eval has its outcome. Of an ensemble, the run that speaks against a pass is quoted."""
    lines = []
    if answer := verdict.reviewed:
        lines.append(f"reviewed: a person answered {answer.answer}" + f" ({answer.note})" * bool(answer.note))
    lines += [f"{each.severity}: " * (each.severity != "error") + each.message for each in verdict.findings]
    lines += (verdict.error or verdict.skip_reason or "").splitlines()
    wanted = "fail" if verdict.judged and verdict.judged.negated else "pass"
    explained = sorted((run for run in verdict.runs if run.reasoning), key=lambda run: run.vote == wanted)
    if (judged := verdict.judged) and judged.parts:
        lines.append(f"read in {judged.parts} parts{', of which one showed a violation' * judged.contested}")
    for run in explained[:1]:
        steps = f" (step {', '.join(map(str, run.steps[:10]))})" if run.steps else ""
        lines.append(brief(run.reasoning or "", limit) + steps)
    failed = [] if verdict.error else [run.error for run in verdict.runs if run.error]
    return lines + [f"a run failed: {brief(error, limit)}" for error in failed[:1]]


def percent(share: float | None) -> str:
    if share is None:
        return "—"
    # Rounding must not make a rate look perfect.
    return f"{min(round(share * 100, 1), 100 if share == 1 else 99.9):g}%"


def _traces(batch: Batch) -> list[Block]:
    everything = len(batch.graded) <= _LISTED_TRACES
    wanted = [each for each in batch.graded if everything or _entries(each, everything)]
    wanted.sort(key=lambda each: not everything and not each.trace.error)
    blocks: list[Block] = []
    for each in wanted[:_LISTED_TRACES]:
        blocks += section(shown(each.trace.path), Entries(_entries(each, everything)))
    if len(wanted) > _LISTED_TRACES:
        more = plural(len(wanted) - _LISTED_TRACES, "more trace")
        blocks.append(Lines([f"There is something to look at in {more}; --format json lists every verdict."]))
    return blocks


def _entries(graded: Graded, everything: bool) -> list[Entry]:
    trace = graded.trace
    if trace.error:
        return [Entry("ERROR", "the whole trace", [trace.error])]
    if trace.empty:
        return [Entry("SKIP", "the whole trace", [trace.empty])] * everything
    return [
        Entry(
            TAGS[one.outcome],
            f"{one.title}{' (implicit)' * one.implicit}{' (reviewed)' * bool(one.reviewed)}"
            + (f" · {votes(one)}" if one.judged else ""),
            [] if one.outcome == "pass" and one.judged and not (one.findings or one.reviewed) else reasons(one),
        )
        for one in graded.verdicts
        if everything or one.outcome not in ("pass", "skipped") or one.is_unfunded
    ]


def _rates(batch: Batch) -> Table:
    rows: list[list[str | int]] = []
    for group in batch.by_eval().values():
        first, tally = group[0][1], Tally.of(verdict for _, verdict in group)
        counts = (tally.passed, tally.fail, tally.needs_review, tally.error, tally.skipped)
        rows.append([first.title, first.grader, percent(tally.rate), *counts])
    return Table(["eval", "grader", "rate", "pass", "fail", "review", "error", "skipped"], rows)


def _agents(batch: Batch) -> Table:
    rows: list[list[str | int]] = []
    for (agent, model), graded in batch.by_agent().items():
        tally = Tally.of(verdict for each in graded for verdict in each.verdicts)
        counts = (tally.passed, tally.fail, tally.needs_review, tally.error)
        rows.append([agent, model, len(graded), percent(tally.rate), *counts])
    return Table(["agent", "model", "traces", "rate", "pass", "fail", "review", "error"], rows)


def _coverage(batch: Batch) -> Table:
    """Each artifact once, with the number of traces that used it or, if none did, were offered it."""
    rows = [row for each in batch.graded for row in each.survey.coverage if row.kind != "project-rules"]
    used = {(row.kind, row.ref) for row in rows if row.availability != "offered-not-used"}
    counts = Counter(
        (row.kind, row.ref, shown(row.path) if row.path else row.note or "offered, and never used")
        for row in rows
        if row.availability != "offered-not-used" or (row.kind, row.ref) not in used
    )
    return Table(
        ["kind", "name", "traces", "where"], [[kind, ref, n, at] for (kind, ref, at), n in sorted(counts.items())]
    )


def _history(batch: Batch) -> list[str]:
    if batch.history is None:
        return []
    lines = []
    for each in batch.history:
        moves = [("regression", move) for move in each.regressions] + [("improvement", m) for m in each.improvements]
        changes = [f"{what}: {move.eval}, {move.before} → {move.after}" for what, move in moves]
        changes += [f"added: {name}" for name in each.added] + [f"removed: {name}" for name in each.removed]
        lines += [f"{change} ({shown(each.trace)}, since {each.previous_timestamp})" for change in changes]
    return lines or ["nothing moved since the last recorded run" if batch.history else "this is the first recorded run"]


def estimate_blocks(estimate: Estimate, warnings: Sequence[str]) -> list[Block]:
    fits = "over" if estimate.turns > estimate.max_turns else "within"
    rows: list[list[str | int]] = [
        [estimate.traces, f"traces, of which {estimate.unreadable_traces:,} cannot be read"],
        [estimate.evals, f"evals, of which {estimate.invalid_evals:,} are invalid"],
        [estimate.judged_evals, f"judged evals, of which {estimate.implicit_evals:,} are implicit"],
        [estimate.cache_hits, "cache hits"],
        [
            estimate.turns,
            f"turns, {fits} the budget of {estimate.max_turns:,}",
        ],
        [estimate.requests, "requests"],
        [estimate.estimated_tokens, "input tokens, estimated at four characters each"],
    ]
    table = Table(["count", "of"], rows, headed=False)
    uncached = [shown(path) for path in estimate.uncached_traces]
    return [
        Heading("Dry run: nothing was graded or sent", 1),
        table,
        *([Lines([f"The cache lacks verdicts on {some(uncached)}."])] if uncached and estimate.cache_hits else []),
        *section("Invalid evals", Lines(estimate.mistakes, "! ")),
        *section("Warnings", Lines(warnings, "! ")),
    ]
