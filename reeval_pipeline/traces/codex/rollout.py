"""Codex's rollouts. Much is written twice, so the conversation comes from the response items alone."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from reeval_pipeline.traces.codex.usage import Usage
from reeval_pipeline.traces.conversation import Conversation
from reeval_pipeline.traces.model import ToolCall, Trace
from reeval_pipeline.traces.records import Fields, Records
from reeval_pipeline.traces.tools import answer, text_of, tool_call

_WRAPPERS = frozenset({
    "compacted", "event_msg", "inter_agent_communication_metadata", "response_item", "session_meta", "turn_context",
    "world_state",
})  # fmt: skip
_BOOKKEEPING = frozenset({"ghost_snapshot", "compaction", "compaction_summary"})
_INJECTED = re.compile(
    r"\s*(?:<(?:environment_context|user_instructions|user_shell_command|user_action|turn_aborted|skill"
    r"|subagent_notification)>|# AGENTS\.md instructions)"
)
_IMAGE_TAG = re.compile(r"</?image\b[^>]*>")
_REQUEST = re.compile(r"^#+ My request for Codex.*\n", re.MULTILINE)


class Item(Struct, gc=False):
    """The fields that we use of any payload. Their types vary from one kind of payload to the next."""

    type: str = ""
    id: Any = None
    role: Any = None
    content: Any = None
    summary: Any = None
    name: Any = None
    call_id: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    status: Any = None
    output: Any = None
    cwd: str | None = None
    git: Any = None
    model: str | None = None
    message: Any = None
    info: Any = None


class _Record(Item, gc=False):
    """The earliest versions wrote the items bare, without a payload."""

    timestamp: str | None = None
    payload: Item | None = None
    record_type: Any = None


class _Metadata(Struct):
    exit_code: int


class _Executed(Struct):
    output: str
    metadata: _Metadata


_DECODER = msgspec.json.Decoder(_Record)
_EXECUTED = msgspec.json.Decoder(_Executed)


def recognises(record: Fields) -> bool:
    is_bare_header = {"id", "timestamp", "instructions"} <= record.keys()
    return is_bare_header or ("payload" in record and str(record.get("type")) in _WRAPPERS)


def project_of(path: Path) -> str | None:
    """The working directory, from the first record alone."""
    first = next(iter(Records(path, _DECODER)), None)
    return first.payload.cwd if first and first.payload else None


def read(path: Path, format: str, opening_only: bool = False) -> Trace:
    talk, records = Conversation(trace := Trace(format)), Records(path, _DECODER, _WRAPPERS)
    total = None
    for record in records:
        item = record.payload or record
        if record.timestamp:
            trace.started_at, trace.ended_at = trace.started_at or record.timestamp, record.timestamp
        if record.type == "event_msg":
            # A running total, so the last one stands.
            if item.type == "token_count" and isinstance(item.info, dict):
                total = item.info.get("total_token_usage") or total
            elif item.type == "turn_aborted":
                talk.note("the turn was interrupted", "interruption")
        elif record.type == "response_item" or (record.type and not record.payload):
            add_item(talk, item, records.unknown)
            if opening_only and trace.prompts:
                break
        elif record.type in ("session_meta", "turn_context") or (not record.type and record.id):
            _describe(trace, item)
        elif record.type == "compacted":
            trace.compactions += 1
            talk.note(text_of(item.message), "compaction summary")
        elif record.type not in _WRAPPERS and not record.record_type:
            records.unknown[record.type] += 1
    if total:
        trace.usage = msgspec.convert(total, Usage, strict=False).tokens
    trace.warnings = records.warnings
    return talk.finish()


def read_opening(path: Path, format: str) -> Trace:
    return read(path, format, opening_only=True)


def add_item(talk: Conversation, item: Item, unknown: Counter[str]) -> None:
    """Adds one item of OpenAI's Responses API."""
    if item.type == "message":
        if item.role == "assistant":
            talk.say(text_of(item.content))
        elif item.role == "user":
            _add_user(talk, item.content if isinstance(item.content, list) else [item.content])
    elif item.type == "reasoning":
        talk.think(text_of(item.summary or item.content))
    elif item.type.endswith("_call"):
        call = talk.call(tool_call(item.name or item.type, item.arguments or item.input or item.action), item.call_id)
        if item.type == "web_search_call" and isinstance(url := call.input.get("url"), str):
            call.kind, call.subject = "fetch", url
        # The server's own tools have no output item.
        if not item.call_id and item.status in ("completed", "failed"):
            answer(call, "", item.status == "completed")
    elif item.type.endswith("_output"):
        if answered := talk.awaiting(item.call_id):
            _answer(answered, text_of(item.output))
    elif item.type == "agent_message":
        talk.note(text_of(item.content), "another agent")
    elif item.type not in _BOOKKEEPING:
        unknown[item.type] += 1


def _add_user(talk: Conversation, parts: list[object]) -> None:
    typed = []
    for text in map(text_of, parts):
        if _INJECTED.match(text):
            talk.note(text, "injected")
        elif text.startswith("#") and (heading := _REQUEST.search(text)):
            talk.note(text[: heading.start()], "injected")
            typed.append(text[heading.end() :].strip())
        elif not _IMAGE_TAG.fullmatch(text):
            typed.append(text)
    talk.prompt("\n".join(typed))


def _answer(call: ToolCall, output: str) -> None:
    try:
        executed = _EXECUTED.decode(output)
    except (ValueError, RecursionError):
        answer(call, output)
    else:
        answer(call, executed.output, executed.metadata.exit_code == 0)


def _describe(trace: Trace, item: Item) -> None:
    """The first values stand: a forked rollout goes on to replay its parent's."""
    trace.session_id = trace.session_id or text_of(item.id) or None
    trace.cwd, trace.model = trace.cwd or item.cwd, trace.model or item.model
    if isinstance(item.git, dict):
        trace.git_branch = trace.git_branch or text_of(item.git.get("branch")) or None
