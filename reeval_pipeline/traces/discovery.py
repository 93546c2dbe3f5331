"""Choosing the trace files: those named, or the agent's own history."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from reeval_pipeline.config.fields import absolute
from reeval_pipeline.errors import TraceError, UsageError
from reeval_pipeline.text import plural, shown, some
from reeval_pipeline.traces.claude.sidecars import is_sidecar
from reeval_pipeline.traces.formats import ForeignFormat, recognise

_NEVER_TRACES = {".git", ".venv", "node_modules", ".reeval-pipeline"}
_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 604800}
# Claude Code shortens a longer folder name to this, and adds a hash.
_SLUG_CHARS = 200


@dataclass
class Found:
    paths: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def history_folders(project: Path | None) -> list[Path]:
    """Where Claude Code keeps one project's sessions, or with None every project's."""
    root = absolute(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude") / "projects"
    if project is None:
        return [root]
    slugs = dict.fromkeys(re.sub(r"[^A-Za-z0-9]", "-", str(path)) for path in (project, project.resolve()))
    return [
        folder
        for slug in slugs
        for folder in (root.glob(f"{slug[:_SLUG_CHARS]}*") if len(slug) > _SLUG_CHARS else [root / slug])
    ]


def find_traces(places: Sequence[Path]) -> Found:
    """Named files in their order, and each folder's sessions by name. A place that is missing yields nothing."""
    found, foreign = Found(), list[Path]()
    for place in places:
        if place.is_dir():
            for path in _logs_under(place, found.warnings):
                (foreign if _is_foreign(path) else found.paths).append(path)
        elif is_sidecar(place):
            found.warnings.append(f"{shown(place)} is a subagent's transcript; it is graded as part of its session")
        elif place.exists():
            found.paths.append(place)
    if foreign:
        names = some([shown(path) for path in foreign])
        found.warnings.append(f"passed over {plural(len(foreign), 'file')} in no format that we read: {names}")
    return found


def newest(paths: Sequence[Path], newer_than: str | None, limit: int | None) -> list[Path]:
    """Newest first, by the time of the last change."""
    since = time.time() - _seconds(newer_than) if newer_than else float("-inf")
    changed = {}
    for path in paths:
        with suppress(FileNotFoundError):
            changed[path] = path.stat().st_mtime
    return sorted((path for path in changed if changed[path] >= since), key=lambda path: -changed[path])[:limit]


def _seconds(duration: str) -> float:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)([mhdw])", duration.strip())):
        raise UsageError(f"--newer-than should be a number and then m, h, d or w, such as 7d (got {duration!r})")
    return float(match[1]) * _SECONDS[match[2]]


def _logs_under(folder: Path, warnings: list[str]) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        warnings.append(f"cannot list {shown(error.filename)}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=unreadable):
        folders[:] = sorted(set(folders) - _NEVER_TRACES)
        for name in sorted(names):
            is_log = name.lower().endswith((".jsonl", ".ndjson", ".json"))
            if is_log and not name.startswith("._") and not name.endswith((".meta.json", ".manifest.json")):
                path = Path(parent, name)
                if not is_sidecar(path):
                    yield path


def _is_foreign(path: Path) -> bool:
    try:
        recognise(path)
    except TraceError as error:
        # A damaged .jsonl stays in, to be reported as an error. A .json file could be anything.
        return isinstance(error, ForeignFormat) or path.suffix.lower() == ".json"
    return False
