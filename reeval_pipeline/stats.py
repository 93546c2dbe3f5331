"""How far a judge can be trusted, from all of its verdicts and a few labels. Intervals are at 95%.

scipy and numpy are imported where they are used, since they are slow to load and most callers need neither.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, TypeVar

Name = TypeVar("Name", bound=Hashable)

LEVEL = 0.95
_Z = NormalDist().inv_cdf((1 + LEVEL) / 2)
_MOST_LABELS = 10**9


@dataclass(frozen=True)
class Estimate:
    value: float | None
    """None if the labels say nothing about it."""
    low: float = 0
    high: float = 1
    reason: str | None = None
    """Why it is undefined, or why the interval is wide."""


class Stratum(NamedTuple):
    """The items of one outcome, of which `labels` were drawn at random and `hits` had the property in question."""

    size: float
    labels: float
    hits: float


class Scored(NamedTuple):
    """The items of one outcome: the labelled ones' scores, whether each was right, and the scores of them all."""

    scores: Sequence[float]
    right: Sequence[bool]
    population: Sequence[float]


class Confusion(NamedTuple):
    """Counts or weights, with the label as the truth."""

    true_pass: float
    false_fail: float
    false_pass: float
    true_fail: float

    @classmethod
    def of(cls, pairs: Iterable[tuple[bool, bool]]) -> "Confusion":
        """Each pair is whether the label is a pass, and whether the verdict is."""
        cells = Counter(pairs)
        return cls(cells[True, True], cells[True, False], cells[False, True], cells[False, False])

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa. Labels of one class cannot tell skill from chance, so they give None."""
        passes, fails = self.true_pass + self.false_fail, self.false_pass + self.true_fail
        if not (passes and fails):
            return None
        chance = passes * (self.false_fail + self.true_fail) + fails * (self.true_pass + self.false_pass)
        return 2 * (self.true_pass * self.true_fail - self.false_pass * self.false_fail) / chance


def proportion(hits: float, total: float) -> Estimate:
    """With the exact (Clopper-Pearson) interval, which stays honest when there is no hit."""
    if not total:
        return Estimate(None, reason="there are no labels")
    tail = (1 - LEVEL) / 2
    return Estimate(hits / total, 1 - _ceiling(total - hits, total, tail), _ceiling(hits, total, tail))


def corrected_pass_rate(outcomes: Sequence[Hashable], labels: Mapping[int, bool]) -> Estimate:
    """The rate at which items like these truly pass, from every item's outcome and `{index: truly passed}`.

    Each distinct outcome is a stratum, and the labels must have been drawn at random within each.
    """
    if stray := [index for index in labels if not 0 <= index < len(outcomes)]:
        raise ValueError(f"label {stray[0]} is not the index of one of the {len(outcomes)} outcomes")
    labelled = Counter(outcomes[index] for index in labels)
    passed = Counter(outcomes[index] for index, truth in labels.items() if truth)
    return stratified({name: Stratum(size, labelled[name], passed[name]) for name, size in Counter(outcomes).items()})


def stratified(strata: Mapping[Name, Stratum]) -> Estimate:
    """The share of hits among all items.

    The strata's Wilson intervals are combined side by side (the method of variance estimates recovery): a normal
    interval would take a stratum whose few labels all agree for a certain one. A stratum without labels may be
    anything, so it counts as a half and widens the interval by its whole weight. If such strata hold most of the
    items, the value would be a guess, and is None.
    """
    total = sum(each.size for each in strata.values())
    known = [(each.size / total, _wilson(each.hits, each.labels)) for each in strata.values() if each.labels]
    if not known:
        return Estimate(None, reason="there are no labels")
    unknown = {name: each.size / total for name, each in strata.items() if each.size and not each.labels}
    slack = sum(unknown.values()) / 2
    value = min(1, slack + sum(weight * rate for weight, (_, rate, _) in known))
    # The weights come from a sample too: the traces at hand.
    between = _Z * math.sqrt(sum(weight * (rate - value) ** 2 for weight, (_, rate, _) in known) / total)
    below = math.hypot(between, *(weight * (rate - low) for weight, (low, rate, _) in known))
    above = math.hypot(between, *(weight * (high - rate) for weight, (_, rate, high) in known))
    low, high = max(0, value - below - slack), min(1, value + above + slack)
    return Estimate(value if 2 * slack <= 0.5 else None, low, high, _caveat(strata, unknown))


def weighted_share(part: Stratum, rest: Mapping[Name, Stratum]) -> Estimate:
    """Of all hits, the share that lies in one stratum: of the true failures, say, those that the judge passed.

    It sets each end of the part's interval against the opposite end of the rest's, which errs on the wide side.
    """
    strata = (part, *rest.values())
    if any(each.size and not each.labels for each in strata):
        return Estimate(None, reason="an outcome has no sampled label")
    hits = [each.hits and each.size * each.hits / each.labels for each in strata]
    if not any(hits):
        return Estimate(None, reason="no label is of this kind")
    inside, outside = proportion(part.hits, part.labels), stratified(rest)
    size = sum(each.size for each in rest.values())

    def share(own: float, other: float) -> float:
        return own and part.size and part.size * own / (part.size * own + size * other)

    # Even with a label on every item, a small corpus would leave this much doubt.
    census = proportion(hits[0], sum(hits))
    low, high = share(inside.low, outside.high), share(inside.high, outside.low)
    return Estimate(census.value, min(low, census.low), max(high, census.high))


def sign_test(better: int, worse: int) -> float:
    """The chance of a split at least this uneven, if neither side is the better. It is McNemar's exact test."""
    from scipy.special import bdtr

    return min(1, 2 * float(bdtr(min(better, worse), better + worse, 0.5)))


