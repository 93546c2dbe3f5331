"""Letting requests through to one provider: fewer while it is rate-limiting, and none once all would fail."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from reeval_pipeline.providers.base import CallError
from reeval_pipeline.providers.failures import RateLimited

# Longer than the first wait between tries, so that refused calls are back before the limit is tested again.
CALM_SECONDS = 3.0
# A lone 429 is chance. Over a real limit, the place that one frees is refused again at once.
_REFUSALS_IN_A_ROW = 2


class Gate:
    def __init__(self, max_concurrent: int) -> None:
        self._most = self._limit = max_concurrent
        self._in_flight = self._refusals = 0
        self._calm_from = 0.0
        self._changed = threading.Condition()
        self._why_stopped = ""
        self.stopped = threading.Event()

    @contextmanager
    def passage(self) -> Iterator[None]:
        """A place for one request."""
        with self._changed:
            self._changed.wait_for(lambda: self._in_flight < self._limit or self._why_stopped)
            if self._why_stopped:
                raise CallError(f"not sent, because {self._why_stopped}")
            self._in_flight += 1
        error = None
        try:
            yield
        except CallError as raised:
            error = raised
            raise
        finally:
            self._leave(error)

    def stop(self, why: str) -> None:
        with self._changed:
            self._why_stopped = self._why_stopped or why
            self.stopped.set()
            self._changed.notify_all()

    def _leave(self, error: CallError | None) -> None:
        with self._changed:
            self._in_flight -= 1
            self._refusals = self._refusals + 1 if isinstance(error, RateLimited) else 0
            if self._refusals >= _REFUSALS_IN_A_ROW:
                # The requests that are still out are the ones that the provider has room for.
                self._limit = max(min(self._in_flight, self._limit), self._limit // 2, 1)
                self._calm_from = time.monotonic() + CALM_SECONDS
            elif not error and time.monotonic() >= self._calm_from:
                self._limit = min(self._limit + 1, self._most)
            self._changed.notify(max(self._limit - self._in_flight, 0))
