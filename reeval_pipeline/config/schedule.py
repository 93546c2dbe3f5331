"""The settings of unattended runs."""

import re
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, NonNegativeInt

from reeval_pipeline.config.document import Closed, Text
from reeval_pipeline.config.fields import FilePath, VariableName

_CRON_BOUNDS = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 7))
_CRON_VALUE = r"(\d+|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)"
_CRON_PART = re.compile(rf"(?:\*|{_CRON_VALUE}(?:-{_CRON_VALUE})?)(?:/[1-9]\d*)?", re.IGNORECASE)


def _cron(value: str) -> str:
    def fits(part: str, low: int, high: int) -> bool:
        match = _CRON_PART.fullmatch(part)
        return bool(match and all(low <= int(each) <= high for each in match.groups("") if each.isdigit()))

    fields = value.split()
    if value in ("@hourly", "@daily", "@weekly", "@monthly") or (
        len(fields) == len(_CRON_BOUNDS)
        and all(fits(part, *_CRON_BOUNDS[at]) for at, field in enumerate(fields) for part in field.split(","))
    ):
        return " ".join(fields)
    raise ValueError(f'should be minute, hour, day, month and weekday, such as "0 2 * * *" (got {value!r})')


def _timezone(value: str) -> str:
    try:
        return ZoneInfo(value).key
    except (LookupError, ValueError, OSError):
        raise ValueError(f"should be a time zone such as UTC or Europe/Berlin (got {value!r})") from None


Cron = Annotated[Text, AfterValidator(_cron)]


class ScheduleSettings(Closed):
    cron: Cron | None = None
    timezone: Annotated[Text, AfterValidator(_timezone)] = "UTC"
    sensor: bool = False
    quiet_seconds: NonNegativeInt = 600
    """How long the sensor leaves a trace alone after its last change."""
    report: FilePath | None = None
    """Where the HTML report goes, if not into the store."""
    webhook_env: VariableName | None = None
    """The variable that holds the webhook's URL, which is a secret."""
