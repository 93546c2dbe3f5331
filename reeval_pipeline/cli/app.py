"""The commands and their help."""

import atexit
import gc
import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from reeval_pipeline.cli.options import (
    AnalysisFlags,
    ConfigFlags,
    Format,
    GateFlags,
    JudgeFlags,
    LabelFlags,
    LabelsFile,
    LiveFlags,
    NoColor,
    OutputFlags,
    RecordFlags,
    StoredFlags,
    TraceFlags,
    report_file,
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
    no_color: NoColor = False,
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
    dry_run: Annotated[bool, Option("--dry-run", help="Check the labels, count the cost, and stop.")] = False,
) -> None:
    """Measure the verdicts against labels."""
    from reeval_pipeline.cli import calibrating

    raise Exit(calibrating.calibrate(traces, config, judge, labels, output, sweep, dry_run))


@app.command()
@with_groups
def compare(
    config: ConfigFlags,
    gates: GateFlags,
    output: OutputFlags,
    before: Annotated[
        str | None, Argument(help="run=N, or any of prompt=, model=, panel=, runs=, temperature=, joined by commas.")
    ] = None,
    after: Annotated[str, Argument(help="The same, or current: the configured judge.")] = "current",
    labels: LabelsFile = None,
) -> None:
    """Set two judges or runs side by side, from the store. Without arguments, list those that it has."""
    from reeval_pipeline.cli import comparing

    raise Exit(comparing.compare(before, after, labels, config, gates, output))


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
def analyze(analysis: AnalysisFlags, config: ConfigFlags, output: OutputFlags) -> None:
    """Have a language model explain the results, citing its evidence."""
    from reeval_pipeline.cli.analysis import analyze

    raise Exit(analyze(analysis, config, output))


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
def report(
    config: ConfigFlags,
    stored: StoredFlags,
    output: Annotated[Path, Option("-o", "--output", callback=report_file, help="The HTML file to write.")] = Path(
        "report.html"
    ),
) -> None:
    """Write the morning report from the stored verdicts."""
    from reeval_pipeline.cli import pages

    pages.report(config, stored, output)


@app.command()
@with_groups
def review(
    config: ConfigFlags,
    stored: StoredFlags,
    sample: Annotated[int, Option(min=0, help="The calibration sample's size, for each eval and outcome.")] = 10,
    port: Annotated[int, Option(min=0, max=65535, help="The port on 127.0.0.1. Default: a free one.")] = 0,
    open_: Annotated[bool, Option("--open", help="Open the page in a browser.")] = False,
) -> None:
    """Review and label the stored verdicts on a local page."""
    from reeval_pipeline.cli import pages

    pages.review(config, stored, sample, port, open_)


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
    from reeval_pipeline.cli import starting

    starting.init(traces or [], model)


@app.command()
@with_groups
def capture(
    config: ConfigFlags,
    project: Annotated[Path | None, Option(help="The project. Default: the hook's working directory.")] = None,
    session_id: Annotated[str | None, Option(help="The session. Default: the hook's.")] = None,
    out: Annotated[
        Path | None, Option("-o", "--out", callback=report_file, help="Where to write the manifest.")
    ] = None,
    format: Annotated[Format, Option("-f", "--format", metavar="FORMAT", help="pretty or json.")] = Format.pretty,
) -> None:
    """Record a session's artifacts, from a hook."""
    from reeval_pipeline.cli import capturing

    capturing.capture(config, project, session_id, out, format)


@app.command()
@with_groups
def query(
    sql: Annotated[str, Argument(help="One SELECT, over the views traces, results, runs and spend.")],
    config: ConfigFlags,
    output: OutputFlags,
) -> None:
    """Read the store with SQL.

    For example: "SELECT eval, outcome, count(*) AS n FROM results GROUP BY ALL", or "DESCRIBE results".
    """
    from reeval_pipeline.cli import upkeep

    upkeep.query(sql, config, output)


@app.command()
@with_groups
def prune(
    config: ConfigFlags,
    output: OutputFlags,
    traces: Annotated[list[str] | None, Argument(help="Files, folders or keys.")] = None,
    older_than: Annotated[str | None, Option(metavar="AGE", help="Only traces unchanged for 90d, 12w…")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would be removed, and stop.")] = False,
    restore: Annotated[bool, Option("--restore", help="Let the named pruned traces be read again.")] = False,
) -> None:
    """Remove traces from the store, by name or age, and compact it. With neither, only compact it."""
    from reeval_pipeline.cli import upkeep

    if not restore:
        upkeep.prune(traces or [], older_than, dry_run, config, output)
    elif traces and not (older_than or dry_run):
        upkeep.restore(traces, config, output)
    else:
        raise UsageError("--restore takes the names of pruned traces, and neither --older-than nor --dry-run")


cache = Typer(no_args_is_help=True, rich_markup_mode=None, help="Export and import the verdict cache.")
app.add_typer(cache, name="cache")


@cache.command("export")
@with_groups
def export_cache(
    file: Annotated[Path, Argument(help="The file to write.")],
    config: ConfigFlags,
    only: Annotated[list[str] | None, Option(metavar="TRACES", help="Only the runs on this file or folder.")] = None,
) -> None:
    """Write the judge's runs to a sorted file that can be committed."""
    from reeval_pipeline.cli import upkeep

    upkeep.export_cache(file, only or [], config)


@cache.command("import")
@with_groups
def import_cache(file: Annotated[Path, Argument(help="An exported cache.")], config: ConfigFlags) -> None:
    """Add an exported file's runs to the store."""
    from reeval_pipeline.cli import upkeep

    upkeep.import_cache(file, config)


def main() -> None:
    # Imports and parsing make many objects and few cycles, so frequent collections, and the last, only cost time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # httpx imports a command line of its own, with rich and pygments, unless it finds that missing.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    try:
        app(prog_name="reeval-pipeline")
    except (UsageError, OSError) as error:
        from reeval_pipeline.reports.blocks import plain

        print("reeval-pipeline:", "\n".join(map(plain, str(error).split("\n"))), file=sys.stderr)
        sys.exit(2)
