"""A judge for trying things out: it gives one score to every question, with no key and no call."""

from collections.abc import Sequence
from typing import Any

from reeval_pipeline.providers.base import DecisionModel, Receipt


class Fake(DecisionModel):
    provider = "fake"

    def __init__(self, score: float = 1) -> None:
        self._score = float(score)
        self.name = "fake" if score == 1 else f"fake(score={self._score})"

    def decide(self, state: dict[str, Any], questions: Sequence[str], receipt: Receipt) -> list[float]:
        receipt.requests += 1
        return [self._score] * len(questions)

    def decide_with_images(
        self, state: dict[str, Any], images: Sequence[bytes], questions: Sequence[str], receipt: Receipt
    ) -> list[float]:
        return self.decide(state, questions, receipt)
