"""The verdict on one eval."""

from typing import Literal

from reeval_pipeline.records.evals import ArtifactType, Severity
from reeval_pipeline.records.runs import Camel, JudgeKey, Run

Outcome = Literal["pass", "fail", "error", "needs-review", "skipped"]


class Judged(Camel, gc=False):
    """What was asked for a judged eval, and every run that there is for it."""

    judge: JudgeKey
    trace_hash: str
    plan_hash: str
    runs: tuple[Run, ...]
    """May hold more than the ensemble: a sweep reads the rest."""
    ensemble_runs: int
    has_own_count: bool = False
    """The eval sets `runs`, so the configured count does not apply."""
    threshold: float | None = None
    """The mean score that passes. With one, the zones do not apply."""
    negated: bool = False
    """The eval passes when the score is under the threshold."""
    parts: int = 0
    """How many parts the state was read in, if it was too long for one call."""
    contested: bool = False
    """One of those parts showed a violation."""
    self_preference: str | None = None
    """The judge is the model that did the work (`session`), or that wrote the eval (`criterion`)."""

    def count(self, configured: int) -> int:
        return self.ensemble_runs if self.has_own_count else configured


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
    severity: Severity = "error"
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
    def is_unfunded(self) -> bool:
        """The turn budget left it without an outcome."""
        return self.over_budget and not self.judged

    @property
    def duration_ms(self) -> int:
        """The time that this invocation waited for the judge."""
        return max((run.duration_ms for run in self.runs if not run.cached), default=0)

    @property
    def title(self) -> str:
        return f"{self.artifact_name} › {self.eval_name}"
