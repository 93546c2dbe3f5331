"""Real full and read-only file systems, mounted in a namespace of the test's own. They bind root too."""

import json
import shlex
import subprocess

import pytest

from tests.support.project import COMMAND, outcomes
from tests.support.sessions import Session
from tests.support.stores import contents


@pytest.fixture
def mounted(project):
    """Runs a script, in which `cli` is the command line and $S the store."""

    def run(script):
        start = f'S={shlex.quote(str(project.store))}; cli() {{ {shlex.join(COMMAND)} "$@"; }}; '
        return subprocess.run(["unshare", "-rm", "sh", "-c", start + script], capture_output=True, text=True)

    if subprocess.run("unshare -rm mount -t tmpfs none .", shell=True, capture_output=True).returncode:
        pytest.skip("this machine allows no mount namespace")
    return run


@pytest.mark.parametrize("prepared", ["true", "cli run --dry-run"], ids=["while reading", "while judging"])
def test_a_full_disk_stops_the_run_and_loses_only_the_calls_in_flight(project, standin, mounted, prepared):
    project.configure(server=(server := standin()), judge={"max_concurrent": 2})
    for number in range(20):
        project.trace(f"t{number}")
    project.store.mkdir()
    done = mounted(
        f"""mount -t tmpfs -o size=16m none "$S"; cli run logs/t0.jsonl >/dev/null; {prepared} >/dev/null
        cat /dev/zero >"$S/filler" 2>/dev/null
        cli run; echo $? >code
        rm "$S/filler"; cli run -f json"""
    )
    assert (project.root / "code").read_text() == "2\n"
    assert ("the disk is full" in done.stderr, "Traceback" in done.stderr) == (True, False)
    report = json.loads(done.stdout)
    assert (outcomes(report), report["turns"] <= 57) == (["pass"] * 20, True)
    assert 60 <= server.stats["requests"] <= 62


def test_without_room_for_duckdb_a_run_and_a_prune_still_work(project, mounted):
    project.configure()
    project.trace("a"), project.trace("b", Session().user("Go.").say("Done."))
    project.store.mkdir()
    done = mounted(
        'mount -t tmpfs -o size=200k none "$S"; cli run >&2 && cli prune logs/a.jsonl >&2 && cli run -f json'
    )
    assert done.returncode == 0, done.stderr
    assert (outcomes(report := json.loads(done.stdout)), report["turns"]) == (["pass"], 0)


@pytest.mark.parametrize("part", ["", "/journal"])
def test_a_read_only_store_is_refused_before_any_call(project, standin, mounted, part):
    project.configure(server=(server := standin()))
    project.json("run", project.trace())
    before = contents(project.store)
    done = mounted(f'mount --bind -o ro "$S{part}" "$S{part}" && cli run --runs 5')
    assert (done.returncode, done.stdout, server.stats["requests"]) == (2, "", 3)
    assert "journal is read-only. Set REEVAL_PIPELINE_HOME" in done.stderr
    assert contents(project.store) == before
