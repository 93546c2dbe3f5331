"""The main thread and the subagents' threads, and how they are woven into one list of steps."""

from dataclasses import dataclass, field
from typing import Any

from reeval_pipeline.traces.model import Message, Note, Prompt, Step, Subagent, ToolCall, Trace


@dataclass(eq=False)
class Thread:
    id: str | None = None
    call_id: Any = None
    type: Any = None
    steps: list[Step] = field(default_factory=list)
    _response: object = None
    _said: Message | None = None

    def add(self, step: Prompt | Note) -> None:
        if isinstance(step, Prompt):
            self.end_turn()
        self.steps.append(step)

    def begin_response(self, response: object) -> None:
        if response != self._response:
            if self._said:
                self._said.final = False
            self._response, self._said = response, None

    def say(self, text: str) -> None:
        """A response's text blocks make one message, which is final until another response begins."""
        if (text := text.strip()) and self._said:
            self._said.text += f"\n\n{text}"
        elif text:
            self._said = Message(text, final=True)
            self.steps.append(self._said)

    def ends_with(self, text: str) -> bool:
        return bool(self._said and self._said.text.endswith(text))

    def end_turn(self) -> None:
        self._response = self._said = None

    def promote_command(self) -> None:
        """A command's text was expanded, so it is the project's own, though it has a built-in's name."""
        if self.steps and isinstance(last := self.steps[-1], Note) and last.source == "client command":
            self.steps.pop()
            self.add(Prompt(last.text, command=last.text.split()[0][1:]))

    def demote_command(self) -> None:
        """The client answered the last command itself, so that command asked nothing of the agent."""
        if self.steps and isinstance(last := self.steps[-1], Prompt) and last.command:
            self.steps[-1] = Note(last.text, "client command")


@dataclass
class Spawn:
    call: ToolCall
    agent_id: Any = None
    threads: list[Thread] = field(default_factory=list)


def weave(trace: Trace, main: Thread, threads: list[Thread], spawns: dict[str | None, Spawn]) -> None:
    """Fills the trace's steps, with each subagent's right after the call that started it."""
    # Compaction is written like a subagent, but is no delegated work.
    waiting = [thread for thread in threads if not str(thread.id).startswith("acompact-")]
    _link(waiting, spawns)
    started_by = {id(spawn.call): spawn.threads for spawn in spawns.values()}
    _emit(trace, main, None, started_by)
    for thread in waiting:
        # Warm-up calls have no starting call either, but they use no tools.
        if thread.id not in trace.subagents and any(isinstance(step, ToolCall) for step in thread.steps):
            if main.steps:
                trace.warnings.append(f"no call is known to have started subagent {thread.id}; its steps come last")
            _emit(trace, thread, None, started_by)


def _emit(trace: Trace, thread: Thread, call: ToolCall | None, started_by: dict[int, list[Thread]]) -> None:
    if thread.id:
        kind = (call and call.subject) or thread.type or "general-purpose"
        trace.subagents[thread.id] = Subagent(str(kind), call.agent if call else None)
        for step in thread.steps:
            step.agent, step.rewound = thread.id, bool(call and call.rewound)
    for step in thread.steps:
        trace.steps.append(step)
        if started_by and isinstance(step, ToolCall):
            for child in started_by.pop(id(step), ()):
                if child.id not in trace.subagents:
                    _emit(trace, child, step, started_by)


def _link(threads: list[Thread], spawns: dict[str | None, Spawn]) -> None:
    """By the call's id, else by the agent id in its result, else by the prompt that it passed."""
    by_agent = {str(spawn.agent_id): spawn for spawn in reversed(spawns.values()) if spawn.agent_id}
    unlinked = []
    for thread in threads:
        if spawn := spawns.get(str(thread.call_id)) or by_agent.get(str(thread.id)):
            spawn.threads.append(thread)
        else:
            unlinked.append(thread)
    by_prompt: dict[str, list[Spawn]] = {}
    for spawn in spawns.values():
        if not spawn.threads:
            by_prompt.setdefault(str(spawn.call.input.get("prompt")).strip(), []).append(spawn)
    for thread in unlinked:
        opening = next((step.text for step in thread.steps if isinstance(step, Prompt)), "")
        if candidates := by_prompt.get(opening):
            candidates.pop(0).threads.append(thread)
