"""Anthropic's Messages API."""

import msgspec
from msgspec import Struct

from reeval_pipeline.providers.base import CallError, Chat, Receipt, TooLong
from reeval_pipeline.providers.failures import CutOff, Transient
from reeval_pipeline.providers.hosted import HostedLanguageModel, Json, Request, raw
from reeval_pipeline.providers.wire.images import encoded
from reeval_pipeline.records.runs import Usage

BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
# The later version refuses `temperature` on every model.
_HEADERS = {"anthropic-version": "2023-06-01"}


class Tokens(Struct):
    input_tokens: int = 0
    """Without those that the cache had or took."""
    output_tokens: int = 0
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None

    @property
    def usage(self) -> Usage:
        read, written = self.cache_read_input_tokens or 0, self.cache_creation_input_tokens or 0
        return Usage(self.input_tokens + read + written, self.output_tokens, read, written)


class _Block(Struct):
    type: str
    text: str = ""


class _Reply(Struct):
    content: list[_Block]
    stop_reason: str | None = None
    stop_details: Json | None = None
    model: str | None = None
    usage: Tokens | None = None


class Messages(HostedLanguageModel):
    def encode(self, chat: Chat, temperature: float | None, room: int) -> Request:
        *state, question = blocks(chat)
        # The first mark serves the state's other questions, and the second the other runs of these.
        content = [*state[:-1], state[-1] | BREAKPOINT, question | BREAKPOINT]
        body = {
            "model": self.route.model_id,
            "max_tokens": room,
            "system": chat.system,
            "messages": [{"role": "user", "content": content}],
            "output_config": {"format": {"type": "json_schema", "schema": chat.schema}},
            **({} if temperature is None else {"temperature": temperature}),
        }
        return Request("messages", body, _HEADERS)

    def decode(self, reply: Json, receipt: Receipt) -> str:
        message = msgspec.convert(reply, _Reply)
        receipt.resolved_model = message.model
        receipt.charge(message.usage.usage if message.usage else None, None)
        text = "".join(block.text for block in message.content if block.type == "text")
        match message.stop_reason:
            case "end_turn" | "stop_sequence" | None:
                return text
            case "max_tokens":
                raise CutOff("the reply was cut off at the output limit", raw_reply=text or raw(reply))
            case "model_context_window_exceeded":
                raise TooLong("the input is too long to leave room for a reply (model_context_window_exceeded)")
            case "schema_enforcement_failed":
                raise Transient("the reply did not keep to the schema (schema_enforcement_failed)", raw_reply=text)
            case "refusal":
                category = (message.stop_details or {}).get("category") or "no reason given"
                raise CallError(f"the model refused: {category}", raw_reply=raw(reply))
        raise CallError(f"the provider stopped the reply ({message.stop_reason})", raw_reply=raw(reply))


def blocks(chat: Chat) -> list[Json]:
    sources = [{"type": "base64", "media_type": "image/png", "data": encoded(png)} for png in chat.images]
    return [
        {"type": "text", "text": chat.context},
        *({"type": "image", "source": source} for source in sources),
        {"type": "text", "text": chat.question},
    ]
