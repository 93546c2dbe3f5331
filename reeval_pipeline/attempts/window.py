"""The part of a trace that an eval looks at."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from reeval_pipeline.attempts.accesses import accesses, operation
from reeval_pipeline.attempts.paths import matches, project_root, relative
from reeval_pipeline.traces.model import Edit, Message, Prompt, Step, ToolCall, Trace


class Numbered(NamedTuple):
    number: int
    """The step's position in the whole trace, from 1. Judges cite it."""
    step: Step


def _numbered(trace: Trace) -> list[Numbered]:
    # Numbered._make, without a Python call for each step.
    return list(map(partial(tuple.__new__, Numbered), enumerate(trace.steps, 1)))


def invoked_name(step: Step) -> str | None:
    """The skill that a step loaded, or the command that it typed."""
    if type(step) is ToolCall:
        return step.subject and step.subject.lstrip("/") if step.kind == "skill" and step.ok is not False else None
    return step.command if type(step) is Prompt else None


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
    counts_subagents: bool = False
    file: str = ""
    """The trace's file."""
    project: Path | None = None
    repository: str | None = None

    @classmethod
    def whole(cls, trace: Trace) -> "Window":
        return cls(trace, _numbered(trace))

    @cached_property
    def tool_calls(self) -> list[ToolCall]:
        return [step for _, step in self.steps if type(step) is ToolCall]

    @property
    def session(self) -> "Window":
        """The whole trace."""
        # A window that cached itself would keep its trace in memory until the next collection of cycles.
        return self if len(self.steps) == len(self.trace.steps) and self.threads == {None} else self._whole

    @cached_property
    def _whole(self) -> "Window":
        return replace(self, steps=_numbered(self.trace), threads=frozenset({None}), counts_subagents=False)

    @cached_property
    def calls_by_tool(self) -> dict[str, list[tuple[int, ToolCall]]]:
        """With their steps' numbers, under the agent's own name for the tool and under its common kind."""
        calls: dict[str, list[tuple[int, ToolCall]]] = {}
        for number, step in self.steps:
            if type(step) is ToolCall:
                # One patch may do what takes another agent a write and an edit.
                for name in {step.name, step.kind, *[operation(step, edit) for edit in step.edits]}:
                    calls.setdefault(name, []).append((number, step))
        return calls

    @cached_property
    def prompts(self) -> list[str]:
        return [step.text for _, step in self.steps if type(step) is Prompt and self._stands(step)]

    @cached_property
    def messages(self) -> list[str]:
        return [step.text for _, step in self.steps if type(step) is Message and self._stands(step)]

    @cached_property
    def accesses(self) -> list[tuple[str, str]]:
        """Each distinct path with `read`, `write` or `edit`."""
        found = dict.fromkeys(access for call in self.tool_calls for access in accesses(call))
        return [(self.path(path), op) for path, op in found]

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
        if self.trace.live:
            return {change.path: change.status for change in self.trace.live.changes}
        statuses: dict[str, str] = {}
        for _, edit in self.edits:
            if edit.status == "deleted" or statuses.get(edit.path) != "added":
                statuses[edit.path] = edit.status
        return dict(sorted(statuses.items()))

    @cached_property
    def root(self) -> str | None:
        """Where the agent worked. A log that does not say is taken to be of the project."""
        return self.trace.cwd or (str(self.project) if self.project else None)

    def path(self, recorded: str) -> str:
        return relative(recorded, self.root)

    def accessed(self, glob: str, op: str | None = None) -> list[str]:
        """The accessed paths that match, where the glob may start above a subfolder that the session began in."""
        top = project_root(self.root, self.repository)
        paths = dict.fromkeys(path for path, kind in self.accesses if op in (None, kind))
        return [path for path in paths if matches(glob, path, self.root, top)]

    def _stands(self, step: Step) -> bool:
        return step.agent in self.threads and not step.rewound
