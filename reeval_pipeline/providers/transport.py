"""Posting JSON to one endpoint: connections, retries, and giving up when every call would fail."""

import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx
import msgspec
import tenacity

from reeval_pipeline.providers.base import CallError, Receipt
from reeval_pipeline.providers.endpoints import Endpoint
from reeval_pipeline.providers.failures import Fatal, Transient, Unreachable, failure
from reeval_pipeline.records.runs import Retry

TRIES = 6
BACKOFF = tenacity.wait_exponential(multiplier=2, max=30)
# A provider that asks for a longer wait is saying "not in this run".
LONGEST_WAIT_SECONDS = 600
# This many calls in a row that used up their tries is an outage, not bad luck.
OUTAGE_CALLS = 16


class Transport:
    def __init__(self, endpoint: Endpoint, headers: Mapping[str, str], key: str | None) -> None:
        self._endpoint, self._key = endpoint, key
        self._headers = {"content-type": "application/json", **headers}
        # Loading the certificates takes 30 ms, so it is done once, and only for https.
        is_secure = endpoint.url.startswith("https")
        self._tls = httpx.create_ssl_context() if is_secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._idle: list[httpx.Client] = []
        self._stopped = threading.Event()
        self._why_stopped = ""
        self._failed_in_a_row = 0

    def post(self, path: str, body: object, receipt: Receipt) -> dict[str, Any]:
        def record(state: tenacity.RetryCallState) -> None:
            receipt.retries.append(Retry(str(_error_of(state)), round(state.upcoming_sleep * 1000)))

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, Transient) and e.wait <= LONGEST_WAIT_SECONDS),
            stop=tenacity.stop_after_attempt(TRIES),
            wait=lambda state: max(BACKOFF(state), _error_of(state).wait),
            sleep=tenacity.sleep_using_event(self._stopped),
            before_sleep=record,
            reraise=True,
        )
        try:
            reply = retrying(self._send, self._endpoint.url + path, msgspec.json.encode(body), receipt)
        except (Transient, Fatal) as error:
            self._failed_in_a_row += 1
            if isinstance(error, Fatal | Unreachable) or self._failed_in_a_row >= OUTAGE_CALLS:
                self.stop(f"an earlier call failed with: {error}")
            raise
        self._failed_in_a_row = 0
        return reply

    def stop(self, why: str) -> None:
        self._why_stopped = self._why_stopped or why
        self._stopped.set()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _send(self, url: str, content: bytes, receipt: Receipt) -> dict[str, Any]:
        if self._stopped.is_set():
            raise CallError(f"not sent, because {self._why_stopped}")
        receipt.requests += 1
        try:
            with self._client() as client:
                response = client.post(url, content=content)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Unreachable(f"cannot connect to {self._endpoint.identity}: {error}") from None
        except httpx.HTTPError as error:
            raise Transient(f"the connection failed: {error or type(error).__name__}") from None
        # Some providers quote the key that they refuse.
        text = response.text.replace(self._key, "[redacted]") if self._key and len(self._key) >= 8 else response.text
        if not response.is_success:
            raise failure(response.status_code, response.headers, text)
        try:
            reply = msgspec.json.decode(text, type=dict[str, Any])
        except (ValueError, RecursionError):
            raise CallError("the server's reply is not a JSON object", raw_reply=text) from None
        if refusal := reply.get("error"):
            code = refusal.get("code") if isinstance(refusal, dict) else None
            raise failure(code if isinstance(code, int) else response.status_code, response.headers, text)
        return reply

    @contextmanager
    def _client(self) -> Iterator[httpx.Client]:
        """A client for each call in flight: a shared pool rescans all its connections on every request."""
        try:
            client = self._idle.pop()
        except IndexError:
            client = httpx.Client(
                headers=self._headers,
                verify=self._tls,
                timeout=httpx.Timeout(self._endpoint.timeout, connect=10),
                # A proxy would take a loopback request off this machine.
                trust_env=not self._endpoint.is_loopback,
            )
        try:
            yield client
        finally:
            self._idle.append(client)


def _error_of(state: tenacity.RetryCallState) -> Transient:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, Transient)
    return error
