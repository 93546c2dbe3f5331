"""`materialize` and `ui`."""

import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from reeval_pipeline.cli.grading import print_estimate, with_manifest
from reeval_pipeline.cli.options import ConfigFlags, JudgeFlags, LabelFlags, OutputFlags, RecordFlags, TraceFlags
from reeval_pipeline.cli.output import emit, progress
from reeval_pipeline.cli.setup import configure, selector, warn
from reeval_pipeline.config.load import CONFIG_VARIABLE
from reeval_pipeline.defs.internals import open_instance
from reeval_pipeline.defs.launch import dagster_home, run_assets, selected_assets
from reeval_pipeline.defs.partitions import NAME, register
from reeval_pipeline.defs.resources import Watcher
from reeval_pipeline.defs.results import Results
from reeval_pipeline.errors import UsageError
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.records.runs import Spend
from reeval_pipeline.reports.batch import Batch
from reeval_pipeline.reports.blocks import Block, Lines
from reeval_pipeline.reports.calibration import calibration_blocks
from reeval_pipeline.reports.data import Json, calibration_data, exit_data, run_data
from reeval_pipeline.reports.run import closing, run_blocks
from reeval_pipeline.stages import calibration
from reeval_pipeline.stages.answers import settled
from reeval_pipeline.stages.chain import check_labels
from reeval_pipeline.stages.history import record_history
from reeval_pipeline.stages.selection import Selector, select_with_stored
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import plural

if TYPE_CHECKING:
    from reeval_pipeline.analysis.account import Analysis


class _Collector(Watcher):
    def __init__(self, advance: Callable[[object], None]) -> None:
        self.advance, self.spend = advance, Spend()
        self.by_key: dict[str, Graded] = {}
        self.blocks, self.data, self.warnings = list[Block](), Json(), list[str]()

    def graded(self, graded: Graded) -> None:
        self.by_key[graded.key] = graded
        self.advance(graded)

    def spent(self, spend: Spend) -> None:
        self.spend.add(spend.turns, spend.requests, spend.usage, spend.cost_usd)

    def analysed(self, result: "Analysis | None", error: str | None) -> None:
        from reeval_pipeline.reports.analysis import analysis_blocks

        if result and not error:
            self.blocks, self.data = analysis_blocks(result), {"analysis": result}
        else:
            self.warnings.append(f"the analysis failed: {error}")


def materialize(
    traces: TraceFlags,
    source: ConfigFlags,
    judge: JudgeFlags,
    limits: LabelFlags,
    record: RecordFlags,
    output: OutputFlags,
    select: Sequence[str],
    report_only: bool,
) -> int:
    start, config = time.monotonic(), configure(source, traces, judge, limits)
    names = selected_assets(select, config)
    measures, sweeps = "calibration_report" in names or "sweep" in names, "sweep" in names
    with Store(config.home) as store, open_instance(dagster_home(store)) as instance:
        if "analysis" in names:
            from reeval_pipeline.cli.analysis import check_models

            check_models(None, config, store)
        labels = calibration.load_labels(config, store)
        if not labels and any(limit is not None for limit in config.settings.calibrate.limits.values()):
            raise UsageError("a calibration threshold is set, but there is no labels file; name one with --labels")
        selection = select_with_stored(selector(traces), config, store)
        keys, config = selection.keys, with_manifest(config, record, selection)
        if record.dry_run:
            config = config.with_flags({"deterministic_only": "verdicts" not in names or None})
            return print_estimate(selection, config, store, output, swept=labels.by_trace if labels else ())
        if labels:
            labels.require_corpus({*keys, *instance.get_dynamic_partitions(NAME)})
            if "attempts" in names:
                check_labels(labels, selection, config, store)
        register(selection.sources, store, instance)
        results = Results(config, store, instance)
        with progress(len(keys)) as advance:
            run_assets(names, keys, results, collector := _Collector(advance))
        if "verdicts" in names:
            graded = [collector.by_key[key] for key in keys]
        else:
            graded = calibration.rescored(store.shelf(Graded, keys), config.settings) if measures else []
        report = results.calibration if measures else None
        graded, unsettled = settled(graded, config, store)
        history = record_history(graded, store) if record.history else None
    duration = round((time.monotonic() - start) * 1000)
    notices = [*config.notices, *selection.warnings, *unsettled, *collector.warnings]
    batch = Batch(graded, config.settings, collector.spend, notices, duration, report_only, history)
    rows = calibration.sweep(report, config.settings) if report and sweeps else None
    reports_verdicts = measures or "verdicts" in names
    failures = (batch.failures if reports_verdicts else []) + (report.failures if report else [])

    def blocks() -> list[Block]:
        return [
            *(run_blocks(batch) if reports_verdicts else []),
            *(calibration_blocks(report, rows) if report else []),
            *collector.blocks,
            *([] if reports_verdicts else map(Lines, filter(None, [collector.warnings]))),
            Lines([f"Materialised {', '.join(names)} for {plural(len(keys), 'trace')}."]),
            closing(batch, failures, "the run is complete" if report_only else "nothing failed"),
        ]

    def data() -> Json:
        measured = {"calibration": calibration_data(report, rows, batch)} if report else {}
        return run_data(batch) | exit_data(failures) | {"assets": names} | measured | collector.data

    emit(output, blocks, data, (batch, failures))
    return int(bool(failures))


def ui(source: ConfigFlags, port: int) -> None:
    config = configure(source)
    with Store(config.home) as store, open_instance(home := dagster_home(store)) as instance:
        try:
            register(select_with_stored(Selector(), config, store).sources, store, instance)
        except UsageError as error:
            warn(f"no partitions were added: {error}")
    environment = os.environ | {
        CONFIG_VARIABLE: str(config.file or os.devnull),
        "REEVAL_PIPELINE_HOME": str(config.home),
        "DAGSTER_HOME": str(home),
        "DAGSTER_DISABLE_TELEMETRY": "1",
    }
    arguments = ["dev", "-m", "reeval_pipeline.defs.definitions", "--host", "127.0.0.1", "--port", str(port)]
    # A script's background job ignores SIGINT, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, [sys.executable, "-m", "dagster", *arguments], environment)
