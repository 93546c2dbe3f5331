import pytest

from tests.support.project import RAN_TESTS
from tests.support.servers import completion, voting
from tests.support.sessions import simple

REPLIES = {
    "pass": voting(confidence=0.94),
    "fail": voting("fail", 0.94, reasoning="No test ran."),
    "review": voting(confidence=0.65),
    "error": completion(""),
    "skip": voting("not-applicable"),
}
GRID = [
    ("pass", "pass"),
    ("fail", "fail"),
    ("review", "needs-review"),
    ("pass", "fail"),
    ("fail", "pass"),
    ("review", "pass"),
    ("pass", "needs-review"),
    ("skip", "pass"),
]


@pytest.fixture
def corpus_of(project, scripted):
    """Traces whose names tell the judge what to say, each with its label."""

    def judge(body):
        return next(reply for name, reply in REPLIES.items() if f"say-{name}" in body["messages"][1]["content"])

    def build(cells, **settings):
        project.configure(server=(server := scripted(judge)), **settings)
        for number, (said, _) in enumerate(cells):
            project.trace(f"t{number}", simple(f"say-{said} {number}"))
        project.labels(*[(f"t{n}", label, {"note": f"why {n}"}) for n, (_, label) in enumerate(cells) if label])
        return server

    return build


def test_every_count_and_disagreement(project, corpus_of):
    corpus_of([*GRID, ("review", None)])
    report = project.json("calibrate")
    assert report["exitCode"] == 0
    assert report["counts"] == {
        "labels": 8,
        "scored": 7,
        "agree": 3,
        "falsePass": 1,
        "falseFail": 1,
        "review": 1,
        "missedReview": 1,
        "errored": 0,
        "skipped": 1,
        "agreement": 3 / 7,
        "reviewVolume": 3,
        "insufficient": 0,
    }
    rows = [(row["kind"], row["note"]) for row in report["disagreements"]]
    assert rows == [("false-fail", "why 4"), ("false-pass", "why 3"), ("missed-review", "why 6"), ("review", "why 5")]
    assert [row["note"] for row in report["unscored"]] == ["why 7"]
    text = project.cli("calibrate").out
    assert "Agreement 3/7 (42.9%)" in text
    assert "expected fail, got pass · 3p/0f/0?/0e over 3 runs, confidence 0.94" in text
    assert "No test ran. (step 2)" in text
    assert "| FALSE-PASS | t3.jsonl" in project.cli("calibrate", "-f", "markdown").out


def test_the_sweep_has_sixteen_rows_and_is_paid_for_once(project, corpus_of):
    server = corpus_of(GRID)
    report = project.json("calibrate", "--sweep")
    rows = {(row["axis"], row["value"]): row["counts"] for row in report["sweep"]}
    assert (len(rows), report["turns"], rows["baseline", 3]) == (16, 8 * 5, report["counts"])
    moved = {
        key: (counts["falsePass"], counts["reviewVolume"]) for key, counts in rows.items() if counts != report["counts"]
    }
    assert moved == {
        ("zones.autoPass", 0.5): (1, 0),
        ("zones.autoPass", 0.6): (1, 0),
        ("zones.autoPass", 0.95): (0, 5),
        ("zones.autoFail", 0.95): (1, 4),
    }
    assert project.json("calibrate", "--sweep")["sweep"] == report["sweep"]
    assert len(server.requests) == 40
    assert project.json("calibrate", "--sweep", "--no-cache")["sweep"] == report["sweep"]


def test_a_smaller_ensemble_is_the_first_runs_and_outcomes_keep_the_configured_count(project, scripted):
    project.configure(server=scripted(voting(), voting(), voting(), voting("fail")))
    project.trace(), project.labels(("a", "pass"))
    report = project.json("calibrate", "--sweep")
    assert [row["counts"]["agree"] for row in report["sweep"][:4]] == [1, 1, 1, 0]
    assert report["batch"]["summary"]["pass"] == 1


def test_configured_runs_are_funded_before_the_sweeps(project, corpus_of):
    corpus_of(GRID[:3])
    report = project.json("calibrate", "--sweep", "--max-turns", 11)
    assert (report["counts"]["scored"], report["exitCode"]) == (3, 1)
    assert [row["counts"]["insufficient"] for row in report["sweep"][:4]] == [0, 0, 0, 2]


@pytest.mark.parametrize(("flag", "actual"), [("--max-false-pass", 1), ("--max-false-fail", 1), ("--max-review", 2)])
def test_a_gate_is_exceeded_only_above_its_limit(project, corpus_of, flag, actual):
    corpus_of(GRID)
    assert project.cli("calibrate", flag, actual).code == 0
    result = project.cli("calibrate", flag, actual - 1)
    assert result.code == 1
    assert f"{actual} of at most {actual - 1} — exceeded" in result.out


def test_a_gate_can_be_configured(project, corpus_of):
    corpus_of(GRID, calibrate={"maxFalsePass": 0})
    assert project.json("calibrate")["gates"] == [{"name": "falsePass", "limit": 0, "actual": 1, "exceeded": True}]


