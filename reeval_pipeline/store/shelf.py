"""One stage's rows for the traces at hand: what it stored last time, and what it stores now."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Generic, NamedTuple, Self, TypeVar

import msgspec

from reeval_pipeline.records.rows import JudgeInputs, Row
from reeval_pipeline.store.journal import Journal
from reeval_pipeline.store.tables import ROW_ENTRY, RowEntry

Kind = TypeVar("Kind", bound=Row)

# Rows cost nothing to make again, so they are written in batches.
_ROWS_PER_WRITE = 200


def now() -> str:
    return datetime.now(UTC).replace(tzinfo=None).isoformat(timespec="milliseconds")


class _Place(NamedTuple):
    start: int
    size: int
    digest: str
    updated_at: str


class Shelf(Generic[Kind]):
    """It reads the journal itself, which is faster than a query, and keeps only each row's place in memory."""

    def __init__(self, journal: Journal, kind: type[Kind], keys: Sequence[str] | None) -> None:
        self._journal, self._keys = journal, keys
        self._decoder = msgspec.json.Decoder(kind)
        # This row says whose a state is. It is on disk before a run on that state is, so that `prune` finds the run.
        self._batch = 1 if kind is JudgeInputs else _ROWS_PER_WRITE
        self._unwritten: list[RowEntry] = []
        self._written: dict[str, str] = {}

    def __iter__(self) -> Iterator[Kind]:
        """The stored rows, in the order of the keys. A key without one is passed over."""
        keys = sorted(self._places) if self._keys is None else self._keys
        return (row for key in keys if (row := self.take(key)))

    def take(self, key: str) -> Kind | None:
        """The row as it was stored when the shelf was first used. One that is damaged counts as missing."""
        if place := self._places.get(key):
            with suppress(ValueError):
                return self._decoder.decode(ROW_ENTRY.decode(self._journal.read(place.start, place.size)).body)
            del self._places[key]
        return None

    def put(self, row: Kind) -> Kind:
        """Stores the row unless it is there already: a run that changes nothing writes nothing."""
        body = msgspec.json.encode(row)
        digest, place = hashlib.sha256(body).hexdigest()[:32], self._places.get(row.key)
        if self._written.get(row.key, place and place.digest) != digest:
            self._written[row.key] = digest
            self._unwritten.append(RowEntry(row.key, digest, now(), msgspec.Raw(body)))
            if len(self._unwritten) >= self._batch:
                self._write()
        return row

    @cached_property
    def written_at(self) -> dict[str, datetime]:
        """When each stored row was written, in UTC."""
        return {key: datetime.fromisoformat(place.updated_at) for key, place in self._places.items()}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._write()

    def _write(self) -> None:
        if self._unwritten:
            self._journal.append(self._unwritten)
            self._unwritten = []

    @cached_property
    def _places(self) -> dict[str, _Place]:
        wanted = None if self._keys is None else set(self._keys)
        return {
            entry.key: _Place(line.start, len(line.data), entry.digest, entry.updated_at)
            for line, entry in self._journal.entries(ROW_ENTRY)
            if wanted is None or entry.key in wanted
        }
