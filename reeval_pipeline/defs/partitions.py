"""One partition for each trace."""

from collections.abc import Sequence

import dagster as dg

from reeval_pipeline.defs.internals import TracePartitions
from reeval_pipeline.records.rows import Source, StoredTrace
from reeval_pipeline.stages.nightly import changed_at
from reeval_pipeline.store.store import Store
from reeval_pipeline.traces.files import file_of

NAME = "traces"
PARTITIONS = TracePartitions(name=NAME)
# Far below SQLite's limit on the variables in one statement.
_KEYS_PER_CALL = 10_000


def register(sources: Sequence[Source], store: Store, instance: dg.DagsterInstance) -> list[str]:
    """Adds the traces that are not partitions yet, oldest first, and returns their keys."""
    with store.shelf(Source, [source.key for source in sources]) as shelf:
        for source in sources:
            shelf.put(source)
    known = set(instance.get_dynamic_partitions(NAME))
    _drop_lost(sorted(known - {source.key for source in sources}), store, instance)
    new = [source.key for source in sorted((each for each in sources if each.key not in known), key=changed_at)]
    for start in range(0, len(new), _KEYS_PER_CALL):
        instance.add_dynamic_partitions(NAME, new[start : start + _KEYS_PER_CALL])
    return new


def _drop_lost(keys: Sequence[str], store: Store, instance: dg.DagsterInstance) -> None:
    """A file that was never read and is now gone can never be graded, and would keep the checks red for good."""
    read = {trace.key for trace in store.shelf(StoredTrace, keys) if trace.blob}
    for source in store.shelf(Source, keys):
        if source.key not in read and not file_of(source.path).exists():
            instance.delete_dynamic_partition(NAME, source.key)
