"""One call of `c.judge()`: its settings, its state, and its verdict."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from reeval_pipeline.attempts.diff import marker
from reeval_pipeline.attempts.window import Window
from reeval_pipeline.config.judge import DEFAULT_THRESHOLD, AttemptState, file_filter
from reeval_pipeline.config.live import JudgeOptions, given, merged
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError, suggest
from reeval_pipeline.judging.consensus import Consensus
from reeval_pipeline.judging.ensemble import Ensemble
from reeval_pipeline.judging.judge import Judge
from reeval_pipeline.judging.pool import Ask
from reeval_pipeline.judging.prompt import live_question
from reeval_pipeline.judging.state import Evidence, State, build_state, recorded_state
from reeval_pipeline.live.attempt import Attempt, Turn
from reeval_pipeline.live.capture import Capture
from reeval_pipeline.live.factories import RECOMMENDED_JUDGE_MODEL, require_text, validated
from reeval_pipeline.live.judges import PROVIDER_SETTINGS, require_own_keys
from reeval_pipeline.live.plan import configured_judge
from reeval_pipeline.live.workspace import Escape
from reeval_pipeline.records.live import Executed, JudgeCall, Result
from reeval_pipeline.records.runs import Retry, Run
from reeval_pipeline.records.verdicts import Judged

LATEST: Any = object()
"""The default of `on`, since None is a value that can be graded."""
_DEFAULTS = JudgeOptions(
    threshold=DEFAULT_THRESHOLD, ensemble_runs=1, state=AttemptState(transcript=False, turns="last")
)
_PATTERN = re.compile(r"^!|[*?\[]|/$")


@dataclass(frozen=True)
class Verdict:
    """What `c.judge()` gives. A call that failed has the verdict `error`, and no score."""

    verdict: Result
    score: float | None
    threshold: float
    question: str
    model: str
    error: str | None
    reasoning: str | None
    retries: tuple[Retry, ...]
    resolved_model: str | None
    upstream: str | None
    cost_usd: float | None
    call: JudgeCall = field(repr=False)

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def __bool__(self) -> bool:
        """So that `assert verdict` cannot pass on a no."""
        return self.passed


def settings_for(own: JudgeOptions, config: Config) -> tuple[JudgeOptions, JudgeOptions]:
    """All the settings, and those that are the eval's own. `--model` names another judge, so those give way to it."""
    if "judge.model" in config.flags:
        kept = {name: value for name, value in given(own).items() if name not in ("model", *PROVIDER_SETTINGS)}
        own = JudgeOptions().model_copy(update=kept)
    return merged(merged(_DEFAULTS, configured_judge(config)), own), own


def ask(attempt: Attempt, question: str, on: Any, artifacts: Any, options: dict[str, Any]) -> Verdict:
    """Raises UsageError for a mistake in the call. A call that fails is a verdict."""
    shared = attempt.shared
    require_text(question, "c.judge() needs a question")
    per_call = validated(JudgeOptions, options, "c.judge()")
    settings, own = settings_for(merged(attempt.ready.job.options.judge, per_call), shared.config)
    assert settings.state and settings.ensemble_runs and settings.threshold is not None
    if not attempt.turns:
        raise UsageError("c.judge() has no turn to grade yet; call c.send() first")
    names, state = _captures(attempt, artifacts), _state(attempt, settings.state, on)
    if not (judges := shared.judges.judges(settings.model, own)):
        raise UsageError(
            f"c.judge() has no model. Set judge.model in the config, to {RECOMMENDED_JUDGE_MODEL} for one, "
            "or pass a model to the group, the eval or this call"
        )
    require_own_keys(judges, shared.handed_out)
    model = settings.model or shared.config.settings.judge.name
    is_named = isinstance(model, str)
    chosen_by: Literal["config", "eval", "code"] = "config" if own.model is None else "eval" if is_named else "code"
    with attempt.recording:
        attempt.shell.family.require_running()
        call = JudgeCall(
            id=attempt.new_id(question := shared.redact(question)),
            question=question,
            model=str(model) if is_named else judges[0].model.name,
            threshold=settings.threshold,
            ensemble_runs=max(settings.ensemble_runs, len(judges)),
            state_options=shared.redact.within(settings.state.model_dump(mode="json")),
            state=state.parts,
            chosen_by=chosen_by,
            options={name: value for name, value in given(own).items() if name in PROVIDER_SETTINGS},
            artifacts=names,
            dropped=state.dropped,
            line=attempt.line(),
        )
        attempt.calls.append(call)
    _answer(call, judges, attempt)
    attempt.shell.family.require_running()
    return _verdict(call)


