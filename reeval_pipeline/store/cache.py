"""The verdict cache: every run that was paid for, and the claims that stop two processes paying for one."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from reeval_pipeline.records.runs import JudgeKey, Run
from reeval_pipeline.store.database import IN_LIST, Database
from reeval_pipeline.store.lock import locked
from reeval_pipeline.store.shelf import now
from reeval_pipeline.store.tables import VERDICT_CACHE, CacheEntry, Table

_OF_JUDGE = "WHERE provider = ? AND model = ? AND prompt_version = ? AND temperature = ?"
_RUN = msgspec.json.Decoder(Run)


class Slot(NamedTuple):
    """A run's place in the cache, under one judge."""

    trace_hash: str
    plan_hash: str
    index_: int


class VerdictCache:
    """One judge's part of the cache. `add` and `require_room` may be called from any thread, and the rest from one."""

    def __init__(self, database: Database, locks: Path, judge: JudgeKey, table: Table) -> None:
        self._database, self._locks, self._judge, self._table = database, locks, judge, table
        self._journal = database.journals[table]
        self._fields = msgspec.structs.astuple(judge)
        known = database.select(table, f"SELECT DISTINCT trace_hash FROM {table.name} {_OF_JUDGE}", *self._fields)
        self._known = {trace_hash for (trace_hash,) in known}
        self._read_to = database.folded.get(table.name, 0)
        self._since: dict[str, list[int]] = defaultdict(list)
        self._unwritable: OSError | None = None

    def knows(self, trace_hash: str) -> bool:
        """Whether a state had any run when the cache was opened."""
        return trace_hash in self._known

    def fetch(self, trace_hashes: Iterable[str]) -> list[tuple[Slot, Run]]:
        """The runs on some states, oldest first. One query, so ask for many at once."""
        if not (wanted := list(self._known.intersection(trace_hashes))):
            return []
        where = f"{_OF_JUDGE} AND trace_hash {IN_LIST}"
        sql = f"SELECT trace_hash, plan_hash, run_index, run FROM {self._table.name} {where} ORDER BY created_at"
        rows = self._database.select(self._table, sql, *self._fields, json.dumps(wanted))
        return [(Slot(state, plan, index), _RUN.decode(run)) for state, plan, index, run in rows]

    def leave_to_journal(self) -> None:
        """Has `look_again` find every run. For states that come one by one, one scan costs less than a query each."""
        if self._known:
            self._known, self._read_to, self._since = set(), 0, defaultdict(list)

    def look_again(self, trace_hash: str) -> list[tuple[Slot, Run]]:
        """The runs on a state that any process has added since the cache was opened."""
        for line in self._journal.lines(self._read_to):
            self._read_to = line.end
            with suppress(ValueError):
                entry: CacheEntry = VERDICT_CACHE.entry.decode(line.data)
                if JudgeKey(entry.provider, entry.model, entry.prompt_version, entry.temperature) == self._judge:
                    self._since[entry.trace_hash].append(line.start)
        lines = (next(self._journal.lines(start)) for start in self._since.get(trace_hash, ()))
        entries = (VERDICT_CACHE.entry.decode(line.data) for line in lines)
        return [(Slot(trace_hash, entry.plan_hash, entry.run_index), entry.run) for entry in entries]

    def add(self, runs: Sequence[tuple[Slot, int, Run]]) -> None:
        """Each run with its slot and the size of its ensemble. They are on disk when this returns."""
        provider, model, version, temperature = self._fields
        entries = [
            CacheEntry(provider, model, version, ensemble, temperature, *slot, now(), run)
            for slot, ensemble, run in runs
        ]
        try:
            if entries:
                self._journal.append(entries, durable=True)
        except OSError as error:
            self._unwritable = error
            raise

    def require_room(self) -> None:
        """Once a run could not be stored, no more are to be paid for."""
        if self._unwritable:
            raise self._unwritable

    def claim(self, trace_hash: str) -> AbstractContextManager[None]:
        """Entering waits until nobody else is paying for this state."""
        return locked(f"{self._locks}/{hashlib.sha256(repr((self._fields, trace_hash)).encode()).hexdigest()[:32]}")
