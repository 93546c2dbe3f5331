"""The verdict on one eval."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from reeval_pipeline.records.evals import ArtifactType, Severity
from reeval_pipeline.records.runs import Camel, JudgeKey, Run

Outcome = Literal["pass", "fail", "error", "needs-review", "skipped"]
NOT_JUDGED = "judged evals are left out by --deterministic-only"


class EvalName(NamedTuple):
    type: ArtifactType
    artifact: str
    id: str


Outcomes = Mapping[str, Mapping[EvalName, Outcome | None]]
"""By the trace's key."""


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
    panel: tuple[JudgeKey, ...] = ()
    """The judges that gave the runs in turn, if `judge` stands for several."""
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

    def judge_of(self, index: int) -> JudgeKey:
        return self.panel[index % len(self.panel)] if self.panel else self.judge


class Finding(Camel, gc=False):
    message: str
    severity: Severity


class Reviewed(Camel, gc=False):
    """A person's answer to a `needs-review`."""

    answer: str
    note: str | None = None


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
    reviewed: Reviewed | None = None
    """Set in reports, with the outcome that the answer gives. The store keeps what the judge said."""

    @property
    def runs(self) -> tuple[Run, ...]:
        """The ensemble that decided the outcome."""
        return self.judged.runs[: self.judged.ensemble_runs] if self.judged else ()

    @property
    def threshold(self) -> float | None:
        return self.judged.threshold if self.judged else None

    @property
    def is_unasserted(self) -> bool:
        """A live eval asked the judge, and did not say which answer it wanted."""
        return self.threshold is not None and self.severity == "notice"

    @property
    def is_unfunded(self) -> bool:
        """The turn budget left it without an outcome."""
        return self.over_budget and not self.judged

    @property
    def is_unasked(self) -> bool:
        return self.is_unfunded or self.skip_reason == NOT_JUDGED

    @property
    def duration_ms(self) -> int:
        """The time that this invocation waited for the judge."""
        return max((run.duration_ms for run in self.runs if not run.cached), default=0)

    @property
    def name(self) -> EvalName:
        return EvalName(self.artifact_type, self.artifact_name, self.eval_name)

    @property
    def title(self) -> str:
        return f"{self.artifact_name} › {self.eval_name}"
