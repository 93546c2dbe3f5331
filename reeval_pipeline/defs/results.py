"""Every partition's verdicts, as the checks and the reports read them."""

from collections.abc import Iterator
from functools import cached_property

import dagster as dg

from reeval_pipeline.calibration.labels import Labels
from reeval_pipeline.config.load import Config
from reeval_pipeline.defs.partitions import NAME
from reeval_pipeline.stages import calibration
from reeval_pipeline.stages.stored import Stored
from reeval_pipeline.store.store import Store


class Results:
    """Each part is worked out once, at its first use. So only what comes after `verdicts` may ask for the rows."""

    def __init__(self, config: Config, store: Store, instance: dg.DagsterInstance) -> None:
        self.config, self.store, self.instance = config, store, instance

    @cached_property
    def labels(self) -> Labels | None:
        return calibration.load_labels(self.config, self.store)

    @cached_property
    def stored(self) -> Stored:
        keys = [*self.instance.get_dynamic_partitions(NAME), *(self.labels.by_trace if self.labels else ())]
        return Stored(self.config, self.store, list(dict.fromkeys(keys)))

    @cached_property
    def calibration(self) -> calibration.Calibration | None:
        """None without labels."""
        return self.stored.calibration(self.labels) if self.labels else None


@dg.resource(required_resource_keys={"project", "store"})
def results(context: dg.InitResourceContext) -> Iterator[Results]:
    """Every partition's verdicts and their calibration, read once for all of a run's checks and reports."""
    assert context.instance
    with context.resources.store.open() as store:
        yield Results(context.resources.project, store, context.instance)
