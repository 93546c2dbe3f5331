"""Our own format: an attempt at a live eval, which is the neutral trace written as JSON."""

from pathlib import Path

import msgspec

from reeval_pipeline.errors import TraceError, UsageError
from reeval_pipeline.text import read_text
from reeval_pipeline.traces.limits import MAX_RECORD_BYTES
from reeval_pipeline.traces.model import Trace
from reeval_pipeline.traces.records import Fields

FORMAT = "reeval-attempt"
FOLDER = "live"
"""In the store. It holds a folder for each invocation of `eval`."""


def recognises(record: Fields) -> bool:
    return record.get("format") == FORMAT


def read(path: Path, format: str = FORMAT) -> Trace:
    """All or nothing: a part of an attempt could lack the check that failed it."""
    try:
        trace = msgspec.json.decode(read_text(path, MAX_RECORD_BYTES), type=Trace)
    except (ValueError, UsageError) as error:
        raise TraceError(f"the saved attempt is damaged: {error}") from None
    if not trace.live:
        raise TraceError("the saved attempt is damaged: it has no `live` field")
    return trace


def companions(path: Path) -> list[Path]:
    """A copy for people to read, which is no trace of its own."""
    inputs = path.with_suffix("") / "judge-input.json"
    return [inputs] if inputs.is_file() else []


def saved_in(home: Path, invocation: str = "*") -> list[Path]:
    return sorted(path for path in (home / FOLDER).glob(f"{invocation}/*.json") if path.suffixes == [".json"])
