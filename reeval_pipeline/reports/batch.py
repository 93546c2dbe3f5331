"""What a run's verdicts add up to, and whether it passed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import Struct
from msgspec import field as renamed

from reeval_pipeline.config.settings import Settings
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.records.runs import Spend
from reeval_pipeline.records.verdicts import Verdict
from reeval_pipeline.stages.history import Comparison
from reeval_pipeline.text import plural, shown, some


class Tally(Struct, rename="camel"):
    passed: int = renamed(name="pass")
    fail: int
    error: int
    needs_review: int
    skipped: int

    @classmethod
    def of(cls, verdicts: Iterable[Verdict]) -> "Tally":
        outcomes: list[str] = [verdict.outcome for verdict in verdicts]
        return cls(*map(outcomes.count, ("pass", "fail", "error", "needs-review", "skipped")))

    @property
    def graded(self) -> int:
        """Errors and skips say nothing about the agent."""
        return self.passed + self.fail + self.needs_review

    @property
    def rate(self) -> float | None:
        return self.passed / self.graded if self.graded else None


def weighted_rate(verdicts: Iterable[Verdict]) -> float | None:
    """The weight of the passes over that of the passes and fails."""
    decided = [verdict for verdict in verdicts if verdict.outcome in ("pass", "fail")]
    passed = sum(verdict.weight for verdict in decided if verdict.outcome == "pass")
    return passed / sum(verdict.weight for verdict in decided) if decided else None


Group = list[tuple[Graded, Verdict]]


@dataclass
class Batch:
    graded: Sequence[Graded]
    settings: Settings
    spend: Spend = field(default_factory=Spend)
    notices: Sequence[str] = ()
    """Warnings that belong to no one trace."""
    duration_ms: int = 0
    report_only: bool = False
    """Failed and review verdicts alone do not make the run fail."""
    history: Sequence[Comparison] | None = None

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return [verdict for each in self.graded for verdict in each.verdicts]

    @cached_property
    def tally(self) -> Tally:
        return Tally.of(self.verdicts)

    @cached_property
    def unjudged(self) -> Group:
        """What the turn budget left without an outcome."""
        return [(each, one) for each in self.graded for one in each.verdicts if one.is_unfunded]

    def by_eval(self) -> dict[str, Group]:
        return self._grouped(lambda one: f"{one.artifact_type}:{one.artifact_name}::{one.eval_name}")

    def by_artifact(self) -> dict[str, Group]:
        return self._grouped(lambda one: f"{one.artifact_type}:{one.artifact_name}")

    def by_agent(self) -> dict[tuple[str, str], list[Graded]]:
        """The traces of each agent and model."""
        groups = defaultdict(list)
        for each in self.graded:
            if each.verdicts and not each.trace.empty:
                groups[each.trace.agent or each.trace.format or "unknown", each.trace.model or "unknown"].append(each)
        return dict(sorted(groups.items()))

    def fails(self, verdict: Verdict) -> bool:
        if verdict.outcome == "needs-review":
            return self.settings.fail_on_review and verdict.severity == "error"
        return verdict.outcome in ("fail", "error")

    def is_clean(self, graded: Graded) -> bool:
        cut_short = any(one.is_unfunded for one in graded.verdicts)
        return not (graded.trace.error or cut_short or any(map(self.fails, graded.verdicts)))

    @cached_property
    def verdict_failures(self) -> list[str]:
        """The reasons to exit 1 that stand in single verdicts or traces."""
        tally = Tally.of(filter(self.fails, self.verdicts))
        unreadable = sum(bool(each.trace.error) for each in self.graded)
        causes = [
            (tally.fail and not self.report_only, f"{plural(tally.fail, 'eval')} failed"),
            (tally.needs_review and not self.report_only, f"{plural(tally.needs_review, 'eval')} went to review"),
            (tally.error, f"{plural(tally.error, 'eval')} could not be graded"),
            (unreadable, f"{plural(unreadable, 'trace')} could not be read"),
        ]
        return [message for present, message in causes if present]

    @cached_property
    def failures(self) -> list[str]:
        """Why the exit code is 1."""
        cut = len(self.unjudged)
        hint = "every eval was skipped or errored" if self.verdicts else "no eval applies to a readable trace"
        causes = [
            (cut, f"the turn budget left {plural(cut, 'eval')} unjudged (raise --max-turns or judge.max_turns)"),
            (not self.tally.graded, f"nothing was graded ({hint})"),
        ]
        return self.verdict_failures + [message for present, message in causes if present]

    @cached_property
    def warnings(self) -> list[str]:
        """A warning that many traces share is given once."""
        paths: dict[str, list[str]] = defaultdict(list)
        for each in self.graded:
            for warning in trace_warnings(each):
                paths[warning].append(each.trace.path)
        named = {what: some([shown(who[0]), *who[1:]], 1) for what, who in paths.items()}
        return [*self.notices, *(f"{who}: {what}" for what, who in named.items())]

    def _grouped(self, key: Callable[[Verdict], str]) -> dict[str, Group]:
        groups: dict[str, Group] = defaultdict(list)
        for each in self.graded:
            for verdict in each.verdicts:
                groups[key(verdict)].append((each, verdict))
        return dict(sorted(groups.items()))


def trace_warnings(graded: Graded) -> list[str]:
    trace = graded.trace
    if trace.empty:
        ungraded = [f"skipped: {trace.empty}"]
    else:
        ungraded = [] if graded.verdicts or trace.error or graded.survey.warnings else ["no eval applies to it"]
    own_work = {one.judged.judge.model for one in graded.verdicts if one.judged and one.judged.self_preference}
    biased = [f"the judge {model} is grading its own work or its own eval, and may favour it" for model in own_work]
    return [*ungraded, *trace.warnings, *graded.survey.warnings, *biased]
