"""A judge's runs, and the verdict on one eval."""

import operator
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from reeval_pipeline.records.evals import ArtifactType, Severity

Vote = Literal["pass", "fail", "partial", "not-applicable"]
Outcome = Literal["pass", "fail", "error", "needs-review", "skipped"]


class Camel(Struct, rename="camel", omit_defaults=True):
    """A record that appears in JSON output. Fields at their default are left out."""


class Usage(Camel, gc=False):
    input_tokens: int
    """Cached tokens included."""
    output_tokens: int
    cached_tokens: int = 0


class Spend(Struct, rename="camel"):
    """What one invocation paid for."""

    turns: int = 0
    requests: int = 0
    """Retries included."""
    usage: Usage | None = None

    def add(self, turns: int, requests: int, usage: Usage | None) -> None:
        self.turns += turns
        self.requests += requests
        if usage:
            self.usage = Usage(*map(operator.add, astuple(self.usage or Usage(0, 0)), astuple(usage)))


class Retry(Camel, gc=False):
    error: str
    delay_ms: int


class Run(Camel, gc=False):
    """One sample of the judge on one eval: a vote, or an error."""

    vote: Vote | None = None
    confidence: float | None = None
    score: float | None = None
    """The probability of yes."""
    reasoning: str | None = None
    steps: tuple[int, ...] = ()
    error: str | None = None
    permanent: bool = False
    """The error would come again for the same input, so it is remembered like an answer."""
    raw_reply: str | None = None
    resolved_model: str | None = None
    usage: Usage | None = None
    """Of the whole request, on the first of the runs that shared it."""
    retries: tuple[Retry, ...] = ()
    temperature_refused: bool = False
    duration_ms: int = 0
    cached: bool = False


class JudgeKey(Struct, frozen=True, rename="camel", gc=False):
    """The cache key's fields that describe the judge."""

    provider: str
    model: str
    prompt_version: str
    temperature: float


class Judged(Camel, gc=False):
    """What was asked for a judged eval, and every run that there is for it."""

    judge: JudgeKey
    trace_hash: str
    plan_hash: str
    runs: tuple[Run, ...]
    """May hold more than the ensemble: a sweep reads the rest."""
    ensemble_runs: int


class Finding(Camel, gc=False):
    message: str
    severity: Severity


class Verdict(Camel, gc=False):
    eval_name: str
    artifact: str
    artifact_name: str
    artifact_type: ArtifactType
    grader: str
    outcome: Outcome
    line: int | None = None
    implicit: bool = False
    weight: float = 1
    findings: tuple[Finding, ...] = ()
    error: str | None = None
    skip_reason: str | None = None
    judged: Judged | None = None
    over_budget: bool = False
    """The turn budget refused runs: all of them if the outcome is `skipped`, else those that a sweep wanted."""
    turns: int = 0

    @property
    def runs(self) -> tuple[Run, ...]:
        """The ensemble that decided the outcome."""
        return self.judged.runs[: self.judged.ensemble_runs] if self.judged else ()

    @property
    def title(self) -> str:
        return f"{self.artifact_name} › {self.eval_name}"
