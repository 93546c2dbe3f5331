"""A judge: a model with the prompt and settings that define its answers."""

import hashlib
import time
from collections.abc import Sequence

import msgspec

from reeval_pipeline.config.judge import JudgeSettings
from reeval_pipeline.judging import prompt
from reeval_pipeline.judging.state import size_line
from reeval_pipeline.providers.base import CallError, DecisionModel, LanguageModel, Model, Receipt, TooLong
from reeval_pipeline.records.evals import Question
from reeval_pipeline.records.runs import JudgeKey, Run
from reeval_pipeline.redaction import Redactor

_RAW_REPLY_CHARS = 4000
_SAMPLE = Question("a", "e", ("p",), ("f",), "n", "i")


class Judge:
    def __init__(self, model: Model, settings: JudgeSettings) -> None:
        self.model, self._temperature = model, settings.temperature
        self._redact = Redactor(settings.redact)
        self._instructions = settings.instructions and self._redact(settings.instructions)
        # The digest of a sample request: editing the prompt can never replay the old one's answers.
        sample = (
            prompt.chat("", [_SAMPLE], self._instructions, 0)
            if isinstance(model, LanguageModel)
            else prompt.standalone(_SAMPLE, self._instructions)
        )
        digest = hashlib.sha256(msgspec.json.encode([sample, model.wording])).hexdigest()[:8]
        self.key = JudgeKey(model.provider, model.name, f"{settings.prompt_version}+{digest}", settings.temperature)

    def ask(self, state: bytes, questions: Sequence[Question], receipt: Receipt) -> list[Run]:
        """One call, and a run for each question. A failure is an errored run."""
        start = time.monotonic()
        try:
            answers = self._answers(state, questions, receipt)
        except CallError as error:
            answers = [error] * len(questions)
        runs = [self._errored(answer, state) if isinstance(answer, CallError) else answer for answer in answers]
        for run in runs:
            run.reasoning = run.reasoning and self._redact(run.reasoning)
            run.resolved_model, run.temperature_refused = receipt.resolved_model, receipt.temperature_refused
            run.retries = tuple(
                msgspec.structs.replace(each, error=self._redact(each.error)) for each in receipt.retries
            )
            run.duration_ms = round((time.monotonic() - start) * 1000)
        runs[0].usage = receipt.usage
        return runs

    def _answers(self, state: bytes, questions: Sequence[Question], receipt: Receipt) -> Sequence[Run | CallError]:
        if isinstance(self.model, LanguageModel):
            chat = prompt.chat(state.decode(), questions, self._instructions, self._temperature)
            return prompt.read_answers(self.model.complete(chat, receipt), len(questions))
        assert isinstance(self.model, DecisionModel)
        asked = [prompt.standalone(question, self._instructions) for question in questions]
        scores = self.model.decide(msgspec.json.decode(state), asked, receipt)
        return [score if isinstance(score, CallError) else prompt.from_score(score) for score in scores]

    def _errored(self, error: CallError, state: bytes) -> Run:
        too_long = isinstance(error, TooLong)
        message = f"{error}\n{size_line(msgspec.json.decode(state))}" if too_long else str(error)
        raw = None if error.raw_reply is None else self._redact(error.raw_reply)[:_RAW_REPLY_CHARS]
        return Run(error=self._redact(message), permanent=too_long, raw_reply=raw)
