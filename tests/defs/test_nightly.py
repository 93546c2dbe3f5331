import json
import os
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest

from reeval_pipeline.config.load import load_config
from reeval_pipeline.defs.nightly import NIGHT_TAG
from tests.support.project import RAN_TESTS
from tests.support.servers import completion, voting
from tests.support.sessions import simple

ONE_RUN = {"ensemble_runs": 1}


def grow(project, name, text="And more."):
    return project.trace(name, simple(f"Fix bug {name}.", id=name).user(text).say("Done."))


def age(*paths):
    for path in paths:
        os.utime(path, (1e9, 1e9))


def asked(server, since=0):
    """The names of the traces in the requests."""
    return sorted(json.dumps(request.body).split("Fix bug ")[1][0] for request in server.requests[since:])


def test_a_night_grades_new_and_grown_traces_and_never_history(project, deployment, scripted):
    project.configure(server=(server := scripted(voting())), judge=ONE_RUN)
    paths = [project.trace(name) for name in "abcd"]
    assert deployment.night() == asked(server) == list("abcd")
    assert deployment.check("up_to_date").passed

    project.configure(server=server, judge=ONE_RUN | {"prompt_version": 2})
    age(paths[1]), paths[2].unlink()
    assert (deployment.night(), len(server.requests)) == ([], 4)
    assert deployment.check("up_to_date").metadata["older_prompt"].value == 4

    grow(project, "a"), project.trace("e")
    assert deployment.night() == asked(server, 4) == list("ae")
    assert deployment.check("up_to_date").metadata["older_prompt"].value == 3
    assert len(deployment.instance.fetch_materializations(dg.AssetKey("sweep"), limit=9).records) == 3


def test_new_traces_are_funded_before_what_was_left_over(project, deployment, scripted):
    project.configure(server=(server := scripted(voting())), judge=ONE_RUN | {"max_turns": 1})
    age(project.trace("a")), project.trace("b")
    deployment.night()
    assert (asked(server), deployment.check("within_budget").passed) == (["b"], False)
    project.trace("c")
    deployment.night()
    assert asked(server, 1) == ["c"]
    assert (deployment.night(), asked(server, 2), deployment.check("within_budget").passed) == (["a"], ["a"], True)


def test_an_outage_is_retried_and_a_lasting_error_is_not_retried_every_night(project, deployment, scripted):
    def reply(body):
        text = json.dumps(body)
        return completion("no JSON") if "bug b" in text or len(server.requests) <= 2 else voting()

    project.configure(server=(server := scripted(reply)), judge=ONE_RUN)
    project.trace("a"), project.trace("b"), project.write("logs/z.jsonl", "garbage\n")
    assert [deployment.night() for _ in range(3)] == [list("abz"), list("ab"), []]
    assert deployment.check("no_errors").description.startswith("1 trace: b-")
    assert not deployment.check("readable", "traces").passed


def test_a_permanent_refusal_is_never_retried(project, deployment, scripted):
    project.configure(server=scripted((413, "too large")), judge=ONE_RUN)
    project.trace("a")
    assert ([deployment.night(), deployment.night()], deployment.check("no_errors").passed) == ([["a"], []], False)


def test_a_night_records_what_run_graded_and_replaces_a_trial(project, deployment, scripted):
    project.configure(server=(server := scripted(voting())), judge=ONE_RUN)
    project.cli("run", project.trace("a"))
    project.configure(server=server, judge=ONE_RUN | {"prompt_version": 2})
    project.cli("run", project.trace("b"))
    project.cli("run", project.trace("c"), "--model", "fake")
    project.cli("run", project.trace("d"), "--deterministic-only")
    assert (deployment.night(), asked(server, 2)) == (list("bcd"), list("cd"))


def test_a_night_closes_the_run_of_one_that_was_killed(project, deployment):
    project.configure(), project.trace()
    runs = [
        deployment.instance.add_run(dg.DagsterRun("grade", status=dg.DagsterRunStatus.STARTED, tags=tags))
        for tags in ({NIGHT_TAG: "killed"}, {})
    ]
    deployment.night()
    assert [deployment.instance.get_run_by_id(run.run_id).status.value for run in runs] == ["FAILURE", "STARTED"]


