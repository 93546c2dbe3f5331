"""An invocation of `eval` on disk: its plan, and a trace for each attempt that finished."""

import hashlib
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from reeval_pipeline.attempts.diff import filtered
from reeval_pipeline.errors import TraceError, UsageError, suggest
from reeval_pipeline.live.cells import CellResult, Planned, results
from reeval_pipeline.records.live import JudgeCall, Live
from reeval_pipeline.records.runs import Camel
from reeval_pipeline.store.files import replacing
from reeval_pipeline.text import shown
from reeval_pipeline.traces import attempt as format
from reeval_pipeline.traces.model import Trace

_SLUG_CHARS = 48
ID_FORMAT = "%Y%m%d-%H%M%S-%f"


class _Plan(Camel):
    cells: list[Planned]
    skipped: dict[str, str]


class Saved(NamedTuple):
    path: Path
    trace: Trace
    live: Live


@dataclass(frozen=True)
class Invocation:
    folder: Path
    planned: list[Planned]
    skipped: dict[str, str]
    """The reason, by the eval's id."""
    attempts: list[Saved]
    """In the order of the plan, then of their runs."""

    @property
    def id(self) -> str:
        return self.folder.name

    @cached_property
    def cells(self) -> list[CellResult]:
        return results(self.planned, (each.live for each in self.attempts))


def invocation_ids(home: Path) -> list[str]:
    """Oldest first."""
    return sorted(plan.parent.name for plan in (home / format.FOLDER).glob(f"*/{format.PLAN}"))


def load_invocation(home: Path, id: str | None = None) -> Invocation:
    """The attempts of one `eval` in a store, with their outcomes and cells. Without an id, the latest."""
    folders = {name: home / format.FOLDER / name for name in invocation_ids(home)}
    if not folders:
        raise UsageError(f"there are no saved attempts in {shown(home)}; run `reeval-pipeline eval` first")
    if not (folder := folders.get(id or max(folders))):
        raise UsageError(f"there is no invocation {id} in {shown(home)}; {suggest(id or '', sorted(folders)[-10:])}")
    path, attempts = folder / format.PLAN, []
    try:
        plan = msgspec.json.decode(path.read_bytes(), type=_Plan)
        for path in format.saved_in(home, folder.name):
            trace = format.read(path)
            assert trace.live
            attempts.append(Saved(path, trace, trace.live))
    except (ValueError, TraceError) as error:
        raise UsageError(f"{shown(path)}: {error}") from None
    order = {(each.eval, each.cell): position for position, each in enumerate(plan.cells)}
    attempts.sort(key=lambda each: (order.get((each.live.eval, each.live.cell), len(order)), each.live.run))
    return Invocation(folder, plan.cells, plan.skipped, attempts)


def begin(home: Path, planned: list[Planned], skipped: dict[str, str]) -> Path:
    """Makes a new invocation's folder. Their names sort by time."""
    folder = home / format.FOLDER / f"{datetime.now(UTC):{ID_FORMAT}}"
    _write(folder / format.PLAN, _json(_Plan(planned, skipped)))
    return folder


def path_of(folder: Path, planned: Planned, run: int) -> Path:
    return folder / f"{slug(planned.eval.partition(' › ')[2], f'{planned.eval} {planned.cell}')}-{run}.json"


def save(trace: Trace, path: Path) -> Path:
    """The trace holds everything. The folder beside it has copies for people to open."""
    live = trace.live
    assert live
    copies = {f"artifacts/{capture}.png": data for capture, data in live.captures.items()}
    copies["diff.patch"] = filtered(live.changes).patch.encode()
    copies["judge-input.json"] = _json([_input(call, live) for call in live.calls]) if live.calls else b""
    for copy, data in copies.items():
        if data:
            _write(path.with_suffix("") / copy, data)
    _write(path, _json(trace))
    return path


def slug(text: str, identity: str | None = None) -> str:
    """Readable, and the same in every run. A digest tells apart what the words alone would not."""
    words = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")
    if identity is None and text.isascii() and 0 < len(words) <= _SLUG_CHARS:
        return words
    digest = hashlib.sha256((identity or text).encode(errors="replace")).hexdigest()[:8]
    return f"{words[:_SLUG_CHARS].strip('-')}-{digest}".lstrip("-")


def _input(call: JudgeCall, live: Live) -> dict[str, object]:
    artifacts = [
        {
            "name": name,
            "path": f"artifacts/{name}.png",
            "sha256": hashlib.sha256(live.captures[name]).hexdigest(),
            "bytes": len(live.captures[name]),
            "mediaType": "image/png",
        }
        for name in call.artifacts
    ]
    retries = [retry for run in call.judged.runs for retry in run.retries] if call.judged and call.error else None
    optional = {"artifacts": artifacts, "dropped": call.dropped, "error": call.error, "retries": retries}
    asked = {"question": call.question, "model": call.model, "stateOptions": call.state_options, "state": call.state}
    return {**asked, **{key: value for key, value in optional.items() if value}}


def _json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(data)
