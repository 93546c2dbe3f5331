"""With many traces, a second process reads them."""

import json
import os
import signal
import sys
import time

import pytest

from tests.support.project import RAN_TESTS, outcomes
from tests.support.sessions import simple

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs Linux and two cores"
)
PLUGIN = """
import os, pathlib
os.register_at_fork(after_in_child=lambda: pathlib.Path("reader.pid").write_text(str(os.getpid())))
"""
PUSHED = {
    "id": "pushed",
    "assertion": "x",
    "grader": "tool-usage",
    "options": {"tool": "Bash", "inputMatch": "(pu?)+sh"},
}


@pytest.fixture
def many(project):
    """Configures the project, so that the reading process leaves its id in `reader.pid`."""

    def configure(**settings):
        project.write("noting.py", PLUGIN)
        project.configure(evals=[RAN_TESTS, PUSHED], plugins=["./noting.py"], **settings)

    for number in range(300):
        project.trace(f"t{number:03}", simple(f"Fix bug {number}.", "git push" if number % 3 else "ls", f"t{number}"))
    return configure


def judging(project, server):
    """A run whose first call is out, and its reading process."""
    run = project.spawn("run", start_new_session=True)
    while not server.stats["requests"]:
        assert run.poll() is None, run.communicate()
        time.sleep(0.02)
    return run, int((project.root / "reader.pid").read_text())


def test_it_gives_the_verdicts_that_one_core_does(project, many):
    many(judge={"redact": ["(bu?)+g 7"]})
    project.write("logs/t005.jsonl", "not JSON\n")
    alone = {"env": os.environ | {"REEVAL_PIPELINE_HOME": "alone"}}
    alone["preexec_fn"] = lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    one = json.loads(project.spawn("run", "logs/t005.jsonl", "logs", "-f", "json", **alone).communicate()[0])
    assert not (project.root / "reader.pid").exists()
    two = json.loads(project.spawn("run", "logs/t005.jsonl", "logs", "-f", "json").communicate()[0])
    assert (project.root / "reader.pid").exists()
    assert (outcomes(two), two["exitReasons"]) == (outcomes(one), one["exitReasons"])
    assert (outcomes(two).count("fail"), project.json("run", "logs/t005.jsonl", "logs")["turns"]) == (100, 0)


@pytest.mark.parametrize("victim", ["reader", "run", "Ctrl-C"])
def test_neither_process_outlives_the_other(project, standin, many, victim):
    many(server=(server := standin(latency_ms=100)), judge={"max_concurrent": 2, "redact": ["(a+)+b"]})
    # This holds the reader up, so that it is still at work.
    project.trace("t020", simple("a" * 60))
    run, reader = judging(project, server)
    if victim == "Ctrl-C":
        os.killpg(run.pid, signal.SIGINT)
    else:
        os.kill(reader if victim == "reader" else run.pid, signal.SIGKILL)
    # The pipes close only when both have ended.
    out, err = run.communicate(timeout=60)
    assert (run.returncode, out) == ({"reader": 2, "run": -signal.SIGKILL, "Ctrl-C": 130}[victim], "")
    assert ("Traceback" in err, "reads the traces died" in err) == (False, victim == "reader")


def test_the_readers_refusal_is_the_runs(project, many):
    many(judge={"redact": ["(a+)+b"]})
    project.trace("t100", simple("a" * 60))
    run = project.spawn("run")
    assert (run.communicate()[1].startswith("reeval-pipeline: judge.redact: "), run.returncode) == (True, 2)
    assert (project.root / "reader.pid").exists()
