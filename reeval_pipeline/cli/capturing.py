"""`capture`, which an agent's hook runs."""

import os
import select
import sys
from pathlib import Path
from typing import Any

import msgspec

from reeval_pipeline.artifacts import manifest
from reeval_pipeline.cli.options import ConfigFlags, Format
from reeval_pipeline.cli.setup import configure
from reeval_pipeline.config.fields import absolute
from reeval_pipeline.errors import UsageError
from reeval_pipeline.reports.data import dumps
from reeval_pipeline.text import plural, shown

_HOOK_WAIT_SECONDS, _HOOK_BYTES = 1.5, 1_000_000


def capture(
    source: ConfigFlags, project: Path | None, session_id: str | None, out: Path | None, format: Format
) -> None:
    config, event = configure(source), _hook_event()
    if not (session := session_id or event.get("session_id")):
        raise UsageError("there is no session id: pass --session-id, or run this as a SessionStart hook")
    folder = absolute(project or event.get("cwd") or config.settings.project or ".")
    if not folder.is_dir():
        raise UsageError(f"the project {folder} is not a folder")
    made = msgspec.structs.replace(
        manifest.capture(folder, session),
        hook_event=event.get("hook_event_name", "manual"),
        reason=next(filter(None, map(event.get, ("how", "why", "source", "reason"))), None),
        transcript_path=event.get("transcript_path"),
        config={
            "judge": config.settings.judge.model_dump(
                include={"model", "panel", "ensemble_runs", "zones", "prompt_version"}
            )
        },
    )
    file = out or folder / config.settings.capture.dir / manifest.file_name(session)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(dumps(made), "utf-8")
    # What a hook prints goes into the agent's context.
    if not event:
        summary = f"Recorded {plural(len(made.artifacts), 'artifact')} in {shown(file)}.\n"
        print(dumps(made) if format is Format.json else summary, end="")


def _hook_event() -> dict[str, str]:
    """A hook may keep its end open, so reading also stops at a pause."""
    data = b""
    while not (sys.stdin.isatty() or len(data) > _HOOK_BYTES):
        if not (select.select([sys.stdin], [], [], _HOOK_WAIT_SECONDS)[0] and (more := os.read(0, _HOOK_BYTES))):
            break
        data += more
    if not data.strip():
        return {}
    try:
        event = msgspec.json.decode(data, type=dict[str, Any])
    except ValueError as error:
        raise UsageError(f"standard input should be a hook's JSON object: {error}") from None
    return {key: value for key, value in event.items() if isinstance(value, str)}
