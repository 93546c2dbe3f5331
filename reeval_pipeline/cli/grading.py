"""`run`, and the steps of it that `calibrate` and `materialize` share."""

import time
from collections.abc import Collection

from msgspec import to_builtins

from reeval_pipeline.cli.options import ConfigFlags, JudgeFlags, OutputFlags, RecordFlags, TraceFlags
from reeval_pipeline.cli.output import emit, progress, refuse_ci_formats
from reeval_pipeline.cli.setup import configure, selector
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.reports.batch import Batch
from reeval_pipeline.reports.data import run_data
from reeval_pipeline.reports.run import closing, estimate_blocks, run_blocks
from reeval_pipeline.stages.chain import dry_run, grade
from reeval_pipeline.stages.history import record_history
from reeval_pipeline.stages.selection import Selection, select
from reeval_pipeline.store.store import Store


def run(traces: TraceFlags, source: ConfigFlags, judge: JudgeFlags, record: RecordFlags, output: OutputFlags) -> int:
    config = configure(source, traces, judge)
    with Store(config.home) as store:
        selection = select(selector(traces), config, store)
        config = with_manifest(config, record, selection)
        if record.dry_run:
            return print_estimate(selection, config, store, output)
        batch = grade_batch(selection, config, store)
        if any(verdict.outcome == "needs-review" for each in batch.graded for verdict in each.verdicts):
            from reeval_pipeline.stages.answers import settled

            batch.graded, unsettled = settled(batch.graded, config, store)
            batch.notices = [*batch.notices, *unsettled]
        batch.history = record_history(batch.graded, store) if record.history else None
    ending = closing(batch, batch.failures, "nothing failed")
    emit(output, lambda: [*run_blocks(batch), ending], lambda: run_data(batch), (batch, batch.failures))
    return int(bool(batch.failures))


def with_manifest(config: Config, record: RecordFlags, selection: Selection) -> Config:
    if record.manifest and len(selection.sources) > 1:
        raise UsageError("--manifest is of one session, so name one trace; others' manifests are found beside them")
    return config.with_flags({"manifest": record.manifest})


def print_estimate(
    selection: Selection, config: Config, store: Store, output: OutputFlags, swept: Collection[str] = ()
) -> int:
    refuse_ci_formats(output)
    found, warnings = dry_run(selection, config, store, swept), [*config.notices, *selection.warnings]
    emit(
        output,
        lambda: estimate_blocks(found, warnings),
        lambda: {"dryRun": True, **to_builtins(found), "warnings": warnings},
    )
    return 0


def grade_batch(selection: Selection, config: Config, store: Store, swept: Collection[str] = ()) -> Batch:
    start = time.monotonic()
    graded, spend = grade(selection, config, store, progress(len(selection.sources)), swept)
    return Batch(
        graded, config.settings, spend, [*config.notices, *selection.warnings], round((time.monotonic() - start) * 1000)
    )
