"""Posting JSON to one endpoint, once.

This uses httpx's transports without its client, which takes a third of a request's time for cookies, redirects and
logging. None is wanted here: a redirect could carry the key to another host.
"""

import base64
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from urllib.request import getproxies, proxy_bypass

import httpx
import msgspec

from reeval_pipeline.errors import UsageError
from reeval_pipeline.providers.base import CallError
from reeval_pipeline.providers.endpoints import Endpoint
from reeval_pipeline.providers.failures import Transient, Unreachable, failure, failure_inside
from reeval_pipeline.providers.keys import Key, without_keys

_CONNECT_SECONDS = 10
_parsed = lru_cache(maxsize=64)(httpx.URL)


class Transport:
    def __init__(self, endpoint: Endpoint, key: Key | None) -> None:
        self._endpoint, self._secrets = endpoint, [key.value] if key else []
        self._timeout = {"timeout": httpx.Timeout(endpoint.timeout, connect=_CONNECT_SECONDS).as_dict()}
        try:
            url = _parsed(endpoint.url)
            # Loading the certificates takes 30 ms, so it is done once, and only for https.
            self._tls = httpx.create_ssl_context() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            # A proxy would take a loopback request off this machine.
            self._proxy = None if endpoint.is_loopback else _proxy_for(url)
            self._idle = [self._new_connection()]
        except (httpx.InvalidURL, ValueError, ImportError) as error:
            raise UsageError(f"cannot reach {endpoint.identity}; check its URL and any proxy's: {error}") from None
        self._headers = {"content-type": "application/json", "user-agent": "reeval-pipeline"}
        if url.userinfo:
            self._headers["authorization"] = (
                "Basic " + base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            )
        self._headers |= key.header if key else {}

    def post(self, url: str, headers: Mapping[str, str], content: bytes) -> dict[str, Any]:
        request = httpx.Request(
            "POST", _parsed(url), headers={**self._headers, **headers}, content=content, extensions=self._timeout
        )
        try:
            with self._connection() as connection:
                response = connection.handle_request(request)
                body = response.read()
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Unreachable(f"cannot connect to {self._endpoint.identity}: {error}") from None
        except httpx.HTTPError as error:
            cause = without_keys(str(error), self._secrets) or type(error).__name__
            raise Transient(f"the connection failed: {cause}") from None
        text = without_keys(body.decode(errors="replace"), self._secrets)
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
    def _connection(self) -> Iterator[httpx.HTTPTransport]:
        """One for each call in flight: a shared pool rescans all its connections on every request."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._new_connection()
        try:
            yield connection
        finally:
            self._idle.append(connection)

    def _new_connection(self) -> httpx.HTTPTransport:
        return httpx.HTTPTransport(verify=self._tls, proxy=self._proxy)


def _proxy_for(url: httpx.URL) -> str | None:
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
