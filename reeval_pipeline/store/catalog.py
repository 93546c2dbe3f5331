"""What outlives a trace's rows: the states that it had, and whether it was pruned. It holds no text."""

import hashlib
import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import msgspec

from reeval_pipeline.records.rows import Source
from reeval_pipeline.store.files import replace_file
from reeval_pipeline.store.journal import Journal
from reeval_pipeline.traces.files import split_run

Hashes = dict[str, set[str]]
"""By a trace's key."""


class _Entry(msgspec.Struct):
    key: str
    hashes: list[str]


class HashLog:
    """A journal of hashes by trace, in which entries add up."""

    def __init__(self, path: Path) -> None:
        self._journal = Journal(path)

    def read(self) -> Hashes:
        found: Hashes = {}
        for _, entry in self._journal.entries(msgspec.json.Decoder(_Entry)):
            found.setdefault(entry.key, set()).update(entry.hashes)
        return found

    def add(self, key: str, hashes: Iterable[str]) -> None:
        self._journal.append([_Entry(key, sorted(hashes))])

    def replace(self, hashes: Hashes) -> None:
        lines = (msgspec.json.encode(_Entry(key, sorted(each))) + b"\n" for key, each in hashes.items())
        replace_file(self._journal.path, lines)


class Catalog:
    """It can be read without opening the store, or creating it."""

    def __init__(self, home: Path) -> None:
        self.states = HashLog(home / "journal" / "states.jsonl")
        """The states that no row names: the parts of a long one, and those of rows that were compacted away."""
        self.pruned = HashLog(home / "journal" / "pruned.jsonl")
        """The pruned traces, each with the states that went with it."""
        self._real_folder = lru_cache(maxsize=1024)(os.path.realpath)
        self._project = os.path.realpath(home.parent) + os.sep

    def source(self, path: Path) -> Source:
        """A trace file, or `FILE#N`, with its key, which stays the same when the project moves with its store."""
        real = f"{self._real_folder(path.parent)}{os.sep}{path.name}"
        digest = hashlib.sha256(os.fsencode(real.removeprefix(self._project))).hexdigest()[:12]
        file, run = split_run(path)
        slug = re.sub(r"[^A-Za-z0-9_]+", "-", file.stem).strip("-")[:60] or "trace"
        return Source(f"{slug}-{run}-{digest}" if run else f"{slug}-{digest}", str(path))
