"""Asset checks. Each covers every partition, so that a later clean range cannot turn it green."""

from collections.abc import Mapping
from typing import Any, get_args

import dagster as dg

from reeval_pipeline.defs.assets import AllResults
from reeval_pipeline.defs.partitions import NAME
from reeval_pipeline.defs.resources import StoreResource
from reeval_pipeline.records.rows import StoredTrace
from reeval_pipeline.stages.outdated import Cause, outdated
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
        dg.AssetCheckSpec(
            "up_to_date", asset="verdicts", description="Nothing was graded under an older prompt, model or rule."
        ),
    ],
    can_subset=True,
)
def complete(context: dg.AssetCheckExecutionContext, results: AllResults) -> Any:
    errored, cut_short, old = [], [], dict[str, set[Cause]]()
    for graded, causes in outdated(results.stored.rows, results.stored.scope):
        # `readable` knows nothing of a trace that was read, and whose stored copy failed later.
        is_lost = bool(graded.trace.error and graded.trace.stamp)
        errored += [graded.key] * (is_lost or any(verdict.outcome == "error" for verdict in graded.verdicts))
        cut_short += [graded.key] * any(verdict.over_budget for verdict in graded.verdicts)
        old |= {graded.key: causes} if causes else {}
    counts = {f"older_{cause}": sum(cause in causes for causes in old.values()) for cause in get_args(Cause)}
    found = [
        _result(errored, "no_errors"),
        _result(cut_short, "within_budget"),
        # History is meant to keep its verdicts until someone asks for a backfill.
        _result(list(old), "up_to_date", dg.AssetCheckSeverity.WARN, counts),
    ]
    selected = {key.name for key in context.selected_asset_check_keys}
    yield from (result for result in found if result.check_name in selected)


ALL = [readable, complete]


def _result(
    offenders: list[str],
    name: str | None = None,
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.ERROR,
    counts: Mapping[str, int] = {},
) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=name,
        passed=not offenders,
        severity=severity,
        description=f"{plural(len(offenders), 'trace')}: {some(offenders, 50)}" if offenders else None,
        metadata={"traces": len(offenders), **counts},
    )
