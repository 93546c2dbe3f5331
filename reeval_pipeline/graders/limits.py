"""Graders of how much a session took."""

from collections.abc import Iterator
from typing import Self

from pydantic import NonNegativeFloat, NonNegativeInt, model_validator

from reeval_pipeline.attempts.window import Window
from reeval_pipeline.errors import Skip
from reeval_pipeline.graders.base import Grader, require
from reeval_pipeline.text import plural


class TurnCount(Grader):
    """Passes when the window's number of prompts is within the bounds."""

    kind = "turn-count"
    min: NonNegativeInt | None = None
    max: NonNegativeInt | None = None

    @model_validator(mode="after")
    def _has_bounds(self) -> Self:
        if (self.min, self.max) == (None, None) or (self.max is not None and (self.min or 0) > self.max):
            raise ValueError("give min, max or both, with min at most max")
        return self

    def grade(self, window: Window) -> Iterator[str]:
        require(window, "prompts")
        count = len(window.prompts)
        if count < (self.min or 0):
            yield f"{plural(count, 'turn')}; expected at least {self.min}"
        if self.max is not None and count > self.max:
            yield f"{plural(count, 'turn')}; expected at most {self.max}"


class Cost(Grader):
    """Passes when the session's dollars and its main thread's tokens are within the limits."""

    kind = "cost"
    windowed = False
    max_usd: NonNegativeFloat | None = None
    max_tokens: NonNegativeFloat | None = None

    @model_validator(mode="after")
    def _has_limit(self) -> Self:
        if (self.max_usd, self.max_tokens) == (None, None):
            raise ValueError("give maxUsd, maxTokens or both")
        return self

    def grade(self, window: Window) -> list[str]:
        usage = window.trace.usage
        tokens = usage.input_tokens + usage.output_tokens if usage else None
        findings, unknown = [], []
        for unit, limit, spent in (
            ("dollars", self.max_usd, window.trace.cost_usd),
            ("tokens", self.max_tokens, tokens),
        ):
            if limit is not None and spent is None:
                unknown.append(unit)
            elif limit is not None and spent is not None and spent > limit:
                findings.append(f"{spent:,.10g} {unit}; expected at most {limit:,.10g}")
        if unknown and not findings:
            raise Skip(f"this {window.trace.format} trace does not record its {' or '.join(unknown)}")
        return findings
