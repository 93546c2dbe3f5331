"""Calibration, `compare` and the pages with lesser severities, quotas, panels and live judge calls."""

import re

import pytest
import yaml

from tests.live.conftest import Live
from tests.reports.test_html import text_of
from tests.support.pages import by_name
from tests.support.project import RAN_TESTS, outcomes
from tests.support.servers import completion, voting

PANEL = ["openai/first", "openai/second", "openai/third"]


@pytest.fixture
def live(project):
    return Live(project)


def label_attempts(live, name, answers):
    labels = [
        {"trace": each["trace"], "artifact": each["eval"], "eval": name, "expected": expected}
        for each, expected in zip(live.run()["attempts"], answers, strict=True)
    ]
    live.project.write("labels.yaml", yaml.safe_dump({"version": 1, "labels": labels}))


def test_a_slight_fail_is_measured_as_the_fail_that_the_judge_gave(project, scripted, review):
    project.configure([RAN_TESTS | {"severity": "warning"}], server=scripted(by_name))
    project.trace("bad")
    assert outcomes(project.json("run")) == ["pass"]
    (desk := review()).answer("fail", "sample")
    assert "the judge agreed" in desk.http.get("state").json()["last"]
    report = project.json("calibrate", "--sweep", "--max-false-pass", 0)
    assert (report["exitCode"], report["counts"]["agree"], report["accuracy"]["confusion"]["trueFail"]) == (0, 1, 1)
    project.labels(("bad", "pass"))
    assert project.json("calibrate")["counts"]["falseFail"] == 1


@pytest.mark.parametrize(("score", "threshold", "findings"), [(0.7, 0.8, 1), (0.4, 0.3, 0)])
def test_an_unasserted_call_has_a_finding_by_its_threshold(live, score, threshold, findings):
    live.passes(f"c.send('x'); c.judge('Ok?', model=fake_judge({score}), threshold={threshold})")
    result = live.regrade()["evalResults"][0]
    assert (result["outcome"], len(result.get("findings", []))) == ("pass", findings)


@pytest.mark.parametrize(
    ("body", "labels"),
    [("c.judge('Ok?')", ["fail", "pass"]), ("expect(c.judge('Ok?')).not_.to_pass()", ["pass", "fail"])],
)
def test_the_advised_threshold_mends_unasserted_and_negated_calls(live, scripted, body, labels):
    server = scripted(lambda body: voting("pass", 0.85 if "shaky" in body["messages"][1]["content"] else 0.9))
    live.configure(server=server, traces=[])
    live.declare(f"c.send('shaky' if c.run == 1 else 'x'); {body}", "runs=2")
    label_attempts(live, "ok", labels)
    report = live.project.json("calibrate", "--sweep")
    advice = [each["advice"] for row in report["evals"] for each in row["diagnoses"]]
    agreed = {row["value"]: row["counts"]["agree"] for row in report["sweep"] if row["axis"] == "threshold"}
    assert (advice, agreed[0.8], agreed[0.9]) == (["1 error: a threshold of 0.9 would leave 0"], 1, 2)
    assert "vouches only for a yes" in live.project.cli("calibrate", "--certify", 0.1).out


def test_a_sample_of_attempts_is_weighted_by_the_unlabelled_ones_too(live, scripted, review):
    live.configure(server=scripted(by_name), traces=[])
    live.declare("c.send('bug bad' * (c.run == 1) + str(c.run)); expect(c.judge('Ok?')).to_pass()", "runs=5")
    live.run(), live.regrade()
    desk = review("--sample", 1)
    while waiting := desk.waiting("sample"):
        desk.answer("fail" if "bug bad" in desk.item(waiting[0], "sample") else "pass", "sample")
    [row] = [each for each in live.project.json("calibrate")["evals"] if each["labels"]]
    assert (row["labels"], row["correctedPassRate"]["value"]) == (2, pytest.approx(0.8))


def test_a_small_eval_cannot_vouch_for_a_large_one(project):
    """Half of the large eval's labels are wrong, and it has 40 of the 58 verdicts."""
    small = [RAN_TESTS | {"id": f"small-{number}"} for number in range(9)]
    for number in range(40):
        project.trace(f"t{number}")
    project.configure([RAN_TESTS], judge={"ensemble_runs": 1}), project.json("run")
    project.configure([RAN_TESTS, *small], judge={"ensemble_runs": 1})
    project.json("run", "logs/t0.jsonl", "logs/t1.jsonl")
    labels = [(f"t{at}", "pass", {"eval": each["id"], "sampled": True}) for each in small for at in (0, 1)]
    project.labels(("t0", "pass", {"sampled": True}), ("t1", "fail", {"sampled": True}), *labels)
    project.configure([RAN_TESTS, *small], judge={"ensemble_runs": 1}, calibrate={"certify": 0.3})
    text = text_of(project)
    assert "Agreement: 66.7% (" in text and "autoPass: not certified" in text
    assert "weighs as its verdicts do: 17 labels" in text


