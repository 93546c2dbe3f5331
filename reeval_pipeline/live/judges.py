"""The judge pool, shared by attempts that run side by side."""

import asyncio
import inspect
import os
import threading
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

from reeval_pipeline.config.live import JudgeOptions, given
from reeval_pipeline.errors import UsageError
from reeval_pipeline.judging.ensemble import Ensemble
from reeval_pipeline.judging.judge import CAPTURES, Judge
from reeval_pipeline.judging.pool import JudgePool
from reeval_pipeline.live.declaring import explained
from reeval_pipeline.process import Stopped
from reeval_pipeline.providers.base import CallError, DecisionModel, Model, Receipt
from reeval_pipeline.providers.claude_cli import KEY_VARIABLES, ClaudeCli
from reeval_pipeline.providers.hosted import Hosted

PROVIDER_SETTINGS = ("gateway", "api", "provider_options")


class OwnModel(DecisionModel):
    """A user's object, with `score(state, question)` and perhaps a `name`."""

    provider = "custom"

    def __init__(self, model: Any) -> None:
        self._model, self.name = model, str(getattr(model, "name", "custom"))

    def decide(self, state: dict[str, Any], questions: Sequence[str], receipt: Receipt) -> list[float]:
        receipt.requests += 1
        return [self._score(state, question) for question in questions]

    def decide_with_images(
        self, state: dict[str, Any], images: Sequence[bytes], questions: Sequence[str], receipt: Receipt
    ) -> list[float]:
        return self.decide(state | {CAPTURES: list(images)}, questions, receipt)

    def _score(self, state: dict[str, Any], question: str) -> float:
        try:
            score = self._model.score(state, question)
            score = asyncio.run(score) if inspect.iscoroutine(score) else score
        except Exception as error:
            raise CallError(f"it raised {explained(error)}") from None
        if not (isinstance(score, Real) and 0 <= float(score) <= 1):
            raise CallError(f"its score should be a number from 0 to 1 (got {score!r})")
        return float(score)


class Judges:
    def __init__(self, pool: JudgePool, panel: Sequence[str]) -> None:
        self._panel = panel
        self.pool, self._calling, self._is_closed = pool, threading.Lock(), False
        self._states: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def judges(self, model: Any, own: JudgeOptions) -> list[Judge]:
        """Without a model, the config's panel, if it has one. Raises UsageError if no gateway serves a model."""
        settings = {name: value for name, value in given(own).items() if name in (*PROVIDER_SETTINGS, "max_concurrent")}
        with self._calling:
            if model is None or isinstance(model, str):
                return [self.pool.judge(name, settings) for name in ([model] if model else self._panel)]
            return [self.pool.uncached(OwnModel(model), own.max_concurrent)]

    def answer(self, ensemble: Ensemble) -> None:
        """Raises UsageError for a missing key. A thread waits for its state's turn first, so it holds up no other."""
        with self._states[ensemble.asks[0].trace_hash]:
            with self._calling:
                if self._is_closed:
                    raise Stopped
                calls = self.pool.start(ensemble.asks)
            for call in calls:
                call.result()

    def close(self) -> None:
        """The body of an attempt that ran out of time may still be running, and must not reach the pool."""
        self._is_closed = True


def require_own_keys(judges: Iterable[Judge], handed_out: Container[str]) -> None:
    """Raises UsageError if a judge's key is in a variable that an agent or a command gets."""
    for variable, name in (each for judge in judges for each in _keys(judge.model) if each[0] in handed_out):
        raise UsageError(
            f'{variable} is the key of the judge "{name}", which no agent or command may see; put the agent\'s key '
            'in another variable, and name it with key="AGENT_KEY" or secret("AGENT_KEY")'
        )


def _keys(model: Model) -> Iterator[tuple[str, str]]:
    """Each variable that it takes a key from, with its name. A missing key is reported when it is prepared."""
    if isinstance(model, ClaudeCli):
        yield from ((variable, f"claude-cli/{model.name}") for variable in KEY_VARIABLES if os.environ.get(variable))
    elif isinstance(model, Hosted):
        with suppress(UsageError):
            if key := model.route.endpoint.key(model.route.written, str):
                yield key.variable, model.route.written
