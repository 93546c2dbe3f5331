"""The commands and their help."""

import atexit
import gc
import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from reeval_pipeline.cli.options import (
    ConfigFlags,
    Format,
    JudgeFlags,
    LabelFlags,
    LiveFlags,
    OutputFlags,
    RecordFlags,
    TraceFlags,
    with_groups,
)
from reeval_pipeline.errors import UsageError

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("reeval-pipeline"))
        raise Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
    no_color: Annotated[bool, Option("--no-color", help="Plain output, as NO_COLOR gives.")] = False,
) -> None:
    """Grade coding agents' traces with checks and model judges, and measure the judge against labels.

    Exit codes: 0; 1 for a failed or incomplete run; 2 for a mistake in the flags, the files or the set-up.
    """
    if no_color:
        os.environ["NO_COLOR"] = "1"


@app.command()
@with_groups
def run(traces: TraceFlags, config: ConfigFlags, judge: JudgeFlags, record: RecordFlags, output: OutputFlags) -> None:
    """Grade traces against their evals."""
    from reeval_pipeline.cli import grading

    raise Exit(grading.run(traces, config, judge, record, output))


@app.command()
@with_groups
def calibrate(
    traces: TraceFlags,
    config: ConfigFlags,
    judge: JudgeFlags,
    labels: LabelFlags,
    output: OutputFlags,
    sweep: Annotated[bool, Option("--sweep", help="Also score the runs at every setting of the grid.")] = False,
) -> None:
    """Measure the verdicts against labels."""
    from reeval_pipeline.cli import grading

    raise Exit(grading.calibrate(traces, config, judge, labels, output, sweep))


@app.command()
@with_groups
def materialize(
    traces: TraceFlags,
    config: ConfigFlags,
    judge: JudgeFlags,
    labels: LabelFlags,
    record: RecordFlags,
    output: OutputFlags,
    select: Annotated[
        list[str] | None,
        Option(metavar="ASSETS", help="Only these assets, such as sweep, traces,attempts or verdicts+."),
    ] = None,
    report_only: Annotated[bool, Option("--report-only", help="Do not exit 1 for failed or review verdicts.")] = False,
    sweep: Annotated[bool, Option("--sweep", hidden=True)] = False,
) -> None:
    """Materialise the six assets through Dagster."""
    from reeval_pipeline.cli import orchestrating

    raise Exit(orchestrating.materialize(traces, config, judge, labels, record, output, select or [], report_only))


@app.command("eval")
@with_groups
def eval_(live: LiveFlags, config: ConfigFlags, output: OutputFlags) -> None:
    """Run live evals against an agent, and save the attempts."""
    from reeval_pipeline.cli.live import evaluate

    raise Exit(evaluate(live, config, output))


@app.command()
@with_groups
def ui(
    config: ConfigFlags, port: Annotated[int, Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 3000
) -> None:
    """Start the Dagster UI and daemon."""
    from reeval_pipeline.cli import orchestrating

    orchestrating.ui(config, port)


@app.command()
@with_groups
def show(trace: Annotated[Path, Argument(help="A trace file.")], config: ConfigFlags, output: OutputFlags) -> None:
    """Show one trace as it was read."""
    from reeval_pipeline.cli import browsing

    browsing.show(trace, config, output)


@app.command("list")
@with_groups
def list_(traces: TraceFlags, config: ConfigFlags, output: OutputFlags) -> None:
    """List the traces that would be selected."""
    from reeval_pipeline.cli import browsing

    browsing.list_traces(traces, config, output)


@app.command()
@with_groups
def doctor(config: ConfigFlags, judge: JudgeFlags) -> None:
    """Check the set-up, without calling a model."""
    from reeval_pipeline.cli.doctor import doctor

    raise Exit(doctor(config, judge))


@app.command()
def init(
    traces: Annotated[list[Path] | None, Argument(help="Files or folders. Default: this project's history.")] = None,
    model: Annotated[str | None, Option(metavar="PROVIDER/MODEL", help="The judge.")] = None,
) -> None:
    """Write a first config."""
    from reeval_pipeline.cli import project

    project.init(traces or [], model)


@app.command()
@with_groups
def capture(
    config: ConfigFlags,
    project: Annotated[Path | None, Option(help="The project. Default: the hook's working directory.")] = None,
    session_id: Annotated[str | None, Option(help="The session. Default: the hook's.")] = None,
    out: Annotated[Path | None, Option("-o", "--out", help="Where to write the manifest.")] = None,
    format: Annotated[Format, Option("-f", "--format", metavar="FORMAT", help="pretty or json.")] = Format.pretty,
) -> None:
    """Record a session's artifacts, from a hook."""
    from reeval_pipeline.cli import project as commands

    commands.capture(config, project, session_id, out, format)


def main() -> None:
    # Imports and parsing make many objects and few cycles, so frequent collections, and the last, only cost time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # httpx imports a command line of its own, with rich and pygments, unless it finds that missing.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    try:
        app(prog_name="reeval-pipeline")
    except (UsageError, OSError) as error:
        print(f"reeval-pipeline: {error}", file=sys.stderr)
        sys.exit(2)
