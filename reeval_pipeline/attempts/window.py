"""The part of a trace that an eval looks at."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from reeval_pipeline.attempts.paths import relative
from reeval_pipeline.traces.model import Edit, Message, Prompt, Step, ToolCall, Trace


class Numbered(NamedTuple):
    number: int
    """The step's position in the whole trace, from 1. Judges cite it."""
    step: Step


@dataclass
class Turn:
    """A prompt and all that followed it. Steps before a window's first prompt make a turn without one."""

    prompt: Prompt | None = None
    steps: list[Numbered] = field(default_factory=list)
    output: str | None = None


@dataclass(frozen=True)
class Window:
    trace: Trace
    steps: list[Numbered]
    threads: frozenset[str | None] = frozenset({None})
    """Whose prompts and messages are the window's own. None is the main thread."""

    @classmethod
    def whole(cls, trace: Trace) -> "Window":
        return cls(trace, list(map(Numbered._make, enumerate(trace.steps, 1))))

    @cached_property
    def tool_calls(self) -> list[ToolCall]:
        return [step for _, step in self.steps if type(step) is ToolCall]

    @cached_property
    def turns(self) -> list[Turn]:
        turns = [Turn()]
        for numbered in self.steps:
            step = numbered.step
            if type(step) is Prompt and step.agent in self.threads:
                turns.append(Turn(step))
                continue
            turns[-1].steps.append(numbered)
            if type(step) is Message and step.final and step.agent in self.threads:
                turns[-1].output = step.text
        return turns if turns[0].steps else turns[1:]

    @cached_property
    def edits(self) -> list[tuple[int, Edit]]:
        """Each successful edit with its step's number, and its path as the project would name it."""
        return [
            (number, Edit(self.path(edit.path), edit.status, edit.patch))
            for number, step in self.steps
            if type(step) is ToolCall
            for edit in step.edits
        ]

    @cached_property
    def changed_files(self) -> dict[str, str]:
        """Each changed path with its status, in path order."""
        statuses: dict[str, str] = {}
        for _, edit in self.edits:
            if edit.status == "deleted" or statuses.get(edit.path) != "added":
                statuses[edit.path] = edit.status
        return dict(sorted(statuses.items()))

    def path(self, recorded: str) -> str:
        return relative(recorded, self.trace.cwd)
