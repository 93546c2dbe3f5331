"""The events that `codex exec --json` prints. They hold no prompt, model or working directory."""

from collections import Counter
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from reeval_pipeline.traces.codex.usage import Usage
from reeval_pipeline.traces.conversation import Conversation
from reeval_pipeline.traces.model import Edit, Tokens, ToolCall, Trace
from reeval_pipeline.traces.records import Fields, Records
from reeval_pipeline.traces.tools import answer, name_by_edits, text_of, tool_call

_OWN = frozenset({
    "item.completed", "item.started", "item.updated", "thread.started", "turn.completed", "turn.failed",
    "turn.started",
})  # fmt: skip
_KNOWN = _OWN | {"error"}
_CALLS = frozenset({"collab_tool_call", "command_execution", "file_change", "mcp_tool_call", "web_search"})
_NOT_INPUT = frozenset({"aggregated_output", "error", "exit_code", "id", "result", "status", "type"})
_STATUSES: dict[str, Literal["added", "deleted"]] = {"add": "added", "delete": "deleted"}

Item = dict[str, Any]


class _Event(Struct, gc=False):
    type: str = ""
    thread_id: str | None = None
    item: Item | None = None
    usage: Usage | None = None
    error: Any = None
    message: Any = None


_DECODER = msgspec.json.Decoder(_Event)


def recognises(record: Fields) -> bool:
    return str(record.get("type")) in _OWN


def read(path: Path, format: str) -> Trace:
    talk, records = Conversation(trace := Trace(format)), Records(path, _DECODER, _KNOWN)
    items: dict[object, Item] = {}
    """The latest state of each item of the turn, in the order of their first events."""
    totals: dict[str | None, Tokens] = {}
    thread = None

    def end_turn() -> None:
        for item in items.values():
            _add(talk, item, records.unknown)
        items.clear()
        talk.end_turn()

    for event in records:
        if event.type not in _KNOWN:
            records.unknown[event.type] += 1
        elif event.item:
            items[str(event.item.get("id") or records.position)] = event.item
        elif event.type == "error":
            items[records.position] = {"type": "error", "message": event.message}
        else:
            # Ids restart with each process, so they mean nothing across the start or the end of a turn.
            end_turn()
            thread = event.thread_id or thread
            trace.session_id = trace.session_id or thread
            if event.usage:
                # A resumed thread's usage covers its earlier turns.
                totals[thread] = event.usage.tokens
            if event.type == "turn.failed":
                talk.note(_reason(event.error) or "unknown", "the run failed")
    end_turn()
    trace.usage, trace.warnings = Tokens.total(totals.values()), records.warnings
    return talk.finish()


def _add(talk: Conversation, item: Item, unknown: Counter[str]) -> None:
    kind = str(item.get("type", ""))
    if kind in _CALLS:
        talk.call(_call(kind, item))
    elif kind == "agent_message":
        talk.say(text_of(item.get("text")))
    elif kind == "reasoning":
        talk.think(text_of(item.get("text")))
    elif kind == "error":
        talk.note(_reason(item), "client message")
    elif kind != "todo_list":
        unknown[kind] += 1


def _call(kind: str, item: Item) -> ToolCall:
    call = tool_call(kind, {key: value for key, value in item.items() if key not in _NOT_INPUT})
    status = item.get("status", "completed")
    if status != "in_progress":
        result = item.get("result")
        output = item.get("aggregated_output") or (result.get("content") if isinstance(result, dict) else result)
        ok = status == "completed" and item.get("exit_code") in (None, 0, "0")
        answer(call, text_of(output) or _reason(item.get("error")), ok)
    if kind == "file_change":
        changes = item["changes"] if isinstance(item.get("changes"), list) else []
        edits = tuple(_edit(change) for change in changes if isinstance(change, dict))
        name_by_edits(call, edits)
        call.edits = edits if call.ok else ()
    elif item.get("tool") == "spawn_agent":
        call.kind = "subagent"
    return call


def _edit(change: dict[str, Any]) -> Edit:
    kind = change.get("kind")
    status = _STATUSES.get(str(kind.get("type") if isinstance(kind, dict) else kind))
    hunks = text_of(change.get("diff")).rstrip("\n") or "[the log does not record this change's content]"
    return Edit(text_of(change.get("path")), status or "modified", hunks)


def _reason(error: object) -> str:
    return text_of(error.get("message") if isinstance(error, dict) else error)
