"""`analyze`, and the questions and insights that end `eval`."""

import re
import sys
from collections.abc import Iterable
from contextlib import closing, redirect_stdout
from dataclasses import replace

import msgspec

from reeval_pipeline.analysis.account import TRACES, analyse, keep
from reeval_pipeline.analysis.attempts import digest_of_attempts
from reeval_pipeline.analysis.calls import Analyst
from reeval_pipeline.analysis.digest import Digest, size
from reeval_pipeline.analysis.insights import mark_seen, write_insights
from reeval_pipeline.analysis.questions import ask_questions, saved_answers
from reeval_pipeline.analysis.recorded import digest_of_traces
from reeval_pipeline.cli.options import AnalysisFlags, ConfigFlags, Format, JudgeFlags, OutputFlags
from reeval_pipeline.cli.output import emit, refuse_ci_formats
from reeval_pipeline.cli.setup import configure, warn
from reeval_pipeline.config.analysis import CHARS_PER_TOKEN
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.judging.budget import Budget
from reeval_pipeline.live.plan import Plan
from reeval_pipeline.live.saved import ID_FORMAT, Invocation, invocation_ids, load_invocation
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.records.runs import Spend
from reeval_pipeline.reports.analysis import analysis_blocks, cost, insight_blocks, question_blocks, worth_printing
from reeval_pipeline.reports.blocks import Block, Lines
from reeval_pipeline.reports.data import Json, exit_data
from reeval_pipeline.reports.live import live_blocks
from reeval_pipeline.stages.stored import Stored
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import plural

Report = tuple[list[Block], Json]


def analyze(flags: AnalysisFlags, source: ConfigFlags, output: OutputFlags) -> int:
    refuse_ci_formats(output)
    if flags.insights and (flags.context or flags.dry_run or flags.vs or flags.eval or flags.scope == TRACES):
        raise UsageError("--insights is about a whole `eval`; it takes no traces, --context, --dry-run, --vs or --eval")
    judge = JudgeFlags(no_cache=flags.no_cache, offline=flags.offline)
    config = configure(source, judge=judge).with_flags({"analysis.model": flags.model})
    if flags.context:
        with closing(Store(config.home)) as store:
            _, digest, _ = _digest(flags, config, store)
        emit(replace(output, format=Format.json), list, lambda: digest.data)
        return 0
    # Standard output is the report's, whatever a fake prints.
    with redirect_stdout(sys.stderr), Store(config.home) as store, Analyst(config, store) as analyst:
        blocks, data = (_insights if flags.insights else _account)(flags, analyst)
    emit(output, lambda: blocks, lambda: data)
    return int(data.get("exitCode", 0))


def _digest(flags: AnalysisFlags, config: Config, store: Store) -> tuple[str, Digest, Stored | None]:
    """With its scope, and the verdicts if it is of those."""
    filters = flags.eval or ()
    if (scope := flags.scope or ("latest" if flags.vs else _newest(store))) != TRACES:
        head, base = _invocation(scope, store), _invocation(flags.vs, store) if flags.vs else None
        return head.id, digest_of_attempts(head, config, store, saved_answers(head, store), base, filters), None
    if flags.vs:
        raise UsageError("--vs names an earlier `eval`; for recorded traces, use `reeval-pipeline compare`")
    verdicts = Stored(config, store)
    for notice in verdicts.notices if verdicts.rows else ():
        # Here --model is the analysis model, so it is no way to see another judge's verdicts.
        warn(notice.partition(", or ")[0])
    return scope, digest_of_traces(verdicts, filters), verdicts


def _account(flags: AnalysisFlags, analyst: Analyst) -> Report:
    scope, digest, verdicts = _digest(flags, analyst.config, analyst.store)
    if flags.dry_run:
        tokens, model = size(digest.data) // CHARS_PER_TOKEN, analyst.writer().name
        line = f"Dry run: a digest of about {plural(tokens, 'token')} would go to {model}, unless its reply is cached."
        return [Lines([line])], {"dryRun": True, "scope": scope, "model": model, "inputTokens": tokens}
    result = analyse(digest, scope, analyst)
    if verdicts and not flags.eval:
        keep(result, verdicts)
    return [*analysis_blocks(result), cost(analyst.spend)], _data(result, analyst.spend, [result.error])


def _insights(flags: AnalysisFlags, analyst: Analyst) -> Report:
    if not analyst.settings.model:
        raise UsageError("insights need analysis.model, or --model; they never use the judge's model")
    found = write_insights(invocation := _invocation(flags.scope or "latest", analyst.store), analyst)
    blocks = [*live_blocks(invocation), *insight_blocks(found, everything=True), cost(analyst.spend)]
    return blocks, _data(found, analyst.spend, found.failed.values())


def check_models(plan: Plan | None, config: Config, store: Store) -> None:
    """Before any agent starts or any call is made. Only the questions' keys must be there."""
    with Analyst(config, store) as analyst:
        if analyst.settings.model:
            analyst.writer()
        analyst.prepare(
            analyst.writer(each.model) for job in (plan.jobs if plan else ()) for each in job.options.questions
        )


def after_eval(invocation: Invocation, plan: Plan, config: Config, store: Store, spend: Spend) -> Report:
    """What `eval` adds to its report. Neither a failed call nor Ctrl-C changes its exit code."""
    blocks, data = list[Block](), Json()
    asked = {job.planned.eval: job.options.questions for job in plan.jobs if job.options.questions}
    budget = Budget(config.settings.judge.max_turns - spend.turns)
    try:
        with redirect_stdout(sys.stderr), Analyst(config, store, budget) as analyst:
            if asked:
                data["questions"] = answered = ask_questions(invocation, asked, analyst)
                blocks += question_blocks(answered)
            if analyst.settings.model and analyst.settings.insights:
                data["insights"] = found = write_insights(invocation, analyst)
                blocks += insight_blocks(found, everything=False)
                mark_seen(worth_printing(found), analyst)
    except (KeyboardInterrupt, UsageError, OSError) as error:
        warn(f"the analysis was cut short: {str(error) or 'it was interrupted'}")
    return ([*blocks, cost(analyst.spend)], data | {"analysisSpend": analyst.spend}) if data else ([], {})


def _data(result: object, spend: Spend, errors: Iterable[str | None]) -> Json:
    return {**msgspec.to_builtins(result), **msgspec.to_builtins(spend), **exit_data([*filter(None, errors)])}


def _newest(store: Store) -> str:
    """The latest `eval`, unless a verdict was stored after it."""
    if not (ids := invocation_ids(store.home)):
        return TRACES
    graded = max(store.shelf(Graded).written_at.values(), default=None)
    return TRACES if graded and f"{graded:{ID_FORMAT}}" >= ids[-1] else ids[-1]


def _invocation(name: str, store: Store) -> Invocation:
    """`latest`, `latest~N`, or the start of an id."""
    ids = invocation_ids(store.home)
    if back := re.fullmatch(r"latest(?:~(\d{1,9}))?", name):
        matches = ids[::-1][int(back[1] or 0) :][:1]
    else:
        matches = [id for id in ids if id.startswith(name)]
    if len(matches) > 1:
        raise UsageError(f"{name} starts the ids of {len(matches):,} invocations; give more of one")
    return load_invocation(store.home, matches[0] if matches else name)
