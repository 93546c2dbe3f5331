"""A trace in the one form that every reader yields: the steps that happened, in order."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct, field

from reeval_pipeline.records.live import Live

ToolKind = Literal["shell", "read", "edit", "write", "search", "fetch", "subagent", "skill", "other"]


class BaseStep(Struct, tag=True, omit_defaults=True, kw_only=True, gc=False):
    agent: str | None = None
    """The subagent's id, or None on the main thread."""
    rewound: bool = False
    """The person went back and continued from an earlier point. What the step did still happened."""


class Prompt(BaseStep):
    """What a person asked for, or what a subagent was told."""

    text: str
    command: str | None = None
    """The name of the slash command that it typed."""


class Message(BaseStep):
    text: str
    final: bool = False
    """Part of the last response of its turn."""


class Reasoning(BaseStep):
    text: str


class Note(BaseStep):
    """Text that is neither a prompt nor the agent's: injected context, a summary, an interruption."""

    text: str
    source: str


class Edit(Struct, omit_defaults=True, gc=False):
    path: str
    status: Literal["added", "modified", "deleted"]
    patch: str
    """Hunks, as in a unified diff."""


class ToolCall(BaseStep):
    name: str
    kind: ToolKind
    input: dict[str, Any]
    subject: str | None = None
    """The command, path, skill or subagent type, by `kind`."""
    output: str = ""
    ok: bool | None = None
    """None if no result was recorded."""
    edits: tuple[Edit, ...] = ()


Step = Prompt | Message | Reasoning | Note | ToolCall


class Subagent(Struct, omit_defaults=True):
    type: str
    parent: str | None = None


class Tokens(Struct, rename="camel"):
    input_tokens: int = 0
    """Without the two kinds of cached tokens."""
    output_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_read_input_tokens: int = 0

    @classmethod
    def total(cls, parts: Iterable["Tokens"]) -> "Tokens | None":
        """None without parts: missing usage is unknown, not zero."""
        counts = [[getattr(part, name) for name in cls.__struct_fields__] for part in parts]
        return cls(*map(sum, zip(*counts, strict=True))) if counts else None


class Trace(Struct, omit_defaults=True):
    format: str
    steps: list[Step] = field(default_factory=list)
    """A subagent's steps follow the call that started it. A step's number is its position, from 1."""
    subagents: dict[str, Subagent] = field(default_factory=dict)
    session_id: str | None = None
    cwd: str | None = None
    git_branch: str | None = None
    model: str | None = None
    started_at: str | None = None
    ended_at: str | None = None
    usage: Tokens | None = None
    subagent_usage: Tokens | None = None
    cost_usd: float | None = None
    compactions: int = 0
    offered: dict[str, list[str]] | None = None
    """The names that the agent was ever offered, under `skill` and `agent`, if the log says."""
    lacks: list[Literal["prompts", "tool calls"]] = field(default_factory=list)
    """What the log does not record, so that its absence proves nothing."""
    warnings: list[str] = field(default_factory=list)
    agent: str | None = None
    """The program that did the work, such as `codex`, if the log tells."""
    last_words: str | None = None
    """The final message where the last turn has none, in formats that take the last text wherever it stands."""
    live: Live | None = None
    """Set for an attempt at a live eval."""

    @property
    def prompts(self) -> list[str]:
        return [step.text for step in self.steps if type(step) is Prompt and not step.agent and not step.rewound]

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [step for step in self.steps if type(step) is ToolCall]

    @property
    def final_message(self) -> str | None:
        """The text of the main thread's last response. A Claude session that ends on a bare tool call has none."""
        worked = False
        for step in reversed(self.steps):
            if step.agent or step.rewound:
                continue
            if type(step) is Message and step.final:
                return step.text
            if type(step) is Prompt and worked:
                break
            worked = worked or type(step) is ToolCall
        return self.last_words

    @property
    def why_empty(self) -> str | None:
        # An attempt in which the agent never replied still has the checks that say so.
        if self.live or any(type(step) in (Message, ToolCall) for step in self.steps):
            return None
        return "the agent never replied in this trace" if self.prompts else "the trace holds no conversation"
