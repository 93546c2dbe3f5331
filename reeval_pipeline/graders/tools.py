"""Graders of the agent's tool calls."""

from collections.abc import Iterator, Sequence
from typing import Literal, Protocol, Self

import msgspec
from pydantic import NonNegativeInt, model_validator

from reeval_pipeline.attempts.window import Window, invoked_name
from reeval_pipeline.config.document import Text
from reeval_pipeline.errors import Skip
from reeval_pipeline.graders.base import Glob, Grader, Regex, Tool, require
from reeval_pipeline.text import plural, some
from reeval_pipeline.traces.model import Note, ToolCall

_RECORD_SKILLS = ("claude-code", "gemini-cli")
# Claude Code's own tools, which are narrower than the kinds of those names.
_NOT_KINDS = ("Read", "Edit", "Write", "Skill")


class Search(Protocol):
    def first(self, texts: Sequence[str]) -> int | None:
        """The position of the first text that holds a match."""


class ToolUsage(Grader):
    """Passes when the number of calls to a tool is within the bounds."""

    kind = "tool-usage"
    tool: Tool
    expect: Literal["used", "not-used"] = "used"
    min: NonNegativeInt | None = None
    max: NonNegativeInt | None = None
    input_match: Regex | None = None
    include_sidechains: bool = False

    @property
    def bounds(self) -> tuple[int, float]:
        if self.expect == "not-used":
            return self.min or 0, 0
        return 1 if self.min is None else self.min, float("inf") if self.max is None else self.max

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.bounds[0] > self.bounds[1]:
            raise ValueError("no number of calls meets expect, min and max together; correct one of them")
        return self

    def grade(self, window: Window) -> Iterator[str]:
        require(window, "tool calls")
        everyone = self.include_sidechains or window.counts_subagents
        count = len(matching_calls(window, self.tool, self.input_match, everyone))
        least, most = self.bounds
        if not least <= count <= most:
            wanted = f"at least {least}" if count < least else f"at most {most}" if most else "none"
            matching = f" matching /{self.input_match.source}/" if self.input_match else ""
            yield f"{plural(count, 'call')} to {self.tool}{matching}; expected {wanted}"


class ToolOrder(Grader):
    """Passes when some call to one tool comes before some call to another, or when neither was called."""

    kind = "tool-order"
    windowed = False
    before: Tool
    after: Tool
    before_input_match: Regex | None = None
    after_input_match: Regex | None = None
    include_sidechains: bool = False

    def grade(self, window: Window) -> Iterator[str]:
        require(window, "tool calls")
        first = matching_calls(window, self.before, self.before_input_match, self.include_sidechains)
        second = matching_calls(window, self.after, self.after_input_match, self.include_sidechains)
        if bool(first) != bool(second):
            present, absent = (self.before, self.after) if first else (self.after, self.before)
            yield f"there is a matching call to {present}, but none to {absent}"
        elif first and first[0] > second[-1]:
            yield f"the first {self.before} (step {first[0]}) came after the last {self.after} (step {second[-1]})"


class SkillInvoked(Grader):
    """Passes when a skill was called or typed, or with `not-used` when it was not."""

    kind = "skill-invoked"
    skill: Text
    expect: Literal["used", "not-used"] = "used"

    def grade(self, window: Window) -> Iterator[str]:
        require(window, "tool calls")
        name = self.skill.lstrip("/")
        used = any(
            invoked_name(step) == name
            or (type(step) is Note and step.source == "client command" and step.text.split()[0] == f"/{name}")
            for _, step in window.steps
        )
        if not used and window.trace.agent not in _RECORD_SKILLS:
            raise Skip(f"this {window.trace.format} trace does not record which skills were used")
        if used != (self.expect == "used"):
            yield f"the skill {self.skill} was {'invoked' if used else 'never invoked'}; expected {self.expect}"


class FileAccess(Grader):
    """Passes when a file that matches a glob was accessed, or with `not-accessed` when none was."""

    kind = "file-access"
    path: Glob
    op: Literal["read", "write", "edit"] | None = None
    expect: Literal["accessed", "not-accessed"] = "accessed"

    def grade(self, window: Window) -> Iterator[str]:
        require(window, "tool calls")
        found = window.accessed(self.path, self.op)
        verb = {None: "accessed", "read": "read", "write": "written", "edit": "edited"}[self.op]
        if found and self.expect == "not-accessed":
            yield f"{self.path} should not be {verb}, but was: {some(found)}"
        elif not found and self.expect == "accessed":
            yield f"no file matching {self.path} was {verb}"


def matching_calls(window: Window, tool: str, pattern: Search | None, everyone: bool) -> list[int]:
    """The step numbers of the matching calls."""
    return [
        number
        for number, call in calls_to(window, tool)
        if (everyone or call.agent in window.threads) and (not pattern or pattern.first(_inputs(call)) is not None)
    ]


def calls_to(window: Window, tool: str) -> list[tuple[int, ToolCall]]:
    """Case is ignored, or `bash` would pass as never used where the log says `Bash`."""
    known = window.calls_by_tool
    names = [tool] if tool in _NOT_KINDS else [name for name in known if name.lower() == tool.lower()]
    if len(names) == 1:
        return known.get(names[0], [])
    return sorted(dict(call for name in names for call in known[name]).items())


def _inputs(call: ToolCall) -> list[str]:
    """The command or path reads the same for every agent. The JSON has each agent's own fields."""
    return [*filter(None, [call.subject]), msgspec.json.encode(call.input).decode()]
