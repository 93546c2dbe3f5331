"""Where reports and progress go. Standard output holds the report and nothing else."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from reeval_pipeline.cli.options import Format, OutputFlags
from reeval_pipeline.errors import UsageError
from reeval_pipeline.reports.batch import Batch
from reeval_pipeline.reports.blocks import Block, markdown, pretty
from reeval_pipeline.reports.data import dumps

_FOR_CI = (Format.github, Format.sarif, Format.junit)


def refuse_ci_formats(flags: OutputFlags) -> None:
    if flags.format in _FOR_CI:
        raise UsageError(f"--format {flags.format} reports findings, and belongs to run; use pretty, json or markdown")


def emit(
    flags: OutputFlags,
    blocks: Callable[[], Sequence[Block]],
    data: Callable[[], object],
    findings: tuple[Batch, Sequence[str]] | None = None,
) -> None:
    """`findings` is the run and its reasons to exit 1, from a command that has the CI formats."""
    if not findings:
        refuse_ci_formats(flags)
    if flags.format in (Format.pretty, Format.human):
        report = blocks()
        colour = sys.stdout.isatty() and not (flags.no_color or os.environ.get("NO_COLOR"))
        saved = pretty(report)
        printed = pretty(report, colour=True) if colour else saved
    elif findings and flags.format in _FOR_CI:
        from reeval_pipeline.reports import ci

        writers = {Format.github: ci.github, Format.sarif: ci.sarif, Format.junit: ci.junit}
        summary = f"\n{markdown(blocks())}" if flags.format is Format.github else ""
        printed = saved = writers[flags.format](*findings) + summary
    else:
        printed = saved = dumps(data()) if flags.format is Format.json else markdown(blocks())
    sys.stdout.buffer.write(printed.encode(errors="replace"))
    sys.stdout.flush()
    if flags.output:
        _save(flags.output, saved, "wb")
    if flags.summary:
        _save(flags.summary, markdown(blocks()), "ab")


def _save(path: Path, report: str, mode: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(report.encode(errors="replace"))
    except OSError as error:
        raise UsageError(f"cannot write the report to {path}: {error.strerror}") from None


@contextmanager
def progress(total: int) -> Iterator[Callable[[object], None]]:
    """Gives a function to call for each finished trace."""

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        print("Stopping once the calls in flight are stored. Press Ctrl-C again to drop them.", file=sys.stderr)
        raise KeyboardInterrupt

    usual = signal.signal(signal.SIGINT, interrupt)
    try:
        with _bar(total) as advance:
            yield advance
    finally:
        signal.signal(signal.SIGINT, usual)


@contextmanager
def _bar(total: int) -> Iterator[Callable[[object], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Grading traces", total=total)
        yield lambda _: bar.advance(task)
