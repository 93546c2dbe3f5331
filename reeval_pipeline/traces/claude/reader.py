"""Turning a Claude Code log, with its subagents, into a trace."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from msgspec.structs import astuple

from reeval_pipeline.errors import TraceError
from reeval_pipeline.traces.claude import prompts, results, sidecars, wire
from reeval_pipeline.traces.claude.rewinds import Tree, Turn
from reeval_pipeline.traces.claude.threads import Spawn, Thread, weave
from reeval_pipeline.traces.model import Message, Note, Prompt, Reasoning, Step, Tokens, ToolCall, Trace
from reeval_pipeline.traces.records import Fields, Records
from reeval_pipeline.traces.tools import text_of, tool_call

_KNOWN = wire.STATUS_TYPES | {"user", "assistant", "system", "result"}
_OPENING_RECORDS = 2000


def is_session(record: Fields) -> bool:
    return "parentUuid" in record or ("sessionId" in record and record.get("type") in ("user", "assistant"))


def is_stream(record: Fields) -> bool:
    return "session_id" in record and record.get("type") in ("system", "user", "assistant", "result")


def read(path: Path, format: str) -> Trace:
    log = _Log(Trace(format))
    log.read(path)
    for sidecar in sidecars.sidecars(path):
        try:
            log.read(sidecar, log.sidecar_thread(sidecar))
        except TraceError as error:
            # Its calls could break a rule, so grading without them could give a pass that was not earned.
            raise TraceError(f"its subagent transcript {sidecar.name}: {error}") from None
    return log.finish()


def read_opening(path: Path, format: str) -> Trace:
    """The trace as far as the agent's first reply."""
    log = _Log(Trace(format))
    for record in islice(Records(path, wire.DECODER), _OPENING_RECORDS):
        log.add(record, log.main)
        if record.type == "assistant":
            break
    return log.finish()


