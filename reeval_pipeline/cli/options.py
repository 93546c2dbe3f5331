"""The groups of flags that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def report_file(path: Path | None) -> Path | None:
    if path and path.exists():
        from reeval_pipeline.cli.overwriting import refuse_input

        refuse_input(path)
    return path


LabelsFile = Annotated[Path | None, Option(help="The labels file. Default: labels.yaml beside the config.")]
NoCache = Annotated[bool, Option("--no-cache", help="Neither read nor write the verdict cache.")]
NoColor = Annotated[bool, Option("--no-color", help="Plain output, as NO_COLOR gives.")]


class Format(StrEnum):
    pretty = "pretty"
    json = "json"
    markdown = "markdown"
    github = "github"
    sarif = "sarif"
    junit = "junit"
    human = "human"


@dataclass
class ConfigFlags:
    config: Annotated[
        Path | None, Option("-c", "--config", help="The config file. Default: the nearest reeval-pipeline.yaml.")
    ] = None
    no_config: Annotated[bool, Option("--no-config", help="Ignore any config file.")] = False


@dataclass
class TraceFlags:
    traces: Annotated[
        list[Path] | None,
        Argument(help="Files or folders. Default: the config's traces, else this project's agent history."),
    ] = None
    project: Annotated[Path | None, Option(help="The project whose rules apply, and whose history is read.")] = None
    all_projects: Annotated[bool, Option("--all-projects", help="Read every project's history.")] = False
    newer_than: Annotated[
        str | None, Option("--newer-than", "--since", metavar="AGE", help="Only traces changed within 30m, 12h, 7d…")
    ] = None
    limit: Annotated[int | None, Option(min=1, help="Only this many of the newest traces.")] = None


@dataclass
class JudgeFlags:
    model: Annotated[str | None, Option(metavar="PROVIDER/MODEL", help="The judge, or fake.")] = None
    provider: Annotated[str | None, Option(help="The provider, if --model has no prefix.")] = None
    local: Annotated[bool, Option("--local", help="Judge in this process; --model is a hub id or a folder.")] = False
    runs: Annotated[int | None, Option(min=1, help="Runs in each ensemble.")] = None
    max_turns: Annotated[int | None, Option(min=1, help="The most uncached runs to pay for.")] = None
    max_concurrent: Annotated[int | None, Option(min=1, help="The most calls in flight.")] = None
    deterministic_only: Annotated[bool, Option("--deterministic-only", help="Skip the judged evals.")] = False
    no_cache: NoCache = False
    offline: Annotated[bool, Option("--offline", help="Allow only loopback, local and cached judges.")] = False
    fail_on_review: Annotated[
        bool | None,
        Option(
            "--fail-on-review/--no-fail-on-review",
            "--fail-on-needs-review/--no-fail-on-needs-review",
            help="Whether needs-review makes the exit code 1. Default: it does.",
        ),
    ] = None
    no_execution: Annotated[bool, Option("--no-execution", "--no-commands", help="Skip the command evals.")] = False
    allow_execution: Annotated[
        list[str] | None, Option(metavar="KIND", help="Keep only these of the grants in execution.allow.")
    ] = None
    commands: Annotated[bool, Option("--commands", hidden=True)] = False
    require: Annotated[list[str] | None, Option(metavar="MODULE", help="Load a Python plugin.")] = None
    report_unused_artifacts: Annotated[
        bool, Option("--report-unused-artifacts", help="List the skills and subagents that were offered and not used.")
    ] = False


@dataclass
class RecordFlags:
    history: Annotated[bool, Option("--history", help="Record the outcomes, and compare them with the last.")] = False
    manifest: Annotated[Path | None, Option(help="The session manifest of a single trace.")] = None
    dry_run: Annotated[bool, Option("--dry-run", help="Count the evals, cache hits, turns and tokens, and stop.")] = (
        False
    )


@dataclass
class LabelFlags:
    labels: LabelsFile = None
    max_false_pass: Annotated[int | None, Option(min=0, help="Exit 1 above this many false passes.")] = None
    max_false_fail: Annotated[int | None, Option(min=0, help="Exit 1 above this many false fails.")] = None
    max_review: Annotated[int | None, Option(min=0, help="Exit 1 above this review volume.")] = None
    certify: Annotated[
        float | None, Option(metavar="SHARE", help="Find the loosest zones with at most this share of wrong verdicts.")
    ] = None


@dataclass
class GateFlags:
    max_flips: Annotated[int | None, Option(min=0, help="Exit 1 above this many flipped verdicts.")] = None
    max_broken: Annotated[
        int | None, Option(min=0, help="Exit 1 above this many verdicts that agreed with their label and no longer do.")
    ] = None
    require_better: Annotated[
        bool, Option("--require-better", help="Exit 1 unless the paired test shows an improvement.")
    ] = False


@dataclass
class StoredFlags:
    model: Annotated[
        str | None, Option(metavar="PROVIDER/MODEL", help="Whose verdicts to show. Default: the configured judge's.")
    ] = None
    deterministic_only: Annotated[bool, Option("--deterministic-only", help="Expect no judged evals.")] = False
    labels: LabelsFile = None


@dataclass
class LiveFlags:
    filters: Annotated[
        list[str] | None, Argument(help="Only the evals whose file, name or cell holds one of these.")
    ] = None
    tag: Annotated[list[str] | None, Option(help="Only the evals with this tag, or without !TAG.")] = None
    profile: Annotated[str | None, Option(help="One of live.profiles.")] = None
    runs: Annotated[int | None, Option(min=1, max=10_000, help="Attempts in each cell.")] = None
    concurrency: Annotated[int | None, Option(min=1, help="The most attempts at once.")] = None
    model: Annotated[str | None, Option(metavar="PROVIDER/MODEL", help="The judge of every call, or fake.")] = None
    max_turns: Annotated[int | None, Option(min=1, help="The most uncached runs of the judge to pay for.")] = None
    no_cache: NoCache = False
    offline: Annotated[bool, Option("--offline", help="Allow only loopback and local judges.")] = False
    dry_run: Annotated[bool, Option("--dry-run", help="List the evals and their cells, and stop.")] = False
    no_insights: Annotated[bool, Option("--no-insights", help="Do not end with the analysis model's insights.")] = False


@dataclass
class AnalysisFlags:
    scope: Annotated[
        str | None, Argument(help="traces, or an eval: latest, latest~N or its id. Default: whichever is newer.")
    ] = None
    vs: Annotated[str | None, Option(metavar="INVOCATION", help="An earlier eval to set beside it.")] = None
    eval: Annotated[list[str] | None, Option(metavar="TEXT", help="Only the evals whose name holds this.")] = None
    model: Annotated[str | None, Option(metavar="PROVIDER/MODEL", help="The language model.")] = None
    insights: Annotated[bool, Option("--insights", help="Write an eval's insights, with every remark.")] = False
    context: Annotated[bool, Option("--context", help="Print the digest, and stop. It needs no model.")] = False
    dry_run: Annotated[bool, Option("--dry-run", help="Give the digest's size, and stop.")] = False
    no_cache: Annotated[bool, Option("--no-cache", help="Neither read nor write cached replies.")] = False
    offline: Annotated[bool, Option("--offline", help="Allow only loopback models and cached replies.")] = False


@dataclass
class OutputFlags:
    format: Annotated[
        Format,
        Option(
            "-f",
            "--format",
            metavar="FORMAT",
            help="pretty, json or markdown; for run, materialize and eval also github, sarif or junit.",
        ),
    ] = Format.pretty
    output: Annotated[
        Path | None, Option("-o", "--output", callback=report_file, help="Also write the report to this file.")
    ] = None
    no_color: NoColor = False
    summary: Annotated[
        Path | None, Option(callback=report_file, help="Also append the report to this file, as Markdown.")
    ] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a command take a group as one parameter, while Typer sees each of its flags."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)}
    flags = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def grouped(**given: Any) -> None:
        built = {name: groups[name](**{flag: given.pop(flag) for flag in flags[name]}) for name in groups}
        command(**built, **given)

    flat = [flag for name, each in own.items() for flag in (flags[name].values() if name in groups else [each])]
    grouped.__signature__ = inspect.Signature([flag.replace(kind=flag.KEYWORD_ONLY) for flag in flat])  # type: ignore[attr-defined]
    grouped.__annotations__ = {flag.name: flag.annotation for flag in flat}
    return grouped
