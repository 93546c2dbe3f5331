"""The verdict cache as a sorted file, to commit and to replay on another machine."""

import json
import re
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from reeval_pipeline.errors import UsageError
from reeval_pipeline.records.runs import Run, Vote
from reeval_pipeline.store.compaction import hashes_by_trace
from reeval_pipeline.store.files import replace_file
from reeval_pipeline.store.shelf import now
from reeval_pipeline.store.store import Store
from reeval_pipeline.store.tables import VERDICT_CACHE, CacheEntry, Count
from reeval_pipeline.text import megabytes, read_text, shown

HEADER = '{"format":"reeval-pipeline-cache","version":1}'
# Over 100,000 runs, and about the most that a code host takes in one file.
MAX_BYTES = 100_000_000
MAX_LINE_CHARS = 1_000_000
# A provider's own message may quote the request.
_TOO_LONG = "the provider refused this state as too long"

_Hash = Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
_Share = Annotated[float, Meta(ge=0, le=1)]


class _Line(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """A run, with all that decides an outcome and nothing about the call that paid for it."""

    provider: str
    model: str
    prompt_version: str
    ensemble_runs: Count
    temperature: float
    trace_hash: _Hash
    plan_hash: _Hash
    run_index: Count
    vote: Vote | None = None
    confidence: _Share | None = None
    score: _Share | None = None
    steps: tuple[int, ...] = ()
    reasoning: str | None = None
    too_long: bool = False

    def __post_init__(self) -> None:
        if self.too_long == bool(self.vote) or (self.vote and self.confidence is None):
            raise ValueError("it should have a vote and a confidence, or else too_long")


_KEY = [name for name in _Line.__struct_fields__ if name in CacheEntry.__struct_fields__]
_Place = tuple[str, str, str, str, str, float, int]


class Imported(NamedTuple):
    added: int
    present: int
    pruned: int


def export_cache(store: Store, file: Path, redact: Callable[[str], str], states: Container[str] | None = None) -> int:
    """Writes the runs on some states, or on all, and returns their number."""
    if file.exists() and not (file.is_file() and _has_header(read_text(file, MAX_BYTES) or HEADER)):
        raise UsageError(f"{shown(file)} exists and is no exported cache; name another file, or remove it")
    pruned, lines = _pruned_states(store), dict[_Place, bytes]()
    for entry in _entries(store):
        if entry.trace_hash not in pruned and (states is None or entry.trace_hash in states):
            lines.setdefault(_place(entry), msgspec.json.encode(_line(entry, redact)) + b"\n")
    if not lines:
        raise UsageError(f"the store in {shown(store.home)} has no such runs to export; grade the traces first")
    if sum(map(len, lines.values())) + len(HEADER) >= MAX_BYTES:
        raise UsageError(f"the export would be over {megabytes(MAX_BYTES)}; write several files, each with --only")
    file.parent.mkdir(parents=True, exist_ok=True)
    replace_file(file.resolve(), [f"{HEADER}\n".encode(), *(lines[place] for place in sorted(lines))])
    return len(lines)


def import_cache(store: Store, file: Path) -> Imported:
    """All of the file, or none of it if a line is bad. A run that the store has already stays as it is."""
    lines, pruned = list(_read(file)), _pruned_states(store)
    wanted = {_place(line): line for line in reversed(lines) if line.trace_hash not in pruned}
    left_out = sum(line.trace_hash in pruned for line in lines)
    for entry in _entries(store):
        wanted.pop(_place(entry), None)
    if wanted:
        store.database.journals[VERDICT_CACHE].append([*map(_entry, wanted.values())], durable=True)
    return Imported(len(wanted), len(lines) - len(wanted) - left_out, left_out)


def _read(file: Path) -> Iterator[_Line]:
    text, decode = read_text(file, MAX_BYTES), msgspec.json.Decoder(_Line).decode
    if not _has_header(text):
        raise UsageError(f"{shown(file)}:1: this is no cache that this version exports; it should start with {HEADER}")
    for found in re.finditer(r"\S.*", text):
        try:
            if found.end() - found.start() > MAX_LINE_CHARS:
                raise ValueError(f"the line is over the limit of {MAX_LINE_CHARS:,} characters")
            if not _has_header(found[0]):
                yield decode(found[0])
        except ValueError as error:
            number = text.count("\n", 0, found.start()) + 1
            cause = "a merge conflict is left in the file" if found[0].startswith("<<<<<<<") else error
            raise UsageError(f"{shown(file)}:{number}: {cause}; nothing was imported") from None


def _has_header(text: str) -> bool:
    """However a JSON tool has spaced or ordered it. Files that were joined have several."""
    first = text[:200].lstrip().partition("\n")[0]
    with suppress(ValueError):
        return '"format"' in first and json.loads(first) == json.loads(HEADER)
    return False


def _line(entry: CacheEntry, redact: Callable[[str], str]) -> _Line:
    run = entry.run
    return _Line(
        **{name: getattr(entry, name) for name in _KEY},
        vote=run.vote,
        confidence=run.confidence,
        score=run.score,
        steps=run.steps,
        reasoning=run.reasoning and redact(run.reasoning),
        too_long=not run.vote,
    )


def _entry(line: _Line) -> CacheEntry:
    error = _TOO_LONG if line.too_long else None
    # `cached` tells the spend view that this store did not pay for it.
    run = Run(line.vote, line.confidence, line.score, line.reasoning, line.steps, error, line.too_long, cached=True)
    return CacheEntry(**{name: getattr(line, name) for name in _KEY}, created_at=now(), run=run)


def _entries(store: Store) -> Iterator[CacheEntry]:
    return (entry for _, entry in store.database.journals[VERDICT_CACHE].entries(VERDICT_CACHE.entry))


def _pruned_states(store: Store) -> set[str]:
    """Without those that a stored trace has come to share since."""
    pruned = store.catalog.pruned.read()
    staying = (hashes for key, hashes in hashes_by_trace(store).items() if key not in pruned) if pruned else ()
    return set[str]().union(*pruned.values()).difference(*staying)


def _place(run: CacheEntry | _Line) -> _Place:
    """Without the ensemble's size, since any ensemble uses the run. A trace's runs sort together."""
    return run.trace_hash, run.plan_hash, run.provider, run.model, run.prompt_version, run.temperature, run.run_index
