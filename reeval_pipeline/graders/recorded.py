"""The grader that repeats what a live eval found while its workspace still existed."""

from collections.abc import Iterator

from reeval_pipeline.attempts.window import Window
from reeval_pipeline.errors import EvalError
from reeval_pipeline.graders.base import Grader
from reeval_pipeline.records.live import Result


class Recorded(Grader):
    """Only a saved attempt's plan can name it."""

    kind = "expect"
    windowed = False
    outcome: Result
    message: str = "no reason was recorded"

    def grade(self, window: Window) -> Iterator[str]:
        if self.outcome == "error":
            raise EvalError(self.message)
        if self.outcome == "fail":
            yield self.message
