"""The `live_evals` asset, and the one job in which it runs agents. A night or a run of `grade` grades what it saved."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import Field

from reeval_pipeline.config.load import Config
from reeval_pipeline.defs.partitions import register
from reeval_pipeline.defs.resources import BudgetResource, ProvidersResource, StoreResource, plainly
from reeval_pipeline.errors import UsageError
from reeval_pipeline.reports.alerts import announced, post
from reeval_pipeline.reports.blocks import markdown
from reeval_pipeline.store.lock import locked
from reeval_pipeline.store.store import Store

# Every run loads these definitions, and few need the `live` package.
if TYPE_CHECKING:
    from reeval_pipeline.live.saved import Invocation

JOB = "run_live_evals"
# New attempts change no earlier trace. Dagster assumes this version of an asset that has never run, and any other
# would show every partition of `traces` as stale.
_UNCHANGED = dg.DataVersion("INITIAL")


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
    """Attempts at the live evals, saved as traces. Only `run_live_evals` starts agents: other runs show the last."""
    from reeval_pipeline.live.cells import failures
    from reeval_pipeline.live.saved import load_invocation

    with plainly(dg.Failure), store.open() as opened:
        if context.job_name != JOB:
            invocation = None
            with suppress(UsageError):
                invocation = load_invocation(opened.home)
            yield _result(invocation, turns=0)
            return
        settings = providers.applied_to(project).with_flags({"judge.max_turns": budget.max_turns})
        with locked(opened.lock(JOB)), announced(project, "The live evals failed"):
            invocation, turns = _run(config, settings, opened, context.instance)
        yield _result(invocation, turns)
        post(project, [f"Live evals: {problem}" for problem in failures(invocation.cells)])


run_live_evals = dg.define_asset_job(JOB, [live_evals], description="Runs agents, and saves the attempts.")


def _run(choice: LiveChoice, config: Config, store: Store, instance: dg.DagsterInstance) -> tuple["Invocation", int]:
    from reeval_pipeline.live.plan import Choice, plan
    from reeval_pipeline.live.runner import run_plan

    planned, kept = plan(config, Choice(choice.filters, choice.tags, choice.profile, choice.runs)), list[Path]()
    try:
        invocation, spend = run_plan(planned, config, store, kept.append)
    finally:
        register([store.source(path) for path in kept], store, instance)
    return invocation, spend.turns


def _result(invocation: "Invocation | None", turns: int) -> dg.MaterializeResult[Any]:
    from reeval_pipeline.live.cells import failures
    from reeval_pipeline.reports.live import live_blocks

    problems = "; ".join(failures(invocation.cells)) if invocation else f"No attempts could be read; launch {JOB}."
    check = dg.AssetCheckResult(
        passed=not problems,
        severity=dg.AssetCheckSeverity.ERROR if invocation else dg.AssetCheckSeverity.WARN,
        description=problems or "Every gate was met.",
    )
    metadata: Any = invocation and {
        "invocation": invocation.id,
        "attempts": len(invocation.attempts),
        "turns": turns,
        "report": dg.MetadataValue.md(markdown(live_blocks(invocation, reasons=False))),
    }
    return dg.MaterializeResult(metadata=metadata or {}, check_results=[check], data_version=_UNCHANGED)
