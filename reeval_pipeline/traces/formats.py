"""The formats that we read, recognised by their content."""

import hashlib
import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec

from reeval_pipeline.errors import TraceError, UsageError
from reeval_pipeline.text import plural
from reeval_pipeline.traces import atif, attempt, gemini, messages
from reeval_pipeline.traces.claude import reader as claude
from reeval_pipeline.traces.claude.sidecars import sidecars
from reeval_pipeline.traces.claude.wire import STATUS_TYPES
from reeval_pipeline.traces.codex import events, rollout
from reeval_pipeline.traces.files import remembered, signature, split_run
from reeval_pipeline.traces.limits import require_shallow
from reeval_pipeline.traces.model import Trace
from reeval_pipeline.traces.records import Fields, LazyFields, Records

# Line 1 is often bookkeeping, and a long-lived project's files can open with hundreds of summaries.
_RECORDS_TO_TRY = 2000
_ANY_RECORD = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[dict[str, msgspec.Raw]])


class Runs(NamedTuple):
    """For a format whose files may hold many runs."""

    number_in: Callable[[Path], int]
    read: Callable[[Path, str, int], Trace]
    """Takes the run's number, from 1."""


@dataclass(frozen=True)
class Format:
    name: str
    recognises: Callable[[Fields], bool]
    """Whether one record is this format's and no other's."""
    read: Callable[[Path, str], Trace]
    """Takes the file and the format's name."""
    read_opening: Callable[[Path, str], Trace] | None = None
    """A quicker way to the first prompt, for formats whose files grow large."""
    companions: Callable[[Path], Sequence[Path]] = lambda _: ()
    """The other files that `read` takes in. They are no traces of their own, and a change to one is noticed."""
    runs: Runs | None = None
    agent: str | None = None
    """Who writes this format, if only one agent does."""

    @cached_property
    def version(self) -> str:
        """A digest of the files that define the reader."""
        parts = (self.recognises, self.read, self.companions, *(self.runs or ()))
        return hashlib.sha256(b"".join(map(_source, parts))).hexdigest()[:12]


_BUILT_IN = (
    Format("claude-code", claude.is_session, claude.read, claude.read_opening, sidecars, agent="claude-code"),
    Format("claude-stream-json", claude.is_stream, claude.read, claude.read_opening, sidecars, agent="claude-code"),
    Format("codex-rollout", rollout.recognises, rollout.read, rollout.read_opening, agent="codex"),
    Format("codex-exec", events.recognises, events.read, agent="codex"),
    Format("gemini-cli", gemini.recognises, gemini.read, companions=gemini.companions, agent="gemini-cli"),
    Format("atif", atif.recognises, atif.read, companions=atif.companions),
    Format("openai-messages", messages.recognises, messages.read, runs=Runs(messages.count_runs, messages.read_run)),
    Format(attempt.FORMAT, attempt.recognises, attempt.read, companions=attempt.companions),
)
FORMATS = list(_BUILT_IN)


def register(format: Format) -> None:
    """Adds a user's reader, in place of any earlier one of that name. It is tried before the built-in ones."""
    if any(format.name == own.name for own in _BUILT_IN):
        raise UsageError(f"the trace format {format.name} is built in; give your reader another name")
    # Taken now, while the source on disk is still the source that was loaded.
    _ = format.version
    FORMATS[:] = [format, *(other for other in FORMATS if other.name != format.name)]


class ForeignFormat(TraceError):
    """Good JSON, but no trace that we can read."""


def recognise(path: Path) -> Format:
    return _recogniser(tuple(FORMATS))(path)


def traces_in(path: Path) -> list[Path]:
    """The file itself, or `FILE#N` for each of its runs if it holds several."""
    count = _count(recognise(path), path)
    return [path] if count == 1 else [path.with_name(f"{path.name}#{number + 1}") for number in range(count)]


