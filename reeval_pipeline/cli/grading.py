"""`run` and `calibrate`."""

import time
from collections.abc import Collection

from msgspec import to_builtins

from reeval_pipeline.cli.options import ConfigFlags, JudgeFlags, LabelFlags, OutputFlags, RecordFlags, TraceFlags
from reeval_pipeline.cli.output import emit, progress, refuse_ci_formats
from reeval_pipeline.cli.setup import configure, selector
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.reports.batch import Batch
from reeval_pipeline.reports.calibration import calibration_blocks
from reeval_pipeline.reports.data import calibration_data, run_data
from reeval_pipeline.reports.run import closing, estimate_blocks, run_blocks
from reeval_pipeline.stages import calibration
from reeval_pipeline.stages.answers import Answers, settled
from reeval_pipeline.stages.chain import check_labels, dry_run, grade
from reeval_pipeline.stages.history import record_history
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.stages.selection import Selection, kept_traces, select
from reeval_pipeline.stages.stored import calibrated
from reeval_pipeline.store.store import Store


def run(traces: TraceFlags, source: ConfigFlags, judge: JudgeFlags, record: RecordFlags, output: OutputFlags) -> int:
    config = configure(source, traces, judge)
    with Store(config.home) as store:
        selection = select(selector(traces), config, store)
        config = with_manifest(config, record, selection)
        if record.dry_run:
            return print_estimate(selection, config, store, output)
        batch = _grade(selection, config, store)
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


def calibrate(
    traces: TraceFlags, source: ConfigFlags, judge: JudgeFlags, limits: LabelFlags, output: OutputFlags, sweep: bool
) -> int:
    refuse_ci_formats(output)
    config = configure(source, traces, judge, limits)
    with Store(config.home) as store:
        if not (labels := calibration.load_labels(config, store)):
            raise UsageError(
                "there is no labels file: write labels.yaml, or name one with --labels or calibrate.labels"
            )
        # A sample by outcome is weighted by all that it was drawn from, and not by the labelled traces alone.
        kept = kept_traces(store, config, None if labels.are_sampled else labels.by_trace)
        selection = select(selector(traces), config, store, kept)
        keys = set(selection.keys)
        labels.require_corpus(keys)
        check_labels(labels, selection, config, store)
        batch = _grade(selection, config, store, swept=keys if sweep else ())
    report = calibrated(batch.graded, labels, Answers(Scope(config, store, [])), config)
    rows = calibration.sweep(report, config.settings) if sweep else None
    ending = closing(batch, report.failures, "the measurement is complete, and no threshold was exceeded")
    emit(
        output,
        lambda: [*calibration_blocks(report, rows, batch.warnings), ending],
        lambda: calibration_data(report, rows, batch),
    )
    return int(bool(report.failures))


def _grade(selection: Selection, config: Config, store: Store, swept: Collection[str] = ()) -> Batch:
    start = time.monotonic()
    with progress(len(selection.sources)) as advance:
        graded, spend = grade(selection, config, store, advance, swept)
    return Batch(
        graded, config.settings, spend, [*config.notices, *selection.warnings], round((time.monotonic() - start) * 1000)
    )
