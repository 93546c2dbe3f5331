import json
import os
import shutil
import signal
import time

import dagster as dg
import pytest

from reeval_pipeline.defs.internals import open_instance
from reeval_pipeline.store.store import Store
from tests.support.forks import Forked
from tests.support.project import outcomes
from tests.support.sessions import Session, simple
from tests.support.stores import contents, holders, quoting


@pytest.fixture
def server(project, scripted):
    project.configure(server=(server := scripted(quoting)))
    project.trace("kept", simple("Fix canary-kept."))
    project.trace("old_é", simple("Fix canary-bad."))
    return server


def names(report):
    return [os.path.basename(trace["file"]) for trace in report["traces"]]


def age(path, days):
    os.utime(path, (time.time() - days * 86400,) * 2)


@pytest.mark.parametrize("stock", [False, True])
def test_the_text_leaves_every_file_and_does_not_come_back(project, server, monkeypatch, stock):
    if stock:
        monkeypatch.setenv("DAGSTER_HOME", str(project.write("../stock/dagster.yaml", "{}").parent))
    home = project.root.parent / "stock" if stock else project.store / "dagster"
    project.labels(("old_é", "pass"), ("kept", "pass"))
    project.json("materialize", "--history")
    project.labels(("kept", "pass"))
    project.json("materialize", "logs/old_é.jsonl", "--select", "+verdicts")
    assert holders(project.store, "canary-bad") >= {"journal", "blobs", "store.duckdb"}
    assert holders(home, "canary-bad") == {"history"}
    paid = len(server.requests)

    assert project.json("prune", "logs/old_é.jsonl")["counts"]["cachedRuns"] == 5
    assert holders(project.store, "canary-bad") | holders(home, "canary-bad") == set()
    with open_instance(home) as instance:
        [key] = instance.get_dynamic_partitions("traces")
        assert instance.get_materialized_partitions(dg.AssetKey("verdicts")) == {key}
        assert "canary-kept" in str(instance.get_latest_materialization_event(dg.AssetKey("verdicts")))
        report = instance.get_latest_materialization_event(dg.AssetKey("calibration_report"))
        assert report.asset_materialization.metadata["falseFail"].value == 1

    (project.store / "store.duckdb").unlink()
    assert [names(project.json(command)) for command in ("materialize", "run", "list")] == [["kept.jsonl"]] * 3
    assert holders(project.store, "canary-bad") | holders(home, "canary-bad") == set()
    assert (len(server.requests), (project.root / "logs/old_é.jsonl").exists()) == (paid, True)


def test_earlier_versions_and_the_parts_of_a_long_trace_go_too(project, server):
    project.configure(server=server, judge={"max_state_chars": 4000})
    long = Session().user("Fix canary-long.")
    for number in range(12):
        long.say(f"canary-part {number} " + "words " * 150)
    project.json("run", project.trace("old_é"), project.trace("old_é", simple("Fix canary-first.")))
    project.trace("old_é", long)
    assert project.json("run")["evalResults"][1]["consensus"]["parts"] > 1
    # Compacting drops the first version's rows, and must remember whose its runs are.
    assert project.json("prune")["counts"]["cachedRuns"] == 0
    assert project.json("run")["turns"] == 0
    assert all(holders(project.store, f"canary-{word}") for word in ("first", "long", "part"))
    project.json("prune", "logs/old_é.jsonl")
    assert [holders(project.store, f"canary-{word}") for word in ("first", "long", "part")] == [set()] * 3
    assert project.sql("SELECT count(*) FROM verdict_cache") == [(3,)]


def test_what_another_trace_shares_stays_until_that_goes_too(project, server):
    copy = shutil.copy(project.root / "logs/old_é.jsonl", project.root / "logs/copy.jsonl")
    project.json("run")
    os.unlink(copy)
    assert project.json("prune", "logs/old_é.jsonl")["counts"] == {"traces": 1, "cachedRuns": 0, "blobs": 0}
    report = project.json("materialize", "--runs", 4)
    assert (outcomes(report), report["turns"]) == (["pass", "fail"], 2)
    project.json("prune", "logs/copy.jsonl")
    assert holders(project.store, "canary-bad") == set()


def test_by_age_it_spares_recent_and_labelled_traces(project, server):
    labelled, gone, recent = project.trace("labelled"), project.trace("gone"), project.trace("gone-recently")
    gone.write_text(gone.read_text().replace("2026-12", "2020-12"))
    recent.write_text(recent.read_text().replace("2026-12-01", time.strftime("%Y-%m-%d")))
    project.labels(("labelled", "pass"))
    project.json("run")
    gone.unlink(), recent.unlink(), age(labelled, 40), age(project.root / "logs/old_é.jsonl", 31)
    age(project.root / "logs/kept.jsonl", 29)
    before = contents(project.store)
    planned = project.json("prune", "--older-than", "30d", "--dry-run")
    assert contents(project.store) == before
    assert [each["key"][:4] for each in planned["pruned"] + planned["labelled"]] == ["gone", "old_", "labe"]
    assert project.json("prune", "logs", "--older-than", "30d") == planned | {"dryRun": False}
    assert project.sql("SELECT count(*) FROM traces") == [(3,)]
    assert "labels.yaml:3: logs/labelled.jsonl has a label" in project.refusal("prune", labelled)


