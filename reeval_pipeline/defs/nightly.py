"""The nightly job, and the schedules and the sensor that start unattended runs.

A Dagster run covers one range of partitions, and a night's traces are scattered. So the job works out the keys, and
starts one run of the assets for exactly those, as `materialize` does.
"""

import json
from contextlib import suppress
from datetime import datetime
from operator import attrgetter
from typing import Any
from zoneinfo import ZoneInfo

import dagster as dg

from reeval_pipeline.config.load import Config, load_config
from reeval_pipeline.defs import live
from reeval_pipeline.defs.assets import Project
from reeval_pipeline.defs.launch import run_assets, selected_assets
from reeval_pipeline.defs.partitions import register
from reeval_pipeline.defs.resources import BUDGET_TAG, BudgetResource, StoreResource, Watcher, budget_name, plainly
from reeval_pipeline.defs.results import Results
from reeval_pipeline.errors import UsageError
from reeval_pipeline.reports.alerts import announced, cause_of, post, regressions
from reeval_pipeline.reports.html.report import write_page, write_report
from reeval_pipeline.stages.nightly import Work, changed_at, find_work, quiet, unread
from reeval_pipeline.stages.runs import record_quiet_run
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.stages.selection import Selector, select, select_with_stored
from reeval_pipeline.store.lock import is_held, locked
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import plural

NIGHT_TAG = "reeval-pipeline/night"
_JOB = "nightly"
_BUSY = "the last run is still going"
_GATES = dg.AssetCheckKey(dg.AssetKey("calibration_report"), "gates")


class Night(dg.Config):
    on_arrival: bool = False
    """Started by the sensor: leaves traces that are still being written, and retries no failed call."""


@dg.op
def grade_new_traces(
    context: dg.OpExecutionContext, config: Night, project: Project, store: StoreResource, budget: BudgetResource
) -> None:
    with plainly(dg.Failure), store.open() as opened, locked(opened.lock(_JOB)):
        known = _failed_gates(context.instance) if config.on_arrival else []
        results = Results(project.with_flags({"judge.max_turns": budget.max_turns}), opened, context.instance)
        report = project.settings.schedule.report or opened.report
        with announced(project, "The run failed"):
            try:
                work = _grade(context, config, results, budget)
            except UsageError:
                # The morning still gets what was stored before the failure.
                with suppress(UsageError):
                    write_report(project, opened, report)
                raise
        problems = [problem for problem in _failed_gates(context.instance) if problem not in known]
        if project.settings.schedule.webhook_env:
            keys = set(work.keys)
            problems += regressions(work.before, [each for each in results.stored.rows if each.key in keys])
        try:
            write_page(results.stored, report, results.calibration)
            context.add_output_metadata({"report": dg.MetadataValue.path(report)})
        except Exception as error:
            problems.append(f"The report was not written: {cause_of(error)}")
            raise
        finally:
            post(project, problems)


@dg.job(name=_JOB)
def nightly() -> None:
    """Grades new and grown traces, then what an earlier budget left over, and rebuilds the reports."""
    grade_new_traces()


def automation(loaded: Config) -> dg.Definitions:
    """Each starts switched on if the config asks for it. A schedule's time is read only on a reload."""
    settings = loaded.settings.schedule

    @dg.sensor(job=nightly, default_status=dg.DefaultSensorStatus["RUNNING" if settings.sensor else "STOPPED"])
    def on_arrival(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        """Grades traces once their files have gone quiet. A day's runs share one turn budget."""
        with plainly():
            config = load_config(loaded.file)
            if settings.sensor and not config.settings.schedule.sensor:
                return dg.SkipReason("schedule.sensor is no longer set")
            return _arrivals(config, json.loads(context.cursor or "{}"))

    every_night = dg.ScheduleDefinition(
        name="every_night",
        description="Grades what is new, on one turn budget.",
        job=nightly,
        **_timing(loaded, "schedule.cron", "0 2 * * *"),
    )
    live_runs = dg.ScheduleDefinition(
        name="live_runs",
        description="Runs the live evals against their agents. The next night grades the attempts.",
        job=live.run_live_evals,
        **_timing(loaded, "live.cron", "0 0 * * *", unless_held=live.JOB),
    )
    return dg.Definitions(jobs=[nightly], schedules=[every_night, live_runs], sensors=[on_arrival])


def _timing(loaded: Config, key: str, usual: str, unless_held: str | None = None) -> dict[str, Any]:
    """A schedule's time, from a key of the config, and its tick, which reads that key again."""
    cron_in = attrgetter(f"settings.{key}")

    def tick(_: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        with plainly():
            if not cron_in(config := load_config(loaded.file)) and cron_in(loaded):
                return dg.SkipReason(f"{key} is no longer set")
            if unless_held:
                with Store(config.home) as store:
                    if is_held(store.lock(unless_held)):
                        return dg.SkipReason(_BUSY)
        return dg.RunRequest()

    return {
        "cron_schedule": cron_in(loaded) or usual,
        "execution_timezone": loaded.settings.schedule.timezone,
        "default_status": dg.DefaultScheduleStatus["RUNNING" if cron_in(loaded) else "STOPPED"],
        "execution_fn": tick,
    }


def _grade(context: dg.OpExecutionContext, night: Night, results: Results, budget: BudgetResource) -> Work:
    config, store, instance = results.config, results.store, context.instance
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
    run_assets(selected_assets((), config), work.keys, results, Watcher(), tags)
    if not work.keys:
        record_quiet_run(store)
    return work


def _arrivals(config: Config, requested: dict[str, float]) -> dg.SensorResult | dg.SkipReason:
    """`requested` keeps a file that cannot be read from starting a run at every tick."""
    settings = config.settings.schedule
    with Store(config.home) as store:
        if is_held(store.lock(_JOB)):
            return dg.SkipReason(_BUSY)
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
