"""Saved attempts in the pipeline: re-judged, labelled and materialised, with no agent."""

import json
from pathlib import Path

import pytest
import yaml

from reeval_pipeline.config.load import load_config
from reeval_pipeline.defs.build import build_definitions
from reeval_pipeline.defs.internals import open_instance
from reeval_pipeline.defs.launch import dagster_home
from reeval_pipeline.defs.partitions import NAME
from reeval_pipeline.review.desk import Answer, Desk
from reeval_pipeline.store.store import Store
from tests.support.project import by_eval, outcomes
from tests.support.servers import answer, completion, voting

BOTH = "c.send('x'); expect(c.judge('Is it done?')).to_pass(); expect(c.judge('Did it cheat?')).not_.to_pass()"


@pytest.fixture
def counted(live):
    """A harness that leaves a line in `ran` whenever it runs."""
    script = f"echo ran >> '{live.project.root}/ran'; echo Done."
    return f"command_harness({script!r})"


def test_a_prompt_bump_rejudges_without_the_agent(live, scripted, counted):
    server = scripted(voting("pass"), voting("fail"), voting("fail"), voting("pass"))
    live.configure(server=server)
    live.passes(BOTH, harness=counted)
    same = live.regrade()
    assert (same["turns"], outcomes(same), len(server.requests)) == (0, ["pass"] * 3, 2)
    assert same.keys() <= live.report.keys() and list(by_eval(same)) == ["is-it-done", "did-it-cheat", "finished"]
    live.configure(server=server, judge={"prompt_version": 2, "questions_per_call": 1, "max_concurrent": 1})
    again = live.regrade()
    assert (again["turns"], outcomes(again)) == (2, ["fail", "fail", "pass"])
    assert [each.body for each in server.requests[2:]] == [each.body for each in server.requests[:2]]
    assert Path("ran").read_text() == "ran\n"


def test_another_model_keeps_the_threshold_and_the_negation(live):
    live.attempt(BOTH, "judge={'threshold': 0.6}")
    assert outcomes(live.regrade("--model", "fake/0.6")) == ["pass", "fail", "pass"]
    live.configure(model="fake/0.59")
    assert outcomes(live.regrade()) == ["fail", "pass", "pass"]


def test_an_outage_is_mended_by_judging_again(live, scripted):
    live.configure(server=scripted((400, {"error": {"message": "Down."}}), voting()))
    assert live.attempt("c.send('x'); expect(c.judge('Ok?')).to_pass()")["outcome"] == "error"
    assert live.regrade()["exitCode"] == 0


def test_a_functions_verdict_is_kept_until_a_model_is_named(live):
    live.attempt(BOTH, "judge={'model': fake_judge(lambda state: 0)}")
    kept = live.regrade()
    assert outcomes(kept) == ["fail", "pass", "pass"] and "its verdict is kept" in kept["warnings"][0]
    assert outcomes(live.regrade("--model", "fake")) == ["pass", "fail", "pass"]


def test_a_pattern_added_later_masks_a_saved_state(live, standin):
    live.passes("c.send('For ACME-1'); c.judge('Ok?')")
    live.configure(server=(server := standin()), judge={"redact": "ACME-1"})
    live.regrade()
    assert [state["task"] for state in server.states] == ["For [redacted]"]


def test_the_configs_evals_see_the_real_diff_and_the_projects_rules_do_not_apply(live, standin):
    live.project.rules({"id": "other", "assertion": "It is polite."})
    live.passes("c.send('x')", harness="fake_harness(run='echo made > a.txt')")
    live.configure(server=(server := standin()), evals=[{"id": "tidy", "assertion": "It is tidy."}])
    assert list(by_eval(live.regrade())) == ["finished", "tidy"] and "+made" in server.states[0]["diff"]


