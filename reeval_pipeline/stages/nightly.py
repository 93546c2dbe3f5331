"""What an unattended run grades: new and grown traces, then what is left over, and never history."""

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

from reeval_pipeline.errors import TraceError
from reeval_pipeline.providers.fake import Fake
from reeval_pipeline.records.rows import Graded, Source, StoredTrace
from reeval_pipeline.stages.outdated import outdated, trials
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.stages.traces import traces
from reeval_pipeline.store.ledger import Ledger
from reeval_pipeline.store.store import Store
from reeval_pipeline.traces.files import file_of
from reeval_pipeline.traces.formats import companions_of, stamp

# An outage and a reply that can never be read look alike, so a failed call is tried again after this many nights.
RETRY_NIGHTS = (1, 3, 7, 30)


@dataclass
class Work:
    """Partition keys, in the order in which they are funded."""

    new: list[str] = field(default_factory=list)
    grown: list[str] = field(default_factory=list)
    left_over: list[str] = field(default_factory=list)
    retried: list[str] = field(default_factory=list)
    unrecorded: list[str] = field(default_factory=list)
    """Graded by `run`, or by a run that died before its events. The cache has them, so they cost nothing."""
    before: dict[str, Graded] = field(default_factory=dict)
    """Every trace's verdicts as they stood. One that was only tried out has none."""

    @property
    def keys(self) -> list[str]:
        return [*self.new, *self.grown, *self.left_over, *self.retried, *self.unrecorded]


def find_work(sources: Sequence[Source], scope: Scope, recorded: Collection[str], turns: int, retries: bool) -> Work:
    """`recorded` are the keys that have lineage already, and `turns` is what the budget has left."""
    work, short, unrecorded = Work(before={each.key: each for each in scope.shelf(Graded)}), {}, []
    for trial in filter(_has_no_real_verdict, trials(work.before.values(), scope)):
        del work.before[trial.key]
    for trace in traces(sources, scope):
        if not (graded := work.before.get(trace.key)):
            work.new.append(trace.key)
        elif _has_changed(trace, graded.trace):
            work.grown.append(trace.key)
        elif count := sum(verdict.over_budget for verdict in graded.verdicts):
            short[trace.key] = count
            work.left_over.append(trace.key)
        elif retries and _is_due_again(graded, scope.store):
            work.retried.append(trace.key)
        elif trace.key not in recorded:
            unrecorded.append(graded)
    by_key = {source.key: source for source in sources}
    for keys in (work.new, work.grown, work.left_over, work.retried):
        keys.sort(key=lambda key: changed_at(by_key[key]), reverse=True)
    # Each eval takes a turn at least. The rest of a long backlog would get events and no verdict.
    spent = accumulate((short[key] for key in work.left_over), initial=0)
    work.left_over = [key for key, before in zip(work.left_over, spent, strict=False) if before < turns]
    if unrecorded:
        work.unrecorded = [graded.key for graded, causes in outdated(unrecorded, scope) if not causes]
    return work


def quiet(sources: Iterable[Source], seconds: float) -> list[Source]:
    """Those that nobody has written to for so long."""
    since = time.time() - seconds
    return [source for source in sources if changed_at(source) <= since]


def unread(sources: Sequence[Source], store: Store) -> list[Source]:
    """Those whose files the store has not seen as they are now."""
    seen = {trace.key: trace.stamp for trace in store.shelf(StoredTrace, [source.key for source in sources])}

    def is_seen(source: Source) -> bool:
        with suppress(OSError, TraceError):
            return seen.get(source.key) == stamp(Path(source.path)).value
        return False

    return [source for source in sources if not is_seen(source)]


def changed_at(source: Source) -> float:
    """When the file or a subagent's transcript last changed; 0 if it is gone."""
    file = file_of(source.path)
    with suppress(OSError):
        latest = file.stat().st_mtime
        with suppress(TraceError):
            return max([latest, *(other.stat().st_mtime for other in companions_of(file))])
        return latest
    return 0


def _has_changed(trace: StoredTrace, before: StoredTrace) -> bool:
    """A file that was only touched reads the same, and one that a newer reader reads otherwise has the same size."""
    if trace.error or before.error:
        return trace.error != before.error
    return trace.blob != before.blob and trace.size != before.size


def _has_no_real_verdict(graded: Graded) -> bool:
    """What another real model said is history, which only a backfill replaces."""
    judged = (verdict.judged for verdict in graded.verdicts if verdict.judged)
    return all(judge.provider == Fake.provider for each in judged for judge in each.panel or [each.judge])


def _is_due_again(graded: Graded, store: Store) -> bool:
    failed = [run for verdict in graded.verdicts for run in verdict.runs if not run.vote]
    if all(run.permanent for run in failed):
        return False
    return Ledger(store.home, f"nights since {graded.key} {graded.trace.blob} failed").add(1) in RETRY_NIGHTS
