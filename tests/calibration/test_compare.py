"""`compare`, with a judge that errs on some traces until it is told to be strict."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from reeval_pipeline.stats import sign_test
from tests.support.project import RAN_TESTS
from tests.support.servers import voting
from tests.support.sessions import simple


@pytest.fixture
def bumped(project, scripted):
    """Judged under prompt 1, and then under prompt 2 with new instructions."""

    def judge(body):
        is_strict = "Be strict." in body["messages"][0]["content"] or body["model"] == "strict"
        return voting("fail" if is_strict and "sloppy" in body["messages"][1]["content"] else "pass")

    def build(sloppy=6, label="fail", more=(), evals=(RAN_TESTS,), flags=()):
        server, names = scripted(judge), ["clean", *(f"sloppy{number}" for number in range(sloppy))]
        for name in names:
            project.trace(name, simple(name))
        project.labels(("clean", "pass"), *[(name, label, *more) for name in names[1:]])
        project.configure(evals, server=server, judge={"ensemble_runs": 1})
        project.json("run")
        project.configure(
            evals, server=server, judge={"ensemble_runs": 1, "prompt_version": 2, "instructions": "Be strict."}
        )
        project.json("run", *flags)
        server.requests.clear()
        return server

    return build


def test_two_prompt_versions(project, bumped):
    server = bumped()
    report = project.json("compare", "prompt=1", "--require-better", "--max-broken", 0)
    test = report["test"]
    assert (report["exitCode"], report["paired"], len(report["flips"]), server.requests) == (0, 7, 6, [])
    assert (test["finding"], test["pValue"]) == ("better", pytest.approx(2 / 64))
    assert (test["before"]["falsePass"], test["after"]["falsePass"], test["after"]["agree"]) == (6, 0, 7)
    text = project.cli("compare", "prompt=1").out
    assert "FIXED  logs/sloppy0.jsonl  config › ran-tests" in text and "pass → fail, labelled fail" in text
    backwards = project.json("compare", "prompt=2", "prompt=1", "--max-broken", 5, "--max-flips", 6)
    assert (backwards["test"]["finding"], backwards["exitReasons"]) == ("worse", ["6 right verdicts broke"])
    assert project.json("compare", "prompt=1", "--max-flips", 5)["exitReasons"] == ["6 verdicts flipped"]


def test_five_traces_are_too_few_to_show_an_improvement(project, bumped):
    bumped(sloppy=5)
    report = project.json("compare", "prompt=1", "--require-better")
    assert (report["test"]["finding"], report["exitReasons"]) == ("unclear", ["no improvement was shown"])


def test_picked_labels_do_not_count_towards_the_test(project, bumped):
    bumped(more=[{"sampled": False}])
    test = project.json("compare", "prompt=1")["test"]
    assert (test["labels"], test["picked"], test["finding"]) == (1, 6, "unclear")


def test_two_models_and_a_panel(project, bumped):
    bumped(sloppy=1)
    project.configure(server=None, model="fake/0.9", judge={"ensemble_runs": 1})
    project.json("run"), project.json("run", "--model", "fake/0.1")
    stored = project.sql("SELECT body FROM verdicts ORDER BY key")
    moves = [
        {(flip["before"], flip["after"]) for flip in project.json("compare", "current", other)["flips"]}
        for other in ("model=fake/0.1", "panel=fake/0.9+fake/0.1")
    ]
    assert moves == [{("pass", "fail")}, {("pass", "needs-review")}]
    assert project.sql("SELECT body FROM verdicts ORDER BY key") == stored


def test_two_runs_with_their_checks_after_an_edit_to_a_rule(project):
    check = {"id": "shell", "grader": "tool-usage", "options": {"tool": "Bash"}}
    project.configure([RAN_TESTS, check])
    project.trace(), project.json("run")
    project.configure([RAN_TESTS | {"assertion": "New."}, check | {"options": {"tool": "Grep"}}])
    project.json("materialize")
    report = project.json("compare", "run=1", "run=-1", "--max-flips", 0)
    assert ([flip["evalName"] for flip in report["flips"]], report["paired"], report["exitCode"]) == (["shell"], 2, 1)
    assert project.json("compare", "run=1")["paired"] == 1
    project.json("run", "--deterministic-only")
    assert "lacks 1 verdict" in project.json("compare", "run=-2", "run=-1", "--max-flips", 0)["exitReasons"][0]
    assert [run["run"] for run in project.json("compare")["runs"]] == [1, 2, 3]
    assert "there is no run 4" in project.refusal("compare", "run=4")


@pytest.mark.parametrize("model", [None, "openai/gpt-5.5"], ids=["no model", "no key"])
def test_a_refused_run_takes_no_number(project, model):
    project.configure()
    project.trace(), project.json("run"), project.json("run", "--model", "fake/0")
    project.configure(model=model)
    project.refusal("run")
    assert [run["run"] for run in project.json("compare")["runs"]] == [1, 2]
    report = project.json("compare", "run=-2", "run=-1")
    assert [(flip["before"], flip["after"]) for flip in report["flips"]] == [("pass", "fail")]


def test_evals_that_name_their_own_model_need_none_in_the_config(project, bumped):
    server = bumped(sloppy=1, evals=(evals := [RAN_TESTS | {"model": "openai/own"}]))
    judge = {"ensemble_runs": 1, "prompt_version": 2, "instructions": "Be strict."}
    project.configure(evals, model=None, server=server, judge=judge)
    report = project.json("compare", "prompt=1")
    assert (report["paired"], len(report["flips"]), server.requests) == (2, 1, [])
    assert report["before"].startswith("the evals' own models, prompt 1+")
    project.configure(model=None), project.json("run", "--model", "fake")
    assert "no judge model is named" in project.refusal("compare", "prompt=1")


def test_missing_verdicts_meet_no_gate(project, bumped):
    bumped(flags=["--max-turns", 2])
    assert project.json("compare", "prompt=1")["exitCode"] == 0
    report = project.json("compare", "prompt=1", "--max-broken", 0)
    assert (len(report["unpaired"]), report["exitReasons"]) == (
        5,
        ["the second side lacks 5 verdicts that the first has"],
    )
    assert project.json("compare", "prompt=7")["exitReasons"] == ["no verdict is stored on both sides"]


def test_it_lists_what_is_stored_and_takes_a_wording_by_its_full_name(project, bumped):
    bumped(sloppy=1)
    first, _ = (judge["promptVersion"] for judge in project.json("compare")["judges"])
    assert len(project.json("compare", f"prompt={first}")["flips"]) == 1


def test_mistakes_are_refused(project, bumped):
    bumped(sloppy=0)
    assert 'did you mean "prompt"' in project.refusal("compare", "promt=1")
    assert '"1" is no side' in project.refusal("compare", "1")
    assert "both sides are" in project.refusal("compare", "prompt=2")
    assert "a gate needs a side" in project.refusal("compare", "--max-flips", 0)
    (project.root / "labels.yaml").unlink()
    assert "needs labels" in project.refusal("compare", "prompt=1", "--require-better")


@given(st.integers(0, 300), st.integers(0, 300))
def test_the_sign_test_is_the_exact_binomial_one(better, worse):
    expected = binomtest(better, better + worse).pvalue if better + worse else 1
    assert sign_test(better, worse) == pytest.approx(expected)
