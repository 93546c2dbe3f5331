"""The only module that imports Dagster's private API. It exists for speed, and for runs over scattered keys.

Stock SQLite storage opens two connections for each event, and there are eight events for each trace.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy
import yaml
from dagster._core.events import ASSET_EVENTS
from dagster._core.execution.context.metadata_logging import AssetMetadataHandle, OutputMetadataAccumulator
from dagster._core.instance.ref import InstanceRef
from dagster._core.storage.event_log.schema import SqlEventLogStorageTable
from dagster._core.storage.event_log.sqlite.sqlite_event_log import SqliteEventLogStorage
from dagster._serdes import ConfigurableClassData

_pinned: dict[dg.PartitionKeyRange, Sequence[str]] = {}


class TracePartitions(dg.DynamicPartitionsDefinition):
    """A pinned range is not read from the instance."""

    def get_partition_keys_in_range(self, partition_key_range: dg.PartitionKeyRange) -> Sequence[str]:
        return _pinned.get(partition_key_range) or super().get_partition_keys_in_range(partition_key_range)


@contextmanager
def pinned(span: dg.PartitionKeyRange, keys: Sequence[str]) -> Iterator[None]:
    """Within this process, `span` stands for exactly `keys`. That also lets one run cover keys with gaps between."""
    outer = span not in _pinned
    _pinned.setdefault(span, keys)
    try:
        yield
    finally:
        if outer:
            del _pinned[span]


def describe_partitions(context: dg.AssetExecutionContext, metadata: Mapping[str, Mapping[str, Any]]) -> None:
    """`add_asset_metadata` for every key at once. Each call of that copies all that was added before."""
    asset = context.asset_key
    context.get_step_execution_context()._metadata_accumulator = OutputMetadataAccumulator(
        per_output_metadata={
            AssetMetadataHandle(asset_key=asset, partition_key=key): values for key, values in metadata.items()
        }
    )


class BatchingEventLog(SqliteEventLogStorage):
    """The stock files and schema, with one engine for each file and one transaction for each batch."""

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Any) -> "BatchingEventLog":
        return cls(inst_data=inst_data, **config_value)

    @property
    def supports_partition_subset_in_asset_materialization_planned_events(self) -> bool:
        """A run that we start plans each asset in one event. A backfill needs one for each key, to follow its runs."""
        return bool(_pinned)

    @cached_property
    def _engines(self) -> dict[str, sqlalchemy.Engine]:
        return {}

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._db_lock:
            if shard not in self._engines:
                # A server sees a shard for every run, so only the latest few stay.
                if len(self._engines) > 8:
                    self._engines.pop(next(iter(self._engines))).dispose()
                url, options = self.conn_string_for_shard(shard), {"timeout": 30}
                self._engines[shard] = sqlalchemy.create_engine(
                    url, poolclass=sqlalchemy.NullPool, connect_args=options
                )
            if shard not in self._initialized_dbs:
                self._initdb(self._engines[shard])
                self._initialized_dbs.add(shard)
            with self._engines[shard].begin() as connection:
                yield connection

    def store_event_batch(self, events: Sequence[dg.EventLogEntry]) -> None:
        # A run's planned checks come in one batch with its planned partitions.
        for (_, is_of_asset), alike in groupby(events, lambda e: (e.run_id, e.dagster_event_type in ASSET_EVENTS)):
            (self._store_asset_events if is_of_asset else super().store_event_batch)(list(alike))

    def _store_asset_events(self, events: Sequence[dg.EventLogEntry]) -> None:
        rows, table = [self._event_to_row(event) for event in events], SqlEventLogStorageTable
        with self.run_connection(events[0].run_id) as connection:
            connection.execute(table.insert(), rows)
        with self.index_transaction() as connection:
            inserted = connection.execute(table.insert().returning(table.c.id, sort_by_parameter_order=True), rows)
            ids = list(inserted.scalars())
            self._store_asset_event_tags(connection, events, ids)
            latest = {row["asset_key"]: (event, id) for row, event, id in zip(rows, events, ids, strict=True)}
            for event, event_id in latest.values():
                self._store_asset_event(connection, event, event_id)


class BatchingInstance(dg.DagsterInstance):
    """Named in `dagster.yaml`, so that the daemon, the webserver and every run write in batches."""

    @classmethod
    def config_schema(cls) -> dict[str, Any]:
        return {}

    @staticmethod
    def config_defaults(base_dir: str) -> Mapping[str, ConfigurableClassData | None]:
        defaults: dict[str, Any] = dict(InstanceRef.config_defaults(base_dir))
        where = defaults["event_log_storage"].config_yaml
        defaults["event_log_storage"] = ConfigurableClassData(__name__, BatchingEventLog.__name__, where)
        parts = {name: defaults[name]._asdict() for name in ("run_storage", "event_log_storage", "schedule_storage")}
        composite = ConfigurableClassData("dagster._core.storage.legacy_storage", "CompositeStorage", yaml.dump(parts))
        return defaults | {"storage": composite}

    def _get_event_batch_size(self) -> int:
        return 1000


INSTANCE_SETTINGS = {
    "instance_class": {"module": __name__, "class": BatchingInstance.__name__},
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
}


def open_instance(home: Path) -> dg.DagsterInstance:
    """The instance in `home`. Without a `dagster.yaml` there it gets our settings, and in any case no telemetry."""
    has_own = (home / "dagster.yaml").exists()
    overrides = {"telemetry": INSTANCE_SETTINGS["telemetry"]} if has_own else INSTANCE_SETTINGS
    return dg.DagsterInstance.from_ref(InstanceRef.from_dir(os.fspath(home), overrides=overrides))
