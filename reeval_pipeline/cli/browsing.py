"""`show` and `list`."""

from pathlib import Path

from reeval_pipeline.cli.options import ConfigFlags, OutputFlags, TraceFlags
from reeval_pipeline.cli.output import emit
from reeval_pipeline.cli.setup import configure, selector
from reeval_pipeline.config.fields import absolute
from reeval_pipeline.errors import TraceError, UsageError
from reeval_pipeline.providers.keys import redactor_for
from reeval_pipeline.reports.trace import listing_blocks, listing_data, trace_blocks, trace_data
from reeval_pipeline.traces.files import file_of
from reeval_pipeline.traces.formats import read_trace


def show(named: Path, source: ConfigFlags, output: OutputFlags) -> None:
    config, path = configure(source), absolute(named)
    redact, clip = redactor_for(config), config.settings.judge.tool_output_chars
    if not file_of(path).is_file():
        raise UsageError(f"{named}: {'this is a folder; list shows its traces' if path.is_dir() else 'no such file'}")
    try:
        trace = read_trace(path)
    except TraceError as error:
        raise UsageError(f"{named}: {error}") from None
    emit(output, lambda: trace_blocks(path, trace, redact, clip), lambda: trace_data(path, trace, redact))


def list_traces(traces: TraceFlags, source: ConfigFlags, output: OutputFlags) -> None:
    config = configure(source, traces)
    found, redact = selector(traces).find(config), redactor_for(config)
    listed = [listing_data(path, redact) for path in dict.fromkeys(found.paths)]
    emit(output, lambda: listing_blocks(listed, found.warnings), lambda: {"traces": listed, "warnings": found.warnings})
