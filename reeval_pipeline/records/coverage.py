"""What a trace used, and which of those artifacts were found. None of it changes an outcome."""

from typing import Literal

from msgspec import Struct

from reeval_pipeline.records.evals import ArtifactType
from reeval_pipeline.records.runs import Camel


class Uses(Struct, omit_defaults=True):
    """All that planning needs of a trace, so that an unchanged one is not loaded again."""

    references: tuple[tuple[ArtifactType, str], ...] = ()
    offered: dict[str, list[str]] | None = None
    ended_at: str | None = None
    files: tuple[str, ...] = ()
    """`status path` for each file that the agent changed."""


class ContentCheck(Camel):
    status: Literal["match", "mismatch", "skipped"]
    reason: str | None = None
    expected: str | None = None
    actual: str | None = None


class Coverage(Camel):
    ref: str
    kind: ArtifactType
    resolved: bool
    tried: tuple[str, ...]
    path: str | None = None
    files: tuple[str, ...] = ()
    note: str | None = None
    availability: Literal["offered-and-used", "offered-not-used", "not-offered", "unknown"] | None = None
    stale: bool | None = None
    modified_at: str | None = None
    content_check: ContentCheck | None = None


class Offered(Camel):
    offered: int
    used: int
    unused: int


class Availability(Camel):
    recorded: bool
    skills: Offered
    agents: Offered
    listed: bool


class ManifestUse(Camel):
    path: str
    session_id: str
    captured_at: str
    matched: int
    changed: int
    unrecorded: int
    git_sha: str | None = None


class Survey(Struct, omit_defaults=True):
    coverage: tuple[Coverage, ...] = ()
    availability: Availability | None = None
    manifest: ManifestUse | None = None
    warnings: tuple[str, ...] = ()
