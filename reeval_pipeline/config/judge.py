"""The settings of the judge, and of the providers that serve it."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    PlainValidator,
    PositiveInt,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)

from reeval_pipeline.config.document import Closed, Text
from reeval_pipeline.config.fields import FilePath, OneOrMore, Pattern, Share, VariableName
from reeval_pipeline.config.models import model_name

PANEL_JOINER = " + "
Runs = Annotated[int, Field(ge=1, le=50)]
Gateway = Literal["direct", "vercel", "openrouter"]
Endpoint = Literal["anthropic", "claude-cli", "google", "openai", "typesafe-ai", "vercel", "openrouter"]
ProviderOptions = dict[Endpoint | Literal["gateway", "typesafe"], dict[str, JsonValue]]
DEFAULT_THRESHOLD = 0.8


def _url(value: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", value):
        raise ValueError(f"should be a URL such as http://localhost:11434/v1 (got {value!r})")
    return value


def _one_message(expected: str) -> WrapValidator:
    """For a union: one error that lists the choices, instead of one for each of them."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValueError:
            raise ValueError(f"should be {expected} (got {value!r})") from None

    return WrapValidator(validate)


ModelName = Annotated[str, PlainValidator(model_name)]


class StateOptions(Closed):
    """What a judge is given. The defaults are those of trace evals."""

    task: bool = True
    output: bool = True
    files: bool = True
    diff: Annotated[bool | tuple[Text, ...], _one_message("true, false or a list of patterns")] = True
    transcript: Annotated[bool | Literal["tools", "full"], _one_message("true, false, tools or full")] = True
    turns: Literal["last", "all"] = "all"

    @field_validator("diff", "contents", check_fields=False)
    @classmethod
    def _are_patterns(cls, value: bool | tuple[str, ...]) -> bool | tuple[str, ...]:
        if isinstance(value, tuple) and value:
            file_filter(value)
        return value


class AttemptState(StateOptions):
    """With the two keys that need a workspace, and so apply to live evals alone."""

    contents: tuple[Text, ...] = ()
    checks: Annotated[bool | tuple[str, ...], _one_message("true, false or a list of commands")] = False


def file_filter(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Whether gitignore-style patterns keep a path. A list with only exclusions starts from every file."""
    from pathspec import PathSpec

    lines = ["*"] * all(line.startswith("!") for line in patterns) + list(patterns)
    try:
        return PathSpec.from_lines("gitignore", lines, backend="simple").match_file
    except (ValueError, re.error) as error:
        raise ValueError(f"not a list of gitignore patterns: {error}") from None


class Zones(Closed):
    auto_pass: Share = 0.8
    auto_fail: Share = 0.8


class JudgeSettings(Closed):
    model: ModelName | None = None
    panel: Annotated[tuple[ModelName, ...], Field(max_length=50)] = ()
    gateway: Gateway | None = None
    api: Literal["chat", "decisions"] | None = None
    provider_options: ProviderOptions = {}
    ensemble_runs: Runs = 3
    zones: Zones = Field(default_factory=Zones)
    threshold: Share = DEFAULT_THRESHOLD
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.0
    max_turns: PositiveInt = 5000
    max_concurrent: Annotated[int, Field(ge=1, le=1024)] = 16
    questions_per_call: Annotated[int, Field(ge=1, le=24)] = 8
    prompt_version: Text = "1"
    instructions: Text | None = None
    state: AttemptState = Field(default_factory=AttemptState)
    max_state_chars: Annotated[int, Field(ge=1000)] = 600_000
    tool_output_chars: Annotated[int, Field(ge=100)] = 300
    redact: OneOrMore[Pattern] = ()
    cache: bool = True
    cache_dir: FilePath | None = None

    @model_validator(mode="after")
    def _is_one_judge(self) -> Self:
        if self.model and self.panel:
            raise ValueError("has both a model and a panel; keep one")
        if len(self.panel) == 1 or len(set(self.panel)) < len(self.panel):
            raise ValueError("should have two or more different models in its panel")
        if self.panel and "ensemble_runs" not in self.model_fields_set:
            return self.model_copy(update={"ensemble_runs": len(self.panel)})
        if self.ensemble_runs < len(self.panel):
            raise ValueError(f"has a panel of {len(self.panel)}, so ensemble_runs cannot be {self.ensemble_runs}")
        return self

    @property
    def models(self) -> tuple[str, ...]:
        """Empty if no judge is named."""
        return (self.model,) if self.model else self.panel

    @property
    def name(self) -> str | None:
        return PANEL_JOINER.join(self.models) or None


class EndpointSettings(Closed):
    base_url: Annotated[Text, AfterValidator(_url)] | None = None
    api_key_env: VariableName | None = None
    command: Text | None = None
    timeout_seconds: Annotated[float, Field(gt=0)] = 600
