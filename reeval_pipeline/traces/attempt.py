"""Our own format: an attempt at a live eval, which is the neutral trace written as JSON."""

from pathlib import Path

import msgspec
from pydantic import ValidationError

from reeval_pipeline.config.document import describe
from reeval_pipeline.config.judge import PANEL_JOINER
from reeval_pipeline.config.live import JudgeOptions
from reeval_pipeline.errors import TraceError, UsageError
from reeval_pipeline.records.live import JudgeCall, Live
from reeval_pipeline.text import read_text
from reeval_pipeline.traces.limits import MAX_RECORD_BYTES
from reeval_pipeline.traces.model import Trace
from reeval_pipeline.traces.records import Fields

FORMAT = "reeval-attempt"
FOLDER = "live"
"""In the store. It holds a folder for each invocation of `eval`."""
PLAN = "plan.meta.json"
"""In an invocation's folder. The search for traces passes over a file with this ending."""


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
    for call in trace.live.calls:
        try:
            _check(call, trace.live)
        except ValueError as error:
            raise TraceError(f"the saved attempt is damaged: in the judge call {call.id}, {error}") from None
    return trace


def _check(call: JudgeCall, live: Live) -> None:
    if missing := [name for name in call.artifacts if name not in live.captures]:
        raise ValueError(f"the capture {missing[0]} is missing")
    settings = {"threshold": call.threshold, "ensemble_runs": call.ensemble_runs, **call.options}
    for model in ["fake"] if call.chosen_by == "code" else call.model.split(PANEL_JOINER):
        try:
            JudgeOptions.model_validate({"model": model, **settings})
        except ValidationError as error:
            raise ValueError(describe(error.errors()[0])[1]) from None


def companions(path: Path) -> list[Path]:
    """A copy for people to read, which is no trace of its own."""
    inputs = path.with_suffix("") / "judge-input.json"
    return [inputs] if inputs.is_file() else []


def saved_in(home: Path, invocation: str = "*") -> list[Path]:
    return sorted(path for path in (home / FOLDER).glob(f"{invocation}/*.json") if path.suffixes == [".json"])


def begun_in(home: Path) -> list[Path]:
    """The saved attempts, and those that have only their folder: they asked a judge, and were stopped."""
    folders = (path for plan in (home / FOLDER).glob(f"*/{PLAN}") for path in plan.parent.iterdir() if path.is_dir())
    return sorted({*saved_in(home), *(folder.with_name(f"{folder.name}.json") for folder in folders)})
