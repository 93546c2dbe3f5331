"""Which judge an eval goes to, and with how many runs."""

from collections.abc import Container

from reeval_pipeline.config.load import Config
from reeval_pipeline.config.models import chosen_model
from reeval_pipeline.errors import EvalError, UsageError
from reeval_pipeline.graders.registry import Check
from reeval_pipeline.judging.judge import Judge
from reeval_pipeline.judging.pool import Ask, JudgePool
from reeval_pipeline.providers.base import LanguageModel
from reeval_pipeline.records.rows import JudgeInputs


def judges_for(check: Check, config: Config, pool: JudgePool) -> list[Judge]:
    """A flag beats the eval, and the eval beats the config. Raises EvalError if the eval's own choice is unusable."""
    declared, configured = check.declared, next(iter(config.settings.judge.models), None)
    if config.flags & {"judge.model", "judge.panel"} or not (declared.provider or declared.model or declared.judge):
        return pool.judges()
    usual = configured.partition("/")[0] if configured else config.settings.provider
    is_bare = declared.model and "/" not in declared.model and declared.model != "fake"
    try:
        model = chosen_model(configured, declared.provider or (usual if is_bare else None), declared.model)
        # Someone else's skill must not send traces to a provider that the user never named.
        if not model or (not check.artifact.trusted and model.partition("/")[0] != usual):
            return pool.judges()
        return (
            [pool.judge(model, declared.judge)] if declared.provider or declared.model else pool.judges(declared.judge)
        )
    except UsageError as error:
        raise EvalError(str(error)) from None


def own_runs(check: Check, config: Config, judges: int) -> int | None:
    """The eval's own count, raised so that every judge of a panel votes."""
    runs = None if "judge.ensemble_runs" in config.flags else check.declared.runs
    return runs and max(runs, judges)


def is_held(check: Check, ask: Ask, inputs: JudgeInputs, config: Config) -> bool:
    """Whether the state is too long to be sent as it is. `c.judge()` sent its own whole, and that answer is cached."""
    is_live_call = check.declared.threshold is not None
    return not is_live_call and inputs.states[ask.trace_hash].chars > config.settings.judge.max_state_chars


def is_read_in_parts(ask: Ask, held: Container[Ask]) -> bool:
    """When the state is held, or the provider refused its length. A decision model cannot: it gives no evidence."""
    is_long = ask in held or any(run.permanent for run in ask.have.values())
    return is_long and isinstance(ask.judge.model, LanguageModel)