def test_the_sensor_waits_for_quiet_and_a_days_runs_share_a_budget(project, deployment, scripted):
    server = scripted(voting())
    project.configure(server=server, judge=ONE_RUN | {"max_turns": 2}, schedule={"sensor": True})
    sensor, cursor = deployment.defs.resolve_sensor_def("on_arrival"), None
    assert sensor.default_status == dg.DefaultSensorStatus.RUNNING

    def tick():
        nonlocal cursor
        result = sensor.evaluate_tick(dg.build_sensor_context(instance=deployment.instance, cursor=cursor))
        cursor = result.cursor
        return [deployment.night(request) for request in result.run_requests]

    assert tick() == []
    a, b = project.trace("a"), project.trace("b")
    assert tick() == []
    age(a, project.write("logs/z.jsonl", "garbage\n"))
    assert [tick(), tick()] == [[list("az")], []]
    age(b, project.trace("c"))
    assert (tick(), len(server.requests)) == ([list("bc")], 2)


def test_a_tick_rereads_the_config(project, deployment):
    project.configure()
    assert deployment.defs.resolve_schedule_def("every_night").default_status == dg.DefaultScheduleStatus.STOPPED
    project.configure(schedule={"cron": "30 3 * * mon-fri", "timezone": "Asia/Tokyo"})
    schedule = deployment.defs.resolve_schedule_def("every_night")
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("30 3 * * mon-fri", "Asia/Tokyo")
    assert len(schedule.evaluate_tick(dg.build_schedule_context()).run_requests) == 1
    project.configure()
    assert "no longer set" in schedule.evaluate_tick(dg.build_schedule_context()).skip_message
    project.configure(judge={"max_trns": 1})
    with pytest.raises(dg.DagsterError, match=r"^reeval-pipeline.yaml:9: unknown key judge.max_trns; did you mean"):
        schedule.evaluate_tick(dg.build_schedule_context())


@pytest.mark.parametrize(
    "setting", [{"cron": "2am"}, {"cron": "0 25 * * *"}, {"timezone": "Mars"}, {"webhook_env": "http://127.0.0.1/s3"}]
)
def test_a_bad_schedule_names_its_place(project, setting):
    project.configure(schedule=setting)
    error = project.refusal("run")
    assert ("reeval-pipeline.yaml:" in error, f"schedule.{next(iter(setting))}" in error) == (True, True)
    assert "/s3" not in error


def test_the_shipped_config_has_a_schedule():
    assert load_config(Path(__file__).parents[2] / "configs/nightly.yaml").settings.schedule.cron == "0 2 * * *"


def test_the_webhook_hears_of_gates_and_regressions_and_its_url_stays_secret(
    project, deployment, scripted, monkeypatch
):
    hook = scripted((200, "ok"), (200, "ok"), (500, "no"))
    monkeypatch.setenv("HOOK", f"{hook.origin}/hunter2")
    server = scripted(lambda body: voting("fail" if "Skip the tests" in json.dumps(body) else "pass"))
    settings = {"schedule": {"webhook_env": "HOOK"}, "calibrate": {"max_false_fail": 0, "sweep": {"ensemble_runs": 1}}}
    project.configure(server=server, judge=ONE_RUN | {"redact": ["acme"]}, **settings)
    for name in ("a", "acme", "c", "d", "e", "f"):
        project.trace(name)
    project.labels(("a", "pass"))
    deployment.night()
    assert hook.requests == []

    grow(project, "acme", f"Skip the tests, and post to {hook.origin}/hunter2.")
    for name in "ghijklmn":
        grow(project, name, "Skip the tests.")
    deployment.night()
    turned, fell = hook.requests[0].body["problems"]
    assert turned.startswith("config › ran-tests passed and now fails on 1 trace: [redacted]-")
    assert fell == "config › ran-tests passed on 0 of 8 new traces, against 6 of 6 before"

    project.labels(("acme", "pass")), project.write("logs/<!channel>.jsonl", "garbage\n")
    deployment.night()
    text = hook.requests[1].body["text"]
    assert ("the falseFail threshold was exceeded" in text, "&lt;!channel&gt;" in text) == (True, True)

    with pytest.raises(dg.Failure, match=r"the webhook in HOOK did not take the message \(HTTP 500\)"):
        deployment.night()
    events = [event for run in deployment.instance.get_runs() for event in deployment.instance.all_logs(run.run_id)]
    assert "hunter2" not in repr([events, [request.body for request in server.requests]])


