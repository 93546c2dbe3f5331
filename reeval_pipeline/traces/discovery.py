"""Choosing the traces among files and folders."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from reeval_pipeline.errors import TraceError, UsageError
from reeval_pipeline.text import plural, shown, some
from reeval_pipeline.traces.claude.sidecars import is_sidecar
from reeval_pipeline.traces.files import file_of
from reeval_pipeline.traces.formats import ForeignFormat, companions_of, traces_in
from reeval_pipeline.traces.limits import OverLimit

_NEVER_TRACES = {".git", ".venv", "node_modules", ".reeval-pipeline"}
_LOGS = (".jsonl", ".ndjson", ".json", ".jsonl.zst", ".traj")
_NOTES = (".meta.json", ".manifest.json")
_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 604800}


@dataclass
class Found:
    paths: list[Path] = field(default_factory=list)
    """A file that holds many runs appears as `FILE#N` for each."""
    warnings: list[str] = field(default_factory=list)

    def escape_names(self) -> None:
        """A name that is not UTF-8 cannot be stored. Escaped, it names no file, and so is an error for its trace."""
        for at, path in enumerate(self.paths):
            if (name := str(path).encode(errors="surrogateescape").decode(errors="backslashreplace")) != str(path):
                self.paths[at] = Path(name)
                self.warnings.append(f"{shown(name)} cannot be read, since its name is not UTF-8; rename it")


def find_traces(places: Sequence[Path]) -> Found:
    """Named files in their order, and each folder's traces by name. A place that is missing yields nothing."""
    found, foreign = Found(), list[Path]()
    for place in places:
        if place.is_dir():
            _search(place, found, foreign)
        elif is_sidecar(place):
            found.warnings.append(f"{shown(place)} is a subagent's transcript; it is graded as part of its session")
        elif file_of(place).exists():
            try:
                found.paths += traces_in(place) if place.exists() else [place]
            except TraceError:
                found.paths.append(place)
    if foreign:
        names = some([shown(path) for path in foreign])
        found.warnings.append(f"passed over {plural(len(foreign), 'file')} in no format that we read: {names}")
    return found


def newest(paths: Sequence[Path], newer_than: str | None, limit: int | None) -> list[Path]:
    """Newest first, by the time of the last change."""
    since = time_ago(newer_than, "--newer-than") if newer_than else float("-inf")
    changed = {}
    for path in paths:
        with suppress(FileNotFoundError):
            changed[path] = file_of(path).stat().st_mtime
    return sorted((path for path in changed if changed[path] >= since), key=lambda path: -changed[path])[:limit]


def time_ago(duration: str, flag: str) -> float:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)([mhdw])", duration.strip())):
        raise UsageError(f"{flag} should be a number and then m, h, d or w, such as 7d (got {duration!r})")
    return time.time() - float(match[1]) * _SECONDS[match[2]]


def _search(folder: Path, found: Found, foreign: list[Path]) -> None:
    traces: dict[Path, list[Path]] = {}
    parts: set[Path] = set()
    for path in _logs_under(folder, found.warnings):
        if path in parts or is_sidecar(path):
            continue
        try:
            traces[path] = traces_in(path)
            parts.update(companions_of(path))
        except ForeignFormat:
            foreign.append(path)
        except TraceError as error:
            # A damaged log stays in, to be reported as an error. A .json file in no known format could be anything.
            if path.suffix.lower() == ".json" and path not in traces and not isinstance(error, OverLimit):
                foreign.append(path)
            else:
                traces.setdefault(path, [path])
    found.paths += [trace for path, held in traces.items() if path not in parts for trace in held]


def _logs_under(folder: Path, warnings: list[str]) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        warnings.append(f"cannot list {shown(error.filename)}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=unreadable):
        folders[:] = sorted(set(folders) - _NEVER_TRACES)
        for name in sorted(names):
            if name.lower().endswith(_LOGS) and not name.startswith("._") and not name.endswith(_NOTES):
                yield Path(parent, name)
