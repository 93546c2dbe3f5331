"""Each eval across the stored traces: its rate, its days, and what it caught."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property

from msgspec.structs import replace

from reeval_pipeline.errors import TraceError
from reeval_pipeline.records.evals import Artifact, Eval
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.records.verdicts import NOT_JUDGED, Verdict
from reeval_pipeline.reports.batch import Batch, Group, Tally
from reeval_pipeline.reports.data import Json
from reeval_pipeline.stages.stored import Stored
from reeval_pipeline.stats import Estimate, proportion

Versions = dict[tuple[str, str], int]
"""By the artifact's path and the eval's id."""

RECENT = timedelta(hours=24)
_UNDATED = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Rule:
    """An eval, with its verdicts from the newest trace to the oldest."""

    group: Group
    assertion: str
    times: "Times"
    marks: list[str]
    """The days on which a trace was graded under another version of the artifact than the trace before it."""

    @property
    def title(self) -> str:
        return self.group[0][1].title

    @cached_property
    def tally(self) -> Tally:
        return Tally.of(verdict for _, verdict in self.group)

    @cached_property
    def recent(self) -> Tally:
        return Tally.of(verdict for each, verdict in self.group if self.times.is_recent(each))

    @property
    def earlier_rate(self) -> float | None:
        graded = self.tally.graded - self.recent.graded
        return (self.tally.passed - self.recent.passed) / graded if graded else None

    @property
    def rate(self) -> Estimate:
        return proportion(self.tally.passed, self.tally.graded)

    @cached_property
    def problems(self) -> Group:
        """Failures and errors, and findings too slight to fail."""
        return [(each, one) for each, one in self.group if one.outcome in ("fail", "error") or one.findings]

    @cached_property
    def reviewed(self) -> Group:
        return [(each, one) for each, one in self.group if one.reviewed]

    @property
    def never_fires(self) -> bool:
        """It was tried, and never applied."""
        was_tried = any(not (one.is_unfunded or one.skip_reason == NOT_JUDGED) for _, one in self.group)
        return was_tried and self.tally.skipped == len(self.group)

    @property
    def usual_skip(self) -> str | None:
        return Counter(verdict.skip_reason for _, verdict in self.group).most_common(1)[0][0]

    @cached_property
    def trend(self) -> Json:
        days: dict[str, list[Verdict]] = defaultdict(list)
        for each, verdict in reversed(self.group):
            if day := self.times.day(each):
                days[day].append(verdict)
        tallies = {day: tally for day, verdicts in days.items() if (tally := Tally.of(verdicts)).graded}
        return {
            "days": list(tallies),
            "passed": [tally.passed for tally in tallies.values()],
            "graded": [tally.graded for tally in tallies.values()],
            "marks": self.marks,
        }


class Times:
    """When each trace started, in UTC. Some formats do not say."""

    def __init__(self, graded: list[Graded], now: datetime) -> None:
        self.started = {each.key: time for each in graded if (time := _time(each.trace.started_at))}
        self._days = {key: time.date().isoformat() for key, time in self.started.items()}
        # One trace from a machine with a wrong clock must not make all the others old.
        self.latest = max((time for time in self.started.values() if time < now + RECENT), default=None)
        self.has_earlier = any(each.key in self.started and not self.is_recent(each) for each in graded)

    def day(self, graded: Graded) -> str | None:
        return self._days.get(graded.key)

    def is_recent(self, graded: Graded) -> bool:
        time = self.started.get(graded.key)
        return bool(time and self.latest and self.latest - time < RECENT)

    def newest_first(self, graded: list[Graded]) -> list[Graded]:
        return sorted(graded, key=lambda each: self.started.get(each.key, _UNDATED), reverse=True)


def rules(batch: Batch, times: Times, stored: Stored) -> list[Rule]:
    """`batch` runs from the newest trace to the oldest."""

    @cache
    def versions(plans: tuple[str, ...]) -> Versions:
        try:
            return {
                (plan.artifact.path, each.id): _version(plan.artifact, each)
                for plan in map(stored.scope.plan, plans)
                for each in plan.evals
            }
        except TraceError:
            return {}

    def assertion(graded: Graded, verdict: Verdict) -> str:
        try:
            return stored.answers.check(graded, verdict).declared.assertion
        except TraceError:
            return ""

    return [
        Rule(group, assertion(*group[0]), times, _marks(group, times, versions)) for group in batch.by_eval().values()
    ]


def _version(artifact: Artifact, declared: Eval) -> int:
    """Where there is no text, each eval stands for itself. A live one also holds its attempt's result and judge."""
    if artifact.type == "live-eval":
        return hash(repr((declared.assertion, declared.threshold, declared.negated)))
    return hash(artifact.content or repr(replace(declared, line=0)))


def _marks(group: Group, times: Times, versions: Callable[[tuple[str, ...]], Versions]) -> list[str]:
    """Two projects' files of one name are not versions of each other."""
    last: dict[str, int] = {}
    marks = []
    for each, verdict in reversed(group):
        if (day := times.day(each)) and (version := versions(each.plans).get((verdict.artifact, verdict.eval_name))):
            if last.get(verdict.artifact, version) != version:
                marks.append(day)
            last[verdict.artifact] = version
    return list(dict.fromkeys(marks))


def _time(text: str | None) -> datetime | None:
    try:
        time = datetime.fromisoformat(text or "")
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