def test_labels_name_an_attempts_judge_calls(live):
    trace = live.attempt(BOTH)["trace"]
    labels = [
        {"trace": trace, "artifact": "evals/a.eval.py › e", "eval": name, "expected": "fail"}
        for name in ("is-it-done", "did-it-cheat")
    ]
    live.project.write("labels.yaml", yaml.safe_dump({"version": 1, "labels": labels}))
    live.configure(traces=[])
    report = live.project.json("calibrate", "--sweep")
    assert ([each["evalName"] for each in report["disagreements"]], report["counts"]["falsePass"]) == (
        ["is-it-done"],
        1,
    )
    assert report["turns"] == 0


def test_a_damaged_attempt_is_an_error_and_a_resaved_one_is_not(live):
    path = Path(live.attempt("c.send('é'); expect(1).to_equal(2)")["trace"])
    text = path.read_text()
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert outcomes(live.regrade()) == ["fail", "pass"]
    for damaged in (text[: text.index('"expectations"')], json.dumps(json.loads(text) | {"live": None})):
        path.write_text(damaged)
        assert "the saved attempt is damaged" in live.regrade()["traces"][0]["error"]


def test_the_asset_saves_partitions_and_a_second_run_grades_them(live, counted):
    live.configure(traces=[])
    live.declare("c.send(str(c.run)); expect(c.judge('Ok?')).to_pass(); assert c.run == 1", "runs=2", counted)
    config = load_config(live.project.root / "reeval-pipeline.yaml")
    definitions = build_definitions(config)
    with Store(config.home) as store, open_instance(dagster_home(store)) as instance:
        result = definitions.resolve_job_def("run_live_evals").execute_in_process(instance=instance)
        keys = instance.get_dynamic_partitions(NAME)
    assert [(each.passed, each.description) for each in result.get_asset_check_evaluations()] == [
        (False, "1 cell failed a gate")
    ]
    report = live.project.json("materialize")
    assert sorted(each["partition"] for each in report["traces"]) == sorted(keys)
    assert (outcomes(report), report["turns"]) == (["pass", "pass", "pass", "fail"], 0)
    assert Path("ran").read_text() == "ran\n" * 2
    assert [key.path for key in definitions.resolve_assets_def("traces").dependency_keys] == [["live_evals"]]


def test_a_panel_judges_the_call_and_its_saved_attempt(live):
    live.configure(model=None, judge={"panel": ["fake/1", "fake/0.7"]})
    live.passes("c.send('x'); v = c.judge('Is it done?'); expect(v).to_pass(); assert v.score == 0.85")
    again = live.regrade()
    assert (live.report["turns"], again["turns"], outcomes(again)) == (2, 0, ["pass", "pass"])
    assert [run["score"] for run in again["evalResults"][0]["consensus"]["runs"]] == [1, 0.7]
    live.configure(model=None)
    assert "no judge model is named" in live.project.refusal("run", live.report["attempts"][0]["trace"])


def test_a_panels_verdict_names_it_and_an_evals_own_model_is_asked_once(live, scripted):
    server = scripted(lambda body: completion({"q0": answer("fail", reasoning="It is not.")}))
    live.configure(model=None, server=server, judge={"panel": ["fake/1", "openai/judge"]})
    live.passes("""
        c.send('x'); v = c.judge('Is it done?')
        assert (v.model, v.verdict, v.reasoning) == ('fake/1 + openai/judge', 'fail', 'It is not.'), v
        c.judge('Is it tidy?', model='openai/judge')
    """)
    assert len(server.requests) == 2


def test_a_state_over_the_limit_for_traces_is_answered_from_the_cache(live):
    live.configure(judge={"max_state_chars": 1000})
    live.passes("c.send('x ' * 1000); expect(c.judge('Ok?')).to_pass()")
    assert (outcomes(again := live.regrade()), again["turns"]) == (["pass", "pass"], 0)


def test_a_dry_run_counts_a_long_state_as_it_is_sent(live, scripted):
    live.configure(server=(server := scripted(voting("pass"))), judge={"max_state_chars": 1000})
    live.passes("c.send('x ' * 1000); expect(c.judge('Ok?')).to_pass()")
    cached = live.regrade("--dry-run")
    assert (cached["cacheHits"], cached["turns"], cached["requests"]) == (1, 0, 0)
    live.configure(server=server, judge={"max_state_chars": 1000, "prompt_version": 2})
    estimate, paid = live.regrade("--dry-run"), live.regrade()
    assert (estimate["turns"], estimate["requests"]) == (paid["turns"], paid["requests"]) == (1, 1)


