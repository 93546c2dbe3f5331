"""Removing pruned traces from Dagster's storage. Dagster can only hide events, so this is SQL on its tables."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import dagster as dg
import msgspec
import sqlalchemy as sql

from reeval_pipeline.defs.internals import open_instance
from reeval_pipeline.defs.launch import ASSETS
from reeval_pipeline.defs.partitions import NAME
from reeval_pipeline.errors import UsageError

REMOVED = "Removed, since it named a trace that has been pruned."

_Connect = Callable[[], AbstractContextManager[sql.Connection]]
_EVENTS = sql.table("event_logs", *map(sql.column, ("id", "run_id", "step_key", "asset_key", "partition", "event")))
_TAGS = sql.table("asset_event_tags", sql.column("event_id"))
_ASSET_KEYS = sql.table("asset_keys", *map(sql.column, ("asset_key", "last_materialization", "cached_status_data")))
_OURS = {dg.AssetKey(name).to_string(): dg.AssetKey(name) for name in ASSETS}
_GOING = (dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING)
# Far below SQLite's limit on the variables in one statement.
_IDS_PER_CALL = 10_000


def erase(home: Path, keys: Collection[str], file_names: Collection[str]) -> int:
    """Deletes the traces' partitions and events, and the text of reports that name their files.

    Returns the number of runs that have not ended, and so may write more.
    """
    try:
        with open_instance(home) as instance:
            _erase(instance, keys, file_names)
            return instance.get_runs_count(dg.RunsFilter(statuses=list(_GOING)))
    except sql.exc.OperationalError as error:
        raise UsageError(f"cannot clean Dagster's storage in {home}: {error.orig}; prune again to finish") from None


def _erase(instance: dg.DagsterInstance, keys: Collection[str], file_names: Collection[str]) -> None:
    for key in instance.get_dynamic_partitions(NAME):
        if key in keys:
            instance.delete_dynamic_partition(NAME, key)
    storage: Any = instance.event_log_storage
    with storage.index_connection() as connection:
        runs = _affected(connection, keys, file_names)
    # The index goes last: if this is cut short, it still says which runs' own files are left to do.
    for run_id in runs if storage.is_run_sharded else ():
        _erase_in(connect := partial(storage.run_connection, run_id), keys, file_names)
        _vacuum(connect)
    _erase_in(storage.index_connection, keys, file_names)
    for name, asset in _OURS.items():
        # An asset's row holds a copy of its latest event.
        latest = next(map(dg.serialize_value, instance.fetch_materializations(asset, limit=1).records), None)
        with storage.index_connection() as connection:
            update = _ASSET_KEYS.update().where(_ASSET_KEYS.c.asset_key == name)
            connection.execute(update.values(last_materialization=latest, cached_status_data=None))
    _vacuum(storage.index_connection)


def _affected(
    connection: sql.Connection, keys: Collection[str], file_names: Collection[str]
) -> Mapping[str, Sequence[tuple[int, str | None]]]:
    """By run: each event's id, with what takes its place, if anything."""
    found: dict[str, list[tuple[int, str | None]]] = defaultdict(list)
    events = _EVENTS.c
    ours = sql.select(events.id, events.run_id).where(events.asset_key.in_(_OURS) | events.step_key.in_(ASSETS))
    for id, run_id, key in connection.execute(ours.add_columns(events.partition)):
        if key in keys:
            found[run_id].append((id, None))
    reports = ours.add_columns(events.event).where(events.partition.is_(None), events.event.contains("md_str"))
    for id, run_id, text in connection.execute(reports):
        if (cleaned := _without(file_names, event := msgspec.json.decode(text))) != event:
            found[run_id].append((id, msgspec.json.encode(cleaned).decode()))
    return found


def _without(file_names: Collection[str], value: Any) -> Any:
    """A report's numbers stay, so that their plots do."""
    if isinstance(value, list):
        return [_without(file_names, each) for each in value]
    if not isinstance(value, dict):
        return value
    unescaped = (value.get("md_str") or "").replace("\\", "").replace("&lt;", "<")
    if unescaped and any(name in unescaped for name in file_names):
        return value | {"md_str": REMOVED}
    return {key: _without(file_names, each) for key, each in value.items()}


def _erase_in(connect: _Connect, keys: Collection[str], file_names: Collection[str]) -> None:
    with connect() as connection:
        changes = list(chain(*_affected(connection, keys, file_names).values()))
        ids = [id for id, cleaned in changes if not cleaned]
        for some in (ids[start : start + _IDS_PER_CALL] for start in range(0, len(ids), _IDS_PER_CALL)):
            connection.execute(_TAGS.delete().where(_TAGS.c.event_id.in_(some)))
            connection.execute(_EVENTS.delete().where(_EVENTS.c.id.in_(some)))
        for id, cleaned in changes:
            if cleaned:
                connection.execute(_EVENTS.update().where(_EVENTS.c.id == id).values(event=cleaned))


def _vacuum(connect: _Connect) -> None:
    """Deleted text stays in SQLite's free pages and in its log until both are rewritten."""
    with connect() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
