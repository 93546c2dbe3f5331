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
