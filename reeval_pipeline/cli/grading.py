"""`run` and `calibrate`."""

import time
from collections.abc import Collection

from reeval_pipeline.cli.options import ConfigFlags, JudgeFlags, LabelFlags, OutputFlags, TraceFlags
from reeval_pipeline.cli.output import emit, progress
from reeval_pipeline.cli.setup import configure, selector
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.reports.batch import Batch
from reeval_pipeline.reports.calibration import calibration_blocks
from reeval_pipeline.reports.data import calibration_data, run_data
from reeval_pipeline.reports.run import closing, run_blocks
from reeval_pipeline.stages import calibration
from reeval_pipeline.stages.chain import check_labels, grade
from reeval_pipeline.stages.selection import Selection, gone_traces, select
from reeval_pipeline.store.store import Store


def run(traces: TraceFlags, source: ConfigFlags, judge: JudgeFlags, output: OutputFlags) -> int:
    config = configure(source, traces, judge)
    with Store(config.home) as store:
        batch = _grade(select(selector(traces), config, store), config, store)
    ending = closing(batch, batch.failures, "nothing failed")
    emit(output, lambda: [*run_blocks(batch), ending], lambda: run_data(batch))
    return int(bool(batch.failures))


def calibrate(
    traces: TraceFlags, source: ConfigFlags, judge: JudgeFlags, limits: LabelFlags, output: OutputFlags, sweep: bool
) -> int:
    config = configure(source, traces, judge, limits)
    with Store(config.home) as store:
        if not (labels := calibration.load_labels(config, store)):
            raise UsageError(
                "there is no labels file: write labels.yaml, or name one with --labels or calibrate.labels"
            )
        selection = select(selector(traces), config, store, gone_traces(store, labels.by_trace))
        keys = set(selection.keys)
        labels.require_corpus(keys)
        check_labels(labels, selection, config, store)
        batch = _grade(selection, config, store, swept=keys if sweep else ())
    report = calibration.calibration_report(batch.graded, labels, config.settings)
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
    return Batch(graded, config.settings, spend, selection.warnings, round((time.monotonic() - start) * 1000))
