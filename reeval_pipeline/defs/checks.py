"""Asset checks. Each covers every partition, so that a later clean range cannot turn it green."""

from typing import Any

import dagster as dg

from reeval_pipeline.defs.partitions import NAME
from reeval_pipeline.defs.resources import StoreResource
from reeval_pipeline.records.rows import Graded, StoredTrace
from reeval_pipeline.text import plural, some


@dg.asset_check(asset="traces")
def readable(context: dg.AssetCheckExecutionContext, store: StoreResource) -> dg.AssetCheckResult:
    """Every trace could be read."""
    with store.open() as opened:
        traces = opened.shelf(StoredTrace, context.instance.get_dynamic_partitions(NAME))
        return _result([trace.key for trace in traces if trace.error])


@dg.multi_asset_check(
    specs=[
        dg.AssetCheckSpec("no_errors", asset="verdicts", description="No eval ended in an error."),
        dg.AssetCheckSpec("within_budget", asset="verdicts", description="The turn budget cut no eval short."),
    ]
)
def complete(context: dg.AssetCheckExecutionContext, store: StoreResource) -> Any:
    errored, cut_short = [], []
    with store.open() as opened:
        for graded in opened.shelf(Graded, context.instance.get_dynamic_partitions(NAME)):
            errored += [graded.key] * any(verdict.outcome == "error" for verdict in graded.verdicts)
            cut_short += [graded.key] * any(verdict.over_budget for verdict in graded.verdicts)
    yield _result(errored, "no_errors")
    yield _result(cut_short, "within_budget")


def _result(offenders: list[str], name: str | None = None) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=name,
        passed=not offenders,
        description=f"{plural(len(offenders), 'trace')}: {some(offenders, 50)}" if offenders else None,
        metadata={"traces": len(offenders)},
    )
