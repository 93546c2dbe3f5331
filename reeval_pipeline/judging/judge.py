"""A judge: a model with the prompt and settings that define its answers."""

import hashlib
import time
from collections.abc import Sequence

import msgspec

from reeval_pipeline.config.judge import JudgeSettings
from reeval_pipeline.judging import prompt
from reeval_pipeline.providers.base import (
    CallError,
    DecisionModel,
    LanguageModel,
    Model,
    ProviderError,
    Receipt,
    TooLong,
)
from reeval_pipeline.providers.size import size_line
from reeval_pipeline.records.evals import Question
from reeval_pipeline.records.runs import JudgeKey, Retry, Run
from reeval_pipeline.redaction import Redactor

CAPTURES = "captures"
"""The key of a state's PNG files, in base64. They are inside the state so that its hash covers them."""

_RAW_REPLY_CHARS = 4000
_SAMPLE = Question("a", "e", ("p",), ("f",), "n", "i")


class Judge:
    def __init__(self, model: Model, settings: JudgeSettings, redact: Redactor) -> None:
        self.model, self._temperature = model, settings.temperature
        self._redact = redact
        self._instructions = settings.instructions and self._redact(settings.instructions)
        # The digest of a sample request: editing the prompt can never replay the old one's answers.
        sample = (
            prompt.chat("", [_SAMPLE], self._instructions, 0, slots=2)
            if isinstance(model, LanguageModel)
            else prompt.standalone(_SAMPLE, self._instructions)
        )
        digest = hashlib.sha256(msgspec.json.encode([sample, model.wording])).hexdigest()[:8]
        self.key = JudgeKey(model.provider, model.name, f"{settings.prompt_version}+{digest}", settings.temperature)

    def ask(self, state: bytes, questions: Sequence[Question], receipt: Receipt, slots: int = 0) -> list[Run]:
        """One call, and a run for each question. A failure is an errored run.

        `slots` is the most questions that any call about this state has.
        """
        start = time.monotonic()
        state, images = _apart(state)
        try:
            answers = self._answers(state, images, questions, receipt, slots)
            runs = [self._errored(each, state, questions) if isinstance(each, CallError) else each for each in answers]
        except CallError as error:
            errored = self._errored(error, state, questions)
            runs = [msgspec.structs.replace(errored) for _ in questions]
        retries = tuple(Retry(self._clean(each.error), each.delay_ms) for each in receipt.retries)
        for run in runs:
            run.reasoning = run.reasoning and self._clean(run.reasoning)
            run.resolved_model, run.upstream = receipt.resolved_model, receipt.upstream
            run.retries, run.temperature_refused = retries, receipt.temperature_refused
            run.duration_ms = round((time.monotonic() - start) * 1000)
        runs[0].usage, runs[0].cost_usd = receipt.usage, receipt.cost_usd
        return runs

    def _answers(
        self, state: bytes, images: Sequence[bytes], questions: Sequence[Question], receipt: Receipt, slots: int
    ) -> Sequence[Run | CallError]:
        model = self.model
        if isinstance(model, LanguageModel):
            chat = prompt.chat(state.decode(), questions, self._instructions, self._temperature, images, slots)
            return prompt.read_answers(model.complete(chat, receipt), questions)
        assert isinstance(model, DecisionModel)
        parts, asked = msgspec.json.decode(state), [prompt.standalone(each, self._instructions) for each in questions]
        scores = (
            model.decide_with_images(parts, images, asked, receipt) if images else model.decide(parts, asked, receipt)
        )
        return [score if isinstance(score, CallError) else prompt.from_score(score) for score in scores]

    def _errored(self, error: CallError, state: bytes, questions: Sequence[Question]) -> Run:
        message = str(error)
        if isinstance(error, ProviderError):
            asked = prompt.chat("", questions, None, 0).question
            message += f"\n{size_line(msgspec.json.decode(state), asked)}"
        raw = None if error.raw_reply is None else self._clean(error.raw_reply)[:_RAW_REPLY_CHARS]
        return Run(error=self._clean(message), permanent=isinstance(error, TooLong), raw_reply=raw)

    def _clean(self, text: str) -> str:
        """Fit to be stored. A model can write half a surrogate pair, which is not UTF-8."""
        return self._redact(text.encode(errors="replace").decode())


def _apart(state: bytes) -> tuple[bytes, list[bytes]]:
    """The state without its captures, and those."""
    if f'"{CAPTURES}"'.encode() not in state:
        return state, []
    parts = msgspec.json.decode(state)
    images = msgspec.convert(parts.pop(CAPTURES, []), list[bytes])
    return msgspec.json.encode(parts), images
