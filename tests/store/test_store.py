import json
import signal
import stat
import subprocess
import sys
import time

import pytest

from tests.support.project import outcomes
from tests.support.stores import contents


@pytest.fixture
def judged(project):
    project.configure()
    project.trace()
    assert project.json("run")["turns"] == 3
    return project


def test_the_store_is_private_and_ignored_by_git(judged):
    assert stat.S_IMODE(judged.store.stat().st_mode) == 0o700
    assert (judged.store / ".gitignore").read_text() == "*\n"


def test_a_home_that_holds_other_files_is_not_taken_over(project, monkeypatch):
    folder = project.write("shared/notes.txt", "mine").parent
    project.write("shared/.gitignore", "/mine.log")
    before = folder.stat().st_mode
    monkeypatch.setenv("REEVAL_PIPELINE_HOME", str(folder))
    project.configure()
    project.json("run", project.trace())
    assert (folder.stat().st_mode, project.store.exists()) == (before, False)
    ignored = (folder / ".gitignore").read_text().split()
    assert ("*" in ignored, {"/mine.log", "/blobs", "/store.duckdb"} <= set(ignored)) == (False, True)


@pytest.mark.parametrize("content", [None, b"not a database" * 2000])
def test_duckdb_is_rebuilt_from_the_journal(judged, content):
    file = judged.store / "store.duckdb"
    file.write_bytes(content) if content else file.unlink()
    assert judged.json("run")["turns"] == 0
    assert judged.sql("SELECT count(*) FROM verdict_cache") == [(3,)]


def test_a_torn_journal_line_loses_nothing_else(judged):
    with (judged.store / "journal" / "verdict_cache.jsonl").open("ab") as journal:
        journal.write(b'{"provider":"fa')
    assert [judged.json("run", "--runs", 4)["turns"] for _ in range(2)] == [1, 0]


def test_damaged_blobs_are_an_error_and_then_rebuilt(judged):
    for blob in (judged.store / "blobs").rglob("*.zst"):
        blob.write_bytes(b"")
    codes = [judged.json("run", "--runs", 4)["exitCode"] for _ in range(5)]
    assert (codes[0], codes[-1]) == (1, 0)


@pytest.mark.parametrize("command", [["run"], ["query", "FROM runs"], ["prune", "logs"], ["cache", "import", "x"]])
def test_a_newer_store_is_refused_untouched(judged, command):
    (judged.store / "format").write_text("99\n")
    before = contents(judged.store)
    assert "format 99" in judged.refusal(*command)
    assert contents(judged.store) == before


def test_an_open_duckdb_shell_does_not_fail_a_run(judged):
    script = "import duckdb, sys; c = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", script, judged.store / "store.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        shell.stdout.readline()
        assert judged.json("run", "--runs", 4)["turns"] == 1
    assert judged.json("run", "--runs", 4)["turns"] == 0
    assert judged.sql("SELECT count(*) FROM verdict_cache") == [(4,)]


def test_four_processes_pay_for_each_answer_once(project, standin):
    project.configure(server=(server := standin(latency_ms=100)), judge={"max_concurrent": 3})
    for number in range(12):
        project.trace(f"t{number}")
    children = [project.spawn("run", "-f", "json") for _ in range(4)]
    reports = [json.loads(child.communicate()[0]) for child in children]
    assert [outcomes(report) for report in reports] == [["pass"] * 12] * 4
    assert server.stats["requests"] == sum(report["turns"] for report in reports) == 36
    assert (project.json("run")["turns"], project.sql("SELECT count(*) FROM verdict_cache")) == (0, [(36,)])


@pytest.mark.parametrize(("sign", "lost_at_most"), [(signal.SIGKILL, 2), (signal.SIGINT, 0)])
def test_an_interrupted_run_keeps_what_it_paid_for(project, standin, sign, lost_at_most):
    project.configure(server=(server := standin(latency_ms=100)), judge={"max_concurrent": 2})
    for number in range(8):
        project.trace(f"t{number}")
    child = project.spawn("run")
    while server.stats["requests"] < 7 and child.poll() is None:
        time.sleep(0.01)
    child.send_signal(sign)
    assert "Traceback" not in child.communicate()[1]
    assert outcomes(project.json("run")) == ["pass"] * 8
    assert 24 <= server.stats["requests"] <= 24 + lost_at_most
