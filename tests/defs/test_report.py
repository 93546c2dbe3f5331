"""The report that a night writes, and what `prune` leaves of it."""

import dagster as dg
import pytest

from tests.support.sessions import simple
from tests.support.stores import holders, quoting


@pytest.fixture
def server(project, scripted):
    project.configure(server=(server := scripted(quoting)))
    project.trace("kept", simple("Fix canary-kept."))
    project.trace("old", simple("Fix canary-bad."))
    return server


def test_a_pruned_trace_leaves_the_report_and_the_next_night_does_not_bring_it_back(project, deployment, server):
    assert deployment.night() == ["kept", "old"]
    report = project.store / "nightly.html"
    assert ("1 failure in 2 traces" in report.read_text(), "canary-bad" in report.read_text()) == (True, True)
    project.write(project.store / ".nightly.html.7.part", "canary-bad")

    project.json("prune", "logs/old.jsonl")
    assert (holders(project.store, "canary-bad"), "No failure in 1 trace" in report.read_text()) == (set(), True)

    project.trace("old", simple("Fix canary-bad.").user("More.").say("Done.")), project.trace("new")
    assert (deployment.night(), len(server.requests)) == (["new"], 9)
    assert (holders(project.store, "canary-bad"), "No failure in 2 traces" in report.read_text()) == (set(), True)
    assert len(deployment.instance.get_dynamic_partitions("traces")) == 2


def test_a_quiet_night_counts_as_a_complete_run_unless_the_last_left_gaps(project, deployment, server):
    def runs():
        return [(run["traces"], run["gaps"]) for run in project.json("compare")["runs"]]

    project.configure(server=server, schedule={"report": "out/morning.html"})
    deployment.night(), deployment.night()
    assert "over 0 traces" in (project.root / "out/morning.html").read_text()
    assert (runs(), (project.store / "nightly.html").exists()) == ([(2, []), (0, [])], False)
    project.write("logs/z.jsonl", "garbage\n")
    deployment.night(), deployment.night()
    assert runs()[2:] == [(1, ["1 trace could not be read", "nothing was graded"])]


def test_a_report_that_cannot_be_written_hides_nothing(project, deployment, server, scripted, monkeypatch):
    monkeypatch.setenv("HOOK", (hook := scripted((200, "ok"))).origin)
    schedule = {"report": "logs/old.jsonl/report.html", "webhook_env": "HOOK"}
    project.configure(server=server, schedule=schedule, calibrate={"max_false_fail": 0})
    project.labels(("old", "pass"))
    with pytest.raises(dg.Failure, match=r"^cannot write the report to logs/old.jsonl/report.html"):
        deployment.night()
    gate, report = hook.requests[0].body["problems"]
    assert gate == "Calibration gate: the falseFail threshold was exceeded"
    assert (report.startswith("The report was not written: cannot"), len(deployment.graded())) == (True, 2)


def test_a_night_that_fails_still_writes_what_is_stored(project, deployment, server):
    project.json("run"), project.write("labels.yaml", "labels: [")
    with pytest.raises(dg.Failure, match=r"labels.yaml:\d"):
        deployment.night()
    assert "The labels cannot be read" in (project.store / "nightly.html").read_text()
