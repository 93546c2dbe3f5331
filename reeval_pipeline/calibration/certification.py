"""The loosest zones, and the lowest threshold, at which few of the automatic verdicts are wrong."""

from collections import defaultdict
from collections.abc import Collection

from msgspec import Struct

from reeval_pipeline.calibration.leaning import THRESHOLD, ZONES, Leaning, leaning
from reeval_pipeline.calibration.sampling import Sample
from reeval_pipeline.stats import Scored, certify_stratified, certify_threshold, labels_needed

CONFIDENCE = 0.9


class Zone(Struct, rename="camel"):
    threshold: float | None
    labels: int
    """On the verdicts that it admits or, if none is certified, on those that it could."""
    wrong: int
    more_labels: int | None = None
    """About how many more, none of them wrong, would certify it."""
    reason: str | None = None


class Certificate(Struct, rename="camel"):
    max_error: float
    confidence: float
    """That all of them hold."""
    zones: dict[str, Zone]
    """With `threshold`, if there are live judge calls. It bounds the share of their yes answers that are wrong."""
    review_volume: int
    """If every verdict that a certified zone does not admit goes to review."""
    conditional: bool
    uncovered_evals: int
    """Judged evals without a usable label. The zones govern them too, with no guarantee."""


class _Candidate(Struct, gc=False):
    outcome: str
    confidence: float
    is_right: bool | None
    """None without a label."""
    is_counted: bool


def certify(sample: Sample, groups: Collection[Sample], max_error: float) -> Certificate:
    """`sample` pools those of `groups` that the labels speak for."""
    expected = {id(pair.verdict): pair.label.expected for pair in sample.usable}
    candidates: dict[str, list[_Candidate]] = defaultdict(list)
    governed: list[Leaning] = []
    reviews = uncovered = 0
    for group in groups:
        is_covered = sample.covers(group)
        uncovered += not is_covered and any(group.ensembles)
        for verdict, ensemble in zip(group.verdicts, group.ensembles, strict=True):
            if not (found := leaning(verdict, ensemble)):
                reviews += verdict.outcome == "needs-review"
                continue
            governed.append(found)
            if is_covered:
                label = expected.get(id(verdict))
                is_right = None if label is None else label == found.outcome
                is_counted = found.zone != THRESHOLD or verdict.outcome == found.outcome
                candidates[found.zone].append(_Candidate(verdict.outcome, found.confidence, is_right, is_counted))
    in_use = {each.zone for each in governed}
    names = [*(ZONES.values() if in_use != {THRESHOLD} else ()), *(in_use & {THRESHOLD})]
    confidence = 1 - (1 - CONFIDENCE) / len(names)
    zones = {name: _zone(candidates[name], max_error, confidence, sample.is_random) for name in names}
    # Under its threshold a judge call fails, and needs no review.
    zoned = [each for each in governed if each.zone != THRESHOLD]
    reviews += sum((least := zones[each.zone].threshold) is None or each.confidence < least for each in zoned)
    return Certificate(max_error, CONFIDENCE, zones, reviews, not sample.is_random, uncovered)


def _zone(candidates: list[_Candidate], max_error: float, confidence: float, by_outcome: bool) -> Zone:
    every = _scored(candidates)
    # What a threshold fails today is no evidence against passing at a higher score.
    counted = _scored([each for each in candidates if each.is_counted]).right
    labels, wrong = len(counted), counted.count(False)
    if by_outcome:
        outcomes = sorted({each.outcome for each in candidates})
        strata = [_scored([each for each in candidates if each.outcome == outcome]) for outcome in outcomes]
        threshold = certify_stratified(strata, max_error, confidence)
    else:
        threshold = certify_threshold(every.scores, every.right, max_error, confidence)
    if threshold is not None:
        admitted = [right for score, right in zip(every.scores, every.right, strict=True) if score >= threshold]
        return Zone(threshold, len(admitted), admitted.count(False))
    if wrong >= max_error * max(labels, labels_needed(max_error, confidence)):
        return Zone(None, labels, wrong, reason="too many labelled verdicts are wrong")
    if (more := labels_needed(max_error, confidence, wrong) - labels) > 0:
        return Zone(None, labels, wrong, more, "too few labels")
    return Zone(None, labels, wrong, reason="the most confident verdicts have too few labels, or too many wrong")


def _scored(candidates: list[_Candidate]) -> Scored:
    labelled = [each for each in candidates if each.is_right is not None]
    population = [each.confidence for each in candidates]
    return Scored([each.confidence for each in labelled], [bool(each.is_right) for each in labelled], population)
