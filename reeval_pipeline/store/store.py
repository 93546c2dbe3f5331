"""The store's folder."""

import hashlib
import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Self

from reeval_pipeline.errors import UsageError
from reeval_pipeline.records.rows import Source
from reeval_pipeline.records.runs import JudgeKey
from reeval_pipeline.store.blobs import Blobs
from reeval_pipeline.store.cache import VerdictCache
from reeval_pipeline.store.database import Database
from reeval_pipeline.store.shelf import Kind, Shelf
from reeval_pipeline.traces.files import split_run

FORMAT = 1
_FOLDERS = ("journal", "blobs", "locks", "ledgers", "dagster")
_OWN_FILES = (*_FOLDERS, "format", "store.duckdb", "store.duckdb.wal", ".gitignore")


class Store:
    def __init__(self, home: Path) -> None:
        try:
            _prepare(home)
        except OSError as error:
            raise UsageError(
                f"cannot use {home} as the store: {error.strerror}. Set REEVAL_PIPELINE_HOME to a writable folder"
            ) from None
        self.home = home
        self.blobs = Blobs(home / "blobs")
        self.database = Database(home)
        self._real_folder = lru_cache(maxsize=1024)(os.path.realpath)
        self._project = os.path.realpath(home.parent) + os.sep

    def shelf(self, kind: type[Kind], keys: Sequence[str] | None = None) -> Shelf[Kind]:
        """A stage's rows for some traces, or for all."""
        return Shelf(self.database, kind, keys)

    def cache(self, judge: JudgeKey) -> VerdictCache:
        return VerdictCache(self.database, self.home / "locks", judge)

    def source(self, path: Path) -> Source:
        """A trace file, or `FILE#N`, with its key, which stays the same when the project moves with its store."""
        real = f"{self._real_folder(path.parent)}{os.sep}{path.name}"
        digest = hashlib.sha256(os.fsencode(real.removeprefix(self._project))).hexdigest()[:12]
        file, run = split_run(path)
        slug = re.sub(r"[^A-Za-z0-9_]+", "-", file.stem).strip("-")[:60] or "trace"
        return Source(f"{slug}-{run}-{digest}" if run else f"{slug}-{digest}", str(path))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Leaves `store.duckdb` up to date, for those who query it themselves."""
        folded = self.database.folded
        if not kind and any(log.size != folded.get(table.name, 0) for table, log in self.database.journals.items()):
            with self.database.connect():
                pass


def _prepare(home: Path) -> None:
    marker = home / "format"
    found = marker.read_text().strip() if marker.exists() else ""
    if found not in ("", str(FORMAT)):
        raise UsageError(
            f"the store in {home} has format {found[:20]}, and this version reads format {FORMAT}; "
            "upgrade reeval-pipeline, or set REEVAL_PIPELINE_HOME to another folder"
        )
    home.mkdir(parents=True, exist_ok=True)
    if not found:
        # A folder that holds other things keeps its permissions, and git keeps seeing those things.
        is_ours = all(path.name in _OWN_FILES for path in home.iterdir())
        if is_ours:
            home.chmod(0o700)
        if not (home / ".gitignore").exists():
            (home / ".gitignore").write_text("*\n" if is_ours else "".join(f"/{name}\n" for name in _OWN_FILES))
        marker.write_text(f"{FORMAT}\n")
    for name in _FOLDERS:
        (home / name).mkdir(mode=0o700, exist_ok=True)
