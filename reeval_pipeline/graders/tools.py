"""Graders of the agent's tool calls."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import NonNegativeInt, model_validator

from reeval_pipeline.attempts.window import Window
from reeval_pipeline.config.document import Text
from reeval_pipeline.graders.base import Grader
from reeval_pipeline.text import plural


class ToolUsage(Grader):
    """Passes when the number of calls to a tool is within the bounds."""

    tool: Text
    expect: Literal["used", "not-used"] = "used"
    min: NonNegativeInt | None = None
    max: NonNegativeInt | None = None
    include_sidechains: bool = False

    @property
    def bounds(self) -> tuple[int, float]:
        if self.expect == "not-used":
            return self.min or 0, 0
        return 1 if self.min is None else self.min, float("inf") if self.max is None else self.max

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.bounds[0] > self.bounds[1]:
            raise ValueError("no number of calls meets expect, min and max together; correct one of them")
        return self

    def grade(self, window: Window) -> Iterator[str]:
        count = sum(
            call.name == self.tool and (self.include_sidechains or call.agent in window.threads)
            for call in window.tool_calls
        )
        least, most = self.bounds
        if not least <= count <= most:
            wanted = f"at least {least}" if count < least else f"at most {most}" if most else "none"
            yield f"{plural(count, 'call')} to {self.tool}; expected {wanted}"
