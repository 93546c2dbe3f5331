"""Usage, cost and upstream as OpenAI's formats, TypeSafe's and both gateways report them."""

from msgspec import Struct

from reeval_pipeline.providers.base import Receipt
from reeval_pipeline.records.runs import Usage


class _Details(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens: int | None = None
    input_tokens: int | None = None
    input_tokens_details: _Details | None = None
    output_tokens: int | None = None
    cost: float | None = None

    @property
    def tokens(self) -> Usage:
        details = self.prompt_tokens_details or self.input_tokens_details or _Details()
        return Usage(
            self.prompt_tokens or self.input_tokens or 0,
            self.completion_tokens or self.output_tokens or 0,
            details.cached_tokens or 0,
            details.cache_write_tokens or 0,
        )


class _Routing(Struct, rename="camel"):
    final_provider: str | None = None


class _Vercel(Struct):
    cost: float | None = None
    routing: _Routing | None = None


class Metadata(Struct):
    gateway: _Vercel | None = None


class Billed(Struct, kw_only=True):
    """The base of a reply. Convert it with `strict=False`, since Vercel's cost is a string."""

    model: str | None = None
    usage: _Usage | None = None
    provider: str | None = None
    provider_metadata: Metadata | None = None

    def charge(self, receipt: Receipt) -> None:
        usage, vercel = self.usage, (self.provider_metadata or Metadata()).gateway or _Vercel()
        receipt.resolved_model = self.model
        receipt.upstream = (vercel.routing or _Routing()).final_provider or self.provider
        cost = usage.cost if usage and vercel.cost is None else vercel.cost
        receipt.charge(usage.tokens if usage else None, cost)
