"""The values that eval files are written with: harnesses, environments, secrets and fake judges."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from reeval_pipeline.config.document import Model, describe
from reeval_pipeline.config.live import AgentHarness, CommandHarness, Environment, FakeHarness, JudgeOptions, Secret
from reeval_pipeline.errors import UsageError

RECOMMENDED_JUDGE_MODEL = "typesafe-ai/jev-1.14.0"


def validated(model: type[Model], options: dict[str, Any], where: str, folder: Path | None = None) -> Model:
    """`folder` is where relative paths start."""
    try:
        return model.model_validate(options, context=folder)
    except ValidationError as error:
        problems = (describe(problem)[1].removeprefix("the file: ") for problem in error.errors())
        raise UsageError(f"{where}: {'; '.join(problems)}") from None


def require_text(value: object, needs: str) -> None:
    if not (isinstance(value, str) and value.strip()):
        raise UsageError(f"{needs}, as text that is not empty (got {value!r})")


def fake_harness(**options: Any) -> FakeHarness:
    """An agent that does what it is told to here, with no model and no key."""
    return validated(FakeHarness, options, "fake_harness()")


def command_harness(command: str | Sequence[str | Path], **options: Any) -> CommandHarness:
    """Any program as the agent. It gets the prompt on standard input, and in place of an argument `{prompt}`."""
    return validated(CommandHarness, {"command": command, **options}, "command_harness()")


def claude_code(model: str, **options: Any) -> AgentHarness:
    return validated(AgentHarness, {**options, "kind": "claude-code", "model": model}, "claude_code()")


def codex(model: str, **options: Any) -> AgentHarness:
    return validated(AgentHarness, {**options, "kind": "codex", "model": model}, "codex()")


def environment(name: str, **options: Any) -> Environment:
    """What a workspace starts with. Paths start at the folder of the file that calls this."""
    folder = Path(sys._getframe(1).f_code.co_filename).absolute().parent
    return validated(Environment, {"name": name, **options}, f'environment("{name}")', folder)


def secret(variable: str, to: Literal["agent", "checks"] = "agent") -> Secret:
    """The value of one of this machine's variables. With `to="checks"`, set-up and `exec` see it, and no agent."""
    return validated(Secret, {"secret": variable, "to": to}, "secret()")


@dataclass(frozen=True)
class _FakeJudge:
    function: Callable[[dict[str, Any]], float]
    name = "fake"

    def score(self, state: dict[str, Any], question: str) -> float:
        return self.function(state)


def fake_judge(score: float | Callable[[dict[str, Any]], float] = 1) -> object:
    """A judge with no key and no call. `score` is a number, or a function of the state that a judge would get."""
    if callable(score):
        return _FakeJudge(score)
    return validated(JudgeOptions, {"model": "fake" if score == 1 else f"fake/{score}"}, "fake_judge()").model
