import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reeval_pipeline.traces.model import Edit
from reeval_pipeline.traces.tools import answer, tool_call
from tests.support.formats import patch

UPDATE = patch("*** Update File: a.py", "@@", "-a", "+b")
HEREDOC = f"apply_patch <<'EOF'\n{UPDATE}\nEOF"


@pytest.mark.parametrize(
    ("command", "subject"),
    [
        (["bash", "-lc", "a && b"], "a && b"),
        (["C:\\Program Files\\PowerShell\\pwsh.exe", "-NoProfile", "-Command", "dir"], "dir"),
        (["git", "commit", "-m", "two words"], "git commit -m 'two words'"),
        ("bash -lc ls", "ls"),
        ('/bin/zsh -lc "echo \\"\\$HOME\\" \\d"', 'echo "$HOME" \\d'),
        ("bash -c 'true' && git push -f", "bash -c 'true' && git push -f"),
        ("bash -c 'never closed", "bash -c 'never closed"),
        ("ssh -c aes", "ssh -c aes"),
    ],
)
def test_a_command_is_unwrapped_only_when_nothing_is_lost(command, subject):
    assert tool_call("shell", {"command": command}).subject == subject


@given(st.text(min_size=1))
def test_any_script_comes_out_of_its_login_shell(script):
    assert tool_call("shell", {"command": shlex.join(["/bin/bash", "-lc", script])}).subject == script


def test_a_patch_makes_one_edit_for_each_file():
    lines = ["*** Add File: new.py", "+x", "*** Delete File: /abs/old.py", "*** Update File: a.py", "*** Move to: b.py"]
    call = tool_call("apply_patch", patch(*lines, "@@ def f", "-a", "+*** Add File: quoted", "*** End of File"))
    answer(call, "Success.")
    assert (call.kind, call.subject) == ("edit", "new.py")
    assert call.edits == (
        Edit("new.py", "added", "@@\n+x"),
        Edit("/abs/old.py", "deleted", ""),
        Edit("a.py", "deleted", ""),
        Edit("b.py", "added", "@@ def f\n-a\n+*** Add File: quoted"),
    )


@pytest.mark.parametrize(
    ("command", "output", "kind", "paths"),
    [
        (HEREDOC, "Done", "edit", ["a.py"]),
        (["bash", "-lc", f"cd 'my src' && {HEREDOC}\n"], "Done", "edit", ["my src/a.py"]),
        (HEREDOC, "patch rejected by user", "edit", []),
        (f"{HEREDOC}\ngit push -f", "Done", "shell", ["a.py"]),
        (f"git push -f; {HEREDOC}", "Done", "shell", ["a.py"]),
        (f"apply_patch <<'EOF' && git push -f\n{UPDATE}\nEOF", "Done", "shell", ["a.py"]),
        (f"{HEREDOC}\n{HEREDOC.replace('a.py', 'b.py')}", "Done", "shell", ["a.py", "b.py"]),
        (f"{HEREDOC}\npytest", "Exit code: 1\nSuccess. Updated the following files:", "shell", ["a.py"]),
        (f"cat <<'EOF'\n{UPDATE}\nEOF", "Done", "shell", []),
    ],
)
def test_a_patch_inside_a_command(command, output, kind, paths):
    call = tool_call("shell", {"command": command})
    answer(call, output)
    assert (call.name, call.kind, [edit.path for edit in call.edits]) == ("shell", kind, paths)


def test_a_patch_that_quotes_its_own_markers_is_one_patch():
    quoting = patch("*** Add File: a.md", "+*** Begin Patch", "+*** End Patch", "*** Delete File: b.md")
    call = tool_call("shell", {"command": ["apply_patch", quoting.replace("a.md", "it's.md")]})
    answer(call, "Done")
    assert [edit.path for edit in call.edits] == ["it's.md", "b.md"]


@pytest.mark.parametrize(
    ("output", "ok"),
    [
        ("Chunk ID: 1\nWall time: 0.1 seconds\nProcess exited with code 2\nOutput:\n", False),
        ("Exit code: 0\nOutput:\nExit code: 1", True),
        ("The log says\nExit code: 1", True),
        ("execution error: No such file or directory", False),
        ("Error: user not found", False),
        ("errors.py", True),
        ("error.log\nmain.py", True),
    ],
)
def test_failure_is_read_from_the_start_of_the_output(output, ok):
    answer(call := tool_call("exec_command", '{"cmd": "ls"}'), output)
    assert call.ok is ok


def test_arguments_that_are_not_json_are_kept():
    assert tool_call("book", '{"seat": ').input == {"input": '{"seat": '}
