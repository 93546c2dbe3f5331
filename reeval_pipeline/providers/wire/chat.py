"""OpenAI-compatible chat completions: OpenAI itself, the gateways, vLLM, Ollama and llama.cpp."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from reeval_pipeline.providers.base import CallError, Chat, Receipt
from reeval_pipeline.providers.failures import CutOff, failure_inside
from reeval_pipeline.providers.hosted import ROOM, HostedLanguageModel, Json, Request, raw
from reeval_pipeline.providers.wire.billing import Billed, Metadata
from reeval_pipeline.providers.wire.images import data_url
from reeval_pipeline.providers.wire.messages import BREAKPOINT


class _Message(Struct):
    content: str | None = None
    refusal: str | None = None
    provider_metadata: Metadata | None = None


class _Choice(Struct):
    message: _Message = msgspec.field(default_factory=_Message)
    finish_reason: str | None = None
    error: Any = None


class _Reply(Billed):
    choices: Annotated[list[_Choice], Meta(min_length=1)]


class ChatCompletions(HostedLanguageModel):
    def encode(self, chat: Chat, temperature: float | None, room: int) -> Request:
        body = {
            "model": self.route.model_id,
            "messages": [{"role": "system", "content": chat.system}, {"role": "user", "content": self._content(chat)}],
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "answers", "strict": True, "schema": chat.schema},
            },
            **({} if temperature is None else {"temperature": temperature}),
            **self._limit(room),
        }
        if self.route.endpoint.service.name == "openrouter":
            # Without this, it may pick an upstream that ignores the schema.
            body["provider"] = {"require_parameters": True}
        return Request("chat/completions", body)

    def decode(self, reply: Json, receipt: Receipt) -> str:
        completion = msgspec.convert(reply, _Reply, strict=False)
        choice = completion.choices[0]
        completion.provider_metadata = completion.provider_metadata or choice.message.provider_metadata
        completion.charge(receipt)
        if choice.error:
            raise failure_inside(choice.error, {})
        if choice.message.refusal:
            raise CallError(f"the model refused: {choice.message.refusal}", raw_reply=raw(reply))
        if choice.finish_reason == "length":
            raise CutOff("the reply was cut off at the output limit", raw_reply=choice.message.content or raw(reply))
        if choice.finish_reason in ("content_filter", "error"):
            raise CallError(f"the provider stopped the reply ({choice.finish_reason})", raw_reply=raw(reply))
        if choice.message.content is None:
            raise CallError("the reply is empty", raw_reply=raw(reply))
        return choice.message.content

    def _content(self, chat: Chat) -> str | list[Json]:
        # Behind a gateway too, Claude caches only up to a mark.
        mark = BREAKPOINT if self.route.model_id.startswith("anthropic/") else {}
        if not (mark or chat.images):
            return f"{chat.context}\n\n{chat.question}"
        return [
            {"type": "text", "text": chat.context, **mark},
            *({"type": "image_url", "image_url": {"url": data_url(png)}} for png in chat.images),
            {"type": "text", "text": chat.question, **mark},
        ]

    def _limit(self, room: int) -> Json:
        endpoint = self.route.endpoint
        if endpoint.service.name != "openai":
            return {"max_tokens": room}
        if not endpoint.is_own_server or re.match(r"gpt-\d|o\d", self.route.model_id):
            return {"max_completion_tokens": room}
        # vLLM takes the limit out of the context, so a server's own default is tried first.
        return {} if room == ROOM else {"max_tokens": room}
