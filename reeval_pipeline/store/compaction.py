"""Rewriting the journals without some traces, and without the rows that later ones replaced."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from reeval_pipeline.store.catalog import Hashes
from reeval_pipeline.store.files import replace_file
from reeval_pipeline.store.store import Store
from reeval_pipeline.store.tables import ANALYSIS_CACHE, ROW_TABLES, VERDICT_CACHE, Table

# Rows are searched as text, so that every kind of row keeps its blobs, whatever its fields are called.
_HASH = re.compile(r'"([0-9a-f]{64})"')


def hashes_by_trace(store: Store) -> Hashes:
    """Every blob and state that each trace ever had."""
    found = defaultdict(set, store.catalog.states.read())
    for table in ROW_TABLES.values():
        for line, entry in store.database.journals[table].entries(table.entry):
            found[entry.key].update(_hashes_in(line.data))
    return dict(found)


class Compaction:
    """Worked out first, so that it can be shown. The store must be held alone from then until it is applied."""

    def __init__(self, store: Store, keys: Collection[str]) -> None:
        self._store, self._journals = store, store.database.journals
        hashes = hashes_by_trace(store)
        self._staying = {key: each for key, each in hashes.items() if key not in keys}
        shared = set[str]().union(*self._staying.values())
        self._pruned = store.catalog.pruned.read()
        for key in keys:
            self._pruned[key] = (self._pruned.get(key, set()) | hashes.get(key, set())) - shared
        going = set[str]().union(*self._pruned.values()) - shared

        self._kept: dict[Table, set[int]] = {VERDICT_CACHE: set()}
        """Where each line that stays starts."""
        needed: set[str] = set()
        self.runs = 0
        """How many cached runs go."""
        for line, entry in self._journals[VERDICT_CACHE].entries(VERDICT_CACHE.entry):
            if entry.trace_hash in going:
                self.runs += 1
            else:
                self._kept[VERDICT_CACHE].add(line.start)
                needed.update((entry.trace_hash, entry.plan_hash))
        # An analysis quotes several traces, and goes with any one of them.
        quoted = set[str]().union(*(hashes.get(key, ()) for key in keys))
        replies = self._journals[ANALYSIS_CACHE].entries(ANALYSIS_CACHE.entry)
        self._kept[ANALYSIS_CACHE] = {line.start for line, entry in replies if entry.trace_hash not in quoted}
        for table in ROW_TABLES.values():
            latest = {entry.key: line.start for line, entry in self._journals[table].entries(table.entry)}
            self._kept[table] = {start for key, start in latest.items() if key not in keys}
            needed.update(name for data in self._lines(table) for name in _hashes_in(data))
        self.blobs: list[Path] = store.blobs.others(needed)

    def mark(self) -> None:
        """From here on the traces are left out of every selection, and any later compaction finishes this one."""
        # First, since dropping the DuckDB file makes room on a full disk.
        self._store.database.forget_offsets()
        self._store.catalog.pruned.replace(self._pruned)

    def apply(self) -> None:
        """Follows `mark`, with no query in between. The rows go last, since they say whose the rest is."""
        for blob in self.blobs:
            blob.unlink(missing_ok=True)
        # While the catalog still says whose its replies are.
        self._rewrite(ANALYSIS_CACHE)
        self._store.catalog.states.replace(self._staying)
        for table in (VERDICT_CACHE, *ROW_TABLES.values()):
            self._rewrite(table)

    def _rewrite(self, table: Table) -> None:
        replace_file(self._journals[table].path, self._lines(table))

    def _lines(self, table: Table) -> Iterator[bytes]:
        return (line.data for line in self._journals[table].lines(0) if line.start in self._kept[table])


def _hashes_in(line: bytes) -> list[str]:
    return _HASH.findall(line.decode(errors="replace"))
