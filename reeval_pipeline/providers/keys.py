"""Finding a key, checking its form, and keeping it out of what is stored."""

import base64
import json
import os
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from io import StringIO
from pathlib import Path

from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.redaction import SECRET_VARIABLE, Redactor
from reeval_pipeline.text import read_text

# A shorter key is a placeholder for a local server, and masking it would damage ordinary words.
_SHORTEST_SECRET = 8


class Variables:
    """The environment, over `.env.local`. The file's values never enter the environment, so no child sees them."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / ".env.local"

    def first(self, names: Sequence[str]) -> tuple[str, str] | None:
        """The first that is set, with its value."""
        for name in names:
            if value := os.environ.get(name) or self._from_file.get(name):
                return name, value
        return None

    def secrets(self, names: Iterable[str]) -> list[str]:
        """The values of these variables, and of all that the file holds under a secret's name."""
        wanted = [*names, *filter(SECRET_VARIABLE.search, self._from_file)]
        return [value for name in wanted for value in (os.environ.get(name), self._from_file.get(name)) if value]

    @cached_property
    def _from_file(self) -> dict[str, str | None]:
        if not self._file.is_file():
            return {}
        from dotenv import dotenv_values

        return dotenv_values(stream=StringIO(read_text(self._file)))


@dataclass(frozen=True)
class Key:
    variable: str
    value: str = field(repr=False)
    header_name: str | None = None
    """None for a bearer token."""

    @property
    def header(self) -> dict[str, str]:
        return {self.header_name: self.value} if self.header_name else {"authorization": f"Bearer {self.value}"}

    def check(self, model: str) -> None:
        subject = f'{self.variable}, for the judge model "{model}",'
        if odd := re.search(r"[^!-~]", self.value):
            what = "whitespace or a line break" if odd[0].isspace() else "a character that no key has"
            raise UsageError(f"{subject} has {what} at character {odd.start() + 1}; set it again")
        if self.variable == "VERCEL_OIDC_TOKEN" and _has_expired(self.value):
            raise UsageError(f"{subject} has expired; run `vercel env pull`, or set AI_GATEWAY_API_KEY")


def redactor_for(config: Config) -> Redactor:
    """One that also knows the providers' keys, which an agent may have printed."""
    keys = (endpoint.api_key_env for endpoint in config.settings.providers.values())
    named = filter(None, (*keys, config.settings.schedule.webhook_env))
    return Redactor(config.settings.judge.redact, Variables(config.base).secrets(named))


def without_keys(text: str, keys: Iterable[str]) -> str:
    """Some providers quote the key that they refuse, and JSON may escape it."""
    for key in keys:
        if len(key) >= _SHORTEST_SECRET:
            escaped = json.dumps(key)[1:-1]
            for spelling in {key, escaped, escaped.replace("/", "\\/")}:
                text = text.replace(spelling, "[redacted]")
    return text


def _has_expired(token: str) -> bool:
    """A token that cannot be read is left for the gateway to judge."""
    with suppress(ValueError, LookupError, TypeError):
        return bool(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"] < time.time())
    return False
