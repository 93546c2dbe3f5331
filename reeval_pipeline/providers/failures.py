"""Reading a provider's refusal: what it said, and whether to try again."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from reeval_pipeline.providers.base import CallError, TooLong
from reeval_pipeline.text import brief

_RETRIED_STATUSES = {408, 409, 425, 429}
_BUSY = re.compile(r"high demand|overload|rate.?limit|connection (was )?reset|ECONNRESET", re.IGNORECASE)
_TOO_LONG = re.compile(r"context.(length|size|window)|prompt is too long|input token count", re.IGNORECASE)
_NO_QUOTA = re.compile(r"insufficient_(quota|funds)|credit_balance_exhausted|spend_limit")
_NO_TEMPERATURE = re.compile(r"temperature", re.IGNORECASE)


class Transient(CallError):
    """Worth another try, after `wait` seconds at least."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class Unreachable(Transient):
    """Nothing answered at that address."""


class Fatal(CallError):
    """Every other call would fail in the same way."""


class TemperatureRefused(CallError):
    """The model takes no `temperature`."""


def failure(status: int, headers: Mapping[str, str], text: str) -> CallError:
    message = f"HTTP {status}: {brief(_own_words(text), 500)}"
    if 300 <= status < 400:
        return Fatal(f"HTTP {status}: redirects are not followed, as they could carry the key away; correct base_url")
    # An exhausted quota arrives as a 429, and its wording may mention limits.
    if status in (401, 402, 404) or _NO_QUOTA.search(text):
        return Fatal(message)
    if status == 413 or (status != 429 and _TOO_LONG.search(text)):
        return TooLong(message)
    if status in _RETRIED_STATUSES or status >= 500 or _BUSY.search(text):
        return Transient(message, _asked_wait(headers))
    return TemperatureRefused(message) if status == 400 and _NO_TEMPERATURE.search(text) else CallError(message)


def _own_words(text: str) -> str:
    try:
        part: Any = json.loads(text)
    except (ValueError, RecursionError):
        return text or "no message"
    while isinstance(part, dict) and (inner := part.get("error") or part.get("message") or part.get("detail")):
        part = inner
    return part if isinstance(part, str) else text


def _asked_wait(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    with suppress(ValueError):
        return max(parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time(), 0)
    return 0
