"""The settings of the analysis, and the questions that a live eval puts to its model."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, PlainValidator, PositiveInt, ValidationInfo, model_validator

from reeval_pipeline.config.document import Closed, Text
from reeval_pipeline.config.fields import OneOrMore, Texts, absolute
from reeval_pipeline.config.judge import AttemptState, Gateway, ProviderOptions
from reeval_pipeline.config.models import model_name

CHARS_PER_TOKEN = 4


class FakeAnalysis(Closed):
    """Each is a reply, a function that gives one, or `{"error": …}`."""

    output: Any = None
    vote: Any = "tie"
    answer: Any = None
    insights: Any = {}


class InFile(NamedTuple):
    """A fake that a Python file defines, since YAML holds no functions."""

    file: Path
    name: str


Named = str | FakeAnalysis | InFile


def _model(value: Any, info: ValidationInfo) -> Named:
    if isinstance(value, FakeAnalysis):
        return value
    if value == "fake":
        return FakeAnalysis()
    if isinstance(value, dict) and list(value) == ["fake"]:
        return FakeAnalysis.model_validate(value["fake"] or {})
    if not isinstance(value, str):
        raise ValueError(f"should be provider/model, a fake, or FILE.py:NAME (got {value!r})")
    if found := re.fullmatch(r"(.+\.py):(\w+)", value.strip()):
        return InFile(absolute(found[1].replace("\\", "/"), info.context), found[2])
    return model_name(value)


AnalysisModel = Annotated[Any, PlainValidator(_model)]


class AnalysisSettings(Closed):
    model: AnalysisModel = None
    gateway: Gateway | None = None
    provider_options: ProviderOptions = {}
    instructions: Text | None = None
    max_input_tokens: Annotated[int, Field(ge=1000)] = 20_000
    max_concurrent: Annotated[int, Field(ge=1, le=1024)] = 8
    insights: bool = True
    max_tokens: PositiveInt = 250_000

    @property
    def max_chars(self) -> int:
        return self.max_input_tokens * CHARS_PER_TOKEN


class Inquiry(Closed):
    """A question that gates nothing. With `across` it is asked of pairs of attempts, and else of each one."""

    question: Text
    across: OneOrMore[Literal["environment", "harness"]] = ()
    choices: Texts = ()
    model: AnalysisModel = None
    state: AttemptState = Field(default_factory=AttemptState)
    artifacts: bool | Texts = False

    @model_validator(mode="after")
    def _can_be_asked(self) -> Self:
        if self.across and self.choices:
            raise ValueError("has both across and choices, but a pair's answer is a winner; drop one")
        if self.choices and not 1 < len(self.choices) == len(set(self.choices)):
            raise ValueError("should have two or more choices, all different")
        if self.state.contents:
            raise ValueError("cannot have state.contents, since the workspace is gone when it is asked")
        return self

    @property
    def shown(self) -> AttemptState:
        """By default a pair is told apart by its diffs alone, since an agent's wording gives it away."""
        usual = {"files": False, "output": not self.across, "transcript": not self.across}
        return AttemptState().model_copy(update=usual | self.state.model_dump(exclude_unset=True))


Inquiries = OneOrMore[
    Annotated[Inquiry, BeforeValidator(lambda value: {"question": value} if isinstance(value, str) else value)]
]
