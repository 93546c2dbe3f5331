"""Token counts, as both of Codex's formats give them."""

from msgspec import Struct

from reeval_pipeline.traces.conversation import inclusive_tokens
from reeval_pipeline.traces.model import Tokens


class Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None

    @property
    def tokens(self) -> Tokens:
        return inclusive_tokens(self.input_tokens, self.output_tokens, self.cached_input_tokens)
