"""The six assets. Each drains one stage into the store, reading what its upstream stored."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import dagster as dg

from reeval_pipeline.config.load import Config
from reeval_pipeline.defs import metadata
from reeval_pipeline.defs.internals import describe_partitions, pinned
from reeval_pipeline.defs.partitions import PARTITIONS
from reeval_pipeline.defs.resources import BudgetResource, ProvidersResource, StoreResource, Watcher
from reeval_pipeline.defs.results import Results
from reeval_pipeline.errors import UsageError
from reeval_pipeline.judging.pool import JudgePool
from reeval_pipeline.records.rows import Attempt, Graded, JudgeInputs, Source, StoredTrace
from reeval_pipeline.stages import attempts as planning
from reeval_pipeline.stages import calibration
from reeval_pipeline.stages import judge_inputs as preparing
from reeval_pipeline.stages import traces as reading
from reeval_pipeline.stages import verdicts as grading
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.store.shelf import Kind
from reeval_pipeline.text import plural, some

Project = dg.ResourceParam[Config]
Result = dg.MaterializeResult[Any]
AllResults = dg.ResourceParam[Results]
NO_LABELS = {"note": "There are no labels. Write labels.yaml, or set calibrate.labels."}

# Ranged runs rest on this one beta parameter, and the Dagster version is pinned.
warnings.filterwarnings("ignore", "Parameter `backfill_policy`", dg.BetaWarning)
per_trace = partial(
    dg.asset, partitions_def=PARTITIONS, backfill_policy=dg.BackfillPolicy.single_run(), group_name="evaluation"
)
per_corpus = partial(dg.asset, group_name="evaluation", kinds={"duckdb"})


@per_trace(code_version="1", kinds={"json"}, deps=["live_evals"])
def traces(context: dg.AssetExecutionContext, project: Project, store: StoreResource) -> Result:
    """An agent's log in one neutral form. It is stored, so it stays gradable after the agent deletes its history."""
    with _scope(context, project, store) as scope:
        return _drain(context, reading.traces(_upstream(scope, Source, "find_traces"), scope), metadata.of_trace)


@per_trace(code_version="1", kinds={"python"}, deps=[traces])
def attempts(context: dg.AssetExecutionContext, project: Project, store: StoreResource) -> Result:
    """What is graded: the turns and changed files, with the artifacts in force and their evals."""
    with _scope(context, project, store) as scope:
        rows = planning.attempts(_upstream(scope, StoredTrace, "traces"), scope)
        return _drain(context, rows, partial(metadata.of_attempt, scope=scope))


@per_trace(code_version="1", kinds={"python"}, deps=[attempts])
def judge_inputs(context: dg.AssetExecutionContext, project: Project, store: StoreResource) -> Result:
    """For each judged eval: the question, the exact redacted state, and what was dropped from it."""
    with _scope(context, project, store) as scope:
        rows = preparing.judge_inputs(_upstream(scope, Attempt, "attempts"), scope)
        return _drain(context, rows, partial(metadata.of_inputs, scope=scope))


def verdicts_at(prompt_version: str) -> dg.AssetsDefinition:
    """The prompt version is the asset's code version, so that a bump shows old partitions as stale."""

    @per_trace(code_version=prompt_version, kinds={"duckdb"}, deps=[judge_inputs])
    def verdicts(
        context: dg.AssetExecutionContext,
        project: Project,
        store: StoreResource,
        providers: ProvidersResource,
        budget: BudgetResource,
        watcher: dg.ResourceParam[Watcher],
        results: AllResults,
    ) -> Result:
        """Each eval's outcome, with every run's vote and reasoning. Only what the cache lacks is paid for."""
        config = providers.applied_to(project)
        with (
            _scope(context, config, store) as scope,
            JudgePool(config, scope.store, budget.open(scope.store, context.run)) as pool,
        ):
            labelled = results.labels.by_trace if results.labels else {}

            def describe(graded: Graded) -> metadata.Metadata:
                watcher.graded(graded)
                return metadata.of_graded(graded, labelled.get(graded.key, {}).values())

            # Inputs that were stored under other settings, such as fewer redactions, are built again and never sent.
            stored = (inputs.attempt for inputs in _upstream(scope, JudgeInputs, "judge_inputs"))
            rows = grading.verdicts(preparing.judge_inputs(stored, scope), scope, pool, swept=labelled)
            result = _drain(context, rows, describe)
        watcher.spent(pool.spend)
        context.log.info(f"{plural(pool.spend.turns, 'turn')} in {plural(pool.spend.requests, 'request')}")
        return result

    return verdicts


@per_corpus(code_version="1", deps=["verdicts"], check_specs=[dg.AssetCheckSpec("gates", asset="calibration_report")])
def calibration_report(project: Project, results: AllResults) -> Iterator[Result]:
    """Every partition's verdicts against the labels, under the current zones. It makes no model call."""
    report = results.calibration
    problems = "; ".join(report.failures) if report else NO_LABELS["note"]
    is_gated = report or any(limit is not None for limit in project.settings.calibrate.limits.values())
    check = dg.AssetCheckResult(
        passed=not problems,
        severity=dg.AssetCheckSeverity.ERROR if is_gated else dg.AssetCheckSeverity.WARN,
        description=problems or "The measurement is complete, and no threshold was exceeded.",
        metadata=metadata.of_gates(report.gates if report else []),
    )
    yield dg.MaterializeResult(metadata=metadata.of_calibration(report) if report else NO_LABELS, check_results=[check])


@per_corpus(code_version="1", deps=[calibration_report])
def sweep(project: Project, results: AllResults) -> Result:
    """The stored runs, scored again at every setting of the grid. It makes no model call."""
    report = results.calibration
    rows = report and calibration.sweep(report, project.settings)
    return dg.MaterializeResult(metadata=metadata.of_sweep(rows) if rows else NO_LABELS)


@contextmanager
def _scope(context: dg.AssetExecutionContext, config: Config, store: StoreResource) -> Iterator[Scope]:
    keys = context.partition_keys
    with store.open() as opened, pinned(context.partition_key_range, keys):
        yield Scope(config, opened, keys)


def _upstream(scope: Scope, kind: type[Kind], name: str) -> Sequence[Kind]:
    rows = list(scope.shelf(kind))
    if missing := sorted(set(scope.keys) - {row.key for row in rows}):
        raise UsageError(f"{name} has not run yet for {some(missing)}; materialize it first")
    return rows


def _drain(context: dg.AssetExecutionContext, rows: Iterable[Kind], describe: Callable[[Kind], Any]) -> Result:
    describe_partitions(context, {row.key: describe(row) for row in rows})
    return dg.MaterializeResult()
