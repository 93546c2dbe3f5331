"""The files beside a session that hold its subagents' transcripts."""

import os
import re
from collections import defaultdict
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from reeval_pipeline.errors import TraceError, UsageError
from reeval_pipeline.text import read_text
from reeval_pipeline.traces.claude.wire import DECODER, Record
from reeval_pipeline.traces.records import Records, loose_json

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def is_sidecar(path: Path) -> bool:
    return path.name.startswith("agent-") and bool(_first_record(path).sidechain)


def sidecars(session: Path) -> list[Path]:
    """Those in `<session>/subagents/`, and those beside it that carry its id."""
    if is_sidecar(session):
        return []
    folder = session.parent
    ids = {session.stem}
    if not _UUID.fullmatch(session.stem):
        ids.add(re.sub(r"[^\w-]", "", _first_record(session).session or session.stem))
    beside = _beside(folder, folder.stat().st_mtime_ns)
    found = [path for name in ids for path in beside.get(name, [])]
    for nested in filter(os.path.isdir, (f"{folder}/{name}/subagents" for name in ids)):
        found += Path(nested).rglob("agent-*.jsonl")
    return sorted(found)


def meta(sidecar: Path) -> dict[str, Any]:
    """What later versions note about a subagent. The transcript is usable without it."""
    try:
        noted = loose_json(read_text(sidecar.with_suffix(".meta.json")).encode())
    except (UsageError, ValueError, RecursionError):
        return {}
    return noted if isinstance(noted, dict) else {}


@lru_cache(maxsize=64)
def _beside(folder: Path, _changed: int) -> dict[str | None, list[Path]]:
    by_session = defaultdict(list)
    for path in folder.glob("agent-*.jsonl"):
        if (record := _first_record(path)).sidechain:
            by_session[record.session].append(path)
    return by_session


def _first_record(path: Path) -> Record:
    try:
        return next((record for record in islice(Records(path, DECODER), 50) if record.uuid), Record())
    except TraceError:
        return Record()
