"""Verdicts joined to labels, and counted under any setting of the judge."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from msgspec import Struct

from reeval_pipeline.calibration.labels import Expected, Label, Labels
from reeval_pipeline.config.judge import Zones
from reeval_pipeline.judging.consensus import Consensus, as_said, outcome_of
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.records.verdicts import Outcome, Verdict

Kind = Literal["agree", "false-pass", "false-fail", "review", "missed-review", "error", "skipped"]
NO_GRADER = "none"
NOT_GRADED = "no verdict is stored for this trace and eval; materialize the trace"


@dataclass(frozen=True)
class Setting:
    ensemble_runs: int
    zones: Zones
    threshold: float | None = None
    """In place of each live judge call's own."""


class Counts(Struct, rename="camel"):
    labels: int
    scored: int
    agree: int
    false_pass: int
    false_fail: int
    review: int
    missed_review: int
    errored: int
    skipped: int
    agreement: float | None
    review_volume: int
    insufficient: int


@dataclass(frozen=True)
class Pair:
    label: Label
    verdict: Verdict

    @property
    def kind(self) -> Kind:
        return classify(self.label.expected, self.verdict.outcome)


def classify(expected: Expected, actual: Outcome) -> Kind:
    if actual in ("error", "skipped"):
        return actual
    if actual == expected:
        return "agree"
    if expected == "needs-review":
        return "missed-review"
    return "review" if actual == "needs-review" else "false-pass" if actual == "pass" else "false-fail"


def join(labels: Iterable[Label], graded: Graded | None) -> list[Pair]:
    """One trace's labels with their verdicts. Where there is no verdict, a stand-in says why."""
    verdicts = graded.verdicts if graded else ()
    names = [each.name for each in verdicts]
    return [
        Pair(label, verdicts[found[0]] if (found := label.positions(names)) else _absent(label, graded))
        for label in labels
    ]


def _absent(label: Label, graded: Graded | None) -> Verdict:
    error, empty = (graded.trace.error, graded.trace.empty) if graded else (None, None)
    return Verdict(
        eval_name=label.eval,
        artifact="",
        artifact_name=label.artifact,
        artifact_type=label.type or "project-rules",
        grader=NO_GRADER,
        outcome="error" if error else "skipped",
        error=error,
        skip_reason=None if error else empty or NOT_GRADED,
    )


class Corpus:
    """Re-scores stored runs. It is arithmetic, and makes no call."""

    def __init__(self, graded: Sequence[Graded], labels: Labels) -> None:
        named = {label.eval for own in labels.by_trace.values() for label in own.values()}
        self.graded = graded = [as_said(each, named) for each in graded]
        by_key = {each.key: each for each in graded}
        self.pairs = [pair for key, each in labels.by_trace.items() for pair in join(each.values(), by_key.get(key))]
        self.verdicts = [verdict for each in graded for verdict in each.verdicts]
        self.ensembles: Callable[[int], list[Consensus | None]] = cache(lambda runs: _consensus(self.verdicts, runs))
        self.counts: Callable[[Setting], Counts] = cache(self._counts)

    def _counts(self, setting: Setting) -> Counts:
        labelled = [pair.verdict for pair in self.pairs]
        ensembles = _consensus(labelled, setting.ensemble_runs)
        outcomes = _outcomes(labelled, ensembles, setting)
        kinds = Counter(map(classify, [pair.label.expected for pair in self.pairs], outcomes))
        scored = len(labelled) - kinds["skipped"]
        return Counts(
            labels=len(labelled),
            scored=scored,
            agree=kinds["agree"],
            false_pass=kinds["false-pass"],
            false_fail=kinds["false-fail"],
            review=kinds["review"],
            missed_review=kinds["missed-review"],
            errored=kinds["error"],
            skipped=kinds["skipped"],
            agreement=kinds["agree"] / scored if scored else None,
            review_volume=self.review_volume(setting),
            insufficient=sum(bool(each.judged) and not found for each, found in zip(labelled, ensembles, strict=True)),
        )

    def review_volume(self, setting: Setting) -> int:
        return _outcomes(self.verdicts, self.ensembles(setting.ensemble_runs), setting).count("needs-review")


def _consensus(verdicts: Sequence[Verdict], runs: int) -> list[Consensus | None]:
    """Of each verdict's first runs, or None if it has too few or was not judged."""
    return [
        Consensus.of(judged.runs[:count])
        if (judged := verdict.judged) and len(judged.runs) >= (count := judged.count(runs))
        else None
        for verdict in verdicts
    ]


def _outcomes(verdicts: Sequence[Verdict], ensembles: Sequence[Consensus | None], setting: Setting) -> list[Outcome]:
    return [
        outcome_of(each, found, setting.zones, setting.threshold) if found else each.outcome
        for each, found in zip(verdicts, ensembles, strict=True)
    ]