def test_a_pruned_file_is_refused_by_name_until_it_is_restored(project, server):
    key = project.json("run")["traces"][1]["partition"]
    assert project.cli("cache", "export", "runs.jsonl").code == 0
    project.json("prune", key)
    assert "was pruned" in project.refusal("run", "logs/old_é.jsonl")
    assert "left out 1 pruned trace" in str(project.json("run", "logs")["warnings"])
    assert "Left out 3 runs" in project.cli("cache", "import", "runs.jsonl").out
    assert holders(project.store, "canary-bad") == set()
    assert project.json("prune", "--restore", "logs") == {"restored": [key]}
    assert project.json("run")["turns"] == 3


def test_a_new_copy_of_a_pruned_trace_is_exported_like_any_other(project, server):
    project.json("run"), project.json("prune", "logs/old_é.jsonl")
    shutil.copy("logs/old_é.jsonl", "logs/copy.jsonl")
    assert project.json("run")["turns"] == 3
    assert "Wrote 6 runs" in project.cli("cache", "export", "runs.jsonl").out


def test_a_mistake_removes_nothing(project, server):
    project.json("run")
    before = contents(project.store)
    assert "logs/typo names no stored trace" in project.refusal("prune", "logs/kept.jsonl", "logs/typo")
    assert "is empty" in project.refusal("prune", "")
    assert "could be minutes or months" in project.refusal("prune", "--older-than", "6m")
    assert "--older-than should be" in project.refusal("prune", "logs", "--older-than", "")
    assert "belongs to run" in project.refusal("prune", "logs", "-f", "junit")
    assert contents(project.store) == before


def test_only_files_that_the_store_saved_are_deleted(project, server):
    live, outside = project.store / "live", project.trace("linked")
    project.json("run")
    saved, other = (simple(name).write(live / "1" / f"{name}.jsonl") for name in "ab")
    project.write(live / "1/a/diff.patch", "-a"), project.write(live / "1/b/diff.patch", "-b")
    (live / "link.jsonl").symlink_to(outside), (live / "link").symlink_to(outside.parent)
    named = [saved, live / "link.jsonl", live / "link/linked.jsonl"]
    project.json("run", other, *named)
    project.json("prune", "logs", *named)
    assert sorted(path.name for path in live.rglob("*.*")) == ["b.jsonl", "diff.patch"]
    assert len(list(outside.parent.iterdir())) == 3


def test_logs_beside_a_store_in_a_shared_folder_are_not_deleted(project, server, monkeypatch):
    monkeypatch.setenv("REEVAL_PIPELINE_HOME", str(project.root))
    project.json("run")
    assert project.json("prune", "logs")["counts"]["traces"] == len(os.listdir("logs")) == 2


def test_a_duckdb_file_from_before_the_compaction_is_rebuilt(project, server):
    project.json("run")
    old = (project.store / "store.duckdb").read_bytes()
    project.json("prune", "logs/old_é.jsonl")
    project.trace("new"), project.trace("newer")
    project.json("run")
    (project.store / "store.duckdb").write_bytes(old)
    assert (project.json("run")["turns"], holders(project.store, "canary-bad")) == (0, set())


def test_it_waits_for_a_run_and_loses_none_of_its_verdicts(project, server, standin):
    project.configure(server=(slow := standin(latency_ms=100)), judge={"max_concurrent": 2})
    project.json("run")
    for number in range(6):
        project.trace(f"t{number}")
    with Store(project.store):
        prune = project.spawn("prune", "logs/old_é.jsonl")
        assert "Waiting" in prune.stderr.readline()
        run = project.spawn("run", "-f", "json")
        while slow.stats["requests"] < 8:
            time.sleep(0.01)
    assert "Removed 1 trace, 3 cached runs" in prune.communicate()[0]
    assert outcomes(json.loads(run.communicate()[0])) == ["pass"] * 8
    assert (project.json("run")["turns"], slow.stats["requests"]) == (0, 24)


DIES_BEFORE_STEP = """
import os, sys
steps = iter(range({}))
def hook(event, arguments):
    if event == "os.rename" or (event == "os.remove" and "blobs" in str(arguments[0])):
        if next(steps, None) is None:
            os.kill(os.getpid(), 9)
sys.addaudithook(hook)
"""


def test_killed_before_any_of_its_steps_it_loses_nothing_and_can_be_finished(project, server, tmp_path):
    project.json("run")
    shutil.copytree(project.store, tmp_path / "copy")
    for step in range(100):
        shutil.rmtree(project.store)
        shutil.copytree(tmp_path / "copy", project.store)
        code = Forked("prune", "logs/old_é.jsonl", first=DIES_BEFORE_STEP.format(step)).wait()
        if code != -signal.SIGKILL:
            break
        report = project.json("run")
        # The second step marks the trace as pruned.
        assert (report["turns"], len(report["traces"])) == (0, 1 if step > 1 else 2)
        project.json("prune", *([] if step > 1 else ["logs/old_é.jsonl"]))
        assert (holders(project.store, "canary-bad"), project.json("run")["turns"]) == (set(), 0)
    assert (code, step > 8) == (0, True)
