"""Harbor's Agent Trajectory Interchange Format. One run may span several files."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from reeval_pipeline.errors import TraceError
from reeval_pipeline.traces.conversation import Conversation, inclusive_tokens
from reeval_pipeline.traces.files import inside, remembered
from reeval_pipeline.traces.model import Subagent, Tokens, ToolCall, Trace
from reeval_pipeline.traces.records import Fields, Records, unknown_types
from reeval_pipeline.traces.tools import answer, text_of, tool_call

_FINISHING = frozenset({"attempt_completion", "final_answer", "finish", "submit"})


class _Reference(Struct, gc=False):
    trajectory_path: str | None = None
    trajectory_id: str | None = None


class _Result(Struct, gc=False):
    source_call_id: str | None = None
    content: Any = None
    subagent_trajectory_ref: list[_Reference] | None = None


class _Observation(Struct, gc=False):
    results: list[_Result] | None = None


class _Call(Struct, gc=False):
    tool_call_id: str | None = None
    function_name: Any = None
    arguments: Any = None


class _Metrics(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    cost_usd: float | None = None

    @property
    def tokens(self) -> list[Tokens]:
        """Empty if they were not counted."""
        counts = self.prompt_tokens, self.completion_tokens, self.cached_tokens
        return [] if counts == (None, None, None) else [inclusive_tokens(*counts)]


class _Step(Struct, gc=False):
    source: str = ""
    timestamp: str | None = None
    model_name: str | None = None
    message: Any = None
    reasoning_content: Any = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    metrics: _Metrics | None = None
    is_copied_context: bool | None = None

    @property
    def results(self) -> list[_Result]:
        return (self.observation and self.observation.results) or []


class _Agent(Struct, gc=False):
    name: str | None = None
    model_name: str | None = None


class _Trajectory(Struct, gc=False):
    """`extra` and `notes` are left out: a benchmark may keep its reward or its answer there."""

    steps: list[_Step]
    session_id: str | None = None
    trajectory_id: str | None = None
    agent: _Agent = msgspec.field(default_factory=_Agent)
    final_metrics: dict[str, Any] | None = None
    continued_trajectory_ref: str | None = None
    subagent_trajectories: "list[_Trajectory] | None" = None


_DECODER = msgspec.json.Decoder(_Trajectory)


def recognises(record: Fields) -> bool:
    return str(record.get("schema_version")).startswith("ATIF-") and "steps" in record


def companions(path: Path) -> list[Path]:
    """The files that continue the run or hold its subagents, and theirs in turn."""
    found = [path]
    for file in found:
        named = (_beside(file, name) for name in _links(file))
        found += [each for each in dict.fromkeys(named) if each and each not in found]
    return found[1:]


def read(path: Path, format: str) -> Trace:
    run = _Run(trace := Trace(format), {path})
    root = run.load(path)
    trace.session_id, trace.agent, trace.model = root.session_id, root.agent.name, root.agent.model_name
    last = run.tell(talk := Conversation(trace), root, path)
    # The final metrics may include the subagents, so they stand in only for steps that have none.
    totals = {name.removeprefix("total_"): value for name, value in (last.final_metrics or {}).items()}
    final = msgspec.convert(totals, _Metrics, strict=False)
    trace.usage = Tokens.total([tokens for metrics in run.own for tokens in metrics.tokens] or final.tokens)
    trace.subagent_usage = Tokens.total(tokens for metrics in run.delegated for tokens in metrics.tokens)
    costs = [metrics.cost_usd for metrics in (*run.own, *run.delegated) if metrics.cost_usd is not None]
    trace.cost_usd = sum(costs) if costs and final.cost_usd is None else final.cost_usd
    if run.acts_in_text and not trace.tool_calls:
        trace.lacks.append("tool calls")
    trace.warnings += unknown_types(run.unknown)
    return talk.finish()


@dataclass
class _Run:
    trace: Trace
    visited: set[Path]
    own: list[_Metrics] = field(default_factory=list)
    delegated: list[_Metrics] = field(default_factory=list)
    embedded: dict[str | None, _Trajectory] = field(default_factory=dict)
    unknown: Counter[str] = field(default_factory=Counter)
    acts_in_text: bool = False

    def load(self, path: Path) -> _Trajectory:
        records = Records(path, _DECODER)
        found = list(records)
        if len(found) != 1:
            problem = "holds several trajectories" if found else "is not a valid ATIF trajectory"
            raise TraceError(f"{path.name} {problem}{f': {records.problem}' if records.problem else ''}")
        self.trace.warnings += records.warnings
        return found[0]

    def tell(self, talk: Conversation, trajectory: _Trajectory, path: Path) -> _Trajectory:
        """Adds a trajectory with its continuations, and gives the last of them."""
        self.embedded |= {each.trajectory_id: each for each in trajectory.subagent_trajectories or ()}
        handing_over = False
        for step in trajectory.steps:
            if step.is_copied_context:
                continue
            if step.metrics:
                (self.delegated if talk.agent else self.own).append(step.metrics)
            if step.timestamp and not talk.agent:
                self.trace.started_at, self.trace.ended_at = self.trace.started_at or step.timestamp, step.timestamp
            if step.source == "agent":
                self._act(talk, step, path)
            elif step.source == "system":
                talk.note(text_of(step.message), "system")
            elif step.source != "user":
                self.unknown[step.source] += 1
            elif handing_over:
                talk.note(text_of(step.message), "compaction summary")
            else:
                talk.prompt(text_of(step.message))
            handing_over = step.source == "system" and self._summarise(step, path)
        following = self._follow(trajectory.continued_trajectory_ref, path)
        return self.tell(talk, *following) if following else trajectory

    def _act(self, talk: Conversation, step: _Step, path: Path) -> None:
        self.trace.model = self.trace.model or step.model_name
        talk.think(text_of(step.reasoning_content))
        talk.say(message := text_of(step.message))
        calls = step.tool_calls or []
        *paired, unclaimed = _pair(calls, step.results)
        for made, results in zip(calls, paired, strict=True):
            call = talk.call(tool_call(made.function_name, made.arguments))
            if step.results and (results or not step.results[0].source_call_id):
                answer(call, _content(results))
            self._delegate(talk, results, path, call)
            if call.name in _FINISHING and not message.strip():
                talk.say(next((value for value in call.input.values() if isinstance(value, str)), ""))
        if unclaimed:
            self.acts_in_text = True
            talk.note(_content(unclaimed), "observation")
            self._delegate(talk, unclaimed, path)

    def _delegate(self, talk: Conversation, results: list[_Result], path: Path, call: ToolCall | None = None) -> None:
        for child, file in self._children(results, path):
            if call and call.kind == "other":
                call.kind, call.subject = "subagent", child.agent.name
            self._adopt(child, file, talk.agent)

    def _adopt(self, child: _Trajectory, path: Path, parent: str | None = None) -> None:
        id = f"subagent-{len(self.trace.subagents) + 1}"
        self.trace.subagents[id] = Subagent(child.agent.name or "subagent", parent)
        self.tell(Conversation(self.trace, id), child, path)

    def _summarise(self, step: _Step, path: Path) -> bool:
        """Subagents that the system starts compact the context. Unless they use tools, only their tokens count."""
        if not any(result.subagent_trajectory_ref for result in step.results):
            return False
        self.trace.compactions += 1
        for child, file in self._children(step.results, path):
            if any(each.tool_calls and not each.is_copied_context for each in child.steps):
                self._adopt(child, file)
            else:
                self.delegated += [each.metrics for each in child.steps if each.metrics and not each.is_copied_context]
        return True

    def _children(self, results: list[_Result], path: Path) -> list[tuple[_Trajectory, Path]]:
        found = []
        for reference in (each for result in results for each in result.subagent_trajectory_ref or ()):
            if reference.trajectory_id and (embedded := self.embedded.pop(reference.trajectory_id, None)):
                found.append((embedded, path))
            elif child := self._follow(reference.trajectory_path, path):
                found.append(child)
        return found

    def _follow(self, name: str | None, path: Path) -> tuple[_Trajectory, Path] | None:
        if not name:
            return None
        if not (file := _beside(path, name)):
            why = "is missing" if inside(path.parent, name) else "lies outside the trace's folder"
            self.trace.warnings.append(f"{name}, which holds part of this run, {why} and was not read")
        if not file or file in self.visited:
            return None
        self.visited.add(file)
        return self.load(file), file


def _pair(calls: list[_Call], results: list[_Result]) -> list[list[_Result]]:
    """Each call's results, and then those of no call. Without ids, one result may answer all the calls together."""
    paired: list[list[_Result]] = [[] for _ in range(len(calls) + 1)]
    for position, result in enumerate(results):
        if result.source_call_id:
            own = [index for index, call in enumerate(calls) if call.tool_call_id == result.source_call_id] or [-1]
            index = next((index for index in own if not paired[index]), own[-1])
        else:
            index = position if len(results) == len(calls) else len(calls) - 1
        paired[index].append(result)
    return paired


def _content(results: list[_Result]) -> str:
    return text_of([result.content for result in results])


def _beside(path: Path, name: str) -> Path | None:
    file = inside(path.parent, name)
    return file if file and os.path.isfile(file) else None


@remembered
def _links(path: Path) -> list[str]:
    names, trajectories = [], list(Records(path, _DECODER))
    for trajectory in trajectories:
        trajectories += trajectory.subagent_trajectories or ()
        results = (result for step in trajectory.steps if not step.is_copied_context for result in step.results)
        names += [each.trajectory_path for result in results for each in result.subagent_trajectory_ref or ()]
        names.append(trajectory.continued_trajectory_ref)
    return list(filter(None, names))
