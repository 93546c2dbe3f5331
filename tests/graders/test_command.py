import hashlib
import time

from tests.support.project import outcomes
from tests.support.sessions import Session


def shell(script, **fields):
    return {
        "id": f"c{hashlib.sha1(repr((script, fields)).encode()).hexdigest()[:6]}",
        "grader": "command",
        "command": ["sh", "-c", script, "-", "{trace}"],
    } | fields


def test_exit_codes_and_errors(project):
    project.configure([])
    hashed = {"assertion": "x", "generated-assertion-hash": hashlib.sha256(b"x").hexdigest()}
    project.rules(
        shell('grep -q "Fix bug" "$1" && test -f CLAUDE.md'),
        shell("echo 'broken DB_PASSWORD=hunter2' >&2; exit 3"),
        shell("exit 3", **{"success-exit-codes": [0, 3]}),
        shell("true", **hashed),
        shell("true", **hashed | {"assertion": "y"}),
        {"id": "missing", "grader": "command", "command": ["./no-such-program"]},
        {"id": "no-grader", "assertion": "x", "command": ["true"]},
    )
    report = project.json("run", project.trace())
    assert outcomes(report) == ["pass", "fail", "pass", "pass", "error", "error", "error"]
    assert (
        report["evalResults"][1]["findings"][0]["message"]
        == "sh exited 3; expected 0\nbroken DB_PASSWORD=[redacted:secret-value]"
    )
    assert outcomes(project.json("run", "--no-execution"))[:4] == ["skipped"] * 4
    assert "unknown grant" in project.refusal("run", "--allow-execution", "all")


def test_a_command_sees_no_secrets(project, monkeypatch):
    for name in ("OPENAI_API_KEY", "DATABASE_URL", "STAGE"):
        monkeypatch.setenv(name, "value")
    project.configure(
        [shell('test -z "$OPENAI_API_KEY$DATABASE_URL" -a "$STAGE" = value')], execution={"env": ["STAGE"]}
    )
    assert outcomes(project.json("run", project.trace())) == ["pass"]


def test_the_whole_process_group_ends_at_the_time_limit(project):
    stubborn = "(trap '' TERM; while true; do echo x >> beats; sleep 0.02; done) & wait"
    project.configure([shell(stubborn, **{"timeout-ms": 400})])
    assert outcomes(project.json("run", project.trace())) == ["error"]
    beats = (project.root / "beats").read_text()
    time.sleep(0.2)
    assert (project.root / "beats").read_text() == beats


def test_a_command_from_outside_the_named_project_does_not_run(project, tmp_path):
    marker, other = tmp_path / "ran", tmp_path / "other"
    touch = shell(f"touch '{marker}'")
    project.rules(touch, name="../other/CLAUDE.md")
    project.rules(touch, name="../home/.claude/skills/tidy/SKILL.md")
    trace = project.trace(session=Session(cwd=str(other)).user("Go.").call("Skill", skill="tidy").result().say("Ok."))
    report = project.json("run", trace)
    assert (outcomes(report), marker.exists()) == (["skipped", "skipped"], False)
    assert "outside the named project" in report["evalResults"][0]["skipReason"]
    assert outcomes(project.json("run", trace, "--project", other)) == ["skipped", "pass"]
    assert outcomes(project.json("run", trace, "--project", tmp_path)) == ["skipped"]


def test_a_traces_folder_never_chooses_which_program_runs(project):
    project.rules({"id": "check", "grader": "command", "command": ["sh", "check.sh"]})
    (
        project.write("check.sh", "exit 1"),
        project.write("src/check.sh", "true"),
        project.write("../other/check.sh", "true"),
    )
    for name, folder in (("a", "src"), ("b", "../other")):
        project.trace(name, Session(cwd=f"{project.root}/{folder}").user("Go.").say("Ok."))
    assert outcomes(project.json("run", "logs")) == ["fail"]
