"""Agreement and the two error rates, with how sure the labels make them."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

from msgspec import Struct

from reeval_pipeline.calibration.sampling import Sample
from reeval_pipeline.records.verdicts import Outcome
from reeval_pipeline.stats import Confusion, Estimate, Stratum, proportion, stratified, weighted_share

STRONG = 0.1
"""Evidence that an error is rare is strong once its interval lies under this."""
_MOST_LABELS = 1_000_000


class ErrorRate(Struct, rename="camel"):
    wrong: int
    labels: int
    rate: Estimate
    weak: bool
    """The errors look rare, but the labels are too few to show it."""
    labels_needed: int | None
    """How many in all would make weak evidence strong, if none of the new ones is wrong."""


class Accuracy(Struct, rename="camel"):
    weighted: bool
    """The labels were sampled by outcome, so each counts for its outcome's share of the verdicts."""
    left_out: int
    """Labels that were picked, or that lack the `sampled` mark where others have it."""
    surplus: int
    """Sampled labels that would give their eval more than its share of these figures."""
    agreement: Estimate
    false_pass: ErrorRate
    """Among the verdicts labelled fail."""
    false_fail: ErrorRate
    """Among the verdicts labelled pass."""
    confusion: dict[str, float]
    kappa: float | None
    kappa_reason: str | None


def accuracy(sample: Sample) -> Accuracy:
    passing = sample.strata(sample.decided, lambda pair: pair.label.expected == "pass")
    failing = sample.strata(sample.decided, lambda pair: pair.label.expected == "fail")
    cells = (passing["pass"], passing["fail"], failing["pass"], failing["fail"])
    counts = Confusion(*(cell.hits for cell in cells))
    weights = Confusion(*(cell.hits and cell.size * cell.hits / cell.labels for cell in cells))
    kappa, reason = (weights if sample.is_random else counts).kappa, None
    if kappa is None:
        reason = "it needs both pass and fail labels on decided verdicts"
    elif sample.is_random and any(cell.size and not cell.labels for cell in cells):
        kappa, reason = None, "an outcome has no sampled label"
    return Accuracy(
        weighted=sample.is_random,
        left_out=len(sample.pairs) - len(sample.usable) - len(sample.surplus),
        surplus=len(sample.surplus),
        agreement=_agreement(sample),
        false_pass=_error_rate(failing, "pass", sample.is_random),
        false_fail=_error_rate(passing, "fail", sample.is_random),
        confusion=dict(zip(("truePass", "falseFail", "falsePass", "trueFail"), counts, strict=True)),
        kappa=kappa,
        kappa_reason=reason,
    )


def _agreement(sample: Sample) -> Estimate:
    strata = sample.strata(sample.usable, lambda pair: pair.kind == "agree")
    errors = sum(pair.kind == "error" for pair in sample.usable)
    if not sample.is_random:
        return proportion(sum(each.hits for each in strata.values()), errors + sum(s.labels for s in strata.values()))
    # An error never agrees, so its stratum needs no labels.
    graded, total = stratified(strata), sum(each.size for each in strata.values())
    share = total / (total + sample.outcomes["error"]) if total else 1
    return replace(
        graded, value=graded.value and graded.value * share, low=graded.low * share, high=graded.high * share
    )


def _error_rate(strata: dict[Outcome, Stratum], mistake: Outcome, weighted: bool) -> ErrorRate:
    """The hits of `strata` are the labels of one class, and those under `mistake` were judged to be of the other."""
    own, rest = strata[mistake], {outcome: each for outcome, each in strata.items() if outcome != mistake}
    wrong, labels = int(own.hits), int(sum(each.hits for each in strata.values()))
    if not labels:
        reason = f"no graded verdict is labelled {'fail' if mistake == 'pass' else 'pass'}"
        return ErrorRate(0, 0, Estimate(None, reason=reason), weak=False, labels_needed=None)

    def rate_with(count: int) -> Estimate:
        """With `count` labels of this class, in the same proportions and with no new mistake."""
        if not weighted:
            return proportion(wrong, count)
        growth = count / labels
        grown = {name: Stratum(*(growth * number for number in each)) for name, each in rest.items()}
        return weighted_share(Stratum(growth * own.size, growth * own.labels, wrong), grown)

    rate = rate_with(labels)
    weak = rate.value is not None and rate.value < STRONG < rate.high
    return ErrorRate(wrong, labels, rate, weak, _fewest(rate_with, labels) if weak else None)


def _fewest(rate_with: Callable[[int], Estimate], start: int) -> int:
    return bisect_left(range(_MOST_LABELS), True, start, key=lambda count: rate_with(count).high <= STRONG)
