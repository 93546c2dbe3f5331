"""The reports of `calibrate` and its sweep, for people."""

from collections.abc import Sequence

from reeval_pipeline.calibration.scoring import Pair, Setting
from reeval_pipeline.reports.blocks import Block, Entries, Entry, Heading, Lines, Table, section
from reeval_pipeline.reports.run import percent, reasons, votes
from reeval_pipeline.reports.trust import certificate_blocks, trust_blocks
from reeval_pipeline.stages.calibration import Calibration, SweepRow
from reeval_pipeline.text import plural, shown

_TAGS = {"review": "DEFERRED"}


def calibration_blocks(
    calibration: Calibration, sweep: Sequence[SweepRow] | None = None, warnings: Sequence[str] = ()
) -> list[Block]:
    counts, setting, zones = calibration.counts, calibration.setting, calibration.setting.zones
    described = [
        f"runs {setting.ensemble_runs}",
        f"autoPass {zones.auto_pass:g}",
        f"autoFail {zones.auto_fail:g}",
        f"labels {shown(calibration.labels_file)}",
    ]
    rows: list[list[str | int]] = [
        [counts.false_pass, "false passes", "labelled fail, judged pass: the costly mistake"],
        [counts.false_fail, "false fails", "labelled pass, judged fail: a false alarm"],
        [counts.review_volume, "needs-review", "in the whole corpus, labelled or not: the review volume"],
        [counts.review, "deferred", "labelled pass or fail, sent to review"],
        [counts.missed_review, "missed reviews", "labelled needs-review, yet decided"],
        [counts.errored, "errors", "labelled, and could not be graded"],
        [counts.skipped, "unscored", "labelled, and skipped: outside the denominator"],
    ]
    gates = [
        f"{gate.name}: {gate.actual} of at most {gate.limit} — {'exceeded' if gate.exceeded else 'met'}"
        for gate in calibration.gates
    ]
    return [
        Heading(f"Calibration: {plural(len(calibration.corpus.graded), 'trace')}, {plural(counts.labels, 'label')}", 1),
        Lines([" · ".join(described)]),
        Heading(f"Agreement {counts.agree}/{counts.scored} ({percent(counts.agreement)})"),
        Table(["count", "of", "meaning"], rows, headed=False),
        *trust_blocks(calibration),
        *section("Disagreements", Entries([_entry(pair) for pair in calibration.disagreements])),
        *section("Unscored (no evidence either way)", Entries([_entry(pair) for pair in calibration.unscored])),
        *(sweep_blocks(sweep) if sweep else []),
        *(certificate_blocks(calibration.certificate) if calibration.certificate else []),
        *section("Thresholds", Lines(gates)),
        *section("Warnings", Lines([*warnings, *calibration.warnings], "! ")),
    ]


def sweep_blocks(sweep: Sequence[SweepRow]) -> list[Block]:
    columns = {
        "scored": "scored",
        "agree": "agree",
        "false-pass": "false_pass",
        "false-fail": "false_fail",
        "review": "review",
        "missed": "missed_review",
        "reviewVol": "review_volume",
        "insuff": "insufficient",
    }
    rows = [[row.axis, _setting(row.setting), *(getattr(row.counts, n) for n in columns.values())] for row in sweep]
    return [Heading("Sweep (stored runs scored again, with no model call)"), Table(["axis", "setting", *columns], rows)]


def _setting(setting: Setting) -> str:
    if setting.threshold is not None:
        return f"runs={setting.ensemble_runs} threshold={setting.threshold:g}"
    return f"runs={setting.ensemble_runs} autoPass={setting.zones.auto_pass:g} autoFail={setting.zones.auto_fail:g}"


def _entry(pair: Pair) -> Entry:
    label, verdict = pair.label, pair.verdict
    compared = f"expected {label.expected}, got {verdict.outcome}" + (f" · {votes(verdict)}" if verdict.judged else "")
    details = [compared] * (pair.kind != "skipped") + reasons(verdict) + [f"note: {label.note}"] * bool(label.note)
    title = f"{label.trace.name}  {verdict.title} ({verdict.grader})"
    return Entry(_TAGS.get(pair.kind, pair.kind.upper()), title, details)
