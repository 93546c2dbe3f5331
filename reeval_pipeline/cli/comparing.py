"""`compare`."""

from pathlib import Path

from reeval_pipeline.calibration.comparison import compare as compared
from reeval_pipeline.cli.options import ConfigFlags, GateFlags, LabelFlags, OutputFlags
from reeval_pipeline.cli.output import emit, refuse_ci_formats
from reeval_pipeline.cli.setup import configure
from reeval_pipeline.errors import UsageError
from reeval_pipeline.judging.replay import stored_judges
from reeval_pipeline.records.rows import StoredTrace
from reeval_pipeline.reports.comparison import choices_blocks, choices_data, comparison_blocks, comparison_data
from reeval_pipeline.stages.calibration import load_labels
from reeval_pipeline.stages.comparing import Gates, side
from reeval_pipeline.stages.runs import numbered_runs
from reeval_pipeline.store.store import Store


def compare(
    before: str | None, after: str, labels_file: Path | None, source: ConfigFlags, flags: GateFlags, output: OutputFlags
) -> int:
    refuse_ci_formats(output)
    config, gates = configure(source, labels=LabelFlags(labels_file)), Gates(**vars(flags))
    with Store(config.home) as store:
        if before is None:
            if gates != Gates():
                raise UsageError("a gate needs a side to compare with; without arguments, compare lists them")
            stored = stored_judges(store), numbered_runs(store)
            emit(output, lambda: choices_blocks(*stored), lambda: choices_data(*stored))
            return 0
        if not (labels := load_labels(config, store)) and gates.need_labels:
            raise UsageError("this gate needs labels: write labels.yaml, or name a file with --labels")
        first, second = side(before, config, store), side(after, config, store)
        if first.name == second.name:
            raise UsageError(f"both sides are {first.name}; without arguments, compare lists what is stored")
        paths = {trace.key: trace.path for trace in store.shelf(StoredTrace)}
    failures = gates.failures(found := compared(first, second, labels))
    emit(output, lambda: comparison_blocks(found, paths, failures), lambda: comparison_data(found, paths, failures))
    return int(bool(failures))
