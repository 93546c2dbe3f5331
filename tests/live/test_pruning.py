"""`prune` takes all of an attempt's text, and none of another's."""

import os
import signal
import time
from pathlib import Path

import pytest

from reeval_pipeline.config.load import load_config
from reeval_pipeline.defs.build import build_definitions
from reeval_pipeline.defs.internals import open_instance
from reeval_pipeline.defs.launch import dagster_home
from reeval_pipeline.store.store import Store
from tests.support.stores import holders, quoting

# The first question's state differs between the attempts, and the second's does not.
BODY = """
    c.send(word := ['canary-one', 'canary-two'][c.run - 1])
    c.judge('Ok?'); c.judge('Same?', on='canary-shared', state={'task': False})
    expect(word).to_equal('')
"""


@pytest.fixture
def store(live, scripted):
    live.configure(server=scripted(quoting), traces=[])
    return live.project.store


def through_dagster(live):
    """The asset stores no graded row."""
    config = load_config(live.project.root / "reeval-pipeline.yaml")
    with Store(config.home) as store, open_instance(dagster_home(store)) as instance:
        build_definitions(config).resolve_job_def("run_live_evals").execute_in_process(instance=instance)


@pytest.mark.parametrize("run", [lambda live: live.run(), through_dagster], ids=["eval", "asset"])
def test_one_attempt_goes_and_the_other_keeps_its_answers(live, store, run):
    live.declare(BODY, "runs=2")
    run(live)
    first, second = sorted(store.glob("live/*/e-*.json"))
    assert holders(store, "canary-one") >= {"live", "blobs", "journal"}
    assert live.project.json("prune", first)["counts"]["cachedRuns"] == 1
    assert holders(store, "canary-one") == set() and (second.with_suffix("") / "judge-input.json").exists()
    assert live.project.json("run", second)["turns"] == 0
    live.project.json("prune", second.parent)
    assert (holders(store, "canary-"), os.listdir(store / "live")) == (set(), [])


@pytest.mark.parametrize("choice", [["--older-than", "1d"], [".reeval-pipeline/live"]])
def test_an_interrupted_run_leaves_nothing_that_cannot_be_pruned(live, store, choice):
    live.declare(BODY + "    if c.run == 2: Path('asked').touch(); time.sleep(60)", "runs=2")
    running = live.project.spawn("eval", "--concurrency", 1)
    while not Path("asked").exists():
        assert running.poll() is None
        time.sleep(0.05)
    running.send_signal(signal.SIGINT)
    running.communicate(timeout=30)
    assert holders(store, "canary-two") == {"blobs", "journal"}
    assert live.project.json("prune", "--older-than", "1d")["counts"]["traces"] == 0
    for path in store.glob("live/*/*"):
        os.utime(path, (0, 0))
    assert live.project.json("prune", *choice)["counts"]["traces"] == 2
    assert (holders(store, "canary-"), os.listdir(store / "live")) == (set(), [])
