"""The evals of a saved attempt: each judge call, to be asked again, and each expectation, as it was found."""

from pathlib import Path

from msgspec.structs import replace

from reeval_pipeline.config.fields import absolute
from reeval_pipeline.config.judge import PANEL_JOINER
from reeval_pipeline.config.load import Config
from reeval_pipeline.graders.recorded import Recorded
from reeval_pipeline.judging.consensus import unasserted
from reeval_pipeline.records.evals import Artifact, Eval, Plan
from reeval_pipeline.records.live import Expectation, JudgeCall, Live

KEPT = "a function or an object judged it, and cannot be asked again, so its verdict is kept; --model re-judges it"


def is_kept(call: JudgeCall, config: Config) -> bool:
    return call.chosen_by == "code" and "judge.model" not in config.flags


def plan_of(live: Live, path: str, config: Config) -> Plan:
    # An attempt from someone else's store may not choose where its state is sent, or with which options.
    is_ours = Path(path).resolve().is_relative_to(config.home.resolve())
    own = live.calls if is_ours else [replace(call, options={}) for call in live.calls]
    calls = [_kept(call) if is_kept(call, config) else judged(call, config) for call in own]
    return Plan(artifact_of(live, config, is_ours), (*calls, *map(recorded, live.expectations)))


def artifact_of(live: Live, config: Config, trusted: bool = False) -> Artifact:
    return Artifact(live.eval, "live-eval", str(absolute(live.file, config.base)), trusted=trusted)


def judged(call: JudgeCall, config: Config) -> Eval:
    follows_config = call.chosen_by == "config" and (config.settings.judge.models or PANEL_JOINER in call.model)
    return Eval(
        id=call.id,
        line=call.line,
        assertion=call.question,
        severity="error" if call.expected else "notice",
        model=None if follows_config else call.model,
        runs=call.ensemble_runs,
        threshold=call.threshold,
        negated=call.expected == "fail",
        judge=call.options,
    )


def recorded(found: Expectation) -> Eval:
    options = {"outcome": found.outcome, "message": found.message}
    return Eval(found.id, Recorded.kind, found.line, found.label, options=options)


def _kept(call: JudgeCall) -> Eval:
    options = {"outcome": call.outcome, "message": call.summary}
    skip_reason = None if call.expected or call.score is None else unasserted(call.score)
    return Eval(call.id, Recorded.kind, call.line, call.question, options=options, skip_reason=skip_reason)
