"""What a person needs to check one verdict: the question, the steps, the diff and the captures."""

import json
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import msgspec

from reeval_pipeline.attempts.window import Numbered, Window
from reeval_pipeline.config.judge import StateOptions
from reeval_pipeline.errors import TraceError
from reeval_pipeline.judging.judge import CAPTURES
from reeval_pipeline.judging.state import build_state
from reeval_pipeline.records.evals import Eval
from reeval_pipeline.records.rows import Attempt, Graded
from reeval_pipeline.records.verdicts import Verdict
from reeval_pipeline.stages.stored import Stored
from reeval_pipeline.traces.model import Message, Note, Prompt, Reasoning, ToolCall

_ONLY_DIFF = StateOptions(task=False, output=False, files=False, transcript=False)
_ASKED_ABOUT = ("task", "output", "turns", "checks")
_LAST_STEPS = 4
_DIFF_LINES = {"+": "added", "-": "removed", "=": "file", "@": "remark", "[": "remark"}
_GIT_HEADERS = ("diff --git ", "new file ", "deleted file ", "index ", "--- a/", "+++ b/", "--- /dev/", "+++ /dev/")
_SPEAKERS = {Prompt: "Prompt", Message: "Agent", Reasoning: "Reasoning"}


@dataclass(frozen=True)
class Shown:
    """One step."""

    number: int
    kind: str
    speaker: str
    text: str
    output: str = ""
    remarks: tuple[str, ...] = ()


@dataclass
class Evidence:
    graded: Graded
    verdict: Verdict
    declared: Eval | None = None
    instructions: str = ""
    task: str = ""
    steps: list[Shown] = field(default_factory=list)
    diff: str = ""
    files: dict[str, str] = field(default_factory=dict)
    """What the judge read besides the trace."""
    captures: list[str] = field(default_factory=list)
    """PNG files, in base64."""
    problem: str | None = None
    """Why some of it is missing."""

    @property
    def cited(self) -> set[int]:
        return {number for run in self.verdict.runs for number in run.steps}

    @property
    def hunks(self) -> list[tuple[str, str]]:
        """The diff, as runs of lines of one kind."""
        return [(kind, "\n".join(lines)) for kind, lines in groupby(self.diff.splitlines(), _kind_of_line)]


def evidence(graded: Graded, verdict: Verdict, stored: Stored, whole: bool = True) -> Evidence:
    """Unless `whole`, only the question, the first prompt and the cited steps, or else the last."""
    found, scope = Evidence(graded, verdict), stored.scope
    try:
        check = stored.answers.check(graded, verdict)
        found.declared, found.instructions = check.declared, check.artifact.body
        window = scope.windows(Attempt(graded.key, graded.trace, survey=graded.survey))(check.artifact)
        found.task, cited = next(iter(window.session.prompts), ""), found.cited
        if whole:
            steps = window.steps
        else:
            steps = [each for each in window.steps if each.number in cited] or window.steps[-_LAST_STEPS:]
        found.steps = [_shown(each, window, scope.redact.json) for each in steps]
        if whole:
            found.diff = build_state(window, _ONLY_DIFF, scope.redact, 0).parts["diff"]
        if whole and verdict.judged:
            _add_state(found, scope.store.blobs.get(verdict.judged.trace_hash, dict[str, Any]))
    except TraceError as error:
        found.problem = str(error)
    return found


def _kind_of_line(line: str) -> str:
    return "file" if line.startswith(_GIT_HEADERS) else _DIFF_LINES.get(line[:1], "same")


def _add_state(found: Evidence, state: dict[str, Any]) -> None:
    found.captures = [b64encode(png).decode() for png in msgspec.convert(state.get(CAPTURES, []), list[bytes])]
    found.files = {name: text or "" for name, text in state.get("contents", {}).items()}
    if found.verdict.artifact_type == "live-eval":
        # The call may be about an earlier turn or a value of the eval's own, which the whole attempt does not show.
        found.diff = state.get("diff", found.diff)
        for key in filter(state.__contains__, _ASKED_ABOUT):
            text = part if isinstance(part := state[key], str) else json.dumps(part, ensure_ascii=False, indent=2)
            found.files[f"The {key} that the question is about"] = text


def _shown(numbered: Numbered, window: Window, as_json: Callable[[object], str]) -> Shown:
    number, step = numbered
    remarks = [f"subagent {window.trace.subagents[step.agent].type}"] if step.agent else []
    remarks += ["later rewound"] * step.rewound
    if not isinstance(step, ToolCall):
        speaker = f"Note ({step.source})" if isinstance(step, Note) else _SPEAKERS[type(step)]
        return Shown(number, type(step).__name__.lower(), speaker, step.text, remarks=tuple(remarks))
    remarks += {True: [], False: ["failed"], None: ["unfinished"]}[step.ok]
    if step.subject and step.kind in ("shell", "read", "edit", "write"):
        given = step.subject if step.kind == "shell" else window.path(step.subject)
    else:
        given = as_json(step.input)
    patches = "" if step.kind == "shell" else "\n".join(edit.patch for edit in step.edits)
    return Shown(number, "tool", step.name, given, patches or step.output, tuple(remarks))
