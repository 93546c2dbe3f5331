"""Which traces a command works on."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from reeval_pipeline.attempts.paths import normal
from reeval_pipeline.config.fields import absolute
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import TraceError, UsageError
from reeval_pipeline.records.rows import Source, StoredTrace
from reeval_pipeline.store.catalog import Catalog
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import plural, shown, some
from reeval_pipeline.traces.attempt import saved_in
from reeval_pipeline.traces.discovery import Found, find_traces, newest
from reeval_pipeline.traces.files import file_of
from reeval_pipeline.traces.formats import read_trace
from reeval_pipeline.traces.history import history, history_folders


@dataclass(frozen=True)
class Selector:
    named: Sequence[Path] = ()
    all_projects: bool = False
    newer_than: str | None = None
    limit: int | None = None

    @property
    def narrows(self) -> bool:
        return bool(self.newer_than or self.limit)

    def given(self, config: Config) -> list[Path]:
        """The files and folders that the user named, on the command line or else in the config."""
        if self.named and (self.all_projects or self.narrows):
            raise UsageError("name traces, or choose them with --all-projects, --newer-than and --limit, but not both")
        return [] if self.all_projects else [absolute(path) for path in self.named or config.settings.traces]

    def places(self, config: Config) -> list[Path]:
        return self.given(config) or history_folders(self._project(config))

    def find(self, config: Config, gone: Sequence[Source] = ()) -> Found:
        """The files. It is an error to find none, or to name a place with nothing in it or stored from it."""
        given, places = self.given(config), self.places(config)
        for place in given:
            if not file_of(place).exists() and not any(_lay_in(source, place) for source in gone):
                where = "" if self.named else f" (traces, in {shown(config.file or '')})"
                raise UsageError(f"{shown(place)}: no such file or folder{where}")
        found = find_traces(given) if given else Found(history(self._project(config)))
        found.escape_names()
        self._leave_out_pruned(found, config)
        if repositories := config.settings.repositories:
            kept = [path for path in found.paths if _may_belong(path, config)]
            if others := len(found.paths) - len(kept):
                found.warnings.append(f"left out {plural(others, 'trace')} not recorded in {some([*repositories])}")
            found.paths = kept
        if self.narrows or not given:
            found.paths = newest(found.paths, self.newer_than, self.limit)
        if not found.paths and not gone:
            recent = f" newer than {self.newer_than}" if self.newer_than else ""
            hint = "" if given else "; name files or folders, or use --project or --all-projects"
            raise UsageError("\n".join([f"no traces{recent} in {some([*map(shown, places)])}{hint}", *found.warnings]))
        return found

    def _leave_out_pruned(self, found: Found, config: Config) -> None:
        catalog = Catalog(config.home)
        if not (pruned := catalog.pruned.read()):
            return
        for path in self.named:
            if catalog.source(absolute(path)).key in pruned:
                raise UsageError(f"{path} was pruned; leave it out, or allow it again with `prune --restore`")
        kept = [path for path in found.paths if catalog.source(path).key not in pruned]
        if count := len(found.paths) - len(kept):
            found.warnings.append(f"left out {plural(count, 'pruned trace')}")
        found.paths = kept

    def _project(self, config: Config) -> Path | None:
        return None if self.all_projects else config.settings.project or config.base


@dataclass(frozen=True)
class Selection:
    sources: list[Source]
    warnings: list[str]

    @property
    def keys(self) -> list[str]:
        return [source.key for source in self.sources]


def select(selector: Selector, config: Config, store: Store, gone: Sequence[Source] = ()) -> Selection:
    """The traces that the selector finds, then those of `gone`."""
    found = selector.find(config, gone)
    sources: dict[str, Source] = {}
    for source in (*map(store.source, found.paths), *gone):
        sources.setdefault(source.key, source)
    return Selection(list(sources.values()), found.warnings)


def gone_traces(store: Store, config: Config, keys: Collection[str] | None = None) -> list[Source]:
    """The stored traces, of all or of some keys, whose files no longer exist."""
    pruned = store.catalog.pruned.read()
    stored = (each for each in store.shelf(StoredTrace, None if keys is None else list(keys)) if each.key not in pruned)
    return [
        Source(each.key, each.path)
        for each in stored
        if each.blob and _belongs(each.cwd, config) and not os.path.lexists(file_of(each.path))
    ]


def kept_traces(store: Store, config: Config, keys: Collection[str] | None = None) -> list[Source]:
    """What only the store has, of all or of some keys: traces whose files are gone, and live evals' attempts."""
    saved = (source for source in map(store.source, saved_in(store.home)) if keys is None or source.key in keys)
    return [*gone_traces(store, config, keys), *saved]


def select_with_stored(selector: Selector, config: Config, store: Store) -> Selection:
    """Also the stored traces whose files are gone: all of them, or those that lay in the places named."""
    named = selector.given(config) if selector.named else []
    gone = [] if selector.narrows else kept_traces(store, config)
    kept = [source for source in gone if not named or any(_lay_in(source, place) for place in named)]
    return select(selector, config, store, kept)


def places_of(source: Source) -> set[Path]:
    """Each name that takes the trace in: its own, its file's, and those of the folders above."""
    file = file_of(source.path)
    return {Path(source.path), file, *file.parents}


def _lay_in(source: Source, place: Path) -> bool:
    return place in places_of(source)


def _may_belong(path: Path, config: Config) -> bool:
    """A trace that cannot be read stays in, to be reported."""
    try:
        return _belongs(read_trace(path, opening_only=True).cwd, config)
    except TraceError:
        return True


def _belongs(cwd: str | None, config: Config) -> bool:
    """Whether a recorded folder is in a named repository, on whichever machine, or under a named folder."""

    def slashed(path: str) -> str:
        return f"/{normal(path).strip('/').lower()}/"

    wanted = config.settings.repositories
    return not wanted or any(slashed(os.path.expanduser(name)) in slashed(cwd or "") for name in wanted)
