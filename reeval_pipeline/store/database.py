"""`store.duckdb`: the journals, folded into tables."""

import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reeval_pipeline.store.journal import Journal, Line
from reeval_pipeline.store.lock import locked
from reeval_pipeline.store.tables import TABLES, Table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

_LINES_PER_FOLD = 2000
_OPTIONS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # Connections are brief, and their queries too small to gain from starting threads.
    "threads": 1,
    # So that an older DuckDB shell can open the file.
    "storage_compatibility_version": "v1.2.0",
}
IN_LIST = "IN (SELECT unnest(from_json(?, '[\"VARCHAR\"]')))"
"""Matches a list passed as one JSON parameter, which binds far faster than a Python list."""


class Database:
    def __init__(self, home: Path) -> None:
        # A DuckDB file cannot be shared between machines, so each worker of a cluster names its own.
        self.path = Path(os.environ.get("REEVAL_PIPELINE_DATABASE") or home / "store.duckdb").expanduser()
        self.journals = {table: Journal(home / "journal" / f"{table.name}.jsonl") for table in TABLES}
        self.folded: dict[str, int] = {}
        """How far into each journal the last connection had read."""
        self._lock = str(home / "locks" / "store.duckdb")
        self._in_memory: Connection | None = None

    def select(self, table: Table, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        if not self.journals[table].size:
            return []
        with self.connect() as connection:
            return connection.execute(sql, parameters).fetchall()

    @contextmanager
    def connect(self) -> Iterator["Connection"]:
        """A brief connection to tables that hold all that the journals do.

        The lock is held from before the file is opened until it is closed: DuckDB 2.0 reads the header before
        it takes its own lock, and so loses a commit that lands in between.
        """
        with locked(self._lock), closing(self._open()) as connection:
            self._fold(connection)
            yield connection

    def _open(self) -> "Connection":
        import duckdb

        try:
            return self._open_file()
        except duckdb.Error as error:
            if "lock" in str(error).lower() or isinstance(error, duckdb.ConnectionException):
                # Someone's DuckDB shell has the file. It catches up once they let go.
                self._in_memory = self._in_memory or duckdb.connect(config=_OPTIONS)
                return self._in_memory.cursor()
            for damaged in (self.path, Path(f"{self.path}.wal")):
                damaged.unlink(missing_ok=True)
            return self._open_file()

    def _open_file(self) -> "Connection":
        import duckdb

        is_new = not self.path.exists()
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        connection = duckdb.connect(self.path, config=_OPTIONS)
        if is_new:
            self.path.chmod(0o600)
        return connection

    def _fold(self, connection: "Connection") -> None:
        import duckdb

        try:
            self.folded = dict(connection.execute("SELECT journal, bytes FROM folded").fetchall())
        except duckdb.CatalogException:
            self.folded = {}
        missing = [table.definition for table in TABLES if table.name not in self.folded]
        behind = [table for table in TABLES if self.journals[table].size != self.folded.get(table.name)]
        if not behind:
            return
        # The offsets commit with the rows, so a lost commit is simply folded again.
        connection.execute(
            ";".join(["BEGIN", "CREATE TABLE IF NOT EXISTS folded (journal VARCHAR, bytes BIGINT)", *missing])
        )
        for table in behind:
            journal, start = self.journals[table], self.folded.get(table.name, 0)
            self.folded[table.name] = start = start if start <= journal.size else 0
            lines = journal.lines(start)
            while batch := list(islice(lines, _LINES_PER_FOLD)):
                _insert(connection, table, batch)
                self.folded[table.name] = batch[-1].end
        offsets = ", ".join(f"('{name}', {end})" for name, end in self.folded.items())
        connection.execute(f"DELETE FROM folded; INSERT INTO folded VALUES {offsets}; COMMIT")


def _insert(connection: "Connection", table: Table, lines: list[Line]) -> None:
    good: dict[object, bytes] = {}
    for line in lines:
        # What does not decode is a blank separator, or a line that a crash tore.
        with suppress(ValueError):
            entry = table.entry.decode(line.data)
            good[getattr(entry, table.latest_by) if table.latest_by else line.start] = line.data
    if table.latest_by:
        connection.execute(f"DELETE FROM {table.name} WHERE {table.latest_by} {IN_LIST}", [json.dumps(list(good))])
    connection.execute(
        f"INSERT {'' if table.latest_by else 'OR IGNORE'} INTO {table.name} ({', '.join(table.columns)}) "
        f"SELECT unnest(from_json(?, '[{json.dumps(table.columns)}]'), max_depth := 2)",
        [(b"[" + b",".join(good.values()) + b"]").decode()],
    )