def difference(hits: float, total: float, base_hits: float, base_total: float) -> Estimate:
    """One rate less another, with Newcombe's interval, which joins their Wilson intervals."""
    if not (total and base_total):
        return Estimate(None, -1, 1, "one side has nothing to count")
    (low, rate, high), (base_low, base, base_high) = _wilson(hits, total), _wilson(base_hits, base_total)
    below, above = math.hypot(rate - low, base_high - base), math.hypot(high - rate, base - base_low)
    return Estimate(rate - base, rate - base - below, rate - base + above)


def labels_needed(max_error: float, confidence: float, wrong: int = 0) -> int:
    """The fewest labels that show an error rate to be at most `max_error`, if `wrong` of them are wrong."""
    return bisect_left(range(_MOST_LABELS), True, wrong, key=lambda n: _ceiling(wrong, n, 1 - confidence) <= max_error)


def certify_threshold(
    scores: Sequence[float], passed: Sequence[bool], max_error: float = 0.1, confidence: float = 0.9
) -> float | None:
    """The lowest score that is safe to pass unseen, or None, from a random sample of labelled items.

    With probability `confidence`, a score is returned only if at most `max_error` of the items at or above it fail.
    """
    return certify_stratified([Scored(scores, passed, scores)], max_error, confidence)


def certify_stratified(strata: Sequence[Scored], max_error: float, confidence: float) -> float | None:
    """`certify_threshold` for labels that were drawn within strata, each at a rate of its own.

    Thresholds are tested from the strictest down until one fails, so trying many costs no confidence. One unlucky
    label near the top would end that sequence however many follow, so a large sample starts a few sequences at
    different depths, which share the risk. Where they start depends on the scores and never on the answers.
    """
    import numpy as np

    if not (0 < max_error < 1 and 0 < confidence < 1):
        raise ValueError(f"max_error and confidence should be between 0 and 1 (got {max_error} and {confidence})")
    if any(len(each.scores) != len(each.right) or not np.isfinite(each.scores).all() for each in strata):
        raise ValueError("each label needs one finite score")
    count, fewest = sum(len(each.scores) for each in strata), labels_needed(max_error, confidence)
    if count < fewest:
        return None
    sequences = 1 + max(0, math.floor(math.log(count / (2 * fewest), 3)))
    risk = (1 - confidence) / sequences
    tests = [test for test in _tests(strata, risk) if test.at_best <= max_error]
    certified = []
    for depth in range(sequences):
        for test in (test for test in tests if test.labels >= tests[0].labels * 3**depth):
            if test.ceiling > max_error:
                break
            certified.append(test.threshold)
    return min(certified, default=None)


class _Test(NamedTuple):
    threshold: float
    labels: int
    ceiling: float
    """The error rate at or above the threshold is at most this."""
    at_best: float
    """The ceiling if no label were wrong."""


def _tests(strata: Sequence[Scored], risk: float) -> list[_Test]:
    """One for each score, highest first: the exact binomial bounds of the strata that reach it, weighted by size."""
    import numpy as np
    from numpy.typing import ArrayLike, NDArray
    from scipy.special import betaincinv

    thresholds = np.unique(np.concatenate([each.scores for each in strata]))[::-1]

    def reaching(groups: Iterable[ArrayLike]) -> NDArray[np.intp]:
        return np.array([np.size(each) - np.searchsorted(np.sort(each), thresholds) for each in groups])

    sizes, labels = reaching(each.population for each in strata), reaching(each.scores for each in strata)
    wrong = reaching(np.compress(np.logical_not(each.right), each.scores) for each in strata)
    level = 1 - risk / np.count_nonzero(sizes, axis=0)

    def ceiling(errors: NDArray[np.intp]) -> list[float]:
        bounds = np.where(errors < labels, betaincinv(errors + 1, np.maximum(labels - errors, 1), level), 1)
        return list(np.average(bounds, axis=0, weights=sizes))

    return list(map(_Test, thresholds.tolist(), labels.sum(axis=0), ceiling(wrong), ceiling(0 * wrong)))


def _ceiling(hits: float, total: float, risk: float) -> float:
    """The highest rate that an exact one-sided binomial test does not reject."""
    from scipy.special import betaincinv

    return float(betaincinv(hits + 1, total - hits, 1 - risk)) if hits < total else 1


def _wilson(hits: float, total: float) -> tuple[float, float, float]:
    """The low end, the rate and the high end."""
    centre = (hits + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    return centre - half, hits / total, centre + half


def _caveat(strata: Mapping[Name, Stratum], unlabelled: Iterable[Name]) -> str | None:
    labels, hits = sum(each.labels for each in strata.values()), sum(each.hits for each in strata.values())
    if names := " or ".join(sorted(map(str, unlabelled))):
        return f"no {names} verdict has a label"
    if labels == 1:
        return "there is only one label"
    return "every label gives the same answer" if hits in (0, labels) else None
