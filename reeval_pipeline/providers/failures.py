"""Reading a provider's refusal: what it said, and whether to try again."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any

from reeval_pipeline.providers.base import CallError, ProviderError, TooLong
from reeval_pipeline.text import brief

# A provider that asks for a longer wait is saying "not in this run".
LONGEST_WAIT_SECONDS = 600

_RETRIED_STATUSES = {408, 409, 425, 429}
_BUSY = re.compile(r"high demand|overload|rate.?limit|connection (was )?reset|ECONNRESET", re.IGNORECASE)
_TOO_LONG = re.compile(
    r"context.(length|size|window)|prompt.is.too.long|input token count|max_tokens_exceeded", re.IGNORECASE
)
# Older llama.cpp servers. Any other 5xx may pass, and must not be remembered.
_TOO_LONG_AS_500 = "exceed_context_size_error"
_NO_QUOTA = re.compile(
    r"insufficient_(quota|funds)|credit.balance|spend_limit|billing_error|payment_required|customer_verification"
    r'|usage limits? reached|specified API usage limit|hit your (?!rate)\w* ?limit|"quotaId": *"[^"]*PerDay',
    re.IGNORECASE,
)
_WRONG_KEY = re.compile(
    r"authentication_error|permission_(error|denied)|invalid.api.key|API.key.(not valid|invalid|expired)|not logged in",
    re.IGNORECASE,
)
_WRONG_MODEL = re.compile(r"model_not_found|not a (decision|language|valid) model", re.IGNORECASE)
_RETRY_DELAY = re.compile(r'"retryDelay": *"(\d+(?:\.\d+)?)s"')


class Transient(ProviderError):
    """Worth another try, after `wait` seconds at least."""

    def __init__(self, message: str, wait: float = 0, *, raw_reply: str | None = None) -> None:
        super().__init__(message, raw_reply=raw_reply)
        self.wait = wait


class RateLimited(Transient):
    """There were too many calls."""


class Unreachable(Transient):
    """Nothing answered at that address."""


class Fatal(ProviderError):
    """Every other call to this provider would fail in the same way."""


class WrongModel(ProviderError):
    """Every other call to this model would fail in the same way."""


class TemperatureRefused(ProviderError):
    """The model takes no `temperature`."""


class CutOff(CallError):
    """The reply reached the output limit, which thinking uses up too."""


def failure(status: int, headers: Mapping[str, str], text: str) -> ProviderError:
    message = f"HTTP {status}: {brief(_own_words(text), 500)}"
    if 300 <= status < 400:
        return Fatal(f"HTTP {status}: redirects are not followed, as they could carry the key away; correct base_url")
    # An exhausted quota arrives as a 429 whose wording may mention limits, and Google's wrong key as a 400.
    if status in (401, 402) or _NO_QUOTA.search(text) or (status < 500 and _WRONG_KEY.search(text)):
        return Fatal(message)
    if status == 404 or (status < 500 and _WRONG_MODEL.search(text)):
        is_other_kind = re.search(r"(decision|language) model", text)
        return WrongModel(f"{message} (judge.api chooses between chat and decisions)" if is_other_kind else message)
    if status == 413 or (status != 429 and _TOO_LONG.search(text) and (status < 500 or _TOO_LONG_AS_500 in text)):
        return TooLong(message)
    if status in _RETRIED_STATUSES or status >= 500 or _BUSY.search(text):
        if (wait := _asked_wait(headers, text)) > LONGEST_WAIT_SECONDS:
            return Fatal(f"{message} (it asks for a wait of {wait:,.0f} s)")
        return RateLimited(message, wait) if status == 429 else Transient(message, wait)
    return TemperatureRefused(message) if status in (400, 422) and "temperature" in text else ProviderError(message)


def failure_inside(error: Any, headers: Mapping[str, str]) -> ProviderError:
    """An error that came with status 200, because generation had begun."""
    code = error.get("code") if isinstance(error, dict) else None
    text = json.dumps({"error": error})
    found = failure(code if isinstance(code, int) and 400 <= code < 600 else 200, headers, text)
    found.raw_reply = text
    return found


def _own_words(text: str) -> str:
    try:
        part: Any = json.loads(text)
    except (ValueError, RecursionError):
        return text.strip() or "no message"
    upstream = ""
    while isinstance(part, dict) and (inner := part.get("error") or part.get("message") or part.get("detail")):
        # OpenRouter's own message says only that the upstream failed.
        if isinstance(about := part.get("metadata"), dict) and about.get("raw"):
            upstream = f" ({about.get('provider_name') or 'the upstream'} said: {about['raw']})"
        part = inner
    return (part if isinstance(part, str) else json.dumps(part, ensure_ascii=False)) + upstream


def _asked_wait(headers: Mapping[str, str], text: str) -> float:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) / per_second
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time(), 0)
    return float(delay[1]) if (delay := _RETRY_DELAY.search(text)) else 0
