"""What the judge of a live eval is given."""

from pathlib import Path

import pytest

TWO_TURNS = """fake_harness(turns=[
    {"files": {"src/a.py": "a = 1\\n", "src/a.test.py": "t\\n"}, "text": "First."},
    {"files": {"notes.md": "n\\n"}, "reasoning": "Hmm.", "run": "seq 500", "text": "Second."}])"""


@pytest.fixture
def ask(live):
    def ask(*calls, before=""):
        lines = ["first = c.send('One.'); c.send('Two.')", before, *(f"c.judge('q', {call})" for call in calls)]
        return [each["state"] for each in live.passes("\n".join(lines), harness=TWO_TURNS)]

    return ask


def test_the_defaults_and_each_key_switched_off(ask):
    keys = ["task", "output", "files", "diff"]
    state, *others = ask("", *(f"state={{'{key}': False}}" for key in keys))
    assert list(state) == keys and [list(each) for each in others] == [[k for k in keys if k != off] for off in keys]
    assert (state["task"], state["output"]) == ("Two.", "Second.")
    assert state["files"] == ["added notes.md", "added src/a.py", "added src/a.test.py"]
    assert "+++ b/src/a.py\n@@ -0,0 +1 @@\n+a = 1\n" in state["diff"]


def test_patterns_filter_the_diff_and_the_files(ask, live):
    narrow, excluding, again = ask(
        "state={'diff': ['src/', '!**/*.test.py']}", "state={'diff': ['!*.md']}", "state={'diff': ['!src/', 'a.py']}"
    )
    assert narrow["files"] == again["files"] == ["added src/a.py"] and len(excluding["files"]) == 2
    assert "notes" not in narrow["diff"] and "dropped" not in narrow["diff"]
    assert live.inputs()[0]["dropped"][1:] == ["notes.md: not in state.diff", "src/a.test.py: not in state.diff"]


def test_contents_are_whole_current_and_out_of_the_diff(ask):
    before = (
        r"""c.exec("echo now >> notes.md; echo '*.log' > .gitignore; echo l | tee a.log b.log; printf '\\0' > b.bin")"""
    )
    [state] = ask(
        "state={'contents': ['src/*.py', '!*.test.py', './notes.md', 'gone', '*.log', 'b.log', 'b.bin', '*.js']}",
        before=before,
    )
    assert list(state["contents"].items()) == [
        ("b.bin", "[reeval: dropped binary file]"),
        ("b.log", "l\n"),
        ("gone", None),
        ("notes.md", "n\nnow\n"),
        ("src/a.py", "a = 1\n"),
    ]
    assert state["diff"].count("diff --git") == 1 and len(state["files"]) == 3


def test_the_transcript_at_each_level(ask):
    usual, tools, full = (
        each["transcript"] for each in ask(*(f"state={{'transcript': {level!r}}}" for level in (True, "tools", "full")))
    )
    assert all("tool shell: seq 500 → ok" in each and "src/a.py" not in each for each in (usual, tools, full))
    assert [["message: Second." in t, "Hmm." in t, "  250\n" in t] for t in (usual, tools, full)] == [
        [True, False, False],
        [False, False, False],
        [True, True, True],
    ]


def test_turns_and_on(ask):
    whole, earlier, value, nothing, both = ask(
        "state={'turns': 'all'}",
        "on=first, state={'turns': 'all'}",
        "on={'prompt': 'p', 'text': 't'}",
        "on=None",
        "on=[1], state={'turns': 'all'}",
    )
    assert whole["turns"] == [{"task": "One.", "output": "First."}, {"task": "Two.", "output": "Second."}]
    assert "task" not in whole and earlier["turns"] == whole["turns"][:1] and "notes.md" not in earlier["diff"]
    assert (value["task"], value["output"], value["diff"]) == ("Two.", {"prompt": "p", "text": "t"}, whole["diff"])
    assert nothing["output"] is None and [turn["output"] for turn in both["turns"]] == ["First.", [1]]


