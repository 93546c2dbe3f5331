"""What is wrong with a troubled eval, and which change would help."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from reeval_pipeline.calibration.leaning import THRESHOLD, Leaning, leaning
from reeval_pipeline.calibration.sampling import GRADED, Sample
from reeval_pipeline.calibration.scoring import Pair
from reeval_pipeline.config.judge import Zones
from reeval_pipeline.judging.consensus import Consensus
from reeval_pipeline.text import plural

TROUBLED = 0.1
"""The share of an eval's graded verdicts at which a cause of reviews is worth naming."""
JUST_UNDER = 0.15
CONFIDENT = 0.9
_MISTAKES = ("false-pass", "false-fail")


class Diagnosis(Struct):
    kind: Literal[
        "confident-errors", "hesitant-errors", "blunt-check", "threshold",
        "split-votes", "under-zone", "unsure", "failed-runs",
    ]  # fmt: skip
    count: int
    advice: str


def diagnose(sample: Sample, zones: Zones) -> list[Diagnosis]:
    """Every label counts here, however it was chosen: a mistake is one whether or not it is typical."""
    least = max(1, TROUBLED * sum(sample.outcomes[outcome] for outcome in GRADED))
    labelled = [(pair, found) for pair in sample.pairs if (found := _leaning(pair))]
    scored = [(pair, found) for pair, found in labelled if found.zone == THRESHOLD]
    zoned = [(pair, found) for pair, found in labelled if found.zone != THRESHOLD]
    reviews = [each for each in _reviews(sample, zoned, zones) if each.count >= least]
    return [each for each in (*_errors(sample, zoned), _scores(scored)) if each.count] + reviews


def _leaning(pair: Pair) -> Leaning | None:
    return leaning(pair.verdict, Consensus.of(pair.verdict.runs))


def _errors(sample: Sample, labelled: list[tuple[Pair, Leaning]]) -> Iterator[Diagnosis]:
    wrong = [found for pair, found in labelled if pair.kind in _MISTAKES]
    # A higher zone helps only if it can shut out the mistake and still admit a right verdict.
    best = dict(sorted((found.zone, found.confidence) for pair, found in labelled if pair.kind == "agree"))
    hesitant = [each for each in wrong if each.confidence < min(CONFIDENT, best.get(each.zone, 0))]
    yield _confident(len(wrong) - len(hesitant))
    for zone, highest in dict(sorted((each.zone, each.confidence) for each in hesitant)).items():
        count = sum(each.zone == zone for each in hesitant)
        yield Diagnosis("hesitant-errors", count, f"{plural(count, 'hesitant error')}: raise {zone} above {highest:g}")
    count = sum(pair.kind in _MISTAKES and not pair.verdict.judged for pair in sample.pairs)
    yield Diagnosis("blunt-check", count, f"{plural(count, 'wrong verdict')} from a check: change its options")


def _scores(labelled: list[tuple[Pair, Leaning]]) -> Diagnosis:
    """For a live judge call: the threshold that would leave the fewest of its labels wrong."""
    wrong = sum(pair.kind in _MISTAKES for pair, _ in labelled)
    decided = [
        (found.confidence, pair.label.expected == found.outcome)
        for pair, found in labelled
        if pair.label.expected != "needs-review"
    ]
    left = {at: sum((score >= at) != should for score, should in decided) for at in {score for score, _ in decided}}
    best = min(left, key=lambda at: (left[at], -at), default=None)
    if best is None or left[best] >= wrong:
        return _confident(wrong)
    return Diagnosis(
        "threshold", wrong, f"{plural(wrong, 'error')}: a threshold of {best:g} would leave {left[best]:,}"
    )


def _confident(count: int) -> Diagnosis:
    advice = "no threshold helps, so rewrite the assertion or try another judge"
    return Diagnosis("confident-errors", count, f"{plural(count, 'confident error')}: {advice}")


def _reviews(sample: Sample, labelled: list[tuple[Pair, Leaning]], zones: Zones) -> Iterator[Diagnosis]:
    reviews = [
        (ensemble, leaning(verdict, ensemble))
        for verdict, ensemble in zip(sample.verdicts, sample.ensembles, strict=True)
        if ensemble and verdict.outcome == "needs-review"
    ]
    failed = sum(bool(ensemble.errors) for ensemble, _ in reviews)
    yield Diagnosis(
        "failed-runs", failed, f"{plural(failed, 'review')} with a failed run: mend its cause, and run again"
    )
    split = sum(ensemble.agreement < 1 for ensemble, _ in reviews)
    yield Diagnosis("split-votes", split, f"{plural(split, 'review')} with split votes: sharpen the assertion")
    contradicted = [
        found
        for pair, found in labelled
        if pair.verdict.outcome == "needs-review" and pair.label.expected != found.outcome
    ]
    unsure = 0
    for zone, setting in (("autoPass", zones.auto_pass), ("autoFail", zones.auto_fail)):
        under = [found.confidence for _, found in reviews if found and found.zone == zone]
        near = [confidence for confidence in under if confidence >= round(setting - JUST_UNDER, 9)]
        unsure += len(under) - len(near)
        if near:
            lowest = min(near)
            wrong = sum(each.zone == zone and each.confidence >= lowest for each in contradicted)
            yield _under_zone(zone, len(near), lowest, wrong)
    advice = "check that the state shows what the assertion asks about"
    yield Diagnosis("unsure", unsure, f"{plural(unsure, 'unanimous review')} far under the zone: {advice}")


def _under_zone(zone: str, count: int, lowest: float, wrong: int) -> Diagnosis:
    advice = f"keep it, since the labels contradict {wrong:,}" if wrong else f"lower it to {lowest:g}"
    return Diagnosis("under-zone", count, f"{plural(count, 'unanimous review')} just under {zone}: {advice}")
