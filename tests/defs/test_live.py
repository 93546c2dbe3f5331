"""Live evals under Dagster."""

import dagster as dg
import pytest

from reeval_pipeline.store.lock import locked
from reeval_pipeline.store.store import Store
from tests.support.servers import voting

EVAL = """
from reeval_pipeline import *

@evaluate("e", harness=command_harness("echo ran >> '{root}/ran'; echo Done."))
def _(c):
    c.send("x")
    expect(c.judge("Is it done?")).to_pass()
    expect(c.judge("Did it cheat?", model="fake/0")).not_.to_pass()
"""


@pytest.fixture
def starts(project):
    """Gives how often the agent has been started."""
    project.write("evals/a.eval.py", EVAL.format(root=project.root)), project.trace("a")
    ran = project.write("ran", "")
    return lambda: ran.read_text().count("ran")


def scheduled(deployment):
    """What a tick of the schedule starts."""
    tick = deployment.defs.resolve_schedule_def("live_runs").evaluate_tick(dg.build_schedule_context())
    job = deployment.defs.resolve_job_def("run_live_evals")
    return [job.execute_in_process(instance=deployment.instance).success for _ in tick.run_requests]


def test_the_night_grades_what_the_schedule_saved_and_finds_it_up_to_date(project, deployment, scripted, starts):
    project.configure(server=(server := scripted(voting())))
    assert deployment.defs.resolve_schedule_def("live_runs").default_status.value == "STOPPED"
    settings = {"live": {"cron": "0 1 * * *"}, "schedule": {"timezone": "Asia/Tokyo"}}
    project.configure([], server=server, **settings)
    found = deployment.defs.resolve_schedule_def("live_runs")
    timing = found.cron_schedule, found.execution_timezone, found.default_status.value
    assert timing == ("0 1 * * *", "Asia/Tokyo", "RUNNING")
    with Store(project.store) as store, locked(store.lock("run_live_evals")):
        assert scheduled(deployment) == []
    assert (scheduled(deployment), len(server.requests)) == ([True], 1)

    assert [name[0] for name in deployment.night()] == ["a", "e"]
    assert (deployment.night(), len(server.requests), starts()) == ([], 1, 1)
    assert [deployment.check(name).passed for name in ("no_errors", "up_to_date")] == [True, True]
    project.configure([], server=server, judge={"prompt_version": 2})
    assert deployment.night() == []
    assert {name: count.value for name, count in deployment.check("up_to_date").metadata.items()} == {
        "traces": 1,
        "older_prompt": 1,
        "older_model": 0,
        "older_rule": 0,
    }


def test_no_other_job_starts_an_agent(project, deployment, starts):
    def as_a_backfill_does():
        job = deployment.defs.resolve_implicit_global_asset_job_def()
        job.execute_in_process(instance=deployment.instance, asset_selection=[dg.AssetKey("live_evals")])
        check = deployment.check("gates", "live_evals")
        return check.passed, check.severity.value

    project.configure(live={"cron": "0 1 * * *"})
    project.json("materialize"), deployment.night()
    assert (as_a_backfill_does(), starts()) == ((False, "WARN"), 0)
    scheduled(deployment)
    assert (as_a_backfill_does(), starts()) == ((True, "ERROR"), 1)


def test_the_webhook_hears_of_a_failed_gate_and_a_failed_run(project, deployment, scripted, starts, monkeypatch):
    monkeypatch.setenv("HOOK", (hook := scripted((200, "ok"))).origin)
    project.configure(model="fake/0", schedule={"webhook_env": "HOOK"})
    scheduled(deployment)
    (project.root / "evals/a.eval.py").unlink()
    with pytest.raises(dg.Failure, match=r"^there is no live eval"):
        scheduled(deployment)
    [gate], [failure] = (request.body["problems"] for request in hook.requests)
    assert (gate, failure[:44]) == ("Live evals: 1 cell failed a gate", "The live evals failed: there is no live eval")
