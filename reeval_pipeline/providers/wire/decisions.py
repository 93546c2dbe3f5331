"""OpenAI's Decisions API, which Vercel serves too."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from reeval_pipeline.providers.base import Receipt
from reeval_pipeline.providers.hosted import HostedDecisionModel, Json, Request, raw
from reeval_pipeline.providers.wire.billing import Billed
from reeval_pipeline.providers.wire.images import data_url


class _Reply(Billed):
    answers: list[Any]


class Decisions(HostedDecisionModel):
    caches_prefixes = True
    score_field = "probability"

    def encode(self, state: Json, images: Sequence[bytes], questions: Mapping[str, str]) -> Request:
        # As text, since `input_json` has size limits that ordinary traces exceed.
        content = [
            {"type": "input_text", "text": raw(state)},
            *({"type": "input_image", "image_url": data_url(png)} for png in images),
        ]
        asked = [{"type": "predicate", "name": name, "instructions": text} for name, text in questions.items()]
        body = {"model": self.route.model_id, "input": [{"role": "user", "content": content}], "questions": asked}
        return Request("decisions", body)

    def decode(self, reply: Json, receipt: Receipt) -> Mapping[str, Any]:
        decided = msgspec.convert(reply, _Reply, strict=False)
        decided.charge(receipt)
        # By name alone: in a list with a gap, position would give an answer to the wrong question.
        return {str(answer.get("name")): answer for answer in decided.answers if isinstance(answer, dict)}
