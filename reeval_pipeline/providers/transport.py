"""Posting JSON to one endpoint, once."""

import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx
import msgspec

from reeval_pipeline.providers.base import CallError
from reeval_pipeline.providers.endpoints import Endpoint
from reeval_pipeline.providers.failures import Transient, Unreachable, failure, failure_inside
from reeval_pipeline.providers.keys import Key, without_keys


class Transport:
    def __init__(self, endpoint: Endpoint, key: Key | None) -> None:
        self._endpoint, self._secrets = endpoint, [key.value] if key else []
        self._headers = {"content-type": "application/json", **(key.header if key else {})}
        # Loading the certificates takes 30 ms, so it is done once, and only for https.
        is_secure = endpoint.url.startswith("https")
        self._tls = httpx.create_ssl_context() if is_secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._idle: list[httpx.Client] = []

    def post(self, url: str, headers: Mapping[str, str], content: bytes) -> dict[str, Any]:
        try:
            with self._client() as client:
                response = client.post(url, headers=headers, content=content)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.InvalidURL) as error:
            raise Unreachable(f"cannot connect to {self._endpoint.identity}: {error}") from None
        except httpx.HTTPError as error:
            cause = without_keys(str(error), self._secrets) or type(error).__name__
            raise Transient(f"the connection failed: {cause}") from None
        text = without_keys(response.content.decode(errors="replace"), self._secrets)
        if not response.is_success:
            raise failure(response.status_code, response.headers, text)
        try:
            reply = msgspec.json.decode(text, type=dict[str, Any])
        except (ValueError, RecursionError):
            what = "not a JSON object" if text.strip() else "empty"
            raise CallError(f"the server's reply is {what}", raw_reply=text) from None
        if refusal := reply.get("error"):
            raise failure_inside(refusal, response.headers)
        return reply

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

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
                follow_redirects=False,
                # A proxy would take a loopback request off this machine.
                trust_env=not self._endpoint.is_loopback,
            )
        try:
            yield client
        finally:
            self._idle.append(client)
