"""The loosest zones at which few of the automatic verdicts are wrong."""

from collections import defaultdict
from collections.abc import Collection

from msgspec import Struct

from reeval_pipeline.calibration.leaning import ZONES, Leaning, leaning
from reeval_pipeline.calibration.sampling import Sample
from reeval_pipeline.stats import Scored, certify_stratified, certify_threshold, labels_needed

CONFIDENCE = 0.9
_EACH_ZONE = 1 - (1 - CONFIDENCE) / len(ZONES)


class Zone(Struct, rename="camel"):
    threshold: float | None
    labels: int
    """On the unanimous verdicts that this zone governs."""
    wrong: int
    more_labels: int | None = None
    """About how many more, none of them wrong, would certify it."""
    reason: str | None = None


class Certificate(Struct, rename="camel"):
    max_error: float
    confidence: float
    """That both zones hold."""
    zones: dict[str, Zone]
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


def certify(sample: Sample, groups: Collection[Sample], max_error: float) -> Certificate:
    """`sample` pools those of `groups` that the labels speak for."""
    expected = {id(pair.verdict): pair.label.expected for pair in sample.usable}
    candidates: dict[str, list[_Candidate]] = defaultdict(list)
    governed: list[Leaning] = []
    reviews = uncovered = 0
    for group in groups:
        is_covered = any(id(pair.verdict) in expected for pair in group.pairs)
        uncovered += not is_covered and any(group.ensembles)
        for verdict, ensemble in zip(group.verdicts, group.ensembles, strict=True):
            if not (found := leaning(verdict, ensemble)):
                reviews += verdict.outcome == "needs-review"
                continue
            governed.append(found)
            if is_covered:
                label = expected.get(id(verdict))
                is_right = None if label is None else label == found.outcome
                candidates[found.zone].append(_Candidate(verdict.outcome, found.confidence, is_right))
    zones = {name: _zone(candidates[name], max_error, sample.is_random) for name in ZONES.values()}
    reviews += sum((least := zones[each.zone].threshold) is None or each.confidence < least for each in governed)
    return Certificate(max_error, CONFIDENCE, zones, reviews, not sample.is_random, uncovered)


def _zone(candidates: list[_Candidate], max_error: float, by_outcome: bool) -> Zone:
    every = _scored(candidates)
    labels, wrong = len(every.right), every.right.count(False)
    if by_outcome:
        outcomes = sorted({each.outcome for each in candidates})
        strata = [_scored([each for each in candidates if each.outcome == outcome]) for outcome in outcomes]
        threshold = certify_stratified(strata, max_error, _EACH_ZONE)
    else:
        threshold = certify_threshold(every.scores, every.right, max_error, _EACH_ZONE)
    if threshold is not None:
        return Zone(threshold, labels, wrong)
    if wrong >= max_error * max(labels, labels_needed(max_error, _EACH_ZONE)):
        return Zone(None, labels, wrong, reason="too many labelled verdicts are wrong")
    if (more := labels_needed(max_error, _EACH_ZONE, wrong) - labels) > 0:
        return Zone(None, labels, wrong, more, "too few labels")
    return Zone(None, labels, wrong, reason="the most confident verdicts have too few labels, or too many wrong")


def _scored(candidates: list[_Candidate]) -> Scored:
    labelled = [each for each in candidates if each.is_right is not None]
    population = [each.confidence for each in candidates]
    return Scored([each.confidence for each in labelled], [bool(each.is_right) for each in labelled], population)
