"""Google's generateContent."""

from urllib.parse import quote

import msgspec
from msgspec import Struct, field

from reeval_pipeline.providers.base import CallError, Chat, Receipt
from reeval_pipeline.providers.failures import CutOff
from reeval_pipeline.providers.hosted import HostedLanguageModel, Json, Request, raw
from reeval_pipeline.providers.wire.images import encoded
from reeval_pipeline.records.runs import Usage


class _Part(Struct):
    text: str = ""
    thought: bool = False


class _Content(Struct):
    parts: list[_Part] = []


class _Candidate(Struct, rename="camel"):
    content: _Content = field(default_factory=_Content)
    finish_reason: str = "STOP"


class _Tokens(Struct, rename="camel"):
    prompt_token_count: int = 0
    cached_content_token_count: int = 0
    candidates_token_count: int = 0
    thoughts_token_count: int = 0


class _Reply(Struct, rename="camel"):
    candidates: list[_Candidate] = []
    prompt_feedback: Json = {}
    usage_metadata: _Tokens | None = None
    model_version: str | None = None


class Gemini(HostedLanguageModel):
    def encode(self, chat: Chat, temperature: float | None, room: int) -> Request:
        images = [{"inlineData": {"mimeType": "image/png", "data": encoded(png)}} for png in chat.images]
        body = {
            "systemInstruction": {"parts": [{"text": chat.system}]},
            "contents": [{"role": "user", "parts": [{"text": chat.context}, *images, {"text": chat.question}]}],
            "generationConfig": {
                "responseMimeType": "application/json",
                "responseJsonSchema": chat.schema,
                "maxOutputTokens": room,
                **({} if temperature is None else {"temperature": temperature}),
            },
        }
        return Request(f"models/{quote(self.route.model_id.removeprefix('models/'), safe='')}:generateContent", body)

    def decode(self, reply: Json, receipt: Receipt) -> str:
        generated = msgspec.convert(reply, _Reply)
        receipt.resolved_model = generated.model_version
        if tokens := generated.usage_metadata:
            output = tokens.candidates_token_count + tokens.thoughts_token_count
            receipt.charge(Usage(tokens.prompt_token_count, output, tokens.cached_content_token_count), None)
        if blocked := generated.prompt_feedback.get("blockReason"):
            raise CallError(f"the provider blocked the input ({blocked})", raw_reply=raw(reply))
        if not generated.candidates:
            raise CallError("the reply has no candidates", raw_reply=raw(reply))
        candidate = generated.candidates[0]
        text = "".join(part.text for part in candidate.content.parts if not part.thought)
        if candidate.finish_reason == "MAX_TOKENS":
            raise CutOff("the reply was cut off at the output limit", raw_reply=text or raw(reply))
        if candidate.finish_reason != "STOP":
            raise CallError(f"the provider stopped the reply ({candidate.finish_reason})", raw_reply=raw(reply))
        return text
