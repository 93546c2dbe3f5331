"""The two kinds of model: one writes text to a schema, and the other gives the probability of yes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from reeval_pipeline.records.runs import Retry, Usage


@dataclass
class Receipt:
    """What one call took. The model fills it in as it goes, so that a failed call has one too."""

    requests: int = 0
    retries: list[Retry] = field(default_factory=list)
    usage: Usage | None = None
    resolved_model: str | None = None
    temperature_refused: bool = False


class CallError(Exception):
    """A call gave no answer. It becomes an errored run, never a vote."""

    def __init__(self, message: str, *, raw_reply: str | None = None) -> None:
        super().__init__(message)
        self.raw_reply = raw_reply


class TooLong(CallError):
    """The input is beyond the model's context. Asking again cannot help."""


@dataclass(frozen=True)
class Chat:
    """A request to a language model. All but `question` stays the same across calls, so that it can be cached."""

    system: str
    context: str
    question: str
    schema: dict[str, Any]
    temperature: float

    @property
    def chars(self) -> int:
        return len(self.system) + len(self.context) + len(self.question)


class Model(ABC):
    provider: str
    name: str
    """With `provider`, all that tells this model's answers from another's. Never a key or a path of this machine."""
    wording = ""
    """Prompt text that the model adds by itself."""
    deterministic = False
    """One run answers for a whole ensemble."""
    caches_prefixes = False

    def prepare(self) -> None:  # noqa: B027
        """Called before the first call, and never if the cache has every answer. Raises UsageError."""

    def stop(self) -> None:  # noqa: B027
        """Calls that are waiting give up. Those in flight are paid for, so they finish."""

    def close(self) -> None:  # noqa: B027
        """Called when no call is left."""


class LanguageModel(Model):
    @abstractmethod
    def complete(self, chat: Chat, receipt: Receipt) -> str: ...


class DecisionModel(Model):
    @abstractmethod
    def decide(self, state: dict[str, Any], questions: Sequence[str], receipt: Receipt) -> Sequence[float | CallError]:
        """The probability of yes for each question."""
