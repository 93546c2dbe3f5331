"""`store.duckdb`: the journals, folded into tables."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from reeval_pipeline.store.files import replace_file
from reeval_pipeline.store.journal import Journal, Line
from reeval_pipeline.store.lock import locked
from reeval_pipeline.store.tables import ANALYSIS_CACHE, FOLDED, ROW_TABLES, VERDICT_CACHE, Table
from reeval_pipeline.store.views import VIEWS

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

Result = TypeVar("Result")

# DuckDB takes ten times this in memory to parse it.
_BYTES_PER_FOLD = 2_000_000
_SCHEMA = ";".join(
    [
        "CREATE TABLE folded (journal VARCHAR, bytes BIGINT)",
        *(table.definition for table in FOLDED),
        *(f"CREATE VIEW {name} AS {query}" for name, query in VIEWS.items()),
    ]
)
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
        tables = (VERDICT_CACHE, ANALYSIS_CACHE, *ROW_TABLES.values())
        self.journals = {table: Journal(home / "journal" / f"{table.name}.jsonl") for table in tables}
        self.folded: dict[str, int] = {}
        """How far into each journal the last connection had read."""
        self._log = Path(f"{self.path}.wal")
        self._lock = str(home / "locks" / "store.duckdb")
        self._generation = home / "journal" / "generation"
        self._in_memory: Connection | None = None

    def select(self, table: Table, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        if not self.journals[table].size:
            return []
        return self._twice(self.connect, lambda connection: connection.execute(sql, parameters).fetchall())

    def read(self, work: Callable[["Connection"], Result]) -> Result:
        """For work that may take long. It holds no lock of ours, and runs go on beside it as beside a shell."""
        return self._twice(self._read_only, work)

    @contextmanager
    def connect(self) -> Iterator["Connection"]:
        """A brief connection to tables that hold all that the journals do.

        The lock is held from before the file is opened until it is closed: DuckDB 2.0 reads the header before
        it takes its own lock, and so loses a commit that lands in between.
        """
        with locked(self._lock):
            with closing(self._up_to_date()) as connection:
                yield connection
            # Closing removes the log unless the disk filled up, and then the journals need the room more.
            if not self._in_memory and self._log.exists():
                self._discard()

    def catch_up(self) -> None:
        if self._behind(self.folded):
            with self.connect():
                pass

    def forget_offsets(self) -> None:
        """Comes before a journal is rewritten. Every DuckDB file that was folded from the old one is then rebuilt."""
        self._discard()
        replace_file(self._generation, [os.urandom(16).hex().encode()])
        self.folded, self._in_memory = {}, None

    def _twice(
        self, connect: Callable[[], AbstractContextManager["Connection"]], work: Callable[["Connection"], Result]
    ) -> Result:
        """Damage in the middle of the file shows only when that block is read."""
        import duckdb

        try:
            with connect() as connection:
                return work(connection)
        except duckdb.Error as error:
            if not _is_damage(error):
                raise
        with locked(self._lock):
            self._discard()
        with connect() as connection:
            return work(connection)

    def _read_only(self) -> "Connection":
        import duckdb

        with locked(self._lock):
            connection = self._up_to_date()
            if self._in_memory:
                return connection
            connection.close()
            return duckdb.connect(self.path, read_only=True, config=_OPTIONS)

    def _up_to_date(self) -> "Connection":
        import duckdb

        for _ in range(2):
            try:
                connection = self._fold(self._open_file())
                self._in_memory = None
                return connection
            except (duckdb.Error, UnicodeError, _Outdated) as error:
                if "set lock" in str(error) or isinstance(error, duckdb.ConnectionException):
                    break
                self._discard()
        # Someone's DuckDB shell has the file, or the disk has no room for it. It catches up later.
        self._in_memory = self._in_memory or duckdb.connect(config=_OPTIONS)
        return self._fold(self._in_memory.cursor())

    def _discard(self) -> None:
        for file in (self._log, self.path):
            file.unlink(missing_ok=True)

    def _open_file(self) -> "Connection":
        import duckdb

        is_new = not self.path.exists()
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        connection = duckdb.connect(self.path, config=_OPTIONS)
        if is_new:
            self.path.chmod(0o600)
        return connection

    def _fold(self, connection: "Connection") -> "Connection":
        with ExitStack() as on_error:
            on_error.callback(connection.close)
            folded = self._offsets(connection)
            if behind := self._behind(folded):
                # The offsets commit with the rows, so a lost commit is simply folded again.
                connection.execute("BEGIN")
                for table in behind:
                    journal, start = self.journals[table], folded.get(table.name, 0)
                    folded[table.name] = start = start if start <= journal.size else 0
                    for _, lines in groupby(journal.lines(start), lambda line: line.start // _BYTES_PER_FOLD):
                        _insert(connection, table, batch := list(lines))
                        folded[table.name] = batch[-1].end
                offsets = ", ".join(f"('{name}', {end})" for name, end in folded.items())
                connection.execute(f"DELETE FROM folded; INSERT INTO folded VALUES {offsets}; COMMIT")
            self.folded = folded
            on_error.pop_all()
        return connection

    def _behind(self, folded: dict[str, int]) -> list[Table]:
        return [table for table in FOLDED if self.journals[table].size != folded.get(table.name, 0)]

    def _offsets(self, connection: "Connection") -> dict[str, int]:
        """One more row names the schema and the generation of the journals that the offsets hold for."""
        import duckdb

        generation = self._generation.read_bytes() if self._generation.exists() else b""
        edition = hashlib.sha256(_SCHEMA.encode() + generation).hexdigest()[:16]
        try:
            folded = dict(connection.execute("SELECT journal, bytes FROM folded").fetchall())
        except duckdb.CatalogException:
            connection.execute(f"BEGIN; {_SCHEMA}; INSERT INTO folded VALUES ('{edition}', 0); COMMIT")
            return {edition: 0}
        if edition not in folded:
            raise _Outdated
        return folded


class _Outdated(Exception):
    """The file has other tables or views, or was folded from journals that have been rewritten since."""


def _is_damage(error: Exception) -> bool:
    import duckdb

    kinds = duckdb.IOException, duckdb.FatalException, duckdb.InternalException, duckdb.SerializationException
    return isinstance(error, kinds) or "corrupt" in str(error).partition(":")[0].lower()


def _insert(connection: "Connection", table: Table, lines: list[Line]) -> None:
    good: dict[object, str] = {}
    for line in lines:
        # What does not decode is a blank separator, or a line that a crash tore.
        with suppress(ValueError):
            entry = table.entry.decode(line.data)
            good[getattr(entry, table.latest_by) if table.latest_by else line.start] = line.data.decode()
    if table.latest_by:
        connection.execute(f"DELETE FROM {table.name} WHERE {table.latest_by} {IN_LIST}", [json.dumps(list(good))])
    connection.execute(
        f"INSERT {'' if table.latest_by else 'OR IGNORE'} INTO {table.name} ({', '.join(table.columns)}) "
        f"SELECT unnest(from_json(?, '[{json.dumps(table.columns)}]'), max_depth := 2)",
        [f"[{','.join(good.values())}]"],
    )
