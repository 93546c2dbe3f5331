"""The fields that we use of Claude Code's records. The format is internal, so what varies is typed loosely."""

from typing import Any

import msgspec
from msgspec import Struct, field

STATUS_TYPES = frozenset({
    "agent-name", "ai-title", "attachment", "custom-title", "file-history-snapshot", "last-prompt", "mode",
    "permission-mode", "pr-link", "progress", "queue-operation", "rate_limit_event", "stream_event", "summary",
    "tag",
})  # fmt: skip
"""Known record types that are no step of the conversation."""


class Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None


class Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None


class Body(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[Block] | None = None
    usage: Usage | None = None


class Detail(Struct, rename="camel", gc=False):
    """A tool's structured result."""

    type: Any = None
    agent_id: Any = None
    structured_patch: Any = None


class Attachment(Struct, rename="camel", gc=False):
    type: Any = None
    names: Any = None
    added_types: Any = None


class Record(Struct, gc=False):
    type: str = ""
    subtype: str | None = None
    message: Body | str | None = None
    uuid: str | None = None
    timestamp: str | float | None = None
    cwd: str | None = None
    # Session files
    parent: str | None = field(default=None, name="parentUuid")
    logical_parent: str | None = field(default=None, name="logicalParentUuid")
    session: str | None = field(default=None, name="sessionId")
    git_branch: str | None = field(default=None, name="gitBranch")
    sidechain: bool | None = field(default=None, name="isSidechain")
    agent_id: str | None = field(default=None, name="agentId")
    meta: bool | None = field(default=None, name="isMeta")
    compact_summary: bool | None = field(default=None, name="isCompactSummary")
    detail: Detail | list[Any] | str | float | bool | None = field(default=None, name="toolUseResult")
    attachment: Attachment | None = None
    # stream-json
    session_id: str | None = None
    parent_tool_use_id: str | None = None
    synthetic: bool | None = field(default=None, name="isSynthetic")
    tool_use_result: Detail | list[Any] | str | float | bool | None = None
    model: str | None = None
    result: Any = None
    errors: Any = None
    is_error: bool | None = None
    usage: Usage | None = None
    total_cost_usd: float | None = None


DECODER = msgspec.json.Decoder(Record)


def blocks(body: Body) -> list[Block]:
    content = body.content
    return [Block("text", content)] if isinstance(content, str) else content or []
