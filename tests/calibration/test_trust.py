"""The statistics in `calibrate`, with a scripted judge."""

import itertools
import os
import re
import subprocess
from collections import defaultdict

import pytest

from tests.support.project import COMMAND
from tests.support.servers import completion, voting
from tests.support.sessions import simple

SAMPLED, PICKED = {"sampled": True}, {"sampled": False}


@pytest.fixture
def corpus_of(project, scripted):
    """Each row is a count, what the judge says (`pass@0.9`, `split`, `error`), and any label with further fields."""
    votes = defaultdict(lambda: itertools.cycle(["pass", "fail"]))

    def judge(body):
        said, confidence, trace = re.search(r"say:([\w-]+)@?([\d.]*):(\d+)", body["messages"][1]["content"]).groups()
        if said == "error":
            return completion("")
        return voting(next(votes[trace]) if said == "split" else said, float(confidence or 0.95))

    def build(*rows, runs=1):
        project.configure(server=(server := scripted(judge)), judge={"ensemble_runs": runs})
        cells = [cell for count, *cell in rows for _ in range(count)]
        for number, (said, *_) in enumerate(cells):
            project.trace(f"t{number}", simple(f"say:{said}:{number}"))
        project.labels(*[(f"t{number}", *label) for number, (_, *label) in enumerate(cells) if label])
        return server

    return build


def test_no_false_pass_in_eight_labels_is_weak_evidence(project, corpus_of):
    corpus_of((8, "fail", "fail"), (3, "pass", "pass"), (1, "fail", "pass"))
    accuracy = project.json("calibrate")["accuracy"]
    assert accuracy["confusion"] == {"truePass": 3, "falseFail": 1, "falsePass": 0, "trueFail": 8}
    assert (accuracy["falsePass"]["weak"], accuracy["falsePass"]["labelsNeeded"]) == (True, 36)
    text = project.cli("calibrate").out
    assert "Cohen's kappa: 0.80" in text
    assert "False-pass rate: 0% (0-36.9%), from 0 of 8 labelled fail." in text
    assert "weak evidence: it takes 36 such labels (28 more)" in text
    assert "Conditional (*)" in text


def test_sampled_labels_are_weighted_and_picked_ones_left_out(project, corpus_of):
    passes = [(3, "pass", "pass", SAMPLED), (1, "pass", "fail", SAMPLED), (2, "pass", "fail", PICKED), (9, "pass")]
    corpus_of(*passes, (1, "pass", "fail"), (4, "fail", "fail", SAMPLED))
    report = project.json("calibrate")
    [row], accuracy = report["evals"], report["accuracy"]
    assert (row["judgedPassRate"], row["conditional"], accuracy["leftOut"]) == (0.8, False, 3)
    rates = [row["correctedPassRate"], accuracy["falsePass"]["rate"], accuracy["agreement"]]
    assert [rate["value"] for rate in rates] == pytest.approx([0.6, 0.5, 0.8])
    assert accuracy["kappa"] == pytest.approx(6 / 11)
    assert report["counts"]["falsePass"] == 4
    assert "Conditional" not in project.cli("calibrate").out


@pytest.mark.parametrize("mark", [{}, SAMPLED])
@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([(1, "fail", "fail")], "only one label"),
        ([(3, "pass", "pass")], "same answer"),
        ([(2, "pass", "pass"), (2, "fail")], "no fail verdict has a label"),
        ([(1, "pass@0.5", "pass"), (1, "pass@0.5", "fail")], None),
        ([(1, "error", "pass"), (1, "not-applicable", "fail"), (1, "pass", "needs-review")], "no graded verdict"),
    ],
)
def test_thin_labels_give_no_false_certainty(project, corpus_of, rows, reason, mark):
    corpus_of(*[(*row, mark) if len(row) == 3 else row for row in rows])
    report = project.json("calibrate", "--certify", 0.1)
    accuracy, corrected = report["accuracy"], report["evals"][0]["correctedPassRate"]
    for rate in (corrected, accuracy["agreement"], accuracy["falsePass"]["rate"], accuracy["falseFail"]["rate"]):
        assert rate["high"] - rate["low"] > 0.35
        assert rate["value"] is not None or rate["reason"]
    assert accuracy["kappa"] is None
    assert [zone["threshold"] for zone in report["certificate"]["zones"].values()] == [None, None]
    text = project.cli("calibrate", "--certify", 0.1).out
    assert "kappa: undefined" in text
    assert reason is None or reason in text


