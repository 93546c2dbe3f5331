import json
import os
import subprocess

import pytest

from tests.support.project import by_eval, outcomes
from tests.support.sessions import Session

USER = "../home/.claude"


def typed(name, args=""):
    return f"<command-name>/{name}</command-name>\n<command-args>{args}</command-args>"


def shell_calls(count):
    return {"id": "calls", "grader": "tool-usage", "options": {"tool": "Bash", "min": count, "max": count}}


def using(*skills, cwd="/home/dev/shop"):
    session = Session(cwd=cwd).user("Go.")
    for skill in skills:
        session.call("Skill", skill=skill).result()
    return session.say("Done.")


def names(report):
    return [(result["artifactType"], result["artifactName"], result["outcome"]) for result in report["evalResults"]]


@pytest.fixture
def everything(project):
    """Every artifact type, each of which passes only if its window holds exactly its own shell calls."""
    session = Session("a").user("Start.").bash("before")
    session.call("Skill", skill="fix-bug").result().bash("fix-1").user(typed("model")).user(typed("init")).bash("fix-2")
    session.user("Keep going.").call("Agent", subagent_type="reviewer", prompt="Review.").result("Fine.", agentId="r1")
    session.bash("fix-3").user(typed("ship", "now")).bash("ship-1").call("Skill", skill="tools:lint").result()
    project.trace("a", session.bash("lint-1").bash("lint-2").say("Done."))
    reviewer = Session("a", isSidechain=True, agentId="r1").user("Review.").bash("review-1")
    reviewer.call("Skill", skill="audit").result().bash("audit-1").say("Fine.")
    reviewer.write(project.root / "logs/a/subagents/agent-r1.jsonl")
    project.rules(shell_calls(3), "It fixed it.", name=".claude/skills/fix-bug/SKILL.md")
    project.rules(shell_calls(1), name=f"{USER}/skills/audit/SKILL.md")
    project.rules(shell_calls(1), name=".claude/commands/release/ship.md")
    project.rules(shell_calls(2), name=f"{USER}/plugins/cache/market/tools/1.10.0/skills/lint/SKILL.md")
    project.rules(shell_calls(9), name=f"{USER}/plugins/cache/market/tools/1.9.0/skills/lint/SKILL.md")
    project.rules(
        shell_calls(2),
        {"id": "turns", "grader": "turn-count", "options": {"min": 1, "max": 1}},
        name=f"{USER}/plugins/cache/market/crew/1.0.0/agents/reviewer.md",
    )
    project.rules(shell_calls(7))
    project.write("AGENTS.md", "Be kind.")
    return project


def test_each_artifact_sees_its_own_window_through_run_and_materialize(everything, standin):
    everything.configure([], server=(server := standin()))
    report = everything.json("run", "--runs", 1)
    assert names(report) == [
        *[("skill", "fix-bug", "pass")] * 2,
        ("skill", "audit", "pass"),
        ("slash-command", "ship", "pass"),
        ("skill", "tools:lint", "pass"),
        *[("agent", "reviewer", "pass")] * 2,
        ("project-rules", "CLAUDE.md", "pass"),
        ("project-rules", "AGENTS.md", "pass"),
    ]
    assert by_eval(report)["adheres-to-artifact"]["implicit"]
    window = min(map(json.dumps, server.states), key=len)
    assert [word for word in ("before", "fix-1", "audit-1", "fix-3", "ship-1") if word in window] == [
        "fix-1",
        "audit-1",
        "fix-3",
    ]
    assert names(everything.json("materialize", "--runs", 1)) == names(report)


def test_a_skill_that_cannot_be_found_is_a_visible_skip(project):
    project.configure([])
    project.rules("x", name="../outside/SKILL.md")
    (project.root / "skills").mkdir()
    (project.root / "skills/linked").symlink_to(project.root.parent / "outside")
    report = project.json("run", project.trace(session=using("gone", "../../outside", "linked")))
    assert (outcomes(report), report["exitCode"], report["turns"]) == (["skipped"] * 3, 1, 0)
    assert "the skill gone was used" in report["evalResults"][0]["skipReason"]
    assert "link to a file outside" in report["evalResults"][2]["skipReason"]
    assert report["traces"][0]["coverage"][0]["tried"][0].endswith("skills/gone/SKILL.md")


