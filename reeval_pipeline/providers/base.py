"""The two kinds of model: one writes text to a schema, and the other gives the probability of yes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any

from reeval_pipeline.records.runs import Retry, Usage


@dataclass
class Receipt:
    """What one call took. The model fills it in as it goes, so that a failed call has one too."""

    requests: int = 0
    retries: list[Retry] = field(default_factory=list)
    usage: Usage | None = None
    cost_usd: float | None = None
    resolved_model: str | None = None
    upstream: str | None = None
    temperature_refused: bool = False

    def charge(self, usage: Usage | None, cost_usd: float | None) -> None:
        """Adds up, since a reply that was thrown away is paid for too."""
        if usage:
            self.usage = self.usage + usage if self.usage else usage
        if cost_usd is not None and 0 <= cost_usd < inf:
            self.cost_usd = (self.cost_usd or 0) + cost_usd


class CallError(Exception):
    """A call gave no answer. It becomes an errored run, never a vote."""

    def __init__(self, message: str, *, raw_reply: str | None = None) -> None:
        super().__init__(message)
        self.raw_reply = raw_reply


class ProviderError(CallError):
    """The provider turned the request down, in words of its own."""


class TooLong(ProviderError):
    """The input is beyond the model's context. Asking again cannot help."""


@dataclass(frozen=True)
class Chat:
    """A request to a language model. All but `question` stays the same across calls, so that it can be cached."""

    system: str
    context: str
    question: str
    schema: dict[str, Any]
    temperature: float
    images: Sequence[bytes] = ()
    """PNG files, which belong between the context and the question."""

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
    access = "which needs no key"
    """How the model is reached, for people. Known once it is prepared."""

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

    def decide_with_images(
        self, state: dict[str, Any], images: Sequence[bytes], questions: Sequence[str], receipt: Receipt
    ) -> Sequence[float | CallError]:
        raise CallError(f"{self.provider}/{self.name} takes no images; leave the captures out, or name another judge")
