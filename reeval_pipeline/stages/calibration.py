"""Stages 5 and 6, over the whole corpus: verdicts measured against labels, and the sweep of the judge's settings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from reeval_pipeline.calibration.accuracy import Accuracy, accuracy
from reeval_pipeline.calibration.certification import Certificate, certify
from reeval_pipeline.calibration.evals import EvalRow, eval_rows
from reeval_pipeline.calibration.labels import Labels
from reeval_pipeline.calibration.sampling import Sample, by_eval
from reeval_pipeline.calibration.scoring import NO_GRADER, NOT_GRADED, Corpus, Counts, Pair, Setting
from reeval_pipeline.config.load import Config
from reeval_pipeline.config.settings import Settings
from reeval_pipeline.judging.consensus import scored
from reeval_pipeline.providers.keys import redactor_for
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import plural, shown, some


class Gate(Struct):
    name: str
    limit: int
    actual: int
    exceeded: bool


@dataclass(frozen=True)
class Calibration:
    labels_file: Path
    corpus: Corpus
    setting: Setting
    counts: Counts
    accuracy: Accuracy
    evals: list[EvalRow]
    certificate: Certificate | None
    disagreements: list[Pair]
    unscored: list[Pair]
    gates: list[Gate]
    warnings: list[str]
    failures: list[str]
    """Why the exit code is 1: a gate was exceeded, or the measurement is incomplete. Disagreement is no failure."""


@dataclass(frozen=True)
class SweepRow:
    axis: str
    value: float
    setting: Setting
    counts: Counts


def load_labels(config: Config, store: Store) -> Labels | None:
    file = config.labels_file
    return Labels.load(file, lambda path: store.source(path).key) if file else None


def rescored(graded: Iterable[Graded], settings: Settings) -> list[Graded]:
    """Stored verdicts under today's zones and run count."""
    runs, zones = settings.judge.ensemble_runs, settings.judge.zones
    return [replace(each, verdicts=tuple([scored(one, runs, zones) for one in each.verdicts])) for each in graded]


def calibration_report(graded: Sequence[Graded], labels: Labels, config: Config, ungraded: int = 0) -> Calibration:
    """`graded` is scored under the current settings. `ungraded` counts the corpus's traces that it lacks."""
    settings = config.settings
    corpus, setting = Corpus(graded, labels), Setting(settings.judge.ensemble_runs, settings.judge.zones)
    counts, redact = corpus.counts(setting), redactor_for(config)
    actual = {"falsePass": counts.false_pass, "falseFail": counts.false_fail, "review": counts.review_volume}
    limits = {name: limit for name, limit in settings.calibrate.limits.items() if limit is not None}
    gates = [Gate(name, limit, actual[name], actual[name] > limit) for name, limit in limits.items()]
    listed = [
        Pair(pair.label.model_copy(update={"note": pair.label.note and redact(pair.label.note)}), pair.verdict)
        for pair in sorted(corpus.pairs, key=lambda pair: (pair.kind, str(pair.label.trace), pair.verdict.title))
        if pair.kind != "agree"
    ]
    exceeded = [f"the {gate.name} threshold was exceeded" for gate in gates if gate.exceeded]
    groups, max_error = by_eval(corpus, setting), settings.calibrate.certify
    sample = Sample.across(groups.values())
    return Calibration(
        labels_file=labels.document.path,
        corpus=corpus,
        setting=setting,
        counts=counts,
        accuracy=accuracy(sample),
        evals=eval_rows(groups, setting.zones),
        certificate=certify(sample, groups.values(), max_error) if max_error else None,
        disagreements=[pair for pair in listed if pair.kind != "skipped"],
        unscored=[pair for pair in listed if pair.kind == "skipped"],
        gates=gates,
        warnings=_warnings(corpus, counts, setting),
        failures=exceeded + _gaps(corpus, counts, ungraded),
    )


