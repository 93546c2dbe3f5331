"""Where reports and progress go. Standard output holds the report and nothing else."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from reeval_pipeline.cli.options import Format, OutputFlags
from reeval_pipeline.errors import UsageError
from reeval_pipeline.reports.blocks import Block, markdown, pretty
from reeval_pipeline.reports.data import dumps


def emit(flags: OutputFlags, blocks: Callable[[], Sequence[Block]], data: Callable[[], object]) -> None:
    if flags.format is Format.pretty:
        report = blocks()
        colour = sys.stdout.isatty() and not (flags.no_color or os.environ.get("NO_COLOR"))
        saved = pretty(report)
        printed = pretty(report, colour=True) if colour else saved
    else:
        printed = saved = dumps(data()) if flags.format is Format.json else markdown(blocks())
    sys.stdout.buffer.write(printed.encode(errors="replace"))
    sys.stdout.flush()
    if flags.output:
        try:
            flags.output.parent.mkdir(parents=True, exist_ok=True)
            flags.output.write_bytes(saved.encode(errors="replace"))
        except OSError as error:
            raise UsageError(f"cannot write the report to {flags.output}: {error.strerror}") from None


@contextmanager
def progress(total: int) -> Iterator[Callable[[object], None]]:
    """Gives a function to call for each finished trace. The bar shows only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Grading traces", total=total)
        yield lambda _: bar.advance(task)
