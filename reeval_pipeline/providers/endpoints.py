"""Where a provider or gateway listens, and the key that it takes."""

import ipaddress
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from reeval_pipeline.config.judge import EndpointSettings
from reeval_pipeline.errors import UsageError
from reeval_pipeline.providers.keys import Key, Variables


@dataclass(frozen=True)
class Service:
    name: str
    base_url: str
    key_variables: tuple[str, ...]
    url_variables: tuple[str, ...] = ()
    key_header: str | None = None
    """None for a bearer token."""
    decision_models: str = "(?!)"
    """A pattern for the ids that go to its decision API."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """Added to every request."""


class Endpoint:
    def __init__(self, service: Service, settings: EndpointSettings, variables: Variables) -> None:
        self.service, self.timeout, self._variables = service, settings.timeout_seconds, variables
        self._key_variables = (settings.api_key_env,) if settings.api_key_env else service.key_variables
        source, url = (
            (f"providers.{service.name}.base_url", settings.base_url)
            if settings.base_url
            else variables.first(service.url_variables) or ("", service.base_url)
        )
        try:
            self.url = _versioned(url.strip(), service.base_url)
        except ValueError:
            raise UsageError(f"{source} should be a URL such as {service.base_url}") from None
        self.is_custom = self.url != service.base_url

    @property
    def identity(self) -> str:
        """For the cache key and for messages, so without any credentials in the URL."""
        return f"{self.service.name}@{public(self.url)}" if self.is_custom else self.service.name

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    @property
    def is_own_server(self) -> bool:
        """Such as vLLM or Ollama, which may need no key."""
        return self.is_custom and self.service.name == "openai"

    def key(self, model: str, hint: Callable[[], str]) -> Key | None:
        if found := self._variables.first(self._key_variables):
            # Anthropic takes a token as a bearer, and a key in a header of its own.
            key = Key(*found, None if found[0] == "ANTHROPIC_AUTH_TOKEN" else self.service.key_header)
            key.check(model)
            return key
        if self.is_own_server:
            return None
        wanted = " or ".join(self._key_variables)
        raise UsageError(
            f'no key for the judge model "{model}": set {wanted} in the environment or in .env.local{hint()}'
        )


def public(url: str) -> str:
    return re.sub("//[^/]*@", "//", url)


def _versioned(url: str, usual: str) -> str:
    """A provider's SDKs disagree on whether the base has the version, and Vercel's has a path of its own."""
    url = re.sub(r"(/chat/completions|/v4/ai)?/*$", "", url, count=1)
    parts = urlsplit(url)
    if not (re.fullmatch(r"https?://[^\s?#]+", url) and parts.hostname and parts.port != 0):
        raise ValueError(url)
    if re.search(r"/v\d+\w*(/|$)", parts.path):
        return url
    return f"{url}/{usual.rpartition('/')[2]}" if parts.path else url + urlsplit(usual).path
