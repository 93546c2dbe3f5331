"""Gemini CLI's chats: one JSON object, or a journal of changes to one."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import msgspec
from msgspec import Struct, field

from reeval_pipeline.errors import TraceError, UsageError
from reeval_pipeline.text import read_text
from reeval_pipeline.traces.conversation import Conversation, inclusive_tokens
from reeval_pipeline.traces.files import inside, remembered
from reeval_pipeline.traces.model import Subagent, Tokens, Trace
from reeval_pipeline.traces.records import Fields, Records
from reeval_pipeline.traces.tools import answer, text_of, tool_call

_NOTICES = frozenset({"info", "warning", "error"})
_KNOWN = _NOTICES | {"user", "gemini"}
_OUTCOMES = {"success": True, "error": False, "cancelled": False}
# In the lines that close a shell command's output, so that the output cannot supply its own.
_EXIT_CODE = re.compile(r"^Exit Code: (-?\d+)(?:\n(?:Signal|Background PIDs|Process Group PGID): .*)*\s*\Z", re.M)


class _Call(Struct, gc=False):
    name: Any = None
    args: Any = None
    status: str | None = None
    result: Any = None


class _Tokens(Struct, gc=False):
    input: int | None = None
    output: int | None = None
    cached: int | None = None
    thoughts: int | None = None


class Header(Struct, rename="camel", gc=False):
    session_id: str | None = None
    project_hash: str | None = None
    start_time: str | None = None
    last_updated: str | None = None


class _Record(Header, gc=False):
    """A header, a message or a change."""

    messages: "list[_Record] | None" = None
    id: str | None = None
    type: str | None = None
    content: Any = None
    thoughts: list[dict[str, Any]] | None = None
    tool_calls: list[_Call] | None = None
    tokens: _Tokens | None = None
    model: str | None = None
    update: "_Record | None" = field(default=None, name="$set")
    rewind_to: str | None = field(default=None, name="$rewindTo")


_DECODER = msgspec.json.Decoder(_Record)
_HEADER = msgspec.json.Decoder(Header)


def recognises(record: Fields) -> bool:
    return ("projectHash" in record and "sessionId" in record) or record.get("type") == "gemini"


def project_hash(project: object) -> str:
    return hashlib.sha256(str(project).encode(errors="replace")).hexdigest()


@remembered
def header(path: Path) -> Header:
    return next(iter(Records(path, _HEADER)), Header())


def companions(path: Path) -> list[Path]:
    """The subagents' chats, in a folder named after the session."""
    session = header(path).session_id or ""
    folder = inside(path.parent, session) if re.fullmatch(r"[\w-]{1,200}", session) else None
    return sorted(folder.glob("*.json*")) if folder else []


def read(path: Path, format: str) -> Trace:
    talk = Conversation(trace := Trace(format))
    chat = _Chat(path)
    trace.usage, trace.warnings = Tokens.total(chat.tell(talk)), chat.records.warnings
    trace.session_id, trace.started_at, trace.ended_at = chat.head.session_id, chat.head.start_time, chat.ended_at
    delegated = []
    for file in companions(path):
        trace.subagents[file.stem] = Subagent("subagent")
        try:
            child = _Chat(file)
        except TraceError as error:
            raise TraceError(f"its subagent transcript {file.name}: {error}") from None
        delegated += child.tell(Conversation(trace, file.stem))
        trace.warnings += [f"{file.name}: {warning}" for warning in child.records.warnings]
    trace.subagent_usage = Tokens.total(delegated)
    trace.cwd = next((root for root in _roots(path, trace) if project_hash(root) == chat.head.project_hash), None)
    return talk.finish()


class _Chat:
    """The messages that a journal adds up to."""

    def __init__(self, path: Path) -> None:
        self.records = Records(path, _DECODER, _KNOWN)
        self.head = Header()
        self.ended_at: str | None = None
        self._messages: dict[object, _Record] = {}
        self._rewound: set[object] = set()
        for record in self.records:
            self._apply(record.update or record, is_change=bool(record.update))

    def _apply(self, record: _Record, is_change: bool) -> None:
        if record.rewind_to:
            ids = list(self._messages)
            self._rewound.update(ids[ids.index(record.rewind_to) :] if record.rewind_to in ids else ())
        elif is_change or record.session_id:
            self.head = self.head if self.head.session_id else record
            self.ended_at = record.last_updated or self.ended_at
            # A message that a new list leaves out still happened, so the list is merged.
            self._messages |= {message.id or object(): message for message in record.messages or ()}
        else:
            self._messages[record.id or object()] = record

    def tell(self, talk: Conversation) -> list[Tokens]:
        """Adds the messages to a conversation, and gives their usage."""
        usage, steps = [], talk.trace.steps
        for id, message in self._messages.items():
            start = len(steps)
            _add(talk, message, self.records.unknown)
            if id in self._rewound:
                talk.end_turn()
                for step in steps[start:]:
                    step.rewound = True
            if used := message.tokens:
                usage.append(inclusive_tokens(used.input, (used.output or 0) + (used.thoughts or 0), used.cached))
        return usage


def _add(talk: Conversation, message: _Record, unknown: Counter[str]) -> None:
    text = text_of(_spoken(message.content))
    if message.type == "gemini":
        talk.trace.model = talk.trace.model or message.model
        for thought in message.thoughts or ():
            talk.think(": ".join(str(thought[key]) for key in ("subject", "description") if thought.get(key)))
        talk.say(text)
        for made in message.tool_calls or ():
            call = talk.call(tool_call(made.name, made.args))
            if (ok := _OUTCOMES.get(made.status or "")) is not None:
                output = "\n".join(map(_response, made.result if isinstance(made.result, list) else [made.result]))
                code = _EXIT_CODE.search(output[-400:]) if call.kind == "shell" else None
                answer(call, output, ok and (not code or code[1] == "0"))
    elif message.type in _NOTICES:
        talk.note(text, "client message")
    elif message.type != "user":
        unknown[message.type or ""] += 1
    elif text.lstrip().startswith("<session_context>"):
        talk.note(text, "injected")
    else:
        talk.prompt(text)


def _spoken(content: object) -> object:
    """Without the parts that repeat `toolCalls` and `thoughts`."""
    if not isinstance(content, list):
        return content
    repeats = ("functionCall", "functionResponse", "thought")
    return [part for part in content if not (isinstance(part, dict) and any(map(part.get, repeats)))]


def _response(part: Any) -> str:
    try:
        response = part["functionResponse"]["response"]
        said = response.get("output", response.get("error"))
    except (AttributeError, KeyError, TypeError):
        return text_of(part)
    return said if isinstance(said, str) else msgspec.json.encode(response).decode()


def _roots(path: Path, trace: Trace) -> Iterator[str]:
    """Candidates for the working directory, of which the file holds only a hash."""
    with suppress(UsageError):
        yield read_text(path.parent.parent / ".project_root").strip()
    files = {call.subject for call in trace.tool_calls if call.subject and call.kind in ("read", "edit", "write")}
    for file in files:
        yield from map(str, (PureWindowsPath if file[1:2] == ":" else PurePosixPath)(file).parents)
