"""The `live_evals` asset and its job, which run agents. A run of `grade` then takes up what they saved."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from reeval_pipeline.config.load import Config
from reeval_pipeline.defs.partitions import register
from reeval_pipeline.defs.resources import BudgetResource, ProvidersResource, StoreResource


class LiveChoice(dg.Config):
    filters: list[str] = Field([], description="Only the evals whose id or cell holds one of these.")
    tags: list[str] = Field([], description="Only the evals with all of these tags.")
    profile: str | None = Field(None, description="One of live.profiles.")
    runs: int | None = Field(None, ge=1, description="Attempts in each cell.")


@dg.asset(group_name="live", kinds={"python"}, check_specs=[dg.AssetCheckSpec("gates", asset="live_evals")])
def live_evals(
    context: dg.AssetExecutionContext,
    config: LiveChoice,
    project: dg.ResourceParam[Config],
    store: StoreResource,
    providers: ProvidersResource,
    budget: BudgetResource,
) -> Iterator[dg.MaterializeResult[Any]]:
    """Runs the live evals against their agents. Each attempt is saved as a trace, and becomes a partition."""
    # Every other run loads these definitions too, and needs none of this.
    from reeval_pipeline.live.cells import failures
    from reeval_pipeline.live.plan import Choice, plan
    from reeval_pipeline.live.runner import run_plan
    from reeval_pipeline.reports.blocks import markdown
    from reeval_pipeline.reports.live import live_blocks

    settings = providers.applied_to(project).with_flags({"judge.max_turns": budget.max_turns})
    planned, kept = plan(settings, Choice(config.filters, config.tags, config.profile, config.runs)), list[Path]()
    with store.open() as opened:
        try:
            invocation, spend = run_plan(planned, settings, opened, kept.append)
        finally:
            register([opened.source(path) for path in kept], opened, context.instance)
    problems = "; ".join(failures(invocation.cells))
    report = dg.MetadataValue.md(markdown(live_blocks(invocation, reasons=False)))
    yield dg.MaterializeResult(
        metadata={"invocation": invocation.id, "attempts": len(kept), "turns": spend.turns, "report": report},
        check_results=[dg.AssetCheckResult(passed=not problems, description=problems or "Every gate was met.")],
    )


run_live_evals = dg.define_asset_job("run_live_evals", [live_evals], description="Runs agents, and saves the attempts.")