def test_errors_and_skips_stay_in_view_and_out_of_the_pass_rate(project, corpus_of):
    corpus_of((2, "pass", "pass"), (1, "error"), (1, "not-applicable", "pass"))
    project.write("logs/t0.jsonl", b"\x89PNG\n\xff\n")
    report = project.json("calibrate")
    [row] = report["evals"]
    assert row["outcomes"] == {"pass": 1, "fail": 0, "needsReview": 0, "error": 2, "skipped": 1}
    assert (row["judgedPassRate"], row["labels"]) == (1, 3)
    assert report["accuracy"]["agreement"]["value"] == report["counts"]["agreement"] == 0.5


def test_a_certified_zone_gives_the_review_volume_that_it_promised(project, corpus_of):
    server = corpus_of((29, "pass@0.7", "pass"), (4, "pass@0.6", "fail"), (1, "pass@0.75"), (5, "fail@0.7", "fail"))
    certificate = project.json("calibrate", "--certify", 0.1)["certificate"]
    passing, failing = certificate["zones"].values()
    assert (passing["threshold"], failing["threshold"], failing["moreLabels"]) == (0.7, None, 24)
    assert "It needs about 24 more" in project.cli("calibrate", "--certify", 0.1).out
    project.configure(server=server, judge={"ensemble_runs": 1, "zones": {"auto_pass": 0.7}})
    assert project.json("calibrate")["counts"]["reviewVolume"] == certificate["reviewVolume"] == 9
    assert len(server.requests) == 39
    assert "certify" in project.refusal("calibrate", "--certify", 10)


@pytest.mark.parametrize(("mark", "threshold"), [({}, 0.7), (SAMPLED, 0.95), (PICKED, None)])
def test_certification_follows_how_the_labels_were_drawn(project, corpus_of, mark, threshold):
    corpus_of((9, "pass", "pass", mark), (1, "pass@0.7", "pass", mark), (9, "pass@0.7"))
    assert project.json("calibrate", "--certify", 0.3)["certificate"]["zones"]["autoPass"]["threshold"] == threshold


@pytest.mark.parametrize(
    ("rows", "advice"),
    [
        ([], []),
        ([(2, "pass@0.75", "pass")], ["2 unanimous reviews just under autoPass: lower it to 0.75"]),
        ([(1, "fail@0.75", "pass")], ["1 unanimous review just under autoFail: keep it"]),
        ([(1, "pass@0.5")], ["1 unanimous review far under the zone"]),
        ([(2, "split")], ["2 reviews with split votes: sharpen the assertion"]),
        ([(1, "pass", "fail")], ["1 confident error: no threshold helps"]),
        ([(1, "pass@0.82", "fail")], ["1 hesitant error: raise autoPass above 0.82"]),
    ],
)
def test_a_troubled_eval_gets_a_diagnosis(project, corpus_of, rows, advice):
    corpus_of((1, "pass", "pass"), *rows, runs=2)
    lines = project.cli("calibrate").out.partition("Diagnosis\n")[2].partition("\n\n")[0].splitlines()
    for line, expected in zip(lines, advice, strict=True):
        assert line.startswith(f"  config › ran-tests: {expected}")


def test_run_imports_neither_scipy_nor_numpy(project):
    project.configure(), project.trace()
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    imports = subprocess.run([*COMMAND, "run"], capture_output=True, text=True, env=environment, check=True).stderr
    assert "reeval_pipeline.reports.run" in imports
    assert not re.findall(r"\| +(?:scipy|numpy)\b", imports)
