"""The record of runs, which tells a quiet night from one on which nothing ran."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from msgspec import Struct

from reeval_pipeline.errors import UsageError
from reeval_pipeline.judging.consensus import as_said
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.records.verdicts import NOT_JUDGED, EvalName, Outcome, Outcomes
from reeval_pipeline.store.blobs import Blobs
from reeval_pipeline.store.journal import Journal
from reeval_pipeline.store.shelf import now
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import plural


class RunRecord(Struct, omit_defaults=True):
    ended_at: str = ""
    stopped: bool = True
    refused: bool = False
    """A mistake in the set-up, such as a missing key or model, stopped it before it graded anything."""
    judge: str | None = None
    traces: int = 0
    unreadable: int = 0
    graded: int = 0
    errors: int = 0
    unfunded: int = 0
    unjudged: int = 0
    outcomes: str = ""
    """Names the file that holds them, for `compare`."""

    def count(self, graded: Graded) -> None:
        self.traces += 1
        self.unreadable += bool(graded.trace.error)
        for verdict in graded.verdicts:
            if verdict.outcome == "skipped":
                self.unfunded += verdict.is_unfunded
                self.unjudged += verdict.skip_reason == NOT_JUDGED
            elif verdict.outcome == "error":
                self.errors += 1
            else:
                self.graded += 1
            if verdict.grader == "ai":
                self.judge = graded.judge

    @property
    def gaps(self) -> list[str]:
        """Why it was not complete. A failed eval is no gap."""
        if self.refused:
            return ["it was refused before it graded anything; `reeval-pipeline doctor` checks the set-up"]
        gaps = [
            (self.stopped, "it stopped early"),
            (self.unreadable, f"{plural(self.unreadable, 'trace')} could not be read"),
            (self.errors, f"{plural(self.errors, 'eval')} could not be graded"),
            (self.unfunded, f"the turn budget left {plural(self.unfunded, 'eval')} unjudged"),
            (self.traces and not self.graded, "nothing was graded"),
        ]
        return [message for present, message in gaps if present]


@contextmanager
def recording(store: Store) -> Iterator[Callable[[Graded], Graded]]:
    """Gives a function to pass each finished trace through."""
    record, outcomes = RunRecord(), {}

    def count(graded: Graded) -> Graded:
        record.count(graded)
        outcomes[graded.key] = list(outcomes_of(graded).items())
        return graded

    try:
        yield count
        record.stopped = False
    except UsageError:
        record.refused = not record.graded
        raise
    finally:
        record.ended_at, record.outcomes = f"{now()}Z", _outcomes(store).put(outcomes)
        _journal(store).append([record])


def record_quiet_run(store: Store) -> None:
    """One that found nothing to grade. After a run with gaps it is left out, since it has closed none of them."""
    if (runs := recorded_runs(store)) and not runs[-1].gaps:
        with recording(store):
            pass


def recorded_runs(store: Store) -> list[RunRecord]:
    """Oldest first."""
    return [record for _, record in _journal(store).entries(msgspec.json.Decoder(RunRecord))]


def numbered_runs(store: Store) -> dict[int, RunRecord]:
    """Those that `compare` can name, from 1. A refused run has nothing to compare."""
    return dict(enumerate((record for record in recorded_runs(store) if not record.refused), 1))


def outcomes_of(graded: Graded) -> dict[EvalName, Outcome | None]:
    """None where the judge was not asked: that is no outcome, though it is reported as a skip."""
    return {each.name: None if each.is_unasked else each.outcome for each in as_said(graded).verdicts}


def outcomes_in(record: RunRecord, store: Store) -> Outcomes:
    stored = _outcomes(store).get(record.outcomes, dict[str, list[tuple[EvalName, Outcome | None]]])
    return {key: dict(each) for key, each in stored.items()}


def _outcomes(store: Store) -> Blobs:
    # They hold no text of a trace, so they stay when it is pruned.
    return Blobs(store.home / "outcomes")


def _journal(store: Store) -> Journal:
    # It is no table: folding it into DuckDB would slow a run that has nothing else to write.
    return Journal(store.home / "runs.jsonl")
