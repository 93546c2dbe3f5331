"""One stage's rows for the traces at hand: what it stored last time, and what it stores now."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

import msgspec

from reeval_pipeline.records.rows import JudgeInputs, Row
from reeval_pipeline.store.database import IN_LIST, Database
from reeval_pipeline.store.tables import ROW_TABLES, RowEntry

Kind = TypeVar("Kind", bound=Row)

# Rows cost nothing to make again, so they are written in batches.
_ROWS_PER_WRITE = 200


def now() -> str:
    return datetime.now(UTC).replace(tzinfo=None).isoformat(timespec="milliseconds")


class Shelf(Generic[Kind]):
    def __init__(self, database: Database, kind: type[Kind], keys: Sequence[str] | None) -> None:
        self._database, self._table, self._keys = database, ROW_TABLES[kind], keys
        self._decoder = msgspec.json.Decoder(kind)
        # This row says whose a state is. It is on disk before a run on that state is, so that `prune` finds the run.
        self._batch = 1 if kind is JudgeInputs else _ROWS_PER_WRITE
        self._unwritten: list[RowEntry] = []

    def __iter__(self) -> Iterator[Kind]:
        """The stored rows, in the order of the keys. A key without one is passed over."""
        keys = list(self._bodies) if self._keys is None else self._keys
        return (row for key in keys if (row := self.take(key)))

    def take(self, key: str) -> Kind | None:
        """A stored row. Each is given once, so that memory shrinks as a stream goes by."""
        body = self._bodies.pop(key, None)
        return self._decoder.decode(body) if body else None

    def put(self, row: Kind) -> Kind:
        """Stores the row unless it is there already: a run that changes nothing writes nothing."""
        body = msgspec.json.encode(row)
        digest = hashlib.sha256(body).hexdigest()[:32]
        if self._digests.get(row.key) != digest:
            self._digests[row.key] = digest
            self._unwritten.append(RowEntry(row.key, digest, now(), msgspec.Raw(body)))
            if len(self._unwritten) >= self._batch:
                self._write()
        return row

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._write()

    def _write(self) -> None:
        if self._unwritten:
            self._database.journals[self._table].append(self._unwritten)
            self._unwritten = []

    @cached_property
    def written_at(self) -> dict[str, datetime]:
        """When each stored row was written, in UTC."""
        return self._column("updated_at")

    @cached_property
    def _bodies(self) -> dict[str, str]:
        return self._column("body")

    @cached_property
    def _digests(self) -> dict[str, str]:
        return self._column("digest")

    def _column(self, name: str) -> dict[str, Any]:
        sql = f"SELECT key, {name} FROM {self._table.name}"
        if self._keys is None:
            return dict(self._database.select(self._table, f"{sql} ORDER BY key"))
        return dict(self._database.select(self._table, f"{sql} WHERE key {IN_LIST}", json.dumps(self._keys)))
