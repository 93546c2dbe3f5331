"""Running the assets in this process, with no daemon."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import dagster as dg
import yaml

from reeval_pipeline.config.fields import absolute
from reeval_pipeline.config.load import Config
from reeval_pipeline.defs import checks
from reeval_pipeline.defs.build import build_definitions
from reeval_pipeline.defs.internals import INSTANCE_SETTINGS, pinned
from reeval_pipeline.defs.partitions import NAME
from reeval_pipeline.defs.resources import Watcher
from reeval_pipeline.defs.results import Results
from reeval_pipeline.errors import UsageError, suggest
from reeval_pipeline.store.store import Store

PER_TRACE = ("traces", "attempts", "judge_inputs", "verdicts")
ASSETS = (*PER_TRACE, "calibration_report", "sweep")


def dagster_home(store: Store) -> Path:
    """DAGSTER_HOME, else a folder in the store."""
    if named := os.environ.get("DAGSTER_HOME"):
        absolute(named).mkdir(parents=True, exist_ok=True)
        return absolute(named)
    settings = store.home / "dagster" / "dagster.yaml"
    if not settings.exists():
        settings.write_text(yaml.dump(INSTANCE_SETTINGS))
    return settings.parent


def selected_assets(clauses: Sequence[str], config: Config) -> list[str]:
    """Names, apart or joined by commas. `+name` adds all that is upstream, and `name+` all that is downstream."""
    is_analysed = config.settings.analysis.model and not config.settings.deterministic_only
    chains = [ASSETS, (*PER_TRACE, "analysis")] if is_analysed else [ASSETS]
    known, chosen = list(dict.fromkeys(name for chain in chains for name in chain)), set[str]()
    for clause in ",".join(clauses or ["*"]).replace(",", " ").split():
        name = clause.strip("+*")
        if name and name not in known:
            hint = "it needs analysis.model, without --deterministic-only" if name == "analysis" else ""
            raise UsageError(f"--select: unknown asset {name}; {hint or suggest(name, known)}")
        for chain in (chain for chain in chains if not name or name in chain):
            at = chain.index(name) if name else 0
            chosen.update(chain[0 if clause[0] in "+*" else at : None if clause[-1] in "+*" else at + 1])
    return [name for name in known if name in chosen]


def run_assets(
    names: Sequence[str],
    keys: Sequence[str],
    results: Results,
    watcher: Watcher,
    tags: Mapping[str, str] = {},
) -> None:
    """One run for all the keys, which are funded in their order. Without keys it has the reports and checks alone."""
    config, instance = results.config, results.instance
    assets = dg.AssetSelection.assets(*(name for name in names if keys or name not in PER_TRACE))
    selection = assets if keys else assets | dg.AssetSelection.checks(*checks.ALL)
    job = build_definitions(config, watcher, selection).resolve_job_def("grade")
    with ExitStack() as stack:
        if keys and set(names) & set(PER_TRACE):
            in_order = list(filter(set(keys).__contains__, instance.get_dynamic_partitions(NAME)))
            start, end = span = dg.PartitionKeyRange(in_order[0], in_order[-1])
            tags = {**tags, "dagster/asset_partition_range_start": start, "dagster/asset_partition_range_end": end}
            stack.enter_context(pinned(span, keys))
        job.execute_in_process(
            instance=instance,
            tags=tags,
            resources={"results": dg.ResourceDefinition.hardcoded_resource(results)},
            run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
        )
