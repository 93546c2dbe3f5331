"""One sample of a judge, and what samples cost."""

import operator
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

Vote = Literal["pass", "fail", "partial", "not-applicable"]


class Camel(Struct, rename="camel", omit_defaults=True):
    """A record that appears in JSON output. Fields at their default are left out."""


class Usage(Camel, gc=False):
    input_tokens: int
    """Cached tokens included."""
    output_tokens: int
    cached_tokens: int = 0
    """Read from the provider's prompt cache."""
    cache_write_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, astuple(self), astuple(other)))


class Spend(Struct, rename="camel"):
    """What one invocation paid for."""

    turns: int = 0
    requests: int = 0
    """Retries included."""
    usage: Usage | None = None
    cost_usd: float | None = None
    """Of the requests whose provider stated a cost."""

    def add(self, turns: int, requests: int, usage: Usage | None, cost_usd: float | None = None) -> None:
        self.turns += turns
        self.requests += requests
        if usage:
            self.usage = self.usage + usage if self.usage else usage
        if cost_usd is not None:
            self.cost_usd = round((self.cost_usd or 0) + cost_usd, 12)


class Retry(Camel, gc=False):
    error: str
    delay_ms: int


class Run(Camel, gc=False):
    """One sample of the judge on one eval: a vote, or an error."""

    vote: Vote | None = None
    confidence: float | None = None
    score: float | None = None
    """The probability of yes."""
    reasoning: str | None = None
    steps: tuple[int, ...] = ()
    error: str | None = None
    permanent: bool = False
    """The error would come again for the same input, so it is remembered like an answer."""
    raw_reply: str | None = None
    resolved_model: str | None = None
    upstream: str | None = None
    """Who served the request behind a gateway."""
    usage: Usage | None = None
    """Of the whole request, on the first of the runs that shared it. So is the cost."""
    cost_usd: float | None = None
    retries: tuple[Retry, ...] = ()
    temperature_refused: bool = False
    duration_ms: int = 0
    cached: bool = False


class JudgeKey(Struct, frozen=True, rename="camel", gc=False):
    """The cache key's fields that describe the judge."""

    provider: str
    model: str
    prompt_version: str
    temperature: float
