"""What the assets are given: the store, the way to the models, and the turn budget."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import Field

from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.judging.budget import SharedBudget
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.records.runs import Spend
from reeval_pipeline.store.ledger import Ledger
from reeval_pipeline.store.store import Store

if TYPE_CHECKING:
    from reeval_pipeline.analysis.account import Analysis

BUDGET_TAG = "reeval-pipeline/budget"


class StoreResource(dg.ConfigurableResource[Any]):
    """The journal, the DuckDB verdict cache and the blobs."""

    home: str = Field(description="The store's folder.")

    @contextmanager
    def open(self) -> Iterator[Store]:
        with Store(Path(self.home)) as store:
            yield store


class GatewaysResource(dg.ConfigurableResource[Any]):
    """The gateways that calls may go through."""

    order: list[str] = Field(description="The first that can serve a model is used.")


class ProvidersResource(dg.ConfigurableResource[Any]):
    """The judge model and its provider. Keys are read from the environment at the first call, and never stored."""

    gateways: GatewaysResource
    model: str | None = Field(description="The judge, as provider/model.")
    offline: bool = Field(description="Allow only loopback, local and cached judges.")

    def applied_to(self, config: Config) -> Config:
        """A model chosen in the launchpad counts as a flag."""
        model = None if self.model == config.settings.judge.model else self.model
        return config.with_flags({"judge.model": model, "gateway": self.gateways.order, "offline": self.offline})


class BudgetResource(dg.ConfigurableResource[Any]):
    """The turn budget of one run, or of all the runs of a backfill."""

    max_turns: int = Field(description="The most uncached runs of the judge to pay for.")

    def open(self, store: Store, run: dg.DagsterRun) -> SharedBudget:
        return SharedBudget(self.max_turns, Ledger(store.home, f"turns of {budget_name(run)}"))


def budget_name(run: dg.DagsterRun) -> str:
    """Runs with the same name share one budget. A retry shares that of the run which it repeats."""
    return run.tags.get(BUDGET_TAG) or run.tags.get("dagster/backfill") or run.root_run_id or run.run_id


@contextmanager
def plainly(kind: Callable[[str], Exception] = dg.DagsterInvalidDefinitionError) -> Iterator[None]:
    """Dagster shows its own kinds of error as they are, and buries any other under a wrapper's stack."""
    try:
        yield
    except UsageError as error:
        raise kind(str(error)) from None


class Watcher:
    """Sees verdicts as they are made. `materialize` passes one to draw its progress and write its report."""

    def graded(self, graded: Graded) -> None: ...

    def spent(self, spend: Spend) -> None: ...

    def analysed(self, result: "Analysis | None", error: str | None) -> None: ...


def resources_for(config: Config, watcher: Watcher) -> dict[str, object]:
    settings = config.settings
    gateways = GatewaysResource(order=list(settings.gateway))
    return {
        "project": dg.ResourceDefinition.hardcoded_resource(config, "The settings in reeval-pipeline.yaml."),
        "watcher": dg.ResourceDefinition.hardcoded_resource(watcher, "Draws the progress of `materialize`."),
        "store": StoreResource(home=str(config.home)),
        "gateways": gateways,
        "providers": ProvidersResource(gateways=gateways, model=settings.judge.model, offline=settings.offline),
        "budget": BudgetResource(max_turns=settings.judge.max_turns),
    }
