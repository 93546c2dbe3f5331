"""The report of `compare`."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import to_builtins

from reeval_pipeline.calibration.comparison import Cell, Comparison, PairedTest
from reeval_pipeline.records.runs import JudgeKey
from reeval_pipeline.reports.blocks import Block, Entries, Entry, Heading, Lines, Table, section
from reeval_pipeline.reports.data import Json, exit_data
from reeval_pipeline.reports.run import exit_line
from reeval_pipeline.stages.runs import RunRecord
from reeval_pipeline.text import plural, shown

_LISTED = 50
_TAGS = {1: "FIXED", 0: "FLIPPED", -1: "BROKEN"}
_FINDINGS = {
    "better": "Agreement with the labels improved",
    "worse": "Agreement with the labels got worse",
    "unclear": "The labels show no clear difference",
}


def comparison_blocks(found: Comparison, paths: Mapping[str, str], failures: Sequence[str]) -> list[Block]:
    moves = Counter(f"{cell.before} → {cell.after}" for cell in found.flips)
    totals = f"{plural(found.paired, 'verdict')} on both sides, of which {len(found.flips):,} flipped."
    hint = ["A judge has a verdict only where all of its runs are cached; `runs=1` asks for fewer."] * (
        not found.paired
    )
    return [
        Heading("Comparison", 1),
        Lines([f"Before: {found.before}", f"After: {found.after}", totals, *hint]),
        *section("Flips", Table(["count", "move"], [[n, move] for move, n in moves.most_common()], headed=False)),
        *_listed("Flipped verdicts", found.flips, paths),
        *_listed("Not compared, for an error or a missing verdict", found.unpaired, paths),
        *(_test(found.test) if found.test else [Lines(["There are no labels, so neither side can be called better."])]),
        Lines([exit_line(failures, "no gate was exceeded")]),
    ]


def comparison_data(found: Comparison, paths: Mapping[str, str], failures: Sequence[str]) -> Json:
    def cell(each: Cell) -> Json:
        names = dict(zip(("artifactType", "artifactName", "evalName"), each.eval, strict=True))
        outcomes = {"before": each.before, "after": each.after, "expected": each.expected}
        return {"trace": paths[each.trace], **names, **outcomes}

    return {
        "before": found.before,
        "after": found.after,
        "paired": found.paired,
        "flips": list(map(cell, found.flips)),
        "unpaired": list(map(cell, found.unpaired)),
        "test": found.test,
        **exit_data(failures),
    }


def choices_blocks(judges: Mapping[JudgeKey, int], runs: Mapping[int, RunRecord]) -> list[Block]:
    cached: list[list[str | int]] = [
        [key.provider, key.model, key.prompt_version, f"{key.temperature:g}", count] for key, count in judges.items()
    ]
    latest: list[list[str | int]] = [
        [number, run.ended_at, run.judge or "", run.traces, "; ".join(run.gaps)] for number, run in runs.items()
    ]
    return [
        *section("Judges", Table(["provider", "model", "prompt", "temperature", "cached runs"], cached)),
        *section("Latest runs", Table(["run", "ended", "judge", "traces", "gaps"], latest[-_LISTED:])),
    ] or [Lines(["The store holds nothing to compare yet."])]


def choices_data(judges: Mapping[JudgeKey, int], runs: Mapping[int, RunRecord]) -> Json:
    return {
        "judges": [to_builtins(key) | {"cachedRuns": count} for key, count in judges.items()],
        "runs": [
            {"run": number, "endedAt": run.ended_at, "judge": run.judge, "traces": run.traces, "gaps": run.gaps}
            for number, run in runs.items()
        ],
    }


def _listed(title: str, cells: Sequence[Cell], paths: Mapping[str, str]) -> list[Block]:
    entries = [
        Entry(
            _TAGS[cell.gain] if cell.is_paired else "MISSING",
            f"{shown(paths[cell.trace])}  {cell.eval.artifact} › {cell.eval.id}",
            [f"{cell.before or 'none'} → {cell.after or 'none'}" + f", labelled {cell.expected}" * bool(cell.label)],
        )
        for cell in cells[:_LISTED]
    ]
    more = [Lines([f"And {len(cells) - _LISTED:,} more; --format json lists them all."])] * (len(cells) > _LISTED)
    return [*section(title, Entries(entries)), *more]


def _test(test: PairedTest) -> list[Block]:
    sides = {"before": test.before, "after": test.after}
    rows: list[list[str | int]] = [[n, s.agree, s.false_pass, s.false_fail, s.review] for n, s in sides.items()]
    counts = f"{plural(test.traces_better, 'trace')} got better and {test.traces_worse:,} worse"
    lines = [f"{_FINDINGS[test.finding]}: {counts} (paired sign test, p = {test.p_value:.2g})."]
    if test.unrepresentative:
        lines.append("They were sampled by outcome, and weighted to match all the flips they show none. Label more.")
    if test.picked:
        lines.append(f"Left out, as marked `sampled: false`: {plural(test.picked, 'label')}.")
    return [
        Heading(f"Against {plural(test.labels, 'label')}"),
        Table(["side", "agree", "false pass", "false fail", "deferred"], rows),
        Lines(lines),
    ]
