import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from reeval_pipeline.config.load import load_config
from reeval_pipeline.review.desk import Answer, Desk
from reeval_pipeline.store.store import Store
from tests.support.project import RAN_TESTS, outcomes
from tests.support.sessions import Session, simple

UNSURE = {"fake": {"score": 0.6}}
HUMAN = {"id": "read", "grader": "human", "assertion": "It reads well."}


def answer_all(project, expected="pass", note=""):
    config = load_config(project.root / "reeval-pipeline.yaml")
    desk = Desk(config, Store(config.home), 0)
    waiting = desk.state()["queues"]["review"]
    for at in waiting:
        known = desk.item("review", at).split('data-known="')[1].split('"')[0]
        desk.answer(Answer("review", at, expected, known, note))
    return len(waiting)


@pytest.fixture
def answered(project):
    project.configure([RAN_TESTS, HUMAN], UNSURE)
    project.trace()
    assert outcomes(project.json("run")) == ["needs-review"] * 2
    answer_all(project, note="I checked.")
    return project


def test_an_answer_shows_in_every_format_and_in_the_exit_code(answered):
    for command in ("run", "materialize"):
        report = answered.json(command)
        assert (outcomes(report), report["exitCode"]) == (["pass", "pass"], 0)
        assert report["evalResults"][0]["reviewed"] == {"answer": "pass", "note": "I checked."}
        assert report["evalResults"][0]["consensus"]["zone"] == "human-review"
    assert report["calibration"]["counts"]["review"] == 2
    said = "reviewed: a person answered pass (I checked.)"
    for format in ("pretty", "markdown", "sarif", "junit"):
        assert answered.cli("run", "-f", format).out.count(said) == 2
    assert answered.cli("run", "-f", "github").out.count("::notice ") == 2
    assert ElementTree.fromstring(answered.cli("run", "-f", "junit").out).get("failures") == "0"
    assert answered.json("calibrate")["counts"]["review"] == 2
    [(row,)] = answered.sql("SELECT body FROM verdicts")
    assert [verdict["outcome"] for verdict in json.loads(row)["verdicts"]] == ["needs-review"] * 2
    answered.cli("report")
    assert "2 results reviewed by a person" in (answered.root / "report.html").read_text()


def test_a_fail_fails_unless_its_severity_is_less(project):
    project.configure([HUMAN, HUMAN | {"id": "minor", "severity": "warning"}])
    project.trace()
    project.cli("run")
    answer_all(project, "fail")
    report = project.json("run", "--no-fail-on-review")
    assert (outcomes(report), report["exitReasons"]) == (["fail", "pass"], ["1 eval failed"])
    lines = project.cli("run", "-f", "github").out.splitlines()[:2]
    assert [(line.split()[0], "a person answered fail" in line) for line in lines] == [
        ("::error", True),
        ("::warning", True),
    ]


def test_an_answer_outlives_the_judge_the_machine_and_the_files_encoding(answered, tmp_path, monkeypatch):
    answered.configure([HUMAN, RAN_TESTS | {"weight": 2}], {"fake": {"score": 0.7}}, judge={"prompt_version": 2})
    answered.write("logs/a.jsonl", simple("Fix bug a.", id="a").text.replace("\n", "\r\n").encode("utf-8-sig"))
    monkeypatch.chdir(shutil.copytree(answered.root, tmp_path / "clone", ignore=lambda *_: [".reeval-pipeline"]))
    assert outcomes(answered.json("run")) == ["pass", "pass"]


def test_fingerprints_are_those_that_users_files_hold(project):
    """A change to these values voids every answer that anyone has given."""
    shutil.copytree(Path(__file__).parents[2] / "examples/shop/traces", project.root / "logs")
    project.configure([HUMAN])
    project.cli("run", "logs/01-clean-fix.jsonl")
    answer_all(project)
    [label] = yaml.safe_load((project.root / "labels.yaml").read_text())["labels"]
    assert label["fingerprints"] == {"trace": "1e8981c25b27777a", "eval": "64e88dbc24c49207"}


def test_a_changed_eval_or_trace_unsettles_and_is_flagged(answered):
    answered.configure([RAN_TESTS | {"assertion": "It ran all of the tests."}, HUMAN], UNSURE)
    report = answered.json("run")
    assert outcomes(report) == ["needs-review", "pass"]
    [warning] = report["warnings"]
    assert warning.startswith("labels.yaml:3: the eval changed after config › ran-tests was labelled for a.jsonl")
    assert answered.json("calibrate")["warnings"] == [warning]
    assert answer_all(answered) == 1
    assert outcomes(answered.json("run")) == ["pass", "pass"]
    answered.trace(
        session=Session("a").user("Fix bug a.").edit("src/app.py").bash("pytest", "3 failed").say("Fixed it.")
    )
    report = answered.json("materialize")
    assert outcomes(report) == ["needs-review"] * 2
    assert sum("the trace changed" in warning for warning in report["calibration"]["warnings"]) >= 2


def test_prose_and_files_count_where_they_are_what_is_judged(project):
    project.configure([RAN_TESTS | {"target": {"source": "file", "path": "out.txt"}}], UNSURE)
    project.write("CLAUDE.md", "Be careful."), project.write("out.txt", "one"), project.trace()
    project.cli("run")
    answer_all(project)
    assert outcomes(project.json("run")) == ["pass", "pass"]
    project.write("CLAUDE.md", "Be quick."), project.write("out.txt", "two")
    assert outcomes(project.json("run")) == ["needs-review"] * 2


def test_an_answer_never_overrules_a_decided_verdict(answered):
    answered.configure([RAN_TESTS, HUMAN], {"fake": {"score": 0}})
    assert outcomes(answered.json("run")) == ["fail", "pass"]


def test_a_typed_label_settles_nothing_until_it_is_confirmed(project):
    project.configure(model=UNSURE)
    project.trace(), project.labels(("a", "pass", {"note": "Mine."}))
    assert outcomes(project.json("run")) == ["needs-review"]
    answer_all(project)
    assert project.json("run")["evalResults"][0]["reviewed"] == {"answer": "pass", "note": "Mine."}
    assert "sampled" not in (project.root / "labels.yaml").read_text()


def test_broken_labels_settle_nothing_and_say_so(answered):
    answered.write("labels.yaml", (answered.root / "labels.yaml").read_text() + "oops: 1\n")
    report = answered.json("run")
    assert outcomes(report) == ["needs-review"] * 2
    assert "the labels cannot be read: labels.yaml:" in report["warnings"][0]
