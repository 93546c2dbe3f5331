"""The results of Claude Code's tools, which record their edits in detail."""

from typing import Any

from reeval_pipeline.traces import tools
from reeval_pipeline.traces.claude.wire import Block, Detail
from reeval_pipeline.traces.model import ToolCall


def answer(call: ToolCall, result: Block, detail: Detail) -> None:
    tools.answer(call, tools.text_of(result.content), not result.is_error)
    for edit in call.edits:
        if detail.structured_patch:
            edit.patch = _recorded_hunks(detail.structured_patch) or edit.patch
        if detail.type == "update":
            edit.status = "modified"


def _recorded_hunks(hunks: Any) -> str:
    try:
        return "\n".join(
            f"@@ -{hunk['oldStart']},{hunk['oldLines']} +{hunk['newStart']},{hunk['newLines']} @@\n"
            + "\n".join(hunk["lines"])
            for hunk in hunks
        )
    except (KeyError, TypeError):
        return ""