def test_rules_come_from_the_traces_own_folder_up_to_its_repository(project):
    for name in ("CLAUDE.md", "app/CLAUDE.md", ".claude/GEMINI.md", "../CLAUDE.md"):
        project.rules("It holds.", name=name)
    (project.root / "AGENTS.md").symlink_to("CLAUDE.md")
    here, elsewhere = project.trace("a", using(cwd=str(project.root / "app"))), project.trace("b")
    report = project.json("run", here, elsewhere, "--model", "fake")
    assert [name for _, name, _ in names(report)] == ["app/CLAUDE.md", "CLAUDE.md", "GEMINI.md"]
    assert [each["status"] for each in report["traces"]] == ["passed", "skipped"]
    assert any("b.jsonl" in warning and "--project" in warning for warning in report["warnings"])


@pytest.mark.parametrize(
    ("front", "expected"),
    [
        ("---\nmetadata:\n  evals: One.\n---", {"eval-1": "pass"}),
        (
            "---\nmetadata:\n  evals: [{id: a, assertion: x}, Two., {id: a, assertion: y}, 4]\n---",
            {"a": "pass", "eval-2": "pass", "eval-3": "error", "eval-4": "error"},
        ),
        (
            "---\nmetadata:\n  evals: [{id: a, grader: regex, options: {pattern: Go, on: user}}]\n---",
            {"a": "pass"},
        ),
        ('+++\n[metadata]\nevals = ["One."]\n+++', {"eval-1": "pass"}),
        (';;;\n{"metadata": {"evals": ["One."]}}\n;;;', {"eval-1": "pass"}),
        ("---\ndescription: Use when: anything\n---", {"adheres-to-artifact": "pass"}),
        ("---\nmetadata:\n  eval-skip: true\n  evals: [One.]\n---", {"eval-1": "skipped"}),
        ("---\nmetadata:\n  eval-skp: true\n---", {"evals-block-valid": "error"}),
        ("---\nmetadata:\n  evalSkip: true\n---", {"adheres-to-artifact": "skipped"}),
        ("---\nMetadata:\n  evals: [One.]\n---", {"evals-block-valid": "error"}),
        ("---\nmetadata:\n  evlas: [One.]\n---", {"evals-block-valid": "error"}),
        ("---\nmetadata:\n\xa0\xa0evals: [One.]\n---", {"evals-block-valid": "error"}),
        ("# Title\n---\nmetadata:\n  evals: [One.]\n---", {"evals-block-valid": "error"}),
        ("---\nname: a\n---\n---\nmetadata:\n  evals: [One.]\n---", {"evals-block-valid": "error"}),
        ("```markdown\n---\nmetadata:\n  evals: [One.]\n---\n```", {"evals-block-valid": "error"}),
        ("Like so:\n```\n---\nmetadata:\n  evals: [One.]\n---\n```", {"adheres-to-artifact": "pass"}),
        ("---\nbench:\n  evals: [One.]\nmetadata:\n  levels: [1]\n---", {"adheres-to-artifact": "pass"}),
        ("---\nevals: [One.]\n---", {"evals-block-valid": "error"}),
        ("---\nmetadata:\n  evals: [One.]", {"evals-block-valid": "error"}),
    ],
)
def test_front_matter(project, front, expected):
    project.configure([])
    project.write("CLAUDE.md", f"{front}\nBe kind.\n")
    results = by_eval(project.json("run", project.trace(session=using())))
    assert {name: result["outcome"] for name, result in results.items()} == expected


def test_an_eval_sets_its_own_model_runs_state_and_target(project, standin):
    project.configure([], server=(server := standin()))
    project.write("report.md", "All good.")
    project.rules(
        {"id": "a", "assertion": "A.", "model": "bigger", "runs": 1, "state": {"transcript": False, "diff": False}},
        {"id": "b", "assertion": "B.", "provider": "mock"},
        {"id": "c", "assertion": "C.", "runs": 1, "target": {"source": "file", "path": "report.md"}},
        {"id": "d", "assertion": "D.", "provider": "anthropic"},
    )
    report = project.json("run", project.trace())
    assert [(each["outcome"], each["turns"]) for each in report["evalResults"]] == [
        ("pass", 1),
        ("pass", 3),
        ("pass", 1),
        ("error", 0),
    ]
    sent = {body["model"]: state for body, state in zip(server.bodies, server.states, strict=True)}
    assert (set(sent["bigger"]), sent["judge"]) == ({"turns", "files"}, {"contents": {"report.md": "All good."}})
    project.write("report.md", "All bad.")
    assert project.json("run")["turns"] == 1
    flagged = project.json("run", "--model", "fake/0", "--runs", 2)
    assert [(each["outcome"], each["turns"]) for each in flagged["evalResults"]] == [("fail", 2)] * 4