def test_an_incomplete_measurement_exits_1(project, corpus_of):
    corpus_of(GRID[:2])
    cut = project.json("calibrate", "--max-turns", 3)
    assert (cut["exitCode"], cut["counts"]["skipped"]) == (1, 1)
    nothing = project.json("calibrate", "--deterministic-only", "--max-false-pass", 0)
    assert (nothing["exitCode"], nothing["counts"]["agreement"]) == (1, None)
    assert "empty denominator" in nothing["warnings"][-1]
    project.write("logs/t1.jsonl", b"\x89PNG\n\xff\n")
    lost = project.json("calibrate")
    assert (lost["exitCode"], lost["counts"]["errored"], lost["counts"]["agree"]) == (1, 1, 1)
    assert lost["exitReasons"] == ["1 trace could not be evaluated (logs/t1.jsonl)"]


def test_a_budget_that_covers_only_the_configured_runs_says_so(project, corpus_of):
    corpus_of(GRID[:2])
    [reason] = project.json("calibrate", "--sweep", "--max-turns", 6)["exitReasons"]
    assert "did not cover the sweep's extra runs for 2 evals" in reason


def test_an_outage_is_no_clean_measurement(project, corpus_of):
    corpus_of([("pass", "pass"), ("error", "fail")])
    report = project.json("calibrate", "--max-false-pass", 0)
    assert (report["exitCode"], report["counts"]["errored"], report["counts"]["agreement"]) == (1, 1, 0.5)


def test_checks_and_human_evals_are_calibrated_too(project):
    check = {"id": "no-shell", "grader": "tool-usage", "options": {"tool": "Bash", "expect": "not-used"}}
    project.configure([check, RAN_TESTS | {"grader": "human"}], model=None)
    project.trace(), project.labels(("a", "pass", {"eval": "no-shell"}), ("a", "needs-review"))
    counts = project.json("calibrate")["counts"]
    assert (counts["falseFail"], counts["agree"], counts["reviewVolume"]) == (1, 1, 1)


def test_labels_may_name_a_trace_whose_file_is_gone(project, corpus_of):
    corpus_of(GRID[:2])
    before = project.json("calibrate")
    (project.root / "logs" / "t0.jsonl").unlink()
    after = project.json("calibrate")
    assert (after["counts"], after["requests"]) == (before["counts"], 0)


def test_labels_hidden_by_eval_skip_or_bad_front_matter_are_counted_not_refused(project):
    project.configure()
    project.trace(), project.labels(("a", "pass", {"artifact": "CLAUDE.md"}))
    project.write(
        "CLAUDE.md", "---\nmetadata:\n  eval-skip: true\n  evals: [{id: ran-tests, assertion: x}]\n---\nRules."
    )
    assert project.json("calibrate")["counts"]["skipped"] == 1
    project.write("CLAUDE.md", "---\nmetadata:\n  evals: [\n---\nRules.")
    broken = project.json("calibrate")
    assert (broken["counts"]["errored"], broken["exitReasons"]) == (1, ["1 labelled eval could not be graded"])


LABEL = "  - trace: logs/a.jsonl\n    artifact: config\n    eval: ran-tests\n    expected: pass\n"


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABEL + "    notes: x\n", 'labels.yaml:7: unknown key labels[0].notes; did you mean "note"?'),
        ("  []\n", "labels.yaml:2: labels should not be empty"),
        (LABEL + LABEL, "labels.yaml:7: this trace and eval have a label on line 3 too"),
        (LABEL + LABEL + "    type: config\n", "labels.yaml:7: this trace and eval have a label on line 3 too"),
        (LABEL.replace("a.jsonl", "z.jsonl"), "labels.yaml:3: the trace logs/z.jsonl does not exist"),
        (LABEL.replace("ran-tests", "ran-test"), "its evals are: config › ran-tests"),
        (LABEL.replace("pass", "yes"), "labels.yaml:6: labels[0].expected should be 'pass', 'fail' or 'needs-review'"),
        (LABEL.replace("    expected: pass\n", ""), "labels.yaml:3: labels[0].expected is missing"),
        (LABEL + "    note: why: because\n", "labels.yaml:7: invalid YAML: a colon is out of place"),
    ],
)
def test_a_labels_file_that_means_less_than_it_says_is_refused_before_any_call(project, scripted, labels, message):
    project.configure(server=(server := scripted(voting())))
    project.trace(), project.write("labels.yaml", f"version: 1\nlabels:\n{labels}")
    assert message in project.refusal("calibrate")
    assert server.requests == []


def test_label_paths_start_at_the_labels_file(project):
    project.configure()
    project.trace()
    text = f"version: 1\nlabels:\n{LABEL}".replace("logs/", "..\\logs\\").replace("\n", " \r\n")
    project.write("my labels/été.yaml", text.encode("utf-8-sig"))
    assert project.json("calibrate", "--labels", "my labels/été.yaml")["counts"]["agree"] == 1
    assert "no labels file" in project.refusal("calibrate")
    assert "belongs to run" in project.refusal("calibrate", "-f", "junit")
