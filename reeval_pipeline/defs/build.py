"""The definitions for one config."""

import dagster as dg

from reeval_pipeline.config.load import Config
from reeval_pipeline.defs import assets, checks, live
from reeval_pipeline.defs.analysis import analysis
from reeval_pipeline.defs.partitions import register
from reeval_pipeline.defs.resources import StoreResource, Watcher, resources_for
from reeval_pipeline.defs.results import results
from reeval_pipeline.stages.selection import Selector, select_with_stored
from reeval_pipeline.text import plural


@dg.op
def add_partitions(context: dg.OpExecutionContext, project: assets.Project, store: StoreResource) -> None:
    with store.open() as opened:
        selection = select_with_stored(Selector(), project, opened)
        new = register(selection.sources, opened, context.instance)
    context.log.info(f"found {plural(len(selection.sources), 'trace')}, of which {len(new):,} are new")


@dg.job
def find_traces() -> None:
    """Adds a partition for each configured trace that has none. It grades nothing."""
    add_partitions()


def all_assets(config: Config) -> list[dg.AssetsDefinition]:
    verdicts = assets.verdicts_at(config.settings.judge.prompt_version)
    return [assets.traces, assets.attempts, assets.judge_inputs, verdicts, assets.calibration_report, assets.sweep]


def build_definitions(
    config: Config, watcher: Watcher | None = None, selection: dg.AssetSelection | None = None
) -> dg.Definitions:
    """`selection` narrows the `grade` job, which never starts an agent."""
    graded = selection or dg.AssetSelection.groups("evaluation")
    return dg.Definitions(
        assets=[live.live_evals, *all_assets(config), *([analysis] if config.settings.analysis.model else [])],
        asset_checks=checks.ALL,
        jobs=[
            find_traces,
            live.run_live_evals,
            dg.define_asset_job("grade", graded, description="Grades a range of traces."),
        ],
        resources=resources_for(config, watcher or Watcher()) | {"results": results},
        # A process for each step would spend seconds on imports, and the stages are already concurrent inside.
        executor=dg.in_process_executor,
    )
