"""Turning a Claude Code log, with its subagents, into a trace."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from msgspec.structs import astuple

from reeval_pipeline.errors import TraceError
from reeval_pipeline.traces.claude import prompts, results, sidecars, wire
from reeval_pipeline.traces.claude.rewinds import mark_rewound
from reeval_pipeline.traces.claude.threads import Spawn, Thread, weave
from reeval_pipeline.traces.model import Note, Prompt, Reasoning, Tokens, ToolCall, Trace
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
    placed: list[tuple[wire.Record, int]] = field(default_factory=list)
    """The main thread's records, each with the number of steps before it."""
    seen: set[tuple[object, ...]] = field(default_factory=set)
    usage: dict[object, wire.Usage] = field(default_factory=dict)
    """By message id."""
    delegated: dict[object, wire.Usage] = field(default_factory=dict)
    totals: list[wire.Usage] = field(default_factory=list)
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
            is_delegated = record.sidechain or record.parent_tool_use_id
            self.add(record, sidecar or (self._thread(record) if is_delegated else self.main))
        self.trace.warnings += [f"{path.name}: {warning}" if sidecar else warning for warning in records.warnings]

    def finish(self) -> Trace:
        trace = self.trace
        self._describe()
        mark_rewound(self.placed, self.main.steps)
        weave(trace, self.main, list(self.threads.values()), self.spawns)
        if trace.format == "claude-stream-json" and not trace.prompts:
            trace.lacks.append("prompts")
        trace.usage = _tokens([*self.totals, *self.usage.values()]) if self.totals or self.usage else None
        trace.subagent_usage = _tokens(self.delegated.values()) if self.delegated else None
        trace.cost_usd = sum(self.costs.values()) if self.costs else None
        return trace

    def _thread(self, record: wire.Record) -> Thread:
        if call := record.parent_tool_use_id:
            return self.threads.get(call) or self.threads.setdefault(call, Thread(call, call_id=call))
        name = record.agent_id or record.uuid or "subagent"
        thread = self.thread_of.get(record.parent) or self.threads.setdefault(name, Thread(name))
        self.thread_of[record.uuid or name] = thread
        return thread

    def add(self, record: wire.Record, thread: Thread) -> None:
        """Called for every record, so what can wait until the end does."""
        steps, body, kind = thread.steps, record.message, record.type
        before = len(steps)
        if kind == "assistant" and type(body) is wire.Body:
            self._assistant(body, thread)
        elif kind == "user" and type(body) is wire.Body:
            self._user(record, body, thread)
        elif kind == "result":
            self._result(record)
        elif record.attachment:
            self._offer(record.attachment)
        if thread is self.main:
            record.message = record.detail = record.tool_use_result = None
            self.placed.append((record, before))

    def _offer(self, listing: wire.Attachment) -> None:
        kind = {"skill_listing": "skill", "agent_listing_delta": "agent"}.get(str(listing.type))
        if kind and isinstance(names := listing.names or listing.added_types or [], list):
            offered = self.trace.offered = self.trace.offered or {}
            offered[kind] = sorted({*offered.get(kind, ()), *map(str, names)})

    def _describe(self) -> None:
        trace, records = self.trace, [record for record, _ in self.placed]
        trace.session_id = _first(record.session or record.session_id for record in reversed(records))
        trace.cwd = _first(record.cwd for record in records)
        trace.git_branch = _first(record.git_branch for record in reversed(records))
        trace.model = trace.model or _first(record.model for record in records)
        trace.started_at = _first(record.timestamp for record in records)
        trace.ended_at = _first(record.timestamp for record in reversed(records))
        trace.compactions = [record.subtype for record in records].count("compact_boundary")

    def _user(self, record: wire.Record, body: wire.Body, thread: Thread) -> None:
        texts, answers = [], False
        for block in wire.blocks(body):
            if block.type == "tool_result":
                answers = True
                self._answer(block, record.detail or record.tool_use_result)
            elif block.type in ("text", "image", "document"):
                texts.append(block.text or "" if block.type == "text" else f"[{block.type}]")
        if record.compact_summary or record.meta or record.synthetic:
            if record.meta and texts and not prompts.is_caveat(texts[0]):
                thread.promote_command()
            thread.add(Note("\n".join(texts), "compaction summary" if record.compact_summary else "injected"))
        elif texts:
            for step in prompts.classify(texts):
                if type(step) is Note and step.source == prompts.LOCAL_OUTPUT:
                    thread.demote_command()
                # Words beside a result are a remark in mid-turn, not the start of a turn.
                thread.add(Note(step.text, "user") if answers and type(step) is Prompt else step)

    def _answer(self, block: wire.Block, detail: object) -> None:
        detail = detail if type(detail) is wire.Detail else wire.Detail()
        if call := self.calls.get(block.tool_use_id):
            results.answer(call, block, detail)
            if call.kind == "subagent":
                self.spawns[block.tool_use_id].agent_id = detail.agent_id

    def _assistant(self, body: wire.Body, thread: Thread) -> None:
        if body.model == "<synthetic>":
            thread.steps += [Note(block.text, "client message") for block in wire.blocks(body) if block.text]
            return
        response = body.id or object()
        if body.usage:
            # Every record of a response repeats its usage, and the early ones may hold a partial count.
            usage = self.usage if thread is self.main or response in self.usage else self.delegated
            so_far = usage.setdefault(response, body.usage)
            if so_far != body.usage:
                usage[response] = wire.Usage(*map(max, astuple(_tokens([so_far])), astuple(_tokens([body.usage]))))
        if not self.trace.model and thread is self.main:
            self.trace.model = body.model
        thread.begin_response(response)
        for block in wire.blocks(body):
            if block.type == "text":
                thread.say(block.text or "")
            elif block.type in ("tool_use", "server_tool_use"):
                self._call(block, response, thread)
            elif block.thinking:
                thread.steps.append(Reasoning(block.thinking))

    def _call(self, block: wire.Block, response: object, thread: Thread) -> None:
        call, earlier = tool_call(block.name, block.input), self.calls.get(block.id)
        # Gateways reuse ids, so only the same call in the same response is a repeated record.
        if earlier and (response, block.id) in self.seen and (earlier.name, earlier.input) == (call.name, call.input):
            return
        self.seen.add((response, block.id))
        self.calls[block.id] = call
        if call.kind == "subagent":
            self.spawns[block.id] = Spawn(call)
        thread.steps.append(call)

    def _result(self, record: wire.Record) -> None:
        if record.usage:
            # The messages of stream-json carry partial counts. The turn's own total replaces them.
            self.usage.clear()
            self.totals.append(record.usage)
        if record.total_cost_usd is not None:
            self.costs[record.session_id] = record.total_cost_usd
        text = text_of(record.result).strip()
        if record.is_error or (record.subtype or "").startswith("error"):
            self.main.add(Note(text or text_of(record.errors) or record.subtype or "unknown", "the run failed"))
        elif text and not self.main.ends_with(text):
            self.main.begin_response(object())
            self.main.say(text)
        self.main.end_turn()


def _first(values: Iterable[object]) -> str | None:
    return next((value for value in values if value and isinstance(value, str)), None)


def _tokens(parts: Iterable[wire.Usage]) -> Tokens:
    return Tokens(*[sum(filter(None, counts)) for counts in zip(*map(astuple, parts), strict=True)])