def companions_of(path: Path) -> Sequence[Path]:
    format = recognise(path)
    with _contained(format):
        return format.companions(path)


def read_trace(path: Path, *, opening_only: bool = False) -> Trace:
    """Reads a file, or the run that `FILE#N` names."""
    file, number = split_run(path)
    count = _count(format := recognise(file), file)
    if number > count if number else count > 1:
        choice = f"name one of {file.name}#1 to #{count}" if count > 1 else "name it without a number"
        raise TraceError(f"the file holds {plural(count, 'run')}; {choice}")
    with _contained(format):
        if format.runs and number:
            trace = format.runs.read(file, format.name, number)
        else:
            trace = ((opening_only and format.read_opening) or format.read)(file, format.name)
        trace.agent = trace.agent or format.agent
        require_shallow(trace)
    return trace


def read_as(path: Path, name: str) -> Trace:
    """Reads a file whose format is known, as an agent's output is."""
    with _contained(format := next(each for each in FORMATS if each.name == name)):
        return format.read(path, name)


class Stamp(NamedTuple):
    value: str
    size: int


def stamp(path: Path) -> Stamp:
    """Tells, without reading a trace, whether reading it again could give another result."""
    file, number = split_run(path)
    signatures = {os.fspath(file): signature(file)}
    signatures |= {os.fspath(other): signature(other) for other in companions_of(file)}
    format = recognise(file)
    facts = code_version("traces"), format.name, format.version, signatures
    size = sum(size for size, _, _ in signatures.values()) // (_count(format, file) if number else 1)
    return Stamp(hashlib.sha256(repr(facts).encode()).hexdigest()[:32], size)


@cache
def code_version(*packages: str) -> str:
    """A digest of our own source, so that nothing derived by older code is ever taken as current."""
    root = Path(__file__).parents[1]
    sources: Sequence[Path] = sorted(file for package in packages for file in (root / package).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()[:12]


@cache
def _recogniser(formats: Sequence[Format]) -> Callable[[Path], Format]:
    return remembered(lambda path: _recognise(path, formats))


def _recognise(path: Path, formats: Sequence[Format]) -> Format:
    records, foreign = Records(path, _ANY_RECORD), False
    for entry in islice(records, _RECORDS_TO_TRY):
        for record in map(LazyFields, entry[:1] if isinstance(entry, list) else [entry]):
            for format in formats:
                try:
                    if format.recognises(record):
                        return format
                except Exception as error:
                    raise _failure(format, error) from error
            foreign = foreign or str(record.get("type")) not in STATUS_TYPES
    known = ", ".join(format.name for format in formats)
    if records.broken:
        raise TraceError(f"{records.broken}; the formats that we read are {known}")
    if foreign:
        raise ForeignFormat(f"not a trace in a format that we read ({known})")
    if records.warnings and not records.count:
        raise TraceError(f"no line of the file is a JSON record; the formats that we read are {known}")
    # An empty file, or one with only bookkeeping, is a Claude Code session in which nothing was said.
    return _BUILT_IN[0]


def _count(format: Format, path: Path) -> int:
    if not format.runs:
        return 1
    with _contained(format):
        return max(format.runs.number_in(path), 1)


@contextmanager
def _contained(format: Format) -> Iterator[None]:
    """Whatever a reader trips over is an error for that trace alone."""
    try:
        yield
    except TraceError:
        raise
    except Exception as error:
        raise _failure(format, error) from error


def _failure(format: Format, error: Exception) -> TraceError:
    return TraceError(f"the {format.name} reader failed: {type(error).__name__}: {error}")


def _source(part: object) -> bytes:
    """The file that defines a function, or the class of any other callable."""
    part = getattr(part, "func", part)
    code = getattr(part, "__code__", None)
    try:
        return Path(code.co_filename if code else inspect.getfile(type(part))).read_bytes()
    except (OSError, TypeError):
        # Without a source to compare, no stored trace can be taken as current.
        return os.urandom(8)