def test_someone_elses_skill_cannot_choose_another_provider(project, standin):
    project.configure([], providers={"openai": {"base_url": (server := standin()).url}})
    project.rules({"id": "a", "assertion": "A.", "model": "openai/theirs"}, name=f"{USER}/plugins/p/skills/s/SKILL.md")
    assert outcomes(project.json("run", project.trace(session=using("s")))) == ["pass"]
    assert server.stats["requests"] == 0


def test_a_judge_that_grades_its_own_work_is_noted(project, standin):
    project.configure(model="openai/claude-sonnet-5", server=standin())
    report = project.json("run", project.trace())
    assert report["evalResults"][0]["selfPreference"] == {"axis": "session", "model": "claude-sonnet-5"}
    assert "grading its own work" in report["warnings"][0]


def test_what_was_offered_and_never_used(project):
    project.configure()
    session = using("tidy", "secret").add(
        "attachment", attachment={"type": "skill_listing", "names": ["tidy", "deploy"]}
    )
    [trace] = project.json("run", project.trace(session=session), "--report-unused-artifacts")["traces"]
    rows = {row["ref"]: row.get("availability") for row in trace["coverage"]}
    assert rows == {
        "tidy": "offered-and-used",
        "secret": "not-offered",
        "project rules": None,
        "deploy": "offered-not-used",
    }
    assert trace["availability"]["skills"] == {"offered": 2, "used": 2, "unused": 1}
    assert "offered, and never used" in project.cli("run", "--report-unused-artifacts").out


def test_staleness_by_file_time_and_then_by_manifest(project):
    def rules_row(*flags):
        report = project.json("run", *flags)
        row = report["traces"][0]["coverage"][0]
        return row["stale"], row.get("contentCheck", {}).get("status"), len(report["warnings"])

    project.configure([])
    rules, trace = project.rules("It holds."), project.trace("a")
    os.utime(rules, (0, 0))
    assert rules_row() == (False, None, 0)
    os.utime(rules, (4e9, 4e9))
    assert rules_row() == (True, None, 1)
    hook = project.spawn("capture", stdin=subprocess.PIPE)
    event = {"session_id": "a", "cwd": str(project.root), "hook_event_name": "SessionStart", "source": "startup"}
    assert (*hook.communicate(json.dumps(event)), hook.returncode) == ("", "", 0)
    assert rules_row() == (False, "match", 0)
    os.utime(project.rules("It holds.", body="Changed."), (0, 0))
    assert rules_row() == (True, "mismatch", 1)
    manifest = (project.root / ".manni/tracevals/sessions/a.json").rename(project.root / "kept.json")
    assert rules_row(trace, "--manifest", manifest) == (True, "mismatch", 1)
    assert "not of b" in project.refusal("run", project.trace("b"), "--manifest", manifest)
    assert "name one trace" in project.refusal("run", "--manifest", manifest)


def test_a_config_limits_a_teams_traces_to_its_repositories(project):
    project.configure(repositories=["shop", "/srv/build"])
    for name, cwd in enumerate(
        ["/Users/a/shop/web", "C:\\work\\Shop", "/srv/build/7", "/home/b/workshop", "/home/b/diary"]
    ):
        project.trace(str(name), using(cwd=cwd))
    report = project.json("run")
    assert [each["file"][-7] for each in report["traces"]] == ["0", "1", "2"]
    assert report["warnings"] == ["left out 2 traces not recorded in shop, /srv/build"]


def test_a_projects_own_command_may_have_a_built_ins_name_or_be_loaded_as_a_skill(project):
    project.configure([])
    for name in ("skills/tidy/SKILL", "commands/review", "commands/status", "commands/ship"):
        project.rules(shell_calls(1), name=f".claude/{name}.md")
    session = Session().user("Go.").call("Skill", skill="tidy").result().bash("1").user(typed("review")).bash("2")
    session.user(typed("status")).user("Its text.", isMeta=True).bash("3").call("Skill", skill="ship").result().bash(
        "4"
    )
    report = project.json("run", project.trace(session=session))
    assert [each[1:] for each in names(report)] == [(name, "pass") for name in ("tidy", "review", "status", "ship")]
