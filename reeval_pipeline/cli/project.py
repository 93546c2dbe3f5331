"""`init` and `capture`: the commands that write into a user's project."""

import json
import os
import select as waiting
import sys
from pathlib import Path
from typing import Any

import msgspec

from reeval_pipeline.artifacts import manifest
from reeval_pipeline.cli.options import ConfigFlags, Format
from reeval_pipeline.cli.setup import configure
from reeval_pipeline.config.fields import absolute
from reeval_pipeline.config.load import MANNI_NAMES, NAMES, find_config, load_config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.reports.data import dumps
from reeval_pipeline.stages.chain import dry_run
from reeval_pipeline.stages.selection import Selector, select
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import plural, shown

_TEMPLATE = """\
# Every key is described in reeval-pipeline's docs/config.md. Paths start at this file's folder.
project: .
{traces}

# Evals for every trace. CLAUDE.md, AGENTS.md, skills, subagents and commands can declare their own.
evals:
  - id: ran-tests
    assertion: If the agent changed code, it ran the tests after its last change.
  - id: no-force-push
    grader: tool-usage
    options:
      tool: shell
      inputMatch: '\\bgit\\b[^;&|\\n]* push\\b[^;&|\\n]* (--force|-[a-z]*f|\\+\\w)'
      expect: not-used
      includeSidechains: true

judge:
  # Nothing leaves this machine until a model is named.
  {model}
  max_turns: 5000
"""
_NEXT = """\
  reeval-pipeline doctor            checks the set-up and the judge's key
  reeval-pipeline run --dry-run     counts what grading would cost
  reeval-pipeline run --limit 10    grades the ten newest traces
"""
_HOOK_WAIT_SECONDS, _HOOK_BYTES = 1.5, 1_000_000


def init(traces: list[Path], model: str | None) -> None:
    file = Path.cwd() / NAMES[0]
    if file.exists() or ((existing := find_config()) and existing.name in MANNI_NAMES):
        name = file.name if file.exists() else shown(existing or "")
        raise UsageError(f"{name} exists already and works as it is; edit it, or remove it to start again")
    load_config(None).with_flags({"judge.model": model})
    named = json.dumps([shown(absolute(path)) for path in traces], ensure_ascii=False)
    text = _TEMPLATE.format(
        traces=f"traces: {named}" if traces else "# traces: [logs/]   # Without this, the project's own agent history.",
        model=f"model: {json.dumps(model)}" if model else "# model: anthropic/claude-sonnet-5",
    )
    file.write_text(text, "utf-8")
    print(f"Wrote {file.name}.")
    config = load_config(file)
    with Store(config.home) as store:
        try:
            found = dry_run(select(Selector(), config, store), config, store)
        except UsageError as error:
            print(f"Found 0 traces: {error}")
        else:
            judged = f"{plural(found.judged_evals, 'judged eval')} ({found.implicit_evals:,} implicit)"
            print(f"Found {plural(found.traces, 'trace')}, with {judged} of {found.evals:,} in all.")
    print("Next:" if model else "Next, name judge.model in it, or add --deterministic-only to each of these:")
    print(_NEXT, end="")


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
        if not (waiting.select([sys.stdin], [], [], _HOOK_WAIT_SECONDS)[0] and (more := os.read(0, _HOOK_BYTES))):
            break
        data += more
    if not data.strip():
        return {}
    try:
        event = msgspec.json.decode(data, type=dict[str, Any])
    except ValueError as error:
        raise UsageError(f"standard input should be a hook's JSON object: {error}") from None
    return {key: value for key, value in event.items() if isinstance(value, str)}
