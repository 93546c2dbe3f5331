"""`calibrate`."""

from reeval_pipeline.cli.grading import grade_batch, print_estimate
from reeval_pipeline.cli.options import ConfigFlags, JudgeFlags, LabelFlags, OutputFlags, TraceFlags
from reeval_pipeline.cli.output import emit, refuse_ci_formats
from reeval_pipeline.cli.setup import configure, selector
from reeval_pipeline.errors import UsageError
from reeval_pipeline.reports.calibration import calibration_blocks
from reeval_pipeline.reports.data import calibration_data
from reeval_pipeline.reports.run import closing
from reeval_pipeline.stages import calibration
from reeval_pipeline.stages.answers import Answers
from reeval_pipeline.stages.chain import check_labels
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.stages.selection import kept_traces, select
from reeval_pipeline.stages.stored import calibrated
from reeval_pipeline.store.store import Store


def calibrate(
    traces: TraceFlags,
    source: ConfigFlags,
    judge: JudgeFlags,
    limits: LabelFlags,
    output: OutputFlags,
    sweep: bool,
    is_dry: bool,
) -> int:
    refuse_ci_formats(output)
    config = configure(source, traces, judge, limits)
    with Store(config.home) as store:
        if not (labels := calibration.load_labels(config, store)):
            raise UsageError(
                "there is no labels file: label some verdicts with `reeval-pipeline review`, write labels.yaml, "
                "or name one with --labels or calibrate.labels"
            )
        # A sample by outcome is weighted by all that it was drawn from, and not by the labelled traces alone.
        kept = kept_traces(store, config, None if labels.are_sampled else labels.by_trace)
        selection = select(selector(traces), config, store, kept)
        keys = set(selection.keys)
        labels.require_corpus(keys)
        check_labels(labels, selection, config, store)
        if is_dry:
            return print_estimate(selection, config, store, output, keys if sweep else ())
        batch = grade_batch(selection, config, store, swept=keys if sweep else ())
    report = calibrated(batch.graded, labels, Answers(Scope(config, store, [])), config)
    rows = calibration.sweep(report, config.settings) if sweep else None
    ending = closing(batch, report.failures, "the measurement is complete, and no threshold was exceeded")
    emit(
        output,
        lambda: [*calibration_blocks(report, rows, batch.warnings), ending],
        lambda: calibration_data(report, rows, batch),
    )
    return int(bool(report.failures))
