"""Keeping a report from being written over what it was made from, as `run -o logs/*` would."""

from pathlib import Path

from reeval_pipeline.artifacts import rules
from reeval_pipeline.config.load import MANNI_NAMES, NAMES
from reeval_pipeline.errors import TraceError, UsageError
from reeval_pipeline.text import shown
from reeval_pipeline.traces.formats import read_trace, traces_in

_INPUTS = (*NAMES, *MANNI_NAMES, *rules.NAMES, "SKILL.md", "labels.yaml", ".env.local")


def refuse_input(path: Path) -> None:
    if path.is_dir():
        raise UsageError(f"cannot write the report to {shown(path)}: it is a folder; name a file")
    if path.is_file() and (path.name in _INPUTS or _is_trace(path)):
        what = "an input" if path.name in _INPUTS else "a trace"
        raise UsageError(f"{shown(path)} is {what}, and the report would be written to it; name another file")


def _is_trace(path: Path) -> bool:
    try:
        return bool(read_trace(traces_in(path)[0], opening_only=True).steps)
    except TraceError:
        return False