def _answer(call: JudgeCall, judges: list[Judge], attempt: Attempt) -> None:
    shared = attempt.shared
    # The folder and the note tell `prune` whose state this is, even if the attempt is never saved.
    attempt.path.with_suffix("").mkdir(exist_ok=True)
    blobs = shared.store.blobs_of(shared.store.source(attempt.path).key)
    state = blobs.put(recorded_state(call, attempt.captures, shared.redact).parts)
    question = shared.store.blobs.put(live_question(shared.redact(call.question)))
    asked = Ensemble.of([Ask(judge, state, question) for judge in judges], call.ensemble_runs)
    try:
        shared.judges.answer(asked)
    except UsageError as error:
        call.error = shared.redact(str(error))
        return
    if len(runs := asked.runs[: call.ensemble_runs]) < call.ensemble_runs:
        call.error = shared.judges.pool.budget.refusal
        return
    call.turns, consensus = sum(len(each.paid) for each in asked.asks), Consensus.of(runs)
    call.judged = Judged(
        asked.key, state, question, runs, len(runs), has_own_count=True, panel=asked.panel, threshold=call.threshold
    )
    call.error = next((run.error for run in runs if run.error), None)
    if not call.error:
        call.score = consensus.mean_score
        call.verdict = "pass" if consensus.outcome_at(call.threshold) == "pass" else "fail"


def _verdict(call: JudgeCall) -> Verdict:
    runs = call.judged.runs if call.judged else ()
    # A model that always gives one answer is asked once, and that run stands for all of its own.
    distinct = list({id(run): run for run in runs}.values())
    costs = [run.cost_usd for run in distinct if run.cost_usd is not None]
    agreeing = (run for run in runs if ((run.score or 0) >= call.threshold) == (call.verdict == "pass"))
    speaker = next(agreeing, Run())
    return Verdict(
        verdict=call.verdict,
        score=call.score,
        threshold=call.threshold,
        question=call.question,
        model="fake" if re.fullmatch(r"fake/\S+", call.model) else call.model,
        error=call.error,
        reasoning=speaker.reasoning,
        retries=tuple(retry for run in distinct for retry in run.retries),
        resolved_model=speaker.resolved_model,
        upstream=speaker.upstream,
        cost_usd=sum(costs) if costs else None,
        call=call,
    )


def _state(attempt: Attempt, options: AttemptState, on: Any) -> State:
    turn, output = attempt.turns[-1], tuple[Any, ...]()
    if isinstance(on, Turn):
        if (turn := on) not in attempt.turns:
            raise UsageError("c.judge(): on is a copy of a turn, or another attempt's; pass what c.send() gave")
    elif on is not LATEST:
        if not options.output:
            raise UsageError("c.judge(): on gives the output, but state.output is false; drop one of them")
        try:
            output = (msgspec.json.decode(msgspec.json.encode(on)),)
        except (TypeError, ValueError) as error:
            raise UsageError(f"c.judge(): on should be a turn or a JSON value: {error}") from None
    so_far = Window.whole(attempt.trace).steps[: turn.window.steps[-1].number]
    evidence = Evidence(turn.changes, _contents(attempt, options), _checks(attempt, options), output)
    clip_chars = attempt.shared.config.settings.judge.tool_output_chars
    return build_state(Window(attempt.trace, so_far), options, attempt.shared.redact, clip_chars, evidence)


def _contents(attempt: Attempt, options: AttemptState) -> dict[str, str | None] | None:
    if not options.contents:
        return None
    workspace, entries = attempt.shell.workspace, [entry.removeprefix("./") for entry in options.contents]
    if outside := [entry for entry in entries if ".." in entry.split("/")]:
        raise UsageError(f"c.judge(): state.contents names {outside[0]}, which is outside the workspace")
    # Brackets are common in the names of routes.
    exact = {entry for entry in entries if not _PATTERN.search(entry) or (workspace.folder / entry).is_file()}
    patterns = [entry for entry in entries if entry not in exact]
    only_excludes = exact and all(pattern.startswith("!") for pattern in patterns)
    matched = filter(file_filter(patterns), attempt.baseline.visible()) if patterns and not only_excludes else ()

    def text(path: str) -> str | None:
        try:
            data = workspace.read(path)
        except Escape:
            return marker("path that leads out of the workspace")
        except OSError as error:
            return marker(f"file that cannot be read: {error.strerror or error}")
        return None if data is None else marker("binary file") if b"\0" in data else data.decode(errors="replace")

    return {path.encode(errors="replace").decode(): text(path) for path in sorted({*exact, *matched})}


def _checks(attempt: Attempt, options: AttemptState) -> list[Executed] | None:
    if isinstance(options.checks, bool):
        return list(attempt.checks) if options.checks else None
    ran = {each.command for each in attempt.checks}
    if missing := [command for command in options.checks if command not in ran]:
        hint = suggest(missing[0], ran)
        raise UsageError(f'c.judge(): state.checks names "{missing[0]}", which this attempt has not run; {hint}')
    return [each for each in attempt.checks if each.command in options.checks]


def _captures(attempt: Attempt, artifacts: Any) -> tuple[str, ...]:
    if isinstance(artifacts, bool):
        return tuple(attempt.captures) if artifacts else ()
    if not (isinstance(artifacts, list | tuple) and all(isinstance(each, Capture | str) for each in artifacts)):
        raise UsageError(f"c.judge(): artifacts should be True, or a list of captures or names (got {artifacts!r})")
    names = tuple(each if isinstance(each, str) else each.name for each in artifacts)
    if missing := [name for name in names if name not in attempt.captures]:
        hint = suggest(missing[0], attempt.captures)
        raise UsageError(f'c.judge(): artifacts names "{missing[0]}", which this attempt has not captured; {hint}')
    return names