def test_checks(ask):
    every, one = ask(
        "state={'checks': True}",
        "state={'checks': ['echo a']}",
        before="c.exec('echo a'); c.exec('echo b >&2; exit 2')",
    )
    assert one["checks"] == [{"command": "echo a", "exitCode": 0, "stdout": "a\n", "stderr": ""}] == every["checks"][:1]
    assert (every["checks"][1]["exitCode"], every["checks"][1]["stderr"]) == (2, "b\n")


def test_what_nobody_wrote_by_hand_is_dropped_with_a_marker(live):
    folders = ["node_modules", "a/node_modules", ".venv", ".dart_tool", ".pub-cache", "a/__pycache__"]
    built = ["dist", "a/dist", "a/.next", "build", "out"]
    locks = ["package-lock.json", "pnpm-lock.yaml", "a/yarn.lock", "bun.lock", "bun.lockb", "uv.lock", "poetry.lock"]
    locks += ["Cargo.lock", "go.sum"]
    kept = {"a/build/x.py": "x", "a/out/x.py": "x", "distance.py": "x", "wide.txt": "w" * 1000}
    files = {f"{folder}/dist/{name}": "NOISE" for folder in folders + built for name in "ab"} | kept
    files |= dict.fromkeys([*locks, "a.js.map", "a.tsbuildinfo"], "NOISE\n")
    files |= {"min.js": "NOISE".ljust(1001), "a.png": b"NOISE\0"}
    body = (
        "c.send('x'); c.judge('q'); c.judge('q', state={'contents': ['go.sum']}); c.judge('q', state={'diff': False})"
    )
    usual, named, off = live.passes(body, harness=f"fake_harness(files={files!r})")
    assert set(usual["dropped"]) == {
        *(f"{folder}/ (2 files): installed dependencies" for folder in folders),
        *(f"{folder}/ (2 files): build output" for folder in built),
        *(f"{name}: lockfile, 1 changed line" for name in locks),
        *("a.js.map: generated", "a.tsbuildinfo: generated", "a.png: binary"),
        "min.js: minified, a line of 1,001 characters",
    }
    diff, listed = usual["state"]["diff"], usual["state"]["files"]
    assert "NOISE" not in diff and diff.count("diff --git") == len(kept)
    assert all(f"[reeval: dropped {entry}]\n" in diff for entry in usual["dropped"])
    assert "added go.sum" in listed and listed[-1] == "changed out/ (2 files)"
    assert named["state"]["contents"] == {"go.sum": "NOISE\n"} and "go.sum" not in named["state"]["diff"]
    assert "dropped" not in off
    assert (Path(live.report["attempts"][0]["trace"]).with_suffix("") / "diff.patch").read_text() == diff


def test_no_secret_is_sent_saved_or_reported(live, standin, monkeypatch):
    live.configure(server=(server := standin()), judge={"redact": ["ACME-\\d+", "shell|added"]})
    monkeypatch.setenv("DATABASE", "hunter2!")
    secrets = ["hunter2!", "ACME-4711", "ghp_" + "a1" * 18]
    text = " ".join(secrets)
    body = f"""
        turn = c.send({text!r}); expect(c.exec('cat a.txt; exit 1')).to_succeed(); expect(turn.text).to_equal('')
        state = {{'contents': ['a.txt'], 'checks': True, 'transcript': 'full'}}
        c.judge({text!r}, state=state); c.judge('q', on={{'password': 'plain words', 'a': {text!r}}})
        raise ValueError(turn.text)
    """
    harness = f"fake_harness(text={text!r}, files={{'a.txt': {text!r}}}, run='echo $DB')"
    assert live.attempt(body, "env={'DB': secret('DATABASE')}", harness)["outcome"] == "fail"
    saved = [path.read_text() for path in (live.project.store / "live").rglob("*.*") if path.is_file()]
    everything = str([saved, server.bodies, live.report])
    assert len(server.bodies) == 2 and [each for each in (*secrets, "plain words") if each in everything] == []
    assert live.regrade()["turns"] == 0
