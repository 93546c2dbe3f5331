import random
import signal
import time

import pytest

from tests.support.forks import Forked
from tests.support.project import outcomes
from tests.support.servers import voting

BLOCK, HEADERS = 262_144, 12_288


def test_thirty_kills_lose_only_the_calls_in_flight(project, scripted):
    chance, in_flight = random.Random(11), 2
    server = scripted(lambda _: time.sleep(0.02) or voting())
    project.configure(server=server, judge={"max_concurrent": in_flight})
    kills, traces, stored, journal = 0, 0, 0, project.store / "journal" / "verdict_cache.jsonl"
    while kills < 30:
        while traces * 3 < stored + 9:
            project.trace(f"t{(traces := traces + 1)}")
        sent, child = len(server.requests), Forked("run")
        # Half of the kills are timed from the start, to hit the fold, and half from the first call.
        while kills % 2 and len(server.requests) == sent and child.wait(0.002) is None:
            pass
        child.wait(chance.uniform(0, 0.15 if kills % 2 else 0.3))
        child.kill()
        assert child.wait() in (0, -signal.SIGKILL)
        kills += child.wait() != 0
        before, stored = stored, journal.read_bytes().count(b"}}\n") if journal.exists() else 0
        time.sleep(0.03)
        assert 0 <= stored - before <= len(server.requests) - sent <= stored - before + in_flight
    report = project.json("run")
    assert (outcomes(report), report["turns"]) == (["pass"] * traces, traces * 3 - stored)
    assert (stored > 0, project.sql("SELECT count(*) FROM verdict_cache")) == (True, [(traces * 3,)])


@pytest.mark.parametrize("command", [["run"], ["query", "SELECT count(reasoning), min(path) FROM runs"]])
def test_damage_anywhere_in_the_duckdb_file_is_mended(project, scripted, command):
    project.configure(server=(server := scripted(voting())))
    project.trace("a"), project.trace("b")
    project.json("run")
    file, said = project.store / "store.duckdb", project.cli(*command).out.splitlines()[:3]
    good = file.read_bytes()
    places = [0, 4096, 8192, *range(HEADERS, len(good), BLOCK)]
    assert len(places) > 4
    for damaged in [good[: len(good) // 2], *(good[:at] + b"\xff" * 2000 + good[at + 2000 :] for at in places)]:
        file.write_bytes(damaged)
        result = project.cli(*command)
        assert (result.code, result.out.splitlines()[:3], len(server.requests)) == (0, said, 6)


@pytest.mark.parametrize("damage", [b"\xff", b"\0" * 40, b"\n"])
def test_damage_inside_a_journal_costs_only_that_line(project, damage):
    project.configure()
    project.trace("a"), project.trace("b")
    project.json("run")
    (project.store / "store.duckdb").unlink()
    for journal in (project.store / "journal").iterdir():
        data = journal.read_bytes()
        at = data.index(b'"fake"' if journal.stem == "verdict_cache" else b"logs/") + 2
        journal.write_bytes(data[:at] + damage + data[at:])
    reports = [project.json("run") for _ in range(2)]
    assert [(outcomes(report), report["turns"]) for report in reports] == [(["pass"] * 2, 1), (["pass"] * 2, 0)]
