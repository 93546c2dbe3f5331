from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reeval_pipeline.config.judge import Zones
from reeval_pipeline.judging.consensus import Consensus
from reeval_pipeline.records.runs import Run
from tests.support.project import outcomes
from tests.support.servers import completion, voting

BROKEN = completion("")
hundredths = st.integers(0, 100)
votes = st.sampled_from(["pass", "fail", "partial", "not-applicable", None])


@pytest.mark.parametrize(
    ("replies", "outcome"),
    [
        ([voting()] * 3, "pass"),
        ([voting("fail"), voting("partial"), voting("fail")], "fail"),
        ([voting(), voting(), voting("fail")], "needs-review"),
        ([voting(), voting(), voting("not-applicable")], "needs-review"),
        ([voting(confidence=0.79)] * 3, "needs-review"),
        ([voting("fail", 0.79)] * 3, "needs-review"),
        ([voting(confidence=0.7), voting(confidence=0.8), voting(confidence=0.9)], "pass"),
        ([voting("not-applicable")] * 3, "skipped"),
        ([voting(), BROKEN, voting()], "needs-review"),
        ([BROKEN] * 3, "error"),
    ],
)
def test_an_ensemble_decides_only_when_it_is_unanimous_and_confident(project, scripted, replies, outcome):
    project.configure(server=scripted(*replies))
    project.trace()
    report = project.json("run")
    assert (outcomes(report), report["exitCode"]) == ([outcome], int(outcome != "pass"))
    assert report["summary"]["passRate"] == {"pass": 1, "fail": 0}.get(outcome)


@pytest.mark.parametrize("level", [0.7, 0.95])
def test_three_runs_at_the_zone_meet_it(project, level):
    project.configure(model={"fake": {"score": level}}, judge={"zones": {"autoPass": level}})
    project.trace()
    assert outcomes(project.json("run")) == ["pass"]


@given(st.lists(st.tuples(votes, hundredths), min_size=1, max_size=7), hundredths)
def test_a_pass_is_exactly_a_unanimous_ensemble_at_or_above_the_zone(ballots, zone):
    runs = [Run(vote=vote, confidence=level / 100) if vote else Run(error="x") for vote, level in ballots]
    mean = Fraction(sum(level for _, level in ballots), len(ballots))
    earned = all(vote == "pass" for vote, _ in ballots) and mean >= zone
    zones = Zones(auto_pass=zone / 100)
    assert (Consensus.of(runs).outcome(zones) == "pass") == earned
    assert Consensus.of(runs[::-1]).outcome(zones) == Consensus.of(runs).outcome(zones)
