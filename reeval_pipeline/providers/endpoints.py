"""Where a provider or gateway listens, and the key that it takes."""

import ipaddress
import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from reeval_pipeline.config.judge import EndpointSettings
from reeval_pipeline.errors import UsageError


@dataclass(frozen=True)
class Service:
    name: str
    base_url: str
    key_variables: tuple[str, ...]
    url_variables: tuple[str, ...] = ()


SERVICES = {
    service.name: service
    for service in (
        Service("openai", "https://api.openai.com/v1", ("OPENAI_API_KEY",), ("OPENAI_BASE_URL",)),
        Service("vercel", "https://ai-gateway.vercel.sh/v1", ("AI_GATEWAY_API_KEY", "VERCEL_OIDC_TOKEN")),
        Service("openrouter", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    )
}


class Endpoint:
    def __init__(self, service: Service, settings: EndpointSettings, base: Path) -> None:
        self.service, self.timeout = service, settings.timeout_seconds
        self._key_variables = (settings.api_key_env,) if settings.api_key_env else service.key_variables
        self._variables = _variables(base / ".env.local")
        url = (settings.base_url or self._first(service.url_variables)[1] or service.base_url).rstrip("/")
        if not re.match(r"https?://\S+$", url):
            raise UsageError(f"{self._first(service.url_variables)[0]} should be a URL such as {service.base_url}")
        url = url.removesuffix("/chat/completions")
        self.url = url if re.search(r"/v\d+\w*(/|$)", urlsplit(url).path) else f"{url}/v1"
        self.is_custom = self.url != service.base_url

    @property
    def identity(self) -> str:
        """For the cache key and for messages, so without any credentials in the URL."""
        return f"{self.service.name}@{re.sub('//[^/]*@', '//', self.url)}" if self.is_custom else self.service.name

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    def key(self, model: str) -> str | None:
        """None only for a server of the user's own, which may not need one."""
        variable, key = self._first(self._key_variables)
        if not key and not (self.is_custom and self.service.name == "openai"):
            wanted = " or ".join(self._key_variables)
            raise UsageError(f'no key for the judge model "{model}": set {wanted} in the environment or in .env.local')
        if key and (odd := re.search(r"[^!-~]", key)):
            what = "whitespace or a line break" if odd[0].isspace() else "a character that no key has"
            raise UsageError(f'{variable}, for "{model}", has {what} at character {odd.start() + 1}; set it again')
        return key

    def _first(self, names: tuple[str, ...]) -> tuple[str | None, str | None]:
        return next(((name, value) for name in names if (value := self._variables.get(name))), (None, None))


def _variables(dotenv: Path) -> dict[str, str | None]:
    """The environment, over `.env.local`."""
    if not dotenv.is_file():
        return dict(os.environ)
    from io import StringIO

    from dotenv import dotenv_values

    from reeval_pipeline.text import read_text

    return dotenv_values(stream=StringIO(read_text(dotenv))) | {key: text for key, text in os.environ.items() if text}
