import json
import random
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.coverage import SIZES, VOTES, Votes, certified, coverage, scorers
from reeval_pipeline.stats import (
    Confusion,
    Scored,
    Stratum,
    certify_stratified,
    certify_threshold,
    corrected_pass_rate,
    labels_needed,
    proportion,
    weighted_share,
)

real_votes = pytest.mark.skipif(not VOTES.is_dir(), reason="the recorded votes are not beside this clone")
ITEMS = st.lists(st.tuples(st.sampled_from(["pass", "fail", "needs-review"]), st.none() | st.booleans()), max_size=60)


def estimate(items):
    labels = {index: truth for index, (_, truth) in enumerate(items) if truth is not None}
    return corrected_pass_rate([outcome for outcome, _ in items], labels)


@real_votes
@pytest.mark.parametrize("table", ["agentprocessbench.csv", "devai.csv"])
def test_kappa_and_the_confusion_counts_match_the_recorded_ones(table):
    votes, expected = Votes.read(VOTES / table), json.loads((VOTES / "expected.json").read_text())[table]
    cells = [f"human_{label}_judge_{vote}" for label in ("pass", "fail") for vote in ("pass", "fail")]
    assert votes.by_judge.keys() == expected.keys()
    for judge, row in expected.items():
        pairs = zip(votes.passed, votes.by_judge[judge], strict=True)
        confusion = Confusion.of((truth, vote == "pass") for truth, vote in pairs if vote in ("pass", "fail"))
        assert list(confusion) == [row[cell] for cell in cells]
        assert confusion.kappa == pytest.approx(row["kappa"], abs=5e-5)


@real_votes
@pytest.mark.parametrize("size", SIZES)
def test_the_interval_holds_the_peoples_rate_and_a_good_judge_narrows_it(size):
    judges = list(coverage(Votes.read(VOTES / "agentprocessbench.csv"), size, trials=200).values())
    assert statistics.fmean(each.held for each in judges) >= 0.94
    assert min(each.held for each in judges) >= 0.91
    assert all(each.width < each.width_alone for each in judges[:3])


@real_votes
def test_certified_thresholds_are_found_and_seldom_broken_on_real_scores():
    results = [certified(scores, passed, 100, 0.3, trials=100) for _, scores, passed in scorers(VOTES)]
    assert max(each.broken for each in results) <= 0.1
    assert max(each.found for each in results) > 0.5


def test_each_outcome_counts_for_its_share_of_the_verdicts():
    labels = {index: index < 9 for index in range(10)} | {900 + index: index < 2 for index in range(10)}
    assert corrected_pass_rate(["pass"] * 900 + ["fail"] * 100, labels).value == pytest.approx(0.9 * 0.9 + 0.1 * 0.2)


@given(ITEMS)
def test_an_interval_is_never_a_point_and_mirrors_with_the_labels(items):
    rate, mirrored = estimate(items), estimate([(o, truth if truth is None else not truth) for o, truth in items])
    assert 0 <= rate.low < rate.high <= 1
    assert rate.reason if rate.value is None else rate.low <= rate.value <= rate.high
    assert (mirrored.low, mirrored.high) == pytest.approx((1 - rate.high, 1 - rate.low))


@pytest.mark.parametrize(
    ("items", "reason", "width"),
    [
        ([], "no labels", 1),
        ([("pass", None)] * 9, "no labels", 1),
        ([("pass", True)], "only one label", 0.75),
        ([("pass", True)] * 8 + [("pass", None)] * 900, "same answer", 0.3),
        ([("pass", True)] * 60 + [("fail", None)] * 40, "no fail verdict has a label", 0.4),
    ],
)
def test_thin_evidence_gives_a_wide_interval_and_the_reason(items, reason, width):
    rate = estimate(items)
    assert reason in rate.reason
    assert rate.high - rate.low >= width


def test_exact_bounds_match_their_closed_forms():
    assert proportion(0, 8).high == pytest.approx(1 - 0.025 ** (1 / 8))
    assert proportion(8, 8).low == pytest.approx(0.025 ** (1 / 8))
    assert 0.9**22 <= 0.1 < 0.9**21
    assert labels_needed(0.1, 0.9) == 22
    assert Confusion(5, 2, 0, 0).kappa is None


def test_a_weighted_error_rate_holds_the_truth_when_failures_are_oversampled():
    draw, truth = random.Random(0), 900 * 0.05 / (900 * 0.05 + 100 * 0.9)
    hits = [[sum(draw.random() < share for _ in range(20)) for share in (0.05, 0.9)] for _ in range(300)]
    rates = [weighted_share(Stratum(900, 20, own), {"fail": Stratum(100, 20, other)}) for own, other in hits]
    assert statistics.fmean(rate.low <= truth <= rate.high for rate in rates) >= 0.95


def test_a_threshold_needs_enough_labels_and_keeps_ties_together():
    assert certify_threshold([], []) is None
    assert certify_threshold([0.9] * 21, [True] * 21) is None
    assert certify_threshold([0.9] * 22, [True] * 22) == 0.9
    assert certify_threshold([0.9] * 40 + [0.5] * 40, [True] * 60 + [False] * 20) == 0.9


def test_one_unlucky_label_at_the_top_does_not_waste_a_large_sample():
    assert certify_threshold(range(500), [True] * 499 + [False]) == 0


@pytest.mark.parametrize("size", [40, 500])
def test_the_bound_survives_many_thresholds_that_are_all_just_too_loose(size):
    draw = random.Random(0)
    found = [certify_threshold(range(size), [draw.random() > 0.101 for _ in range(size)]) for _ in range(200)]
    assert sum(threshold is not None for threshold in found) <= 0.1 * 200 + 8  # Two standard errors.


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9).map(bool)), min_size=20, max_size=150))
def test_a_threshold_is_a_score_at_which_the_labels_meet_the_bound(items):
    threshold = certify_threshold(*zip(*items, strict=True), max_error=0.3)
    assert threshold == certify_threshold(*zip(*items[::-1], strict=True), max_error=0.3)
    if threshold is not None:
        assert threshold in dict(items)
        assert statistics.fmean(right for score, right in items if score >= threshold) > 0.7


def test_a_large_stratum_with_few_labels_cannot_hide_behind_a_small_one():
    top, rest = Scored([0.9] * 100, [True] * 100, [0.9] * 100), Scored([0.7] * 4, [True, False] * 2, [0.7] * 900)
    assert certify_threshold([*top.scores, *rest.scores], [*top.right, *rest.right]) == 0.7
    assert certify_stratified([top, rest], 0.1, 0.9) == 0.9


@pytest.mark.parametrize(
    "call",
    [
        lambda: corrected_pass_rate(["pass"], {-1: True}),
        lambda: certify_threshold([0.5], []),
        lambda: certify_threshold([float("nan")], [True]),
        lambda: certify_threshold([0.5], [True], max_error=10),
    ],
)
def test_arguments_that_mean_nothing_are_refused(call):
    with pytest.raises(ValueError, match=r"index|finite|between"):
        call()
