"""Evals as they were planned for a trace, and the questions that judged ones put to a model."""

from typing import Any, Literal

from msgspec import Struct

ArtifactType = Literal["project-rules", "skill", "agent", "slash-command", "config", "live-eval"]
Origin = Literal["project", "user", "plugin"]
Target = Literal["transcript", "last-message", "files", "artifact", "file"]
Severity = Literal["error", "warning", "notice"]


class Artifact(Struct, frozen=True):
    """A file of instructions, as it stood when the evals were planned."""

    name: str
    type: ArtifactType
    path: str
    content: str = ""
    body: str = ""
    """The content without its front matter."""
    origin: Origin = "project"
    folder: str = ""
    """The project that it belongs to, where its commands run."""
    trusted: bool = False
    """It is inside the project that the user named, so it may run commands and choose a provider."""


class Eval(Struct, frozen=True, omit_defaults=True):
    id: str
    grader: str = "ai"
    line: int | None = None
    assertion: str = ""
    evidence: str | None = None
    passing_examples: tuple[str, ...] = ()
    failing_examples: tuple[str, ...] = ()
    options: dict[str, Any] = {}
    severity: Severity = "error"
    weight: float = 1
    target: Target = "transcript"
    target_path: str | None = None
    provider: str | None = None
    model: str | None = None
    runs: int | None = None
    threshold: float | None = None
    """Set for a live eval's judge call, which passes on its score and not on the zones."""
    negated: bool = False
    """The live eval expected the answer no."""
    judge: dict[str, Any] = {}
    """The live eval's own settings of the provider."""
    state: dict[str, Any] = {}
    command: tuple[str, ...] = ()
    success_exit_codes: tuple[int, ...] = (0,)
    timeout_ms: int = 30_000
    assertion_hash: str | None = None
    generated_by: tuple[str, ...] = ()
    implicit: bool = False
    skip_reason: str | None = None
    error: str | None = None
    """What is wrong with the declaration. Such an eval is an error for itself alone."""


class Plan(Struct, frozen=True):
    """One artifact with its evals. Most traces of a project share it, so it is stored once, as a blob."""

    artifact: Artifact
    evals: tuple[Eval, ...]


class Question(Struct, frozen=True, omit_defaults=True):
    """What a judge is asked, redacted. The hash of this blob is the cache's `plan_hash`."""

    assertion: str
    evidence: str | None = None
    passing_examples: tuple[str, ...] = ()
    failing_examples: tuple[str, ...] = ()
    artifact: str = ""
    instructions: str = ""
    artifact_hash: str = ""
    """Covers the front matter too, which is not sent: any edit to an artifact re-judges its evals."""
    yes_or_no: bool = False
    """A live eval's question, to which `not-applicable` is no answer."""
