"""The formats that we read, recognised by their content."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from reeval_pipeline.errors import TraceError
from reeval_pipeline.traces.claude import reader as claude
from reeval_pipeline.traces.claude.sidecars import sidecars
from reeval_pipeline.traces.claude.wire import STATUS_TYPES
from reeval_pipeline.traces.model import Trace
from reeval_pipeline.traces.records import Records

# Line 1 is often bookkeeping, and a long-lived project's files can open with hundreds of summaries.
_RECORDS_TO_TRY = 2000
_ANY_OBJECT = msgspec.json.Decoder(dict[str, Any])


@dataclass(frozen=True)
class Format:
    name: str
    recognises: Callable[[dict[str, Any]], bool]
    """Whether one record is this format's and no other's."""
    read: Callable[[Path, str], Trace]
    read_opening: Callable[[Path, str], Trace] | None = None
    """A quicker way to the first prompt, for formats whose files grow large."""


def _is_claude_stream(record: dict[str, Any]) -> bool:
    return "session_id" in record and record.get("type") in ("system", "user", "assistant", "result")


def _is_claude_session(record: dict[str, Any]) -> bool:
    return "parentUuid" in record or ("sessionId" in record and record.get("type") in ("user", "assistant"))


FORMATS = [
    Format("claude-code", _is_claude_session, claude.read, claude.read_opening),
    Format("claude-stream-json", _is_claude_stream, claude.read, claude.read_opening),
]


class ForeignFormat(TraceError):
    """Good JSON, but no trace that we can read."""


def recognise(path: Path) -> Format:
    records = Records(path, _ANY_OBJECT)
    foreign = False
    for record in islice(records, _RECORDS_TO_TRY):
        if found := next((format for format in FORMATS if format.recognises(record)), None):
            return found
        foreign = foreign or str(record.get("type")) not in STATUS_TYPES
    known = ", ".join(format.name for format in FORMATS)
    if foreign:
        raise ForeignFormat(f"not a trace in a format that we read ({known})")
    if records.warnings and not records.count:
        raise TraceError(f"no line of the file is a JSON record; the formats that we read are {known}")
    # An empty file, or one with only bookkeeping, is a Claude Code session in which nothing was said.
    return FORMATS[0]


def read_trace(path: Path, *, opening_only: bool = False) -> Trace:
    format = recognise(path)
    return ((opening_only and format.read_opening) or format.read)(path, format.name)


class Stamp(NamedTuple):
    value: str
    size: int


def stamp(path: Path) -> Stamp:
    """Tells, without reading a trace, whether reading it again could give another result."""
    stats = [(os.fspath(file), file.stat()) for file in (path, *sidecars(path))]
    facts = [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]
    value = hashlib.sha256(repr((code_version("traces"), facts)).encode()).hexdigest()[:32]
    return Stamp(value, sum(stat.st_size for _, stat in stats))


@cache
def code_version(*packages: str) -> str:
    """A digest of our own source, so that nothing derived by older code is ever taken as current."""
    root = Path(__file__).parents[1]
    sources: Sequence[Path] = sorted(file for package in packages for file in (root / package).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()[:12]
