import signal
import threading
from concurrent.futures import ProcessPoolExecutor

import pytest

from reeval_pipeline.store.ledger import Ledger
from reeval_pipeline.store.store import Store
from tests.support.daemon import PER_TRACE, serving, until
from tests.support.project import RAN_TESTS, outcomes
from tests.support.servers import voting

ONE_RUN = {"ensemble_runs": 1}


def test_the_daemon_runs_a_night_and_then_a_backfill_on_one_budget(project, deployment, scripted):
    project.configure(server=(server := scripted(voting())), judge=ONE_RUN)
    paths = [project.trace(name) for name in "abcde"]
    project.json("materialize")
    paths[0].unlink(), project.trace("f")
    project.write("evals/a.eval.py", "raise SystemExit('only run_live_evals may load this')")
    bumped = ONE_RUN | {"prompt_version": 2, "max_turns": 2}
    project.configure(server=server, judge=bumped, schedule={"cron": "* * * * *"})
    with serving(project) as ui:
        until(lambda: any((run["jobName"], run["status"]) == ("nightly", "SUCCESS") for run in ui.runs()))
        project.configure(server=server, judge=bumped)
        until(lambda: all(run["status"] == "SUCCESS" for run in ui.runs()))
        keys = deployment.instance.get_dynamic_partitions("traces")
        assert (len(server.requests), ui.staleness(keys)) == (6, ["STALE"] * 5 + ["FRESH"])

        assert ui.backfill(keys[0:5:2], ["live_evals", *PER_TRACE]) == "COMPLETED_SUCCESS"
        assert sum("dagster/asset_partition_range_start" in str(run["tags"]) for run in ui.runs()) == 2 + 3
        assert ui.staleness(keys, "traces") == ["FRESH"] * 6
        assert (len(server.requests), ui.staleness(keys)) == (8, ["FRESH", "STALE"] * 2 + ["FRESH"] * 2)


def test_the_check_counts_what_is_out_of_date_and_materialize_pays_for_the_misses(project, deployment, scripted):
    def older():
        assert deployment.night() == []
        counts = deployment.check("up_to_date").metadata
        return [counts[f"older_{cause}"].value for cause in ("prompt", "model", "rule")]

    project.configure(server=(server := scripted(voting())), judge=ONE_RUN)
    project.trace("a"), project.trace("b")
    project.json("materialize")
    (project.root / "logs/a.jsonl").unlink()
    project.write("reeval-pipeline.yaml", "# A comment.\n" + (project.root / "reeval-pipeline.yaml").read_text())
    assert older() == [0, 0, 0]
    project.configure(server=server, model="openai/other", judge=ONE_RUN)
    assert older() == [0, 2, 0]
    project.configure([RAN_TESTS | {"assertion": "It tested."}], server=server, judge=ONE_RUN | {"prompt_version": 2})
    assert project.json("materialize", "--dry-run")["turns"] == 2
    assert older() == [2, 0, 2]
    assert (project.json("materialize")["requests"], deployment.check("up_to_date").passed) == (2, True)
    project.configure(server=server, judge=ONE_RUN)
    assert (project.json("materialize")["requests"], deployment.check("up_to_date").passed) == (0, True)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_run_that_is_ended_loses_no_paid_verdict(project, scripted, ending):
    stuck = threading.Event()
    server = scripted(voting(), voting(), lambda _: stuck.wait() and voting(), voting())
    project.configure(server=server, judge=ONE_RUN | {"max_concurrent": 1})
    for name in "abcd":
        project.trace(name)
    with project.spawn("materialize") as run:
        until(lambda: len(server.requests) == 3)
        run.send_signal(ending), stuck.set(), run.communicate()
    assert run.returncode != 0
    paid = (project.store / "journal/verdict_cache.jsonl").read_text().count("run_index")
    report = project.json("materialize")
    assert (paid >= 2, report["requests"], outcomes(report)) == (True, 4 - paid, ["pass"] * 4)


def test_a_trace_deleted_in_mid_run_is_still_graded(project, scripted):
    paths = [project.trace(name) for name in "abc"]

    def reply(_):
        for path in paths:
            path.unlink(missing_ok=True)
        return voting()

    project.configure(server=scripted(reply), judge=ONE_RUN | {"max_concurrent": 1})
    assert outcomes(project.json("materialize")) == ["pass"] * 3


def test_processes_never_pass_a_ledgers_cap(project):
    ledger = Ledger(Store(project.store).home, "a backfill")
    with ProcessPoolExecutor(4) as pool:
        counts = list(pool.map(ledger.add, [3] * 2000, [3001] * 2000, chunksize=50))
    assert sorted(filter(None, counts)) == list(range(3, 3001, 3))
