"""The store's folder."""

import errno
import fcntl
import os
import re
import weakref
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import Self

from reeval_pipeline.errors import UsageError
from reeval_pipeline.records.rows import Source
from reeval_pipeline.records.runs import JudgeKey
from reeval_pipeline.store.blobs import Blobs
from reeval_pipeline.store.cache import VerdictCache
from reeval_pipeline.store.catalog import Catalog
from reeval_pipeline.store.database import Database
from reeval_pipeline.store.shelf import Kind, Shelf
from reeval_pipeline.store.tables import ROW_TABLES, VERDICT_CACHE, Table

FORMAT = 1
_FOLDERS = ("journal", "blobs", "outcomes", "locks", "ledgers", "dagster", "live", "analysis")
_REPORT = "nightly.html"
_OWN_FILES = (*_FOLDERS, _REPORT, "format", "runs.jsonl", "store.duckdb", "store.duckdb.wal")


class Store:
    def __init__(self, home: Path) -> None:
        try:
            _prepare(home)
            self._in_use = os.open(home / "format", os.O_RDWR)
        except OSError as error:
            raise UsageError(
                f"cannot use {home} as the store: {error.strerror}. Set REEVAL_PIPELINE_HOME to a writable folder"
            ) from None
        self.close = weakref.finalize(self, os.close, self._in_use)
        """For a reader that wrote nothing, and so need not bring `store.duckdb` up to date."""
        # While this is held, no journal is rewritten and no blob removed, so offsets and blob names stay good.
        fcntl.flock(self._in_use, fcntl.LOCK_SH)
        self.home, self.analyses = home, home / "analysis"
        self.report = home / _REPORT
        self.blobs = Blobs(home / "blobs")
        self.database = Database(home)
        self.catalog = Catalog(home)

    def shelf(self, kind: type[Kind], keys: Sequence[str] | None = None) -> Shelf[Kind]:
        """A stage's rows for some traces, or for all."""
        return Shelf(self.database.journals[ROW_TABLES[kind]], kind, keys)

    def cache(self, judge: JudgeKey, table: Table = VERDICT_CACHE) -> VerdictCache:
        return VerdictCache(self.database, self.home / "locks", judge, table)

    def lock(self, name: str) -> str:
        return str(self.home / "locks" / name)

    def source(self, path: Path) -> Source:
        return self.catalog.source(path)

    def blobs_of(self, key: str) -> Blobs:
        """For states that no row will name. Each is noted as this trace's, so that it is pruned with it."""
        return Blobs(self.home / "blobs", lambda name: self.catalog.states.add(key, [name]))

    def saved_files(self, keys: Container[str]) -> list[Path]:
        """Each saved trace of these keys, after the files in the folder of its name. None is behind a link.

        Before those, each saved analysis that quotes one of the traces.
        """
        folder = self.home / "live"
        walk = () if folder.is_symlink() else os.walk(folder)
        files = [Path(parent, name) for parent, _, names in walk for name in names]
        traces = [file for file in files if self.source(file).key in keys]
        theirs = {trace.with_suffix("") for trace in traces}
        quoting = [file for file in self.analyses.iterdir() if _names_any(file, keys)]
        return [*quoting, *(file for file in files if not theirs.isdisjoint(file.parents)), *traces]

    def hold_alone(self, on_wait: Callable[[], None]) -> None:
        """Waits until no other process has the store open, and keeps them out until this one is closed."""
        try:
            fcntl.flock(self._in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(self._in_use, fcntl.LOCK_EX)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        """Leaves `store.duckdb` up to date, for those who query it themselves."""
        try:
            if not error:
                self.database.catch_up()
        finally:
            self.close()
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UsageError(
                f"the disk is full, so {error.filename or self.home} cannot be written. "
                "Free some space and run again; what the store holds is kept"
            ) from None


def _names_any(file: Path, keys: Container[str]) -> bool:
    """Read as text, so that a file which a crash left half written is found too."""
    return any(word in keys for word in re.findall(r'"([\w-]+)"', file.read_text(errors="replace")))


def _prepare(home: Path) -> None:
    marker = home / "format"
    found = marker.read_text(errors="replace").strip() if marker.exists() else ""
    if found not in ("", str(FORMAT)):
        raise UsageError(
            f"the store in {home} has format {found[:20]}, and this version reads format {FORMAT}; "
            "upgrade reeval-pipeline, or set REEVAL_PIPELINE_HOME to another folder"
        )
    home.mkdir(parents=True, exist_ok=True)
    if not found:
        # A folder that holds other things keeps its permissions, and git keeps seeing those things.
        is_ours = all(path.name in (*_OWN_FILES, ".gitignore") for path in home.iterdir())
        if is_ours:
            home.chmod(0o700)
        with (home / ".gitignore").open("a") as ignored:
            lines = ["*"] if is_ours else [f"/{name}" for name in _OWN_FILES]
            # The last line of a user's file may lack its end.
            ignored.write("\n" * bool(ignored.tell()) + "\n".join(lines) + "\n")
        marker.write_text(f"{FORMAT}\n")
    for name in _FOLDERS:
        (home / name).mkdir(mode=0o700, exist_ok=True)
    # Found out now, rather than once a reply has been paid for and cannot be kept.
    for path in (*(home / name for name in _FOLDERS), *(home / "journal").glob("*.jsonl")):
        if not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, f"{path.relative_to(home)} is read-only")
