"""Every agent's tools: their common kinds, their subjects, and the edits that they make."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from reeval_pipeline.traces.model import Edit, ToolCall, ToolKind
from reeval_pipeline.traces.shell import command_line, patch_edits, patches_in

# One table for all, since a benchmark's format holds the tools of whichever agent was run.
_NAMES: dict[ToolKind, str] = {
    "shell": "bash bash_command command_execution container.exec exec_command execute_bash local_shell "
    "local_shell_call powershell run_shell_command shell shell_command terminal write_stdin",
    "read": "notebookread read read_file read_many_files view_image",
    "edit": "apply_patch edit edit_file file_change file_editor multiedit notebookedit replace "
    "str_replace_based_edit_tool str_replace_editor",
    "write": "create_file write write_file",
    "search": "glob google_web_search grep grep_files grep_search list_dir list_directory ls search_file_content "
    "web_search web_search_call websearch",
    "fetch": "web_fetch webfetch",
    "subagent": "agent codebase_investigator delegate_to_agent invoke_agent spawn_agent task",
    "skill": "activate_skill skill",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_EDITOR_COMMANDS: dict[str, ToolKind] = {"view": "read", "create": "write"}
_PATH = ("file_path", "absolute_path", "notebook_path", "path", "filePath")
_SUBJECTS: dict[ToolKind, Sequence[str]] = {
    "shell": ("command", "cmd", "keystrokes", "chars", "input"),
    "read": _PATH,
    "edit": _PATH,
    "write": _PATH,
    "fetch": ("url",),
    "subagent": ("subagent_type", "agent_type", "agent_name"),
    "skill": ("skill", "name"),
}
_OLD_TEXT = ("old_string", "old_str", "oldString")
_NEW_TEXT = ("new_string", "new_str", "newString", "content", "file_text", "new_source")
_OVERWROTE = re.compile("has been updated|Successfully overwrote")
_PATCH_APPLIED = "Success. Updated the following files"
# Only at the start, where the tool writes it: further on, the output may be quoting another.
_EXIT_CODE = re.compile(
    r"(?:(?:Chunk ID|Wall time):.*\n)*(?:Exit code:? |Process exited with code |<returncode>)(-?\d+)"
)
_REFUSAL = re.compile(
    r"\s*(?:(?:execution |sandbox )?error|failed (?:in sandbox|to)|aborted|(?:exec command|patch) rejected"
    r"|(?:apply_patch verification|exec_command|write_stdin) failed)(?:[:\s]|$)",
    re.IGNORECASE,
)


def tool_call(name: object, arguments: object) -> ToolCall:
    """A call without its result. `arguments` is an object, or JSON in a string, or free text."""
    own, given = str(name or "unknown"), _as_object(arguments)
    call = ToolCall(own, _KINDS.get(own.lower(), "other"), given)
    if call.kind == "other":
        return call
    if call.kind == "edit":
        call.kind = _EDITOR_COMMANDS.get(str(given.get("command")), "edit")
    subject = _first(given, _SUBJECTS.get(call.kind, ()))
    if call.kind == "shell":
        call.subject = command_line(subject)
        # A patch among other commands stays a shell call, or a check on commands would miss those.
        if (patched := patches_in(call.subject or "", _folder(call))).alone:
            name_by_edits(call, patched.edits)
    elif isinstance(subject, str):
        call.subject = subject
    elif call.kind == "edit":
        name_by_edits(call, _patch_edits(call))
    return call


def name_by_edits(call: ToolCall, edits: Sequence[Edit]) -> None:
    """A call that changes several files has the first as its subject."""
    if edits:
        call.kind = "write" if all(edit.status == "added" for edit in edits) else "edit"
        call.subject = edits[0].path


def answer(call: ToolCall, output: str, ok: bool | None = None) -> None:
    """Records the result, and with it the edits. Where the log has no flag, `ok` is read from the output."""
    if ok is None:
        code = _EXIT_CODE.match(output)
        ok = code[1] == "0" if code else not _REFUSAL.match(output)
    call.output, call.ok, call.edits = output, ok, ()
    if call.kind == "shell":
        # The command may fail after its patch went in.
        if (edits := _patch_edits(call)) and (ok or _PATCH_APPLIED in output):
            call.edits = edits
    elif ok and call.subject and call.kind in ("edit", "write"):
        created = call.kind == "write" and not _OVERWROTE.search(output, 0, 2000)
        call.edits = _patch_edits(call) or (Edit(call.subject, "added" if created else "modified", _hunks(call.input)),)


def text_of(content: object) -> str:
    """The text of a string or of a list of parts. An image or other data becomes a placeholder."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n".join(map(text_of, content))
    if isinstance(content, dict):
        text = content.get("text", content.get("refusal"))
        kind = str(content.get("type", "data"))
        return f"[{'image' if 'image' in kind else kind}]" if text is None else str(text)
    return "" if content is None else str(content)


def _as_object(arguments: object) -> dict[str, Any]:
    if isinstance(arguments, str) and arguments.lstrip().startswith("{"):
        try:
            arguments = msgspec.json.decode(arguments)
        except (ValueError, RecursionError):
            return {"input": arguments}
    return arguments if isinstance(arguments, dict) else {"input": arguments} if arguments else {}


def _first(given: dict[str, Any], keys: Sequence[str]) -> Any:
    for key in keys:
        if value := given.get(key):
            return value
    return None


def _folder(call: ToolCall) -> str:
    return str(call.input.get("workdir") or "")


def _patch_edits(call: ToolCall) -> tuple[Edit, ...]:
    name = call.name.lower()
    if name == "apply_patch":
        return patch_edits(str(_first(call.input, ("input", "patch"))), _folder(call))
    if _KINDS.get(name) != "shell":
        return ()
    command = call.subject if call.kind == "shell" else command_line(_first(call.input, _SUBJECTS["shell"]))
    return patches_in(command or "", _folder(call)).edits


def _hunks(given: dict[str, Any]) -> str:
    changes = given["edits"] if isinstance(given.get("edits"), list) else [given]
    lines = []
    for change in (change for change in changes if isinstance(change, dict)):
        lines += ["@@", *_signed("-", _first(change, _OLD_TEXT)), *_signed("+", _first(change, _NEW_TEXT))]
    return "\n".join(lines)


def _signed(sign: str, text: object) -> list[str]:
    return [sign + str(text).removesuffix("\n").replace("\n", f"\n{sign}")] if text else []
