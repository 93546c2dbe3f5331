"""TypeSafe's System One, which OpenRouter's decision API follows."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from reeval_pipeline.providers.base import CallError, Receipt, TooLong
from reeval_pipeline.providers.hosted import HostedDecisionModel, Json, Request, Result, Route, raw
from reeval_pipeline.providers.size import CHARS_PER_TOKEN
from reeval_pipeline.providers.wire.billing import Billed
from reeval_pipeline.providers.wire.images import encoded, sides

_CONTEXT_TOKENS = 32_000
_LONG_CONTEXT = {"TypeSafe-Danger-Zone-Long-Context": "true"}
_IMAGES = {"TypeSafe-Danger-Zone-Images": "true"}
_IMAGE_SIDES = range(280, 1569)


class _Reply(Billed):
    answers: Json


class SystemOne(HostedDecisionModel):
    score_field = "noul"

    def __init__(self, route: Route) -> None:
        super().__init__(route)
        self._is_jev = "jev" in route.model_id
        self._long_context = self.options.pop("longContext", None)

    def encode(self, state: Json, images: Sequence[bytes], questions: Mapping[str, str]) -> Request:
        path = "../alpha/decisions" if self.route.endpoint.service.name == "openrouter" else "systemone"
        asked = {name: {"type": "noul", "instructions": text} for name, text in questions.items()}
        body = {"model": self.route.model_id, "state": state, "questions": asked}
        if not images:
            return Request(path, body)
        for width, height in map(sides, images):
            if self._is_jev and not (width in _IMAGE_SIDES and height in _IMAGE_SIDES):
                raise CallError(f"Jev takes images of 280 to 1568 pixels a side, and a capture is {width}×{height}")
        # Each occurrence of a placeholder becomes the image, so it is one that the state cannot hold.
        salt = hashlib.sha256(raw(state).encode()).hexdigest()[:12]
        assets = {
            f"<image-{index}-{salt}>": {"type": "image", "format": "png", "data_base64": encoded(png)}
            for index, png in enumerate(images)
        }
        return Request(path, body | {"state": [state, *assets], "assets": assets}, _IMAGES if self._is_jev else {})

    def decode(self, reply: Json, receipt: Receipt) -> Mapping[str, Any]:
        decided = msgspec.convert(reply, _Reply, strict=False)
        decided.charge(receipt)
        return decided.answers

    def post(self, request: Request, decode: Callable[[Json, Receipt], Result], chars: int, receipt: Receipt) -> Result:
        """The long context is slower and less accurate, so Jev gets it only for an input that needs it."""
        may_widen = self._is_jev and self._long_context is not False
        if not (may_widen and (self._long_context or chars > _CONTEXT_TOKENS * CHARS_PER_TOKEN)):
            try:
                return super().post(request, decode, chars, receipt)
            except TooLong:
                # The estimate is low for dense text, but a token is seldom less than a character.
                if not (may_widen and (chars > _CONTEXT_TOKENS or "assets" in request.body)):
                    raise
        return super().post(replace(request, headers={**request.headers, **_LONG_CONTEXT}), decode, chars, receipt)