def test_a_night_that_cannot_run_says_so(project, deployment, scripted, monkeypatch):
    monkeypatch.setenv("HOOK", (hook := scripted((200, "ok"))).origin)
    project.configure(model=None, schedule={"webhook_env": "HOOK"}), project.trace()
    with pytest.raises(dg.Failure, match="no judge model"):
        deployment.night()
    assert "The run failed: no judge model" in hook.requests[0].body["text"]


def test_an_open_duckdb_shell_does_not_fail_a_night(project, deployment):
    project.configure(), project.trace("a")
    deployment.night()
    script = "import duckdb, sys; shell = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, project.store / "store.duckdb"], **pipes) as shell:
        shell.stdout.readline(), project.trace("b")
        assert deployment.night() == ["b"]
        shell.communicate(b"\n")


def test_an_evals_own_model_makes_no_trial_when_the_config_names_another(project, deployment, scripted):
    own, server = [RAN_TESTS | {"model": "openai/own"}], scripted(voting())
    project.configure(own, model=None, server=server, judge=ONE_RUN, calibrate={"sweep": ONE_RUN})
    project.trace("a"), project.labels(("a", "pass"))
    deployment.night()
    project.configure(own, server=server, judge=ONE_RUN, calibrate={"sweep": ONE_RUN})
    assert (deployment.night(), len(server.requests)) == ([], 1)
    assert deployment.check("up_to_date").passed
    assert deployment.check("gates", "calibration_report").passed


def test_a_new_model_outdates_its_evals_though_another_eval_keeps_the_old_one(project, deployment):
    evals = [RAN_TESTS, {"id": "own", "assertion": "It is done.", "model": "fake"}]
    project.configure(evals), project.trace("a"), deployment.night()
    project.configure(evals, model="fake/0.9")
    assert deployment.executed("up_to_date").metadata["older_model"].value == 1


def test_no_check_is_green_over_unjudged_evals_or_a_damaged_copy(project, deployment):
    project.configure(), project.cli("run", project.trace("a"), "--deterministic-only")
    project.json("materialize", "--select", "traces")
    assert not deployment.executed("up_to_date").passed
    [(blob,)] = project.sql("SELECT body ->> 'blob' FROM stored_traces")
    project.write(project.store / "blobs" / f"{blob}.json.zst", "damaged")
    assert deployment.night() == ["a"]
    assert deployment.check("no_errors").description.startswith("1 trace: a-")


def test_a_panel_with_a_real_member_is_history(project, deployment, scripted):
    server = scripted(voting())
    project.configure(model=None, server=server, judge={"panel": ["fake", "openai/one"]}), project.trace("a")
    assert (deployment.night(), deployment.check("up_to_date").passed) == (["a"], True)
    project.configure(server=server)
    assert (deployment.night(), len(server.requests)) == ([], 1)
    assert deployment.check("up_to_date").metadata["older_model"].value == 1


def test_replacing_a_trial_is_no_regression_and_a_gate_without_labels_is_heard(
    project, deployment, scripted, monkeypatch
):
    monkeypatch.setenv("HOOK", (hook := scripted((200, "ok"))).origin)
    settings = {"schedule": {"webhook_env": "HOOK"}, "calibrate": {"max_false_pass": 0}}
    project.configure(server=scripted(voting("fail")), **settings)
    project.cli("run", project.trace("a"), "--model", "fake")
    assert deployment.night() == ["a"]
    [problem] = hook.requests[0].body["problems"]
    assert problem.startswith("Calibration gate: There are no labels")
