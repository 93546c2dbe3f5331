"""OpenAI-style message lists: bare or under a key, one run to a file or many."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from reeval_pipeline.errors import TraceError
from reeval_pipeline.traces.codex.rollout import Item, add_item
from reeval_pipeline.traces.conversation import Conversation
from reeval_pipeline.traces.files import remembered
from reeval_pipeline.traces.model import Message, Step, Trace
from reeval_pipeline.traces.records import Fields, Records, unknown_types
from reeval_pipeline.traces.tools import answer, text_of, tool_call

_ACTION = re.compile(r"```(?:bash|sh|\w+_command)\n|<tool_call>|<function=|<execute_\w+>|^Action:|^\[tool_use\]$", re.M)
_OBSERVATION = re.compile(r"<returncode>|<tool_response>|<output>|observation:|execution result|\[tool_result\]", re.I)


class _Function(Struct, gc=False):
    name: Any = None
    arguments: Any = None
    input: Any = None


class _Call(_Function, gc=False):
    id: str | int | None = None
    function: _Function | None = None
    custom: _Function | None = None


class _Entry(Item, gc=False):
    """A message, or a run with its messages. Nothing else of a run is decoded, so no reward or answer gets in."""

    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None
    tool_call_id: str | int | None = None
    reasoning_content: Any = None
    refusal: Any = None
    messages: "list[_Entry] | None" = None
    traj: "list[_Entry] | None" = None


_DECODER = msgspec.json.Decoder(_Entry | list[_Entry])


@dataclass
class _File:
    runs: dict[int, _Entry]
    """By number. One that cannot be read is absent."""
    count: int
    warnings: list[str]


def recognises(record: Fields) -> bool:
    listed = record.get("messages") or record.get("traj") or [record]
    first = listed[0] if isinstance(listed, list) else None
    is_message = isinstance(first, Mapping) and "role" in first and ("content" in first or "tool_calls" in first)
    # Those two mark other agents' formats, which keep their messages under the same key.
    return is_message and "trajectory_format" not in record and "trajectory" not in record


def read(path: Path, format: str) -> Trace:
    return read_run(path, format, 1)


def read_run(path: Path, format: str, number: int) -> Trace:
    file = _parsed(path)
    if not (run := file.runs.get(number)):
        raise TraceError("; ".join([f"run {number} of the file is not a readable list of messages", *file.warnings]))
    talk, unknown = Conversation(trace := Trace(format, model=run.model)), Counter[str]()
    for message in run.messages or run.traj or ():
        _add(talk, message, unknown)
    if not trace.tool_calls and _acts_in_text(trace.steps):
        trace.lacks.append("tool calls")
    trace.warnings = (file.warnings if file.count == 1 else []) + unknown_types(unknown)
    return talk.finish()


def _parse(path: Path) -> _File:
    records, runs, bare = Records(path, _DECODER), {}, []
    for entry in records:
        if isinstance(entry, list):
            runs[records.position] = _Entry(messages=entry)
        elif entry.messages is not None or entry.traj is not None:
            runs[records.position] = entry
        else:
            bare.append(entry)
    if runs:
        return _File(runs, records.position, records.warnings)
    return _File({1: _Entry(messages=bare)} if bare else {}, 1, records.warnings)


# A file's runs are read one after another, so few files need to stay in memory.
_parsed = remembered(_parse, files=2)
count_runs = remembered(lambda path: _parsed(path).count)


def _add(talk: Conversation, message: _Entry, unknown: Counter[str]) -> None:
    role, text = message.role, text_of(message.content)
    if role == "assistant":
        if message.reasoning_content:
            talk.think(text_of(message.reasoning_content))
        talk.say(text or text_of(message.refusal))
        for call in message.tool_calls or ():
            made = call.function or call.custom or call
            talk.call(tool_call(made.name, made.arguments or made.input), call.id)
        if message.function_call:
            talk.call(tool_call(message.function_call.name, message.function_call.arguments))
    elif role in ("tool", "function"):
        if answered := talk.awaiting(message.tool_call_id):
            answer(answered, text)
        else:
            talk.note(text, "observation")
    elif role == "user":
        if talk.trace.steps and _OBSERVATION.match(text):
            talk.note(text, "observation")
        else:
            talk.prompt(text)
    elif role in ("system", "developer"):
        talk.note(text, role)
    elif role:
        unknown[str(role)] += 1
    else:
        add_item(talk, message, unknown)


def _acts_in_text(steps: list[Step]) -> bool:
    """Whether the agent wrote an action into a message, and something came back."""
    return any(
        type(step) is Message and type(following) is not Message and _ACTION.search(step.text)
        for step, following in pairwise(steps)
    )
