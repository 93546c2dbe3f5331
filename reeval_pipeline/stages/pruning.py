"""Which stored traces a user means, and which of them `prune` may remove."""

import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from reeval_pipeline.config.fields import absolute
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.records.rows import Attempt, Source, StoredTrace
from reeval_pipeline.stages.calibration import load_labels
from reeval_pipeline.stages.selection import places_of
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import shown
from reeval_pipeline.traces.attempt import FOLDER, PLAN, begun_in
from reeval_pipeline.traces.discovery import find_traces
from reeval_pipeline.traces.files import file_of


@dataclass(frozen=True)
class Choice:
    going: list[Source]
    """With those that an interrupted `prune` left behind."""
    labelled: list[Source]
    """Old enough to go, and kept because calibration rests on them."""


def choose(names: Sequence[str], before: float | None, config: Config, store: Store) -> Choice:
    """The traces that have one of the names and last changed before that time. With neither, none."""
    stored, pruned = stored_sources(store), store.catalog.pruned.read()
    keys = set(stored) if before is not None else set()
    if names:
        keys = named_keys(names, {*stored, *pruned}, stored.values(), store, "stored")
    keys -= pruned.keys()
    if before is not None:
        keys = _changed_before(before, [stored[key] for key in keys], store)
    labels = load_labels(config, store) if keys else None
    labelled = sorted(keys.intersection(labels.by_trace if labels else ()))
    if labels and labelled and before is None:
        place = labels.document.place(["labels", min(labels.by_trace[labelled[0]])])
        raise UsageError(f"{place}: {shown(stored[labelled[0]].path)} has a label; remove its labels, and prune again")
    going = [stored[key] for key in sorted(stored) if key in pruned or key in keys]
    return Choice([each for each in going if each.key not in labelled], [stored[key] for key in labelled])


def stored_sources(store: Store) -> dict[str, Source]:
    read = (Source(trace.key, trace.path) for trace in store.shelf(StoredTrace))
    attempts = map(store.source, begun_in(store.home))
    return {source.key: source for source in (*attempts, *store.shelf(Source), *read)}


def remove_saved(files: Sequence[Path], sources: Sequence[Source], store: Store) -> None:
    """The files, their attempts' folders, and each invocation that has nothing else left but its plan."""
    for file in files:
        file.unlink(missing_ok=True)
    keys = {source.key for source in sources}
    going = [path for path in begun_in(store.home) if store.source(path).key in keys]
    for path in going:
        shutil.rmtree(path.with_suffix(""), ignore_errors=True)
    for invocation in {path.parent for path in (*files, *going) if path.parent.parent == store.home / FOLDER}:
        if [path.name for path in invocation.iterdir()] == [PLAN]:
            shutil.rmtree(invocation)


def named_keys(
    names: Sequence[str], known: Collection[str], sources: Iterable[Source], store: Store, what: str
) -> set[str]:
    """A name is a key, a file or a folder, which need not exist any more. Each must match one of `known`."""
    keys, lying_in = set[str](), defaultdict(list)
    for source in sources:
        for place in places_of(source):
            lying_in[place].append(source.key)
    for name in names:
        if not name.strip():
            raise UsageError("a trace's name is empty; name a file, a folder or a key")
        place = absolute(name)
        matches = {name, *(store.source(path).key for path in (place, *find_traces([place]).paths))}
        matches.update(lying_in[place])
        if not (matches := {key for key in matches if key in known}):
            raise UsageError(f"{name} names no {what} trace; give its file, its folder or its key")
        keys |= matches
    return keys


def restore(names: Sequence[str], store: Store) -> list[str]:
    """Lets pruned traces be read from their files again, and returns their keys."""
    pruned = store.catalog.pruned.read()
    keys = named_keys(names, pruned, (), store, "pruned")
    store.catalog.pruned.replace({key: states for key, states in pruned.items() if key not in keys})
    return sorted(keys)


def _changed_before(before: float, sources: Sequence[Source], store: Store) -> set[str]:
    """By the file's time, as `--newer-than` goes. If it is gone, by the log's own, or by when it was stored."""
    times: dict[str, float] = {}
    # An attempt that was stopped has only its folder.
    folders = {store.source(path).key: path.with_suffix("") for path in begun_in(store.home) if not path.exists()}
    for source in sources:
        with suppress(OSError):
            times[source.key] = folders.get(source.key, file_of(source.path)).stat().st_mtime
    gone = [source.key for source in sources if source.key not in times]
    ended = {attempt.key: attempt.uses.ended_at for attempt in store.shelf(Attempt, gone)}
    stored_at = store.shelf(StoredTrace, gone).written_at
    for trace in store.shelf(StoredTrace, gone):
        recorded = _timestamp(ended.get(trace.key) or trace.started_at)
        times[trace.key] = recorded or stored_at[trace.key].replace(tzinfo=UTC).timestamp()
    return {key for key, time in times.items() if time < before}


def _timestamp(recorded: str | None) -> float | None:
    try:
        return datetime.fromisoformat(recorded or "").timestamp()
    except (ValueError, OverflowError):
        return None
