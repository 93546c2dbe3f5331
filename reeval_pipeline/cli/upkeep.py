"""`query`, `prune` and `cache`: the commands that look after the store."""

import os
import sys
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from reeval_pipeline.cli.options import ConfigFlags, OutputFlags
from reeval_pipeline.cli.output import emit, refuse_ci_formats
from reeval_pipeline.cli.setup import configure, warn
from reeval_pipeline.config.fields import absolute
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.providers.keys import redactor_for
from reeval_pipeline.records.rows import Source
from reeval_pipeline.reports.blocks import Block, Lines, Table, section
from reeval_pipeline.stages import pruning
from reeval_pipeline.store import query as querying
from reeval_pipeline.store import transfer
from reeval_pipeline.store.compaction import Compaction, hashes_by_trace
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import plural, shown
from reeval_pipeline.traces.discovery import time_ago


def query(sql: str, source: ConfigFlags, output: OutputFlags) -> None:
    refuse_ci_formats(output)
    config = configure(source)
    with _existing(config) as store:
        columns, found = querying.query(store.database, sql)
    redact = redactor_for(config)
    rows = [[_plain(value, redact) for value in row] for row in found]
    emit(
        output,
        lambda: [Table(columns, [list(map(_cell, row)) for row in rows]), Lines([plural(len(rows), "row")])],
        lambda: [dict(zip(columns, row, strict=True)) for row in rows],
    )


def prune(
    names: Sequence[str], older_than: str | None, dry_run: bool, source: ConfigFlags, output: OutputFlags
) -> None:
    refuse_ci_formats(output)
    if older_than and older_than.strip().endswith("m"):
        # Elsewhere it is minutes. Whoever meant months would lose nearly every trace, and what was paid for it.
        raise UsageError(f"--older-than {older_than} could be minutes or months; give it in h, d or w, such as 90d")
    config, before = configure(source), None if older_than is None else time_ago(older_than, "--older-than")
    with _existing(config) as store:
        if not dry_run:
            store.hold_alone(_say_waiting)
        choice = pruning.choose(names, before, config, store)
        keys = {each.key for each in choice.going} | store.catalog.pruned.read().keys()
        compaction = Compaction(store, keys)
        files = store.saved_files(keys)
        if not dry_run:
            compaction.mark()
            if keys:
                _erase_events(store, keys, choice.going)
            pruning.remove_saved(files, choice.going, store)
            # With the half-written copies that a killed night left.
            reports = [store.report, *store.home.glob(f".{store.report.name}.*.part")] if keys else []
            had_report = store.report.exists()
            for file in reports:
                file.unlink(missing_ok=True)
            compaction.apply()
            if reports and had_report:
                _rewrite_report(config, store)
    counts = {"traces": len(choice.going), "cachedRuns": compaction.runs, "blobs": len(compaction.blobs)}

    def blocks() -> list[Block]:
        what = f"{plural(counts['traces'], 'trace')}, {plural(compaction.runs, 'cached run')}"
        what += f", {plural(counts['blobs'], 'blob')} and {plural(len(files), 'saved file')}"
        return [
            *section("Would be pruned" if dry_run else "Pruned", _listed(choice.going)),
            *section("Kept, since they have labels", _listed(choice.labelled)),
            Lines([f"Would remove {what}. Nothing was changed." if dry_run else f"Removed {what}."]),
        ]

    lists = {"pruned": choice.going, "labelled": choice.labelled, "deletedFiles": list(map(str, files))}
    emit(output, blocks, lambda: {"dryRun": dry_run, "counts": counts} | lists)


def restore(names: Sequence[str], source: ConfigFlags, output: OutputFlags) -> None:
    refuse_ci_formats(output)
    with _existing(configure(source)) as store:
        store.hold_alone(_say_waiting)
        keys = pruning.restore(names, store)
    done = f"{plural(len(keys), 'trace')} may be read and graded again."
    emit(output, lambda: [Lines([done])], lambda: {"restored": keys})


def export_cache(file: Path, only: Sequence[str], source: ConfigFlags) -> None:
    config, states = configure(source), None
    with _existing(config) as store:
        if only:
            stored, hashes = pruning.stored_sources(store), hashes_by_trace(store)
            keys = pruning.named_keys(only, stored, stored.values(), store, "stored")
            states = {state for key in keys for state in hashes[key]}
        count = transfer.export_cache(store, absolute(file), redactor_for(config), states)
    print(f"Wrote {plural(count, 'run')} to {file}.")


def import_cache(file: Path, source: ConfigFlags) -> None:
    with Store(configure(source).home) as store:
        added, present, pruned = transfer.import_cache(store, absolute(file))
    left_out = f" Left out {plural(pruned, 'run')} on pruned traces." if pruned else ""
    print(f"Imported {plural(added, 'run')}; the store had {present:,} already.{left_out}")


def _existing(config: Config) -> Store:
    if not (config.home / "format").exists():
        raise UsageError(f"there is no store in {shown(config.home)} yet; grade some traces first")
    return Store(config.home)


def _say_waiting() -> None:
    print("Waiting for the other commands that have the store open to end.", file=sys.stderr)


def _erase_events(store: Store, keys: Collection[str], sources: Sequence[Source]) -> None:
    homes = {store.home / "dagster", *map(absolute, filter(None, [os.environ.get("DAGSTER_HOME")]))}
    for home in (home for home in sorted(homes) if any(home.glob("*"))):
        from reeval_pipeline.defs.erasing import erase

        if going := erase(home, keys, {Path(each.path).name for each in sources}):
            warn(f"Dagster lists {plural(going, 'unfinished run')}; if one is still going, prune again after it")


def _rewrite_report(config: Config, store: Store) -> None:
    from reeval_pipeline.reports.html import write_report

    try:
        write_report(config, store, store.report)
    except UsageError as error:
        warn(f"{shown(store.report)} was removed, and not written again: {error}")


def _listed(sources: Sequence[Source]) -> Lines:
    return Lines([shown(source.path) for source in sources], "- ")


def _plain(value: Any, redact: Callable[[str], str]) -> Any:
    """A value as JSON can hold it, redacted."""
    if isinstance(value, dict):
        return {redact(str(key)): _plain(each, redact) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, redact) for each in value]
    if isinstance(value, str):
        return redact(value)
    return float(value) if isinstance(value, Decimal) else msgspec.to_builtins(value)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return "" if value is None else value if isinstance(value, str) else msgspec.json.encode(value).decode()
