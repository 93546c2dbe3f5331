"""The nightly job, with the schedule and the sensor that start it.

A Dagster run covers one range of partitions, and a night's traces are scattered. So the job works out the keys, and
starts one run of the assets for exactly those, as `materialize` does.
"""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import dagster as dg

from reeval_pipeline.config.load import Config, load_config
from reeval_pipeline.defs.assets import Project
from reeval_pipeline.defs.launch import run_assets, selected_assets
from reeval_pipeline.defs.partitions import register
from reeval_pipeline.defs.resources import BUDGET_TAG, BudgetResource, StoreResource, Watcher, budget_name, plainly
from reeval_pipeline.errors import UsageError
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.reports.alerts import post, regressions
from reeval_pipeline.stages.nightly import Work, changed_at, find_work, quiet, unread
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.stages.selection import Selector, select, select_with_stored
from reeval_pipeline.store.lock import is_held, locked
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import plural

NIGHT_TAG = "reeval-pipeline/night"
_GATES = dg.AssetCheckKey(dg.AssetKey("calibration_report"), "gates")


class Night(dg.Config):
    on_arrival: bool = False
    """Started by the sensor: leaves traces that are still being written, and retries no failed call."""


@dg.op
def grade_new_traces(
    context: dg.OpExecutionContext, config: Night, project: Project, store: StoreResource, budget: BudgetResource
) -> None:
    with plainly(dg.Failure), store.open() as opened, locked(_lock(opened)):
        known = _failed_gates(context.instance) if config.on_arrival else []
        try:
            work = _grade(context, config, project.with_flags({"judge.max_turns": budget.max_turns}), opened, budget)
        except UsageError as error:
            post(project, [f"The run failed: {error}"])
            raise
        if project.settings.schedule.webhook_env:
            gates = [problem for problem in _failed_gates(context.instance) if problem not in known]
            post(project, [*gates, *regressions(work.before, list(opened.shelf(Graded, work.keys)))])


@dg.job
def nightly() -> None:
    """Grades new and grown traces, then what an earlier budget left over, and rebuilds the reports."""
    grade_new_traces()


def automation(loaded: Config) -> dg.Definitions:
    """Each starts switched on if the config asks for it. The time of the schedule is read only on a reload."""
    settings = loaded.settings.schedule

    @dg.schedule(
        job=nightly,
        cron_schedule=settings.cron or "0 2 * * *",
        execution_timezone=settings.timezone,
        default_status=dg.DefaultScheduleStatus["RUNNING" if settings.cron else "STOPPED"],
    )
    def every_night() -> dg.RunRequest | dg.SkipReason:
        """Grades what is new, on one turn budget."""
        with plainly():
            if not load_config(loaded.file).settings.schedule.cron and settings.cron:
                return dg.SkipReason("schedule.cron is no longer set")
        return dg.RunRequest()

    @dg.sensor(job=nightly, default_status=dg.DefaultSensorStatus["RUNNING" if settings.sensor else "STOPPED"])
    def on_arrival(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        """Grades traces once their files have gone quiet. A day's runs share one turn budget."""
        with plainly():
            config = load_config(loaded.file)
            if settings.sensor and not config.settings.schedule.sensor:
                return dg.SkipReason("schedule.sensor is no longer set")
            return _arrivals(config, json.loads(context.cursor or "{}"))

    return dg.Definitions(jobs=[nightly], schedules=[every_night], sensors=[on_arrival])


def _grade(context: dg.OpExecutionContext, night: Night, config: Config, store: Store, budget: BudgetResource) -> Work:
    instance = context.instance
    # Under the lock, a run that is still open belongs to a night that was killed.
    for run in instance.get_runs(dg.RunsFilter(job_name="grade", statuses=[dg.DagsterRunStatus.STARTED])):
        if NIGHT_TAG in run.tags:
            instance.report_run_failed(run, "The night that started this run was killed.")
    selection = select_with_stored(Selector(), config, store)
    for warning in selection.warnings:
        context.log.warning(warning)
    sources = selection.sources
    sources = quiet(sources, config.settings.schedule.quiet_seconds) if night.on_arrival else sources
    register(sources, store, instance)
    scope = Scope(config, store, [source.key for source in sources])
    recorded = instance.get_materialized_partitions(dg.AssetKey("verdicts"))
    work = find_work(sources, scope, recorded, budget.open(store, context.run).left, retries=not night.on_arrival)
    counts = {name: len(getattr(work, name)) for name in ("new", "grown", "left_over", "retried", "unrecorded")}
    context.log.info(f"grading {plural(len(work.keys), 'trace')}: {counts}")
    context.add_output_metadata(counts)
    tags = {NIGHT_TAG: context.run.run_id, BUDGET_TAG: budget_name(context.run)}
    run_assets(selected_assets((), config), work.keys, config, instance, Watcher(), tags)
    return work


def _arrivals(config: Config, requested: dict[str, float]) -> dg.SensorResult | dg.SkipReason:
    """`requested` keeps a file that cannot be read from starting a run at every tick."""
    settings = config.settings.schedule
    with Store(config.home) as store:
        if is_held(_lock(store)):
            return dg.SkipReason("the last run is still going")
        try:
            sources = quiet(select(Selector(), config, store).sources, settings.quiet_seconds)
        except UsageError as error:
            return dg.SkipReason(str(error))
        waiting = {source.key: changed_at(source) for source in unread(sources, store)}
    if waiting.items() <= requested.items():
        return dg.SensorResult(skip_reason="no new trace has gone quiet", cursor=json.dumps(waiting))
    request = dg.RunRequest(
        run_config=dg.RunConfig(ops={grade_new_traces.name: Night(on_arrival=True)}),
        tags={BUDGET_TAG: f"arrivals-{datetime.now(ZoneInfo(settings.timezone)).date()}"},
    )
    return dg.SensorResult([request], cursor=json.dumps(waiting))


def _failed_gates(instance: dg.DagsterInstance) -> list[str]:
    record = instance.get_latest_asset_check_evaluation_record(_GATES)
    found = record and record.evaluation
    if not isinstance(found, dg.AssetCheckEvaluation) or found.passed or found.severity != dg.AssetCheckSeverity.ERROR:
        return []
    return [f"Calibration gate: {problem}" for problem in (found.description or "").split("; ")]


def _lock(store: Store) -> str:
    return str(store.home / "locks" / "night")