@pytest.mark.parametrize(("unlabelled", "finding"), [(0, "better"), (12, "unclear")])
def test_a_sample_by_outcome_shows_no_improvement_that_other_flips_could_undo(project, scripted, unlabelled, finding):
    def judge(body):
        is_odd = "bug odd" in body["messages"][1]["content"]
        return voting("pass" if is_odd else "fail") if body["model"] == "new" else by_name(body)

    project.configure(server=scripted(judge), judge={"ensemble_runs": 1})
    for name in [f"odd{at}" for at in range(6)] + [f"good{at}" for at in range(unlabelled)]:
        project.trace(name)
    project.labels(*[(f"odd{at}", "pass", {"sampled": True}) for at in range(6)])
    project.json("run"), project.json("run", "--model", "openai/new")
    report = project.json("compare", "current", "model=openai/new", "--require-better")
    assert (report["test"]["tracesBetter"], report["test"]["finding"]) == (6, finding)
    assert report["exitCode"] == report["test"]["unrepresentative"] == bool(unlabelled)


def test_a_panel_in_the_sweep_the_diagnosis_compare_and_the_pages(project, scripted, review):
    def judge(body):
        is_down = "bug down" in body["messages"][1]["content"]
        return voting() if body["model"] != "third" else completion("") if is_down else voting("fail")

    project.configure(model=None, server=(server := scripted(judge)), judge={"panel": PANEL})
    project.trace("split"), project.trace("down"), project.labels(("split", "pass"))
    project.json("run")
    [flip] = project.json("compare", "panel=openai/first + openai/second")["flips"]
    assert (flip["before"], flip["after"]) == ("pass", "needs-review")
    assert "both a model and a panel" in project.refusal("compare", "model=fake,panel=fake/1+fake/0")
    desk = review()
    items = [" ".join(desk.item(at).split()) for at in desk.waiting()]
    assert all("2 of 3 runs · confidence 0.90 · first · second" in each and "· third" in each for each in items)
    report = project.json("calibrate", "--sweep")
    assert [row["value"] for row in report["sweep"] if row["axis"] == "ensembleRuns"] == [3, 5]
    assert {each["kind"]: each["count"] for each in report["evals"][0]["diagnoses"]} == {
        "failed-runs": 1,
        "split-votes": 1,
    }
    project.configure(server=server)
    assert "Run again, or make that the config's judge.panel" in text_of(project).replace("&#39;", "'")


def test_the_report_explains_a_live_score_and_takes_no_result_for_an_edit(live):
    live.configure(model="fake/0.85")
    body = "c.send('x'); expect(c.judge('A?', threshold=0.9)).to_pass(); expect(c.judge('B?')).not_.to_pass()"
    live.declare(f"{body}; expect(c.run, 'first').to_equal(1)", "runs=2")
    live.run()
    assert "2 saved live attempts left out" in live.project.refusal("report")
    live.regrade()
    assert "left out, until" not in text_of(live.project)
    live.run()
    text = text_of(live.project)
    assert "2 saved live attempts left out, until graded by `reeval-pipeline run .reeval-pipeline/live`" in text
    assert "Score 0.85, and a pass takes at least 0.9. \N{EN DASH} yes" in text
    assert "Score 0.85, and a pass takes under 0.8. \N{EN DASH} yes" in text
    assert "1 of 2 failed" in text and "changed on" not in text


def test_the_review_page_shows_what_a_live_call_was_about(live, review):
    harness = "fake_harness(turns=[{'files': {'early.txt': 'a'}}, {'files': {'late.txt': 'b'}}])"
    live.passes("c.send('x'); c.judge('Ok?', on='my own ' + 'text'); c.send('y')", harness=harness)
    live.regrade()
    desk = review()
    [item] = [desk.item(at, "sample") for at in desk.waiting("sample")]
    diff = item.partition('id="diff"')[2]
    assert "my own text" in item and "early.txt" in diff and "late.txt" not in diff
    assert re.findall('<pre class="added">(.*?)</pre>', diff, re.S) == ["+a"] and "Score" not in item
