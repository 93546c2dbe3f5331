"""Trying a call again while that can help, and giving up on the other calls when it cannot."""

from collections.abc import Callable
from math import ceil
from typing import TypeVar

import tenacity

from reeval_pipeline.providers.base import CallError, Receipt
from reeval_pipeline.providers.failures import Fatal, Transient, Unreachable, WrongModel
from reeval_pipeline.providers.gate import Gate
from reeval_pipeline.records.runs import Retry

Reply = TypeVar("Reply")

TRIES = 6
BACKOFF = tenacity.wait_exponential(multiplier=2, max=30)
# This many calls in a row that used up their tries is an outage, not bad luck.
OUTAGE_CALLS = 16


class Retrier:
    """For the calls to one model."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._failed_in_a_row = 0
        self._wrong_model: WrongModel | None = None

    def __call__(self, send: Callable[[], Reply], receipt: Receipt) -> Reply:
        def record(state: tenacity.RetryCallState) -> None:
            receipt.retries.append(Retry(str(_error_of(state)), ceil(round(state.upcoming_sleep * 1000, 3))))

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Transient),
            stop=tenacity.stop_after_attempt(TRIES),
            wait=lambda state: max(BACKOFF(state), _error_of(state).wait),
            sleep=tenacity.sleep_using_event(self._gate.stopped),
            before_sleep=record,
            reraise=True,
        )
        try:
            reply: Reply = retrying(self._try, send, receipt)
        except WrongModel as error:
            self._wrong_model = error
            raise
        except (Transient, Fatal) as error:
            self._failed_in_a_row += 1
            if isinstance(error, Fatal | Unreachable) or self._failed_in_a_row >= OUTAGE_CALLS:
                self._gate.stop(f"an earlier call failed with: {error}")
            raise
        self._failed_in_a_row = 0
        return reply

    def _try(self, send: Callable[[], Reply], receipt: Receipt) -> Reply:
        if self._wrong_model:
            raise CallError(f"not sent, because an earlier call failed with: {self._wrong_model}")
        with self._gate.passage():
            receipt.requests += 1
            return send()


def _error_of(state: tenacity.RetryCallState) -> Transient:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, Transient)
    return error
