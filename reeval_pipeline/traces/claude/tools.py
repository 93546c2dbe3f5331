"""Claude Code's tools: their common kinds, their results, and the edits that they make."""

from typing import Any

from reeval_pipeline.traces.claude.wire import Block, Detail
from reeval_pipeline.traces.model import Edit, ToolCall, ToolKind

# The kind, and the input that is the call's subject.
_TOOLS: dict[str, tuple[ToolKind, str | None]] = {
    "Bash": ("shell", "command"),
    "PowerShell": ("shell", "command"),
    "Read": ("read", "file_path"),
    "NotebookRead": ("read", "notebook_path"),
    "Edit": ("edit", "file_path"),
    "MultiEdit": ("edit", "file_path"),
    "NotebookEdit": ("edit", "notebook_path"),
    "Write": ("write", "file_path"),
    "Grep": ("search", None),
    "Glob": ("search", None),
    "WebSearch": ("search", None),
    "WebFetch": ("fetch", "url"),
    "Task": ("subagent", "subagent_type"),
    "Agent": ("subagent", "subagent_type"),
    "Skill": ("skill", "skill"),
}


def tool_call(block: Block) -> ToolCall:
    name = block.name or "unknown"
    given = block.input if isinstance(block.input, dict) else {"input": block.input} if block.input else {}
    kind, key = _TOOLS.get(name, ("other", None))
    subject = given.get(key or "")
    return ToolCall(name, kind, given, subject if isinstance(subject, str) else None)


def answer(call: ToolCall, result: Block, detail: Detail) -> None:
    call.output, call.ok = result_text(result.content), not result.is_error
    if call.ok and call.subject and call.kind in ("edit", "write"):
        created = call.kind == "write" and detail.type != "update" and "has been updated" not in call.output[:2000]
        patch = _recorded_hunks(detail.structured_patch) or _hunks_from_input(call.input)
        call.edits = (Edit(call.subject, "added" if created else "modified", patch),)


def result_text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(map(result_text, content))
    if isinstance(content, dict):
        return str(content.get("text") or f"[{content.get('type', 'data')}]")
    return "" if content is None else str(content)


def _recorded_hunks(hunks: Any) -> str:
    try:
        return "\n".join(
            f"@@ -{hunk['oldStart']},{hunk['oldLines']} +{hunk['newStart']},{hunk['newLines']} @@\n"
            + "\n".join(hunk["lines"])
            for hunk in hunks
        )
    except (KeyError, TypeError):
        return ""


def _hunks_from_input(given: dict[str, Any]) -> str:
    changes = given["edits"] if isinstance(given.get("edits"), list) else [given]
    lines = []
    for change in (change for change in changes if isinstance(change, dict)):
        new = change.get("new_string") or change.get("content") or change.get("new_source")
        lines += ["@@", *_signed("-", change.get("old_string")), *_signed("+", new)]
    return "\n".join(lines)


def _signed(sign: str, text: Any) -> list[str]:
    return [sign + line for line in str(text).removesuffix("\n").split("\n")] if text else []
