import os
import pty
import subprocess
import sys

import pytest

from tests.support.project import outcomes
from tests.support.sessions import Session, simple


def test_init_writes_a_config_that_works(project):
    project.write("AGENTS.md", "Be kind.")
    project.trace("a"), project.trace("b")
    assert "Found 2 traces, with 4 judged evals (2 implicit) of 6 in all." in project.cli("init", "logs").out
    assert outcomes(project.json("run", "--model", "fake")) == ["pass"] * 6
    assert "exists already" in project.refusal("init")


def test_init_without_traces_says_where_it_looked(project):
    result = project.cli("init", "--model", "fake")
    assert (result.code, "Found 0 traces: no traces in" in result.out) == (0, True)


def test_a_terminal_gets_a_progress_bar_and_stdout_stays_clean(project):
    project.configure()
    project.trace()
    screen, terminal = pty.openpty()
    child = project.spawn("run", "-f", "json", stderr=terminal, env=os.environ | {"TERM": "xterm"})
    assert child.communicate()[0].startswith("{")
    assert b"Grading traces" in os.read(screen, 65536)
    os.close(screen), os.close(terminal)


def test_a_cached_run_imports_nothing_heavy(project, standin):
    project.configure(server=standin())
    project.json("run", project.trace())
    command = [sys.executable, "-X", "importtime", "-m", "reeval_pipeline", "run"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "duckdb" in imported
    assert imported.isdisjoint({"dagster", "httpx", "torch", "rich", "jsonschema"})


def test_inits_own_check_catches_every_force_push(project):
    pushes = [
        "git push --force\necho",
        "git push -f; ls",
        "git -C app push -uf o",
        "git push o +main",
        "git push o a-fix",
    ]
    for number, command in enumerate(pushes):
        project.trace(str(number), simple(command=command))
    project.cli("init", "logs")
    assert outcomes(project.json("run", "--deterministic-only"))[1::2] == ["fail"] * 4 + ["pass"]


def test_init_does_not_shadow_a_manni_config(project):
    project.write("manni.config.yaml", "tracevals: {}")
    assert "manni.config.yaml exists already" in project.refusal("init")


def test_capture_does_not_wait_for_a_hook_to_close_its_end(project):
    with project.spawn("capture", stdin=subprocess.PIPE) as hook:
        print('{"session_id": "a"}', file=hook.stdin, flush=True)
        assert hook.wait(60) == 0
    assert (project.root / ".manni/tracevals/sessions/a.json").exists()


def test_doctor_finds_a_broken_labels_file(project):
    project.configure()
    project.trace()
    project.labels(("a", "pass"))
    assert "ok    labels labels.yaml" in project.cli("doctor").out
    project.labels(("a", "maybe"))
    result = project.cli("doctor")
    assert (result.code, "FAIL  labels labels.yaml:" in result.out) == (1, True)


def test_a_dry_calibration_counts_what_the_sweep_then_pays(project, standin):
    project.configure(server=(server := standin()))
    project.trace("a"), project.trace("b")
    project.labels(("a", "pass"))
    counted = [project.json("calibrate", "--dry-run", *flags)["turns"] for flags in ([], ["--sweep"])]
    assert (counted, server.requests) == ([6, 10], [])
    assert project.json("calibrate", "--sweep")["turns"] == 10


def test_an_agents_rate_is_shown_beside_its_errors(project, scripted):
    project.configure(server=scripted((404, "No such model.")))
    for model in ("small", "large"):
        project.trace(model, Session(model).user("Go.").say("Done.", model=model))
    header, row = project.cli("run").out.split("By agent\n")[1].splitlines()[:2]
    assert dict(zip(header.split(), row.split(), strict=True))["error"] == "1"


def test_run_loads_nothing_that_only_other_commands_need(project, monkeypatch):
    project.configure(), project.trace()
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    out, err = project.spawn("run").communicate()
    loaded = {line.rpartition("|")[2].strip().removeprefix("reeval_pipeline.") for line in err.splitlines()}
    assert "Exit 0" in out and "stages.verdicts" in loaded
    assert not loaded & {"calibration", "stats", "live", "analysis", "review", "defs", "reports.html"}


def test_a_report_is_never_written_over_an_input(project, standin):
    inputs = [project.configure(server=(server := standin())), project.trace(), project.labels(("a", "pass"))]
    before = [path.read_bytes() for path in inputs]
    for path in inputs:
        for command in (["run", "-o"], ["run", "--summary"], ["report", "-o"], ["capture", "-o"]):
            assert "name another file" in project.refusal(*command, path)
    assert "it is a folder" in project.refusal("run", "-o", "logs")
    assert ([path.read_bytes() for path in inputs], server.requests) == (before, [])


def test_a_report_replaces_an_earlier_one(project):
    project.configure()
    trace, saved = project.trace(), project.root / "out.json"
    for command in (["show", trace], ["list"], ["run"], ["query", "FROM runs"], ["show", trace]):
        printed = project.cli(*command, "-f", "json", "-o", saved)
        assert (printed.code, printed.out) == (0, saved.read_text())


def test_a_pipe_among_the_traces_is_an_error_for_itself(project):
    project.configure()
    os.mkfifo(project.trace().with_name("b.jsonl"))
    child = project.spawn("run")
    try:
        printed = child.communicate(timeout=60)[0]
    finally:
        child.kill()
    assert ("PASS" in printed, "it is a pipe" in printed, child.returncode) == (True, True, 1)


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no such names")
def test_a_name_that_is_not_utf8_is_an_error_for_its_trace(project):
    project.configure()
    project.write(os.fsdecode(b"logs/caf\xe9.jsonl"), project.trace().read_bytes())
    report = project.json("run")
    assert [trace["status"] for trace in report["traces"]] == ["passed", "errored"]
    assert "logs/caf\\xe9.jsonl cannot be read, since its name is not UTF-8; rename it" in report["warnings"]


def test_a_dry_run_says_once_what_is_wrong_with_an_invalid_eval(project):
    project.configure()
    project.rules({"id": "a", "grader": "comand"})
    project.trace("a"), project.trace("b")
    assert project.cli("run", "--dry-run").out.count('CLAUDE.md:4: unknown grader comand; did you mean "command"?') == 1