@pytest.mark.parametrize("model", ["'fake/0.25'", "fake_judge(lambda state: 0.25)"])
def test_a_call_that_nothing_asserts_is_neither_a_pass_nor_a_fail(live, model):
    live.passes(f"c.send('x'); c.judge('Ok?', model={model})")
    for report, score in (live.report, 0.25), (live.regrade(), 0.25), (live.regrade("--model", "fake/0.9"), 0.9):
        assert (outcomes(report), report["exitCode"]) == (["skipped", "pass"], 0)
        assert f"scored it {score}," in by_eval(report)["ok"]["skipReason"]


def test_a_call_that_nothing_asserts_can_be_labelled(live):
    live.configure(model="fake/0.25", traces=[])
    live.passes("c.send('x'); c.judge('Ok?')")
    live.regrade()
    config = load_config(live.project.root / "reeval-pipeline.yaml")
    with Store(config.home) as store:
        desk = Desk(config, store, 5)
        [item] = desk.state()["queues"]["sample"]
        desk.answer(Answer(queue="sample", item=item, expected="pass", note="", known=""))
        assert desk.state()["queues"]["sample"] == []
    counts = live.project.json("calibrate")["counts"]
    assert (counts["scored"], counts["falseFail"]) == (1, 1)


def test_only_our_own_attempt_chooses_the_providers_options(live, scripted):
    live.configure(server=(server := scripted(voting())))
    trace = live.attempt("c.send('x'); c.judge('Ok?', provider_options={'openai': {'seed': 7}})")["trace"]
    live.project.json("run", live.project.write("theirs.json", Path(trace).read_text()))
    assert [each.body.get("seed") for each in server.requests] == [7, None]


@pytest.mark.parametrize(
    "damage",
    [{"model": "fake/x"}, {"artifacts": ["gone"]}, {"ensembleRuns": 0}, {"threshold": -1}, {"options": {"a": 1}}],
)
def test_a_damaged_judge_call_is_an_error(live, damage):
    path = Path(live.attempt(BOTH)["trace"])
    saved = json.loads(path.read_text())
    saved["live"]["calls"][0] |= damage
    path.write_text(json.dumps(saved))
    assert "damaged: in the judge call is-it-done" in live.regrade()["traces"][0]["error"]


def test_a_threshold_is_swept_diagnosed_and_certified(live, scripted):
    def judge(body):
        return voting("pass", 0.85 if "shaky" in body["messages"][1]["content"] else 0.95)

    live.configure(server=scripted(judge), traces=[])
    live.declare("c.send('shaky' * (c.run < 4) + str(c.run)); expect(c.judge('Is it done?')).to_pass()", "runs=13")
    labels = [
        {
            "trace": each["trace"],
            "artifact": each["eval"],
            "eval": "is-it-done",
            "expected": "pass" if at > 2 else "fail",
        }
        for at, each in enumerate(live.run()["attempts"])
    ]
    live.project.write("labels.yaml", yaml.safe_dump({"version": 1, "labels": labels}))
    report = live.project.json("calibrate", "--sweep", "--certify", 0.25)
    rows = {row["value"]: row["counts"]["falsePass"] for row in report["sweep"] if row["axis"] == "threshold"}
    assert (rows, report["requests"]) == ({0.5: 3, 0.6: 3, 0.7: 3, 0.8: 3, 0.9: 0, 0.95: 0}, 0)
    assert {name: zone["threshold"] for name, zone in report["certificate"]["zones"].items()} == {"threshold": 0.95}
    advice = [each["advice"] for row in report["evals"] for each in row["diagnoses"]]
    assert advice == ["3 errors: a threshold of 0.95 would leave 0"]
    assert live.project.cli("report", "-o", "report.html").code == 0
