"""One trace as it was read, and a list of traces."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from reeval_pipeline.attempts.window import Window
from reeval_pipeline.config.judge import StateOptions
from reeval_pipeline.errors import TraceError
from reeval_pipeline.judging.state import build_state
from reeval_pipeline.redaction import Redactor
from reeval_pipeline.reports.blocks import Block, Heading, Lines, Table, section
from reeval_pipeline.reports.data import Json
from reeval_pipeline.text import brief, plural, shown
from reeval_pipeline.traces.files import file_of
from reeval_pipeline.traces.formats import read_trace
from reeval_pipeline.traces.model import Trace


def trace_data(path: Path, trace: Trace, redact: Redactor) -> Json:
    changed = Window.whole(trace).changed_files
    read = {
        "format": trace.format,
        "agent": trace.agent,
        "sessionId": trace.session_id,
        "cwd": trace.cwd,
        "gitBranch": trace.git_branch,
        "model": trace.model,
        "startedAt": trace.started_at,
        "endedAt": trace.ended_at,
        "prompts": list(trace.prompts),
        "finalMessage": trace.final_message,
        "toolCalls": _calls(trace, by_subagents=False),
        "subagentToolCalls": _calls(trace, by_subagents=True),
        "subagents": [subagent.type for subagent in trace.subagents.values()],
        "changedFiles": [f"{status} {file}" for file, status in changed.items()],
        "usage": trace.usage,
        "subagentUsage": trace.subagent_usage,
        "costUsd": trace.cost_usd,
        "compactions": trace.compactions,
        "lacks": trace.lacks,
        "warnings": [*filter(None, [trace.why_empty]), *trace.warnings],
    }
    return {"file": str(path), **redact.within(read)}


def trace_blocks(path: Path, trace: Trace, redact: Redactor, clip_chars: int) -> list[Block]:
    data, usage = trace_data(path, trace, redact), trace.usage
    facts = {
        "format": trace.format,
        "agent": trace.agent,
        "session": trace.session_id,
        "project": trace.cwd,
        "branch": trace.git_branch,
        "model": trace.model,
        "started": trace.started_at,
        "tool calls": ", ".join(f"{name} {count}" for name, count in data["toolCalls"].items()),
        "subagents": ", ".join(data["subagents"]),
        "their calls": ", ".join(f"{name} {count}" for name, count in data["subagentToolCalls"].items()),
        "not recorded": ", ".join(trace.lacks),
        "tokens": usage
        and f"{usage.input_tokens:,} in, {usage.output_tokens:,} out, {usage.cache_read_input_tokens:,} read from "
        f"the cache, {usage.cache_creation_input_tokens:,} written to it",
    }
    blocks: list[Block] = [
        Heading(shown(path), 1),
        Table(["", ""], [[name, redact(value)] for name, value in facts.items() if value], headed=False),
    ]
    state = build_state(Window.whole(trace), StateOptions(diff=False), redact, clip_chars)
    for number, turn in enumerate(state.parts.get("turns", ()), 1):
        task = [f"> {line}" for line in turn.get("task", "").splitlines()]
        blocks += section(f"Turn {number}", Lines(task + turn["transcript"].splitlines()))
    changed, warnings = Lines(data["changedFiles"]), Lines(data["warnings"], "! ")
    return [*blocks, *section("Changed files", changed), *section("Warnings", warnings)]


def listing_data(path: Path, redact: Redactor) -> Json:
    try:
        stat, trace = file_of(path).stat(), read_trace(path, opening_only=True)
    except (TraceError, OSError) as error:
        return {"file": str(path), "error": redact(str(error))}
    return {
        "file": str(path),
        "mtime": datetime.fromtimestamp(stat.st_mtime).astimezone().isoformat(timespec="seconds"),
        "size": stat.st_size,
        "format": trace.format,
        "sessionId": trace.session_id,
        "project": trace.cwd and redact(trace.cwd),
        "firstPrompt": brief(redact(trace.prompts[0]), 200) if trace.prompts else None,
    }


def listing_blocks(listed: Sequence[Json], warnings: Sequence[str]) -> list[Block]:
    rows = [
        [
            each.get("mtime", "")[:16].replace("T", " "),
            -(-each.get("size", 0) // 1000),
            shown(each["file"]),
            brief(each.get("error") or each["firstPrompt"] or "(none)", 60),
        ]
        for each in listed
    ]
    table = Table(["changed", "kB", "trace", "first prompt"], rows)
    return [Heading(plural(len(listed), "trace"), 1), table, *section("Warnings", Lines(warnings, "! "))]


def _calls(trace: Trace, by_subagents: bool) -> dict[str, int]:
    return dict(sorted(Counter(call.name for call in trace.tool_calls if bool(call.agent) == by_subagents).items()))
