"""Models behind HTTP. A wire format supplies `encode` and `decode`, and all else is done here."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urljoin

import msgspec

from reeval_pipeline.errors import UsageError
from reeval_pipeline.providers.base import CallError, Chat, DecisionModel, LanguageModel, Model, Receipt, TooLong
from reeval_pipeline.providers.endpoints import Endpoint, public
from reeval_pipeline.providers.failures import CutOff, TemperatureRefused
from reeval_pipeline.providers.gate import Gate
from reeval_pipeline.records.runs import Retry, Usage

Json = dict[str, Any]
Result = TypeVar("Result")

# Output limits. Thinking counts against them and often cannot be turned off.
ROOM, MORE_ROOM = 8192, 32768
# Real tokenizers give 3 to 5 characters a token on traces. At more than this, the server cut the input.
_MOST_CHARS_PER_TOKEN = 8
# No server cuts to less than this, so a smaller count is a placeholder.
_SMALLEST_CONTEXT = 256


@dataclass(frozen=True)
class Route:
    written: str
    """The model as the user named it."""
    model_id: str
    """As it is sent."""
    endpoint: Endpoint
    options: Json
    gate: Gate
    offline: bool
    key_hint: Callable[[], str]
    """Asked only when the key is missing."""


@dataclass(frozen=True)
class Request:
    path: str
    """Relative to the base URL."""
    body: Json
    headers: Mapping[str, str] = field(default_factory=dict)


class Hosted(Model):
    def __init__(self, route: Route) -> None:
        self.route = route
        self.provider, self.name = route.endpoint.identity, with_options(route.model_id, route.options)
        self.options = dict(route.options)

    def prepare(self) -> None:
        from reeval_pipeline.providers.retries import Retrier
        from reeval_pipeline.providers.transport import Transport

        route, endpoint = self.route, self.route.endpoint
        if route.offline and not endpoint.is_loopback:
            raise not_offline(route.written)
        key = endpoint.key(route.written, route.key_hint)
        self._transport, self._retry = Transport(endpoint, key), Retrier(route.gate)
        self.access = f"at {public(endpoint.url)}, {f'with the key in {key.variable}' if key else 'with no key'}"

    def stop(self) -> None:
        self.route.gate.stop("the run was stopped")

    def close(self) -> None:
        self._transport.close()

    def post(self, request: Request, decode: Callable[[Json, Receipt], Result], chars: int, receipt: Receipt) -> Result:
        """`chars` is the length of the text in the request."""
        endpoint = self.route.endpoint
        url = urljoin(f"{endpoint.url}/", request.path)
        content = msgspec.json.encode(merged(merged(request.body, endpoint.service.fields), self.options))

        def send() -> Result:
            reply, before = self._transport.post(url, request.headers, content), _input_tokens(receipt)
            try:
                return decode(reply, receipt)
            except msgspec.ValidationError as error:
                raise CallError(f"the reply is not in the API's format: {error}", raw_reply=raw(reply)) from None
            finally:
                # Whatever the reply says, it is about a state that the model did not see.
                _require_whole(_input_tokens(receipt) - before, chars)

        return self._retry(send, receipt)


class HostedLanguageModel(Hosted, LanguageModel):
    caches_prefixes = True
    _takes_temperature = True

    @abstractmethod
    def encode(self, chat: Chat, temperature: float | None, room: int) -> Request: ...

    @abstractmethod
    def decode(self, reply: Json, receipt: Receipt) -> str:
        """The answer's text. Charges the receipt first, since a refusal is paid for too."""

    def complete(self, chat: Chat, receipt: Receipt) -> str:
        try:
            return self._within(ROOM, chat, receipt)
        except CutOff as error:
            cut = error
        receipt.retries.append(Retry(str(cut), 0))
        try:
            return self._within(MORE_ROOM, chat, receipt)
        except TooLong as error:
            # Some servers count the room as input. The input alone did fit, so this is not remembered.
            raise CallError(f"{cut}, and more room was refused: {error}", raw_reply=cut.raw_reply) from None

    def _within(self, room: int, chat: Chat, receipt: Receipt) -> str:
        if self._takes_temperature:
            try:
                return self.post(self.encode(chat, chat.temperature, room), self.decode, chat.chars, receipt)
            except TemperatureRefused:
                self._takes_temperature = False
        receipt.temperature_refused = True
        return self.post(self.encode(chat, None, room), self.decode, chat.chars, receipt)


class HostedDecisionModel(Hosted, DecisionModel):
    score_field: str

    @abstractmethod
    def encode(self, state: Json, images: Sequence[bytes], questions: Mapping[str, str]) -> Request: ...

    @abstractmethod
    def decode(self, reply: Json, receipt: Receipt) -> Mapping[str, Any]:
        """Each answer as it came, by its question's name."""

    def decide(self, state: Json, questions: Sequence[str], receipt: Receipt) -> list[float | CallError]:
        return self.decide_with_images(state, (), questions, receipt)

    def decide_with_images(
        self, state: Json, images: Sequence[bytes], questions: Sequence[str], receipt: Receipt
    ) -> list[float | CallError]:
        named = {f"q{index}": question for index, question in enumerate(questions)}

        def scores(reply: Json, receipt: Receipt) -> list[float | CallError]:
            answers = self.decode(reply, receipt)
            return [self._score(name, answers.get(name), reply) for name in named]

        chars = len(raw(state)) + sum(map(len, questions))
        return self.post(self.encode(state, images, named), scores, chars, receipt)

    def _score(self, name: str, answer: Any, reply: Json) -> float | CallError:
        if not isinstance(answer, dict):
            problem = f"the reply has no answer under {name}"
        elif answer.get("type") == "refusal":
            problem = "the model refused to answer"
        elif type(score := answer.get(self.score_field, "nothing")) in (int, float) and 0 <= score <= 1:
            return float(score)
        else:
            problem = f"the reply's {name}.{self.score_field} should be a number from 0 to 1 (got {score!s:.40})"
        return CallError(problem, raw_reply=raw(reply))


def merged(body: Mapping[str, Any], changes: Mapping[str, Any]) -> Json:
    """As a JSON merge patch: objects merge, null removes, and anything else replaces."""
    result = dict(body)
    for key, change in changes.items():
        if change is None:
            result.pop(key, None)
        else:
            old = result.get(key)
            result[key] = merged(old if isinstance(old, dict) else {}, change) if isinstance(change, dict) else change
    return result


def with_options(name: str, options: Json) -> str:
    """Options change the answers, so they are part of the name in the cache."""
    digest = hashlib.sha256(msgspec.json.encode(options, order="sorted")).hexdigest()[:8]
    return f"{name}+{digest}" if options else name


def not_offline(written: str) -> UsageError:
    return UsageError(
        f'--offline allows only loopback, local and cached judges, and "{written}" is not on this machine and has '
        "answers that are not cached; drop --offline or name another judge"
    )


def raw(reply: Json) -> str:
    return msgspec.json.encode(reply).decode()


def _input_tokens(receipt: Receipt) -> int:
    return (receipt.usage or Usage(0, 0)).input_tokens


def _require_whole(tokens: int, chars: int) -> None:
    if _SMALLEST_CONTEXT <= tokens < chars / _MOST_CHARS_PER_TOKEN:
        raise TooLong(
            f"the input is too long: the server read only {tokens:,} tokens of it. "
            "After giving the server a larger context, raise judge.prompt_version to ask again"
        )
