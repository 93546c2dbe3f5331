"""From an ensemble's runs to an outcome."""

from collections.abc import Container, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from reeval_pipeline.config.judge import Zones
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.records.runs import Run
from reeval_pipeline.records.verdicts import Finding, Outcome, Verdict

# Confidences are compared as whole billionths: in floating point, three runs at 0.95 average just under 0.95.
_UNITS = 10**9
NOT_MET = "the judge found that this was not met"
NOT_APPLICABLE = "the judge found that the situation this eval is about never arose"


class Consensus(Struct, gc=False):
    passes: int = 0
    fails: int = 0
    partials: int = 0
    not_applicable: int = 0
    errors: int = 0
    confidence_units: int = 0
    score_units: int = 0

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "Consensus":
        votes, units, score = [], 0, 0
        for run in runs:
            votes.append(run.vote)
            units += round((run.confidence or 0) * _UNITS)
            score += round((run.score or 0) * _UNITS)
        count = votes.count
        return cls(count("pass"), count("fail"), count("partial"), count("not-applicable"), count(None), units, score)

    @property
    def votes(self) -> int:
        return self.passes + self.fails + self.partials + self.not_applicable

    @property
    def mean_confidence(self) -> float:
        return self.confidence_units / (self.votes * _UNITS) if self.votes else 0

    @property
    def mean_score(self) -> float:
        return self.score_units / (self.votes * _UNITS) if self.votes else 0

    @property
    def agreement(self) -> float:
        return max(self.passes, self.fails + self.partials, self.not_applicable) / self.votes if self.votes else 0

    @property
    def majority(self) -> Literal["pass", "fail"]:
        return "pass" if self.passes > self.fails + self.partials else "fail"

    def outcome(self, zones: Zones) -> Outcome:
        """Decided only by a unanimous ensemble whose mean confidence reaches the zone."""
        votes = self.votes
        if not votes:
            return "error"
        if self.errors:
            return "needs-review"
        if self.not_applicable == votes:
            return "skipped"
        if self.passes == votes and self.confidence_units >= votes * round(zones.auto_pass * _UNITS):
            return "pass"
        if self.fails + self.partials == votes and self.confidence_units >= votes * round(zones.auto_fail * _UNITS):
            return "fail"
        return "needs-review"

    def outcome_at(self, threshold: float) -> Outcome:
        """Decided by the mean score."""
        if not self.votes:
            return "error"
        if self.errors:
            return "needs-review"
        return "pass" if self.score_units >= self.votes * round(threshold * _UNITS) else "fail"


def outcome_of(verdict: Verdict, consensus: Consensus, zones: Zones, threshold: float | None = None) -> Outcome:
    """What the judge said, whatever the severity. `threshold` takes the place of the verdict's own, if it has one."""
    if (own := verdict.threshold) is None:
        outcome = consensus.outcome(zones)
    else:
        outcome = consensus.outcome_at(own if threshold is None else threshold)
        if verdict.is_unasserted and outcome != "error":
            return "skipped"
    if outcome in ("pass", "fail") and verdict.judged and verdict.judged.negated:
        outcome = "fail" if outcome == "pass" else "pass"
    if outcome in ("pass", "skipped") and verdict.judged and verdict.judged.contested:
        return "needs-review"
    return outcome


def scored(verdict: Verdict, ensemble_runs: int, zones: Zones) -> Verdict:
    """A judged verdict, decided by its first runs. With too few of them it stays as it is, rather than be guessed."""
    judged = verdict.judged
    count = judged.count(ensemble_runs) if judged else 0
    if not judged or len(judged.runs) < count:
        return verdict
    consensus = Consensus.of(judged.runs[:count])
    outcome = outcome_of(verdict, consensus, zones)
    # As with every grader, only a finding of severity `error` fails an eval.
    is_waived = outcome == "fail" and verdict.severity != "error"
    skip_reason = unasserted(consensus.mean_score) if verdict.is_unasserted else NOT_APPLICABLE
    return replace(
        verdict,
        outcome="pass" if is_waived else outcome,
        judged=judged if judged.ensemble_runs == count else replace(judged, ensemble_runs=count),
        findings=(Finding(NOT_MET, verdict.severity),) if is_waived else (),
        error=judged.runs[0].error if outcome == "error" else None,
        skip_reason=skip_reason if outcome == "skipped" else None,
    )


def unasserted(score: float) -> str:
    return f"the judge scored it {score:g}, and no to_pass() says which answer is wanted"


def as_said(graded: Graded, unasserted_of: Container[str] | None = None) -> Graded:
    """With the outcomes that labels are set against: a fail of any severity is a fail, and an unasserted yes a pass.

    `unasserted_of` limits the latter to the evals of these names.
    """

    def said(verdict: Verdict) -> Verdict:
        if verdict.is_unasserted and (unasserted_of is None or verdict.eval_name in unasserted_of):
            return scored(replace(verdict, severity="error"), 0, Zones())
        return replace(verdict, outcome="fail") if verdict.findings and verdict.judged else verdict

    is_plain = not any(each.judged for each in graded.verdicts if each.severity != "error")
    return graded if is_plain else replace(graded, verdicts=tuple(map(said, graded.verdicts)))
