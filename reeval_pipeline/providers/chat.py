"""OpenAI-compatible chat completions: OpenAI itself, the gateways, vLLM, Ollama and llama.cpp."""

from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from reeval_pipeline.errors import UsageError
from reeval_pipeline.providers.base import CallError, Chat, LanguageModel, Receipt, TooLong
from reeval_pipeline.providers.endpoints import Endpoint
from reeval_pipeline.providers.failures import TemperatureRefused
from reeval_pipeline.records.runs import Usage

if TYPE_CHECKING:
    from reeval_pipeline.providers.transport import Transport

# Real tokenizers give 3 to 5 characters a token on traces. At more than this, the server cut the input.
_MOST_CHARS_PER_TOKEN = 8
# No server cuts to less than this, so a smaller count is a placeholder.
_SMALLEST_CONTEXT = 1000


class _Message(Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Cached(Struct):
    cached_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    prompt_tokens_details: _Cached | None = None


class _Reply(Struct):
    choices: list[_Choice]
    model: str | None = None
    usage: _Usage | None = None


class ChatCompletions(LanguageModel):
    caches_prefixes = True

    def __init__(self, written: str, name: str, endpoint: Endpoint, offline: bool) -> None:
        self.provider, self.name = endpoint.identity, name
        self._written, self._endpoint, self._offline = written, endpoint, offline
        self._transport: Transport | None = None
        self._takes_temperature = True

    def prepare(self) -> None:
        from reeval_pipeline.providers.transport import Transport

        if self._offline and not self._endpoint.is_loopback:
            raise UsageError(
                f'--offline allows only loopback, local and cached judges, and "{self._written}" is not on this '
                "machine and has answers that are not cached; drop --offline or name another judge"
            )
        key = self._endpoint.key(self._written)
        self._transport = Transport(self._endpoint, {"authorization": f"Bearer {key}"} if key else {}, key)

    def stop(self) -> None:
        if self._transport:
            self._transport.stop("the run was stopped")

    def close(self) -> None:
        if self._transport:
            self._transport.close()

    def complete(self, chat: Chat, receipt: Receipt) -> str:
        assert self._transport
        if self._takes_temperature:
            try:
                body = self._body(chat) | {"temperature": chat.temperature}
                return _text(self._transport.post("/chat/completions", body, receipt), chat, receipt)
            except TemperatureRefused:
                self._takes_temperature = False
        receipt.temperature_refused = True
        return _text(self._transport.post("/chat/completions", self._body(chat), receipt), chat, receipt)

    def _body(self, chat: Chat) -> dict[str, Any]:
        body = {
            "model": self.name,
            "messages": [
                {"role": "system", "content": chat.system},
                {"role": "user", "content": f"{chat.context}\n\n{chat.question}"},
            ],
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "answers", "strict": True, "schema": chat.schema},
            },
        }
        # Without this, OpenRouter may pick an upstream that ignores the schema.
        return body | ({"provider": {"require_parameters": True}} if self.provider.startswith("openrouter") else {})


def _text(body: dict[str, Any], chat: Chat, receipt: Receipt) -> str:
    try:
        reply = msgspec.convert(body, _Reply)
        choice = reply.choices[0]
    except (msgspec.ValidationError, IndexError):
        raise CallError("the reply is no chat completion", raw_reply=msgspec.json.encode(body).decode()) from None
    receipt.resolved_model = reply.model
    if usage := reply.usage:
        cached = (usage.prompt_tokens_details or _Cached()).cached_tokens or 0
        receipt.usage = Usage(usage.prompt_tokens, usage.completion_tokens, cached_tokens=cached)
        if _SMALLEST_CONTEXT <= usage.prompt_tokens < chat.chars / _MOST_CHARS_PER_TOKEN:
            raise TooLong(f"the input is too long: the server read only {usage.prompt_tokens:,} tokens of it")
    if choice.message.refusal:
        raise CallError(f"the model refused: {choice.message.refusal}")
    if choice.finish_reason in ("length", "content_filter", "error"):
        raise CallError(f"the reply was cut off ({choice.finish_reason})", raw_reply=choice.message.content)
    return choice.message.content or ""
