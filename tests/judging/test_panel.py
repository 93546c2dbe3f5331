"""Ensembles that are drawn from several models."""

import pytest

from tests.support.project import RAN_TESTS, outcomes
from tests.support.servers import completion, voting
from tests.support.sessions import simple

PANEL = ["openai/a", "openai/b", "openai/c"]


@pytest.fixture
def panel(project, scripted):
    """Model c alone objects to a trace that says "doubtful", and b gives no answer on one that says "outage"."""

    def judge(body):
        said = body["model"], *(word for word in ("doubtful", "outage") if word in body["messages"][1]["content"])
        return {("c", "doubtful"): voting("fail"), ("b", "outage"): completion("")}.get(said, voting())

    server = scripted(judge)

    def configure(models=PANEL, evals=(RAN_TESTS,), **judge):
        project.configure(evals, model=None, server=server, judge={"panel": models} | judge)
        return lambda: sorted(request.body["model"] for request in server.requests)

    return configure


def models(result):
    return [run["model"] for run in result["consensus"]["runs"]]


def test_one_dissent_or_silence_sends_an_eval_to_review(project, panel):
    panel()
    for name in ("clean", "doubtful", "outage"):
        project.trace(name, simple(name))
    report = project.json("run", *sorted((project.root / "logs").iterdir()))
    assert outcomes(report) == ["pass", "needs-review", "needs-review"]
    assert models(report["evalResults"][0]) == ["a", "b", "c"]
    assert "judged by a + b + c" in project.cli("run").out
    project.labels(("clean", "pass"))
    assert project.json("calibrate")["exitReasons"] == ["a failed run sent 1 eval to review"]


def test_each_model_is_cached_on_its_own(project, panel):
    asked = panel()
    project.trace()
    assert project.json("run", "--model", "openai/a")["turns"] == 3
    assert (project.json("run", "--dry-run")["turns"], project.json("run")["turns"]) == (2, 2)
    panel(["openai/d", "openai/b"])
    assert models(project.json("run")["evalResults"][0]) == ["d", "b"]
    assert asked() == ["a", "a", "a", "b", "c", "d"]
    assert project.json("run", "--dry-run")["cacheHits"] == 1


def test_more_runs_than_models_go_round_again_and_a_sweep_tops_them_up(project, panel):
    asked = panel(PANEL[:2], ensemble_runs=3)
    project.trace(), project.labels(("a", "pass"))
    assert models(project.json("run")["evalResults"][0]) == ["a", "b", "a"]
    sweep = project.json("calibrate", "--sweep")["sweep"]
    assert (asked(), {row["counts"]["insufficient"] for row in sweep}) == (["a", "a", "a", "b", "b"], {0})


def test_the_budget_admits_a_whole_panel_or_none_of_it(project, panel):
    asked = panel()
    project.trace("a"), project.trace("b")
    report = project.json("run", "--max-turns", 5)
    assert (sorted(outcomes(report)), report["exitCode"], asked()) == (["pass", "skipped"], 1, ["a", "b", "c"])


def test_an_evals_own_count_silences_no_member_and_its_own_model_replaces_them(project, panel):
    panel(evals=[RAN_TESTS | {"runs": 1}, {"id": "own", "assertion": "x", "model": "openai/z", "runs": 1}])
    project.trace()
    assert list(map(models, project.json("run")["evalResults"])) == [["a", "b", "c"], ["z"]]


def test_a_long_trace_is_read_in_parts_by_every_member(project, panel):
    panel(max_state_chars=2000)
    project.trace("a", simple("word " * 900))
    [result] = project.json("run")["evalResults"]
    assert (result["outcome"], models(result), result["consensus"]["parts"] > 1) == ("pass", ["a", "b", "c"], True)
    assert project.json("run")["requests"] == 0


def test_a_panel_goes_through_dagster_and_doctor(project, panel):
    panel()
    project.trace(), project.labels(("a", "pass"))
    report = project.json("materialize", "--certify", 0.1)
    assert (report["exitCode"], report["calibration"]["counts"]["agree"]) == (0, 1)
    assert report["calibration"]["certificate"]["zones"]["autoPass"]["moreLabels"] == 28
    assert "openai/c" in project.cli("doctor").out


@pytest.mark.parametrize(
    ("judge", "message"),
    [
        ({"model": "fake"}, "judge: has both a model and a panel"),
        ({"panel": ["fake", "fake"]}, "two or more different models"),
        ({"panel": ["fake", "gpt"]}, "judge.panel[1]: needs a provider prefix"),
        ({"ensemble_runs": 2}, "a panel of 3, so ensemble_runs cannot be 2"),
    ],
)
def test_a_panel_that_is_none_is_refused_with_its_line(project, panel, judge, message):
    panel(**judge)
    refusal = project.refusal("run", project.trace())
    assert message in refusal and "reeval-pipeline.yaml:" in refusal


def test_a_flag_cannot_leave_a_member_without_a_vote(project, panel):
    panel()
    assert "a panel of 3 needs as many runs" in project.refusal("run", project.trace(), "--runs", 2)