def sweep(calibration: Calibration, settings: Settings) -> list[SweepRow]:
    """One axis at a time, with the other settings as configured."""
    grid, baseline = settings.calibrate.sweep, calibration.setting
    runs, zones = baseline.ensemble_runs, baseline.zones
    cells: list[tuple[str, float, Setting]] = [("baseline", runs, baseline)]
    # Fewer runs would leave a member of the panel without a vote, which no config may do.
    counts = sorted({count for count in grid.ensemble_runs if count >= len(settings.judge.models)})
    cells += [("ensembleRuns", count, Setting(count, zones)) for count in counts]
    for axis, name in (("zones.autoPass", "auto_pass"), ("zones.autoFail", "auto_fail")):
        values = sorted(set(getattr(grid, name)))
        cells += [(axis, value, Setting(runs, zones.model_copy(update={name: value}))) for value in values]
    if any(verdict.threshold is not None for verdict in calibration.corpus.verdicts):
        cells += [("threshold", value, Setting(runs, zones, value)) for value in sorted(set(grid.threshold))]
    return [SweepRow(axis, value, setting, calibration.corpus.counts(setting)) for axis, value, setting in cells]


def _gaps(corpus: Corpus, counts: Counts, ungraded: int) -> list[str]:
    verdicts, labelled = corpus.verdicts, [pair.verdict for pair in corpus.pairs]
    missing = sum(verdict.skip_reason == NOT_GRADED for verdict in labelled)
    unreadable = [shown(each.trace.path) for each in corpus.graded if each.trace.error]
    cut = sum(verdict.is_unfunded for verdict in verdicts)
    shallow = sum(verdict.over_budget for verdict in verdicts) - cut
    failed = sum(verdict.outcome == "error" and bool(verdict.judged) for verdict in verdicts)
    partial = sum(not all(run.vote for run in each.runs) for each in verdicts if each.outcome == "needs-review")
    broken = sum(each.outcome == "error" and not each.judged and each.grader != NO_GRADER for each in labelled)
    more = "(raise --max-turns or judge.max_turns)"
    gaps = [
        (len(unreadable), f"{plural(len(unreadable), 'trace')} could not be evaluated ({some(unreadable, 3)})"),
        (cut, f"the turn budget cut {plural(cut, 'eval')} short {more}"),
        (shallow, f"the turn budget did not cover the sweep's extra runs for {plural(shallow, 'eval')} {more}"),
        (failed, f"the judge gave no answer for {plural(failed, 'eval')}"),
        (partial, f"a failed run sent {plural(partial, 'eval')} to review"),
        (broken, f"{plural(broken, 'labelled eval')} could not be graded"),
        (ungraded, f"no verdicts by the configured judge are stored yet for {plural(ungraded, 'trace')}"),
        (missing, f"no verdict is stored for {plural(missing, 'label')}"),
        (not counts.scored, "nothing was scored, since every label joined to a skipped result"),
    ]
    return [message for present, message in gaps if present]


def _warnings(corpus: Corpus, counts: Counts, setting: Setting) -> list[str]:
    warnings = []
    if not counts.scored:
        warnings.append(
            f"no labelled eval produced evidence: with {plural(counts.labels, 'label')} skipped, "
            "agreement and every threshold rest on an empty denominator"
        )
    if counts.insufficient:
        warnings.append(
            f"fewer than {setting.ensemble_runs} runs are stored for {plural(counts.insufficient, 'labelled eval')}; "
            "their outcomes stand as they were graded"
        )
    judges = {one.judged.judge for each in corpus.graded for one in each.verdicts if one.judged}
    if len({judge.prompt_version.partition("+")[0] for judge in judges}) > 1 or len({j.model for j in judges}) > 1:
        names = some(sorted(f"{judge.model} at prompt {judge.prompt_version}" for judge in judges))
        warnings.append(f"these verdicts come from more than one judge: {names}")
    return warnings
