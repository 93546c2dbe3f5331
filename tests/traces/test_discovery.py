import os
import re
import time
from pathlib import Path

import pytest
import zstandard

from reeval_pipeline.traces.gemini import project_hash
from tests.support import formats as work
from tests.support.reading import listed
from tests.support.sessions import simple


def aged(path, hours):
    os.utime(path, (time.time() - hours * 3600,) * 2)
    return path


def claude(project_root, name, hours, home="~/.claude"):
    folder = Path(home).expanduser() / "projects" / re.sub(r"\W|_", "-", str(project_root))
    return aged(simple(f"Task {name}.", id=name).write(folder / f"{name}.jsonl"), hours)


@pytest.fixture
def other(project, tmp_path):
    """Another project, with history for both."""
    (other := tmp_path / "other.app").mkdir()
    for root, name, hours in [(project.root, "old", 100), (project.root, "new", 1), (other, "theirs", 5)]:
        claude(root, name, hours)
    return other


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ([], ["new", "old"]),
        (["--project", "../other.app"], ["theirs"]),
        (["--all-projects"], ["new", "theirs", "old"]),
        (["--all-projects", "--limit", "2"], ["new", "theirs"]),
        (["--newer-than", "2d"], ["new"]),
        (["--all-projects", "--newer-than", "90m"], ["new"]),
    ],
)
def test_history_is_chosen_newest_first(project, other, flags, names):
    assert listed(project, *flags) == [f"{name}.jsonl" for name in names]


def test_run_grades_what_list_shows(project, other):
    project.configure(traces=[])
    (entry,) = project.json("list", "--limit", "1")["traces"]
    assert entry["firstPrompt"] == "Task new."
    assert [result["trace"] for result in project.json("run", "--limit", "1")["evalResults"]] == [entry["file"]]


def test_the_history_can_be_moved(project, other, monkeypatch, tmp_path):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "moved"))
    claude(project.root, "moved", 1, tmp_path / "moved")
    assert listed(project) == ["moved.jsonl"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--newer-than", "soon"], "such as 7d"),
        (["--newer-than", "1m"], "no traces newer than 1m"),
        (["missing.jsonl"], "no such file or folder"),
        ([".", "--limit", "1"], "but not both"),
    ],
)
def test_mistakes_are_explained(project, other, arguments, message):
    assert message in project.refusal("list", *arguments)


def test_a_folder_yields_its_traces_and_names_what_it_passed_over(project):
    project.trace("b")
    project.trace("deep/a")
    project.trace("node_modules/c")
    project.write("logs/package.json", '{"name": "shop"}')
    project.write("logs/notes.txt", "Not a log.")
    assert listed(project, "logs") == ["b.jsonl", "a.jsonl"]
    (warning,) = project.json("list", "logs")["warnings"]
    assert warning == "passed over 1 file in no format that we read: logs/package.json"


def test_the_history_of_every_agent_is_found(project, other):
    def keep(name, content, hours):
        aged(project.write(Path.home() / name, content), hours)

    ours, theirs = str(project.root), str(other)
    keep(".codex/sessions/2026/12/01/rollout-ours.jsonl", work.rollout(ours), 2)
    keep(".codex/archived_sessions/rollout-packed.jsonl.zst", zstandard.compress(work.rollout(ours).encode()), 3)
    keep(".codex/sessions/2026/12/01/rollout-theirs.jsonl", work.rollout(theirs), 6)
    keep(f".gemini/tmp/{project_hash(ours)}/chats/session-hashed.json", work.gemini_json(ours), 4)
    keep(".gemini/tmp/short/chats/session-short.jsonl", work.gemini_jsonl(ours), 4.5)
    keep(".gemini/tmp/short/chats/session-short.json", work.gemini_json(ours), 4.5)
    keep(".gemini/tmp/short/logs.json", "[]", 1)
    keep(".gemini/tmp/other/chats/session-theirs.jsonl", work.gemini_jsonl(theirs), 7)
    assert listed(project) == [
        "new.jsonl",
        "rollout-ours.jsonl",
        "rollout-packed.jsonl.zst",
        "session-hashed.json",
        "session-short.jsonl",
        "old.jsonl",
    ]
    assert listed(project, "--project", other) == ["theirs.jsonl", "rollout-theirs.jsonl", "session-theirs.jsonl"]
    everything = project.json("list", "--all-projects")
    assert (len(everything["traces"]), everything["warnings"]) == (9, [])
    assert {trace["firstPrompt"] for trace in everything["traces"] if "claude" not in trace["format"]} == {work.TASK}
