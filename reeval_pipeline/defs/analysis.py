"""The `analysis` asset. Its text quotes traces, so it stays in the store, where `prune` finds it."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from reeval_pipeline.config.load import Config
from reeval_pipeline.defs.resources import BudgetResource, ProvidersResource, StoreResource, Watcher
from reeval_pipeline.errors import UsageError
from reeval_pipeline.stages.stored import Stored

_FAILED = "The call failed. `reeval-pipeline analyze traces` tries again, and shows the cause."


@dg.asset(
    group_name="evaluation",
    kinds={"python"},
    code_version="1",
    deps=["verdicts"],
    check_specs=[dg.AssetCheckSpec("written", asset="analysis")],
)
def analysis(
    context: dg.AssetExecutionContext,
    project: dg.ResourceParam[Config],
    store: StoreResource,
    providers: ProvidersResource,
    budget: BudgetResource,
    watcher: dg.ResourceParam[Watcher],
) -> Iterator[dg.MaterializeResult[Any]]:
    """A model's account of the stored verdicts: failures by cause, and proposed edits. The HTML report shows it."""
    from reeval_pipeline.analysis.account import TRACES, analyse, keep
    from reeval_pipeline.analysis.calls import OVER_BUDGET, Analyst
    from reeval_pipeline.analysis.recorded import digest_of_traces

    config, counts = providers.applied_to(project), {}
    with store.open() as opened, Analyst(config, opened, budget.open(opened, context.run)) as analyst:
        try:
            result = analyse(digest_of_traces(stored := Stored(config, opened)), TRACES, analyst)
        except UsageError as error:
            problem: str | None = str(error)
            watcher.analysed(None, problem)
        else:
            keep(result, stored)
            problem = result.error if result.error in (None, OVER_BUDGET) else _FAILED
            watcher.analysed(result, result.error)
            counts = {
                "causes": len(result.causes),
                "edits": len(result.edits),
                "dropped": len(result.validation.dropped),
            }
    watcher.spent(analyst.spend)
    check = dg.AssetCheckResult(
        passed=not problem, severity=dg.AssetCheckSeverity.WARN, description=problem or "The analysis is stored."
    )
    yield dg.MaterializeResult(metadata=counts | {"requests": analyst.spend.requests}, check_results=[check])