@dataclass
class _Log:
    trace: Trace
    main: Thread = field(default_factory=Thread)
    threads: dict[str, Thread] = field(default_factory=dict)
    thread_of: dict[str | None, Thread] = field(default_factory=dict)
    calls: dict[str | None, ToolCall] = field(default_factory=dict)
    spawns: dict[str | None, Spawn] = field(default_factory=dict)
    tree: Tree = field(default_factory=Tree)
    turn_of: list[tuple[Step, Turn]] = field(default_factory=list)
    seen: set[tuple[object, ...]] = field(default_factory=set)
    usage: dict[object, Tokens] = field(default_factory=dict)
    """By message id."""
    delegated: dict[object, Tokens] = field(default_factory=dict)
    totals: list[Tokens] = field(default_factory=list)
    costs: dict[str | None, float] = field(default_factory=dict)

    def sidecar_thread(self, path: Path) -> Thread:
        name, meta = path.stem.removeprefix("agent-"), sidecars.meta(path)
        thread = Thread(name, call_id=meta.get("toolUseId"), type=meta.get("agentType"))
        return self.threads.setdefault(name, thread)

    def read(self, path: Path, sidecar: Thread | None = None) -> None:
        records = Records(path, wire.DECODER, _KNOWN)
        for record in records:
            if record.uuid:
                # A resumed session may repeat records.
                identity = (record.uuid, record.timestamp, record.type, record.parent)
                if identity in self.seen:
                    continue
                self.seen.add(identity)
            if record.type not in _KNOWN:
                records.unknown[record.type] += 1
            self.add(record, sidecar or self._thread(record))
        self.trace.warnings += [f"{path.name}: {warning}" if sidecar else warning for warning in records.warnings]

    def finish(self) -> Trace:
        trace = self.trace
        self.tree.mark_rewound()
        for step, turn in self.turn_of:
            step.rewound = turn.rewound
        weave(trace, self.main, list(self.threads.values()), self.spawns)
        if trace.format == "claude-stream-json" and not trace.prompts:
            trace.lacks.append("prompts")
        trace.usage = Tokens.total([*self.totals, *self.usage.values()])
        trace.subagent_usage = Tokens.total(self.delegated.values())
        trace.cost_usd = sum(self.costs.values()) if self.costs else None
        return trace

    def _thread(self, record: wire.Record) -> Thread:
        if call := record.parent_tool_use_id:
            return self.threads.get(call) or self.threads.setdefault(call, Thread(call, call_id=call))
        if not record.sidechain:
            return self.main
        name = record.agent_id or record.uuid or "subagent"
        thread = self.thread_of.get(record.parent) or self.threads.setdefault(name, Thread(name))
        self.thread_of[record.uuid or name] = thread
        return thread

    def add(self, record: wire.Record, thread: Thread) -> None:
        steps: list[Step] = []
        if isinstance(body := record.message, wire.Body) and record.type in ("user", "assistant"):
            steps += self._user(record, body) if record.type == "user" else self._assistant(record, body, thread)
        elif record.type == "result":
            steps += self._result(record)
        elif record.subtype == "compact_boundary" and thread is self.main:
            self.trace.compactions += 1
        elif record.attachment:
            self._offer(record.attachment)
        if thread is self.main:
            self._describe(record)
            # Only a session file is a tree.
            if record.session or not record.session_id:
                self._place(record, steps)
        thread.add(steps)

    def _offer(self, listing: wire.Attachment) -> None:
        kind = {"skill_listing": "skill", "agent_listing_delta": "agent"}.get(str(listing.type))
        if kind and isinstance(names := listing.names or listing.added_types or [], list):
            offered = self.trace.offered = self.trace.offered or {}
            offered[kind] = sorted({*offered.get(kind, ()), *map(str, names)})

    def _describe(self, record: wire.Record) -> None:
        trace = self.trace
        trace.session_id = record.session or record.session_id or trace.session_id
        trace.cwd = trace.cwd or record.cwd
        trace.git_branch = record.git_branch or trace.git_branch
        trace.model = trace.model or record.model
        if isinstance(record.timestamp, str):
            trace.started_at, trace.ended_at = trace.started_at or record.timestamp, record.timestamp

    def _place(self, record: wire.Record, steps: list[Step]) -> None:
        last = steps[-1] if steps else None
        # A tool's result adds no step, and neither does a later record of a response that is already there.
        said = record.type == "assistant" or (record.type == "user" and not steps)
        parent = record.parent or record.logical_parent
        if record.subtype == "compact_boundary":
            # Without a link, what follows would pass for a rewind to the very start.
            parent = parent or self.tree.latest
        turn = self.tree.add(record.uuid, parent, prompt=type(last) is Prompt and bool(record.session), said=said)
        if turn:
            self.turn_of += [(step, turn) for step in steps]
        if type(last) is Note and last.source == prompts.LOCAL_OUTPUT and self.main.demote_command() and turn:
            turn.is_real = False

    def _user(self, record: wire.Record, body: wire.Body) -> Iterator[Step]:
        texts, answers = [], False
        for block in wire.blocks(body):
            if block.type == "tool_result":
                answers = True
                self._answer(block, record.detail or record.tool_use_result)
            elif block.type in ("text", "image", "document"):
                texts.append(block.text or "" if block.type == "text" else f"[{block.type}]")
        if record.compact_summary or record.meta or record.synthetic:
            yield Note("\n".join(texts), "compaction summary" if record.compact_summary else "injected")
        elif texts:
            # Words beside a result are a remark in mid-turn, not the start of a turn.
            yield from (Note(s.text, "user") if answers and type(s) is Prompt else s for s in prompts.classify(texts))

    def _answer(self, block: wire.Block, detail: object) -> None:
        detail = detail if isinstance(detail, wire.Detail) else wire.Detail()
        if call := self.calls.get(block.tool_use_id):
            results.answer(call, block, detail)
        if spawn := self.spawns.get(block.tool_use_id):
            spawn.agent_id = detail.agent_id

    def _assistant(self, record: wire.Record, body: wire.Body, thread: Thread) -> Iterator[Step]:
        if body.model == "<synthetic>":
            yield from (Note(block.text, "client message") for block in wire.blocks(body) if block.text)
            return
        response = body.id or object()
        if body.usage:
            # Every record of a response repeats its usage, and the early ones may hold a partial count.
            usage = self.usage if thread is self.main or response in self.usage else self.delegated
            tokens, so_far = _tokens(body.usage), usage.get(response)
            usage[response] = Tokens(*map(max, astuple(so_far), astuple(tokens))) if so_far else tokens
        if thread is self.main:
            self.trace.model = self.trace.model or body.model
        thread.begin_response(response)
        for block in wire.blocks(body):
            if block.type == "text" and block.text and block.text.strip():
                yield from thread.say(block.text)
            elif block.type == "thinking" and block.thinking:
                yield Reasoning(block.thinking)
            elif block.type in ("tool_use", "server_tool_use"):
                yield from self._call(block, response)

    def _call(self, block: wire.Block, response: object) -> Iterator[ToolCall]:
        call, earlier = tool_call(block.name, block.input), self.calls.get(block.id)
        # Gateways reuse ids, so only the same call in the same response is a repeated record.
        if (response, block.id) in self.seen and earlier and (earlier.name, earlier.input) == (call.name, call.input):
            return
        self.seen.add((response, block.id))
        self.calls[block.id] = call
        if call.kind == "subagent":
            self.spawns[block.id] = Spawn(call)
        yield call

    def _result(self, record: wire.Record) -> Iterator[Message | Note]:
        if record.usage:
            # The messages of stream-json carry partial counts. The turn's own total replaces them.
            self.usage.clear()
            self.totals.append(_tokens(record.usage))
        if record.total_cost_usd is not None:
            self.costs[record.session_id] = record.total_cost_usd
        text = text_of(record.result).strip()
        if record.is_error or (record.subtype or "").startswith("error"):
            yield Note(text or text_of(record.errors) or record.subtype or "unknown", "the run failed")
        elif text and not self.main.ends_with(text):
            self.main.begin_response(object())
            yield from self.main.say(text)
        self.main.end_turn()


def _tokens(usage: wire.Usage) -> Tokens:
    return Tokens(*[count or 0 for count in astuple(usage)])
