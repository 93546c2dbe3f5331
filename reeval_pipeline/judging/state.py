"""The state: the evidence that a judge is given. All of it is redacted, and what is left out is marked."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from reeval_pipeline.attempts.diff import filtered
from reeval_pipeline.attempts.window import Numbered, Turn, Window
from reeval_pipeline.config.judge import StateOptions, file_filter
from reeval_pipeline.judging.judge import CAPTURES
from reeval_pipeline.records.live import Change, Executed, JudgeCall
from reeval_pipeline.redaction import Redactor
from reeval_pipeline.text import plural, some
from reeval_pipeline.traces.model import Message, Note, Prompt, Reasoning, ToolCall

REBUILT = "[rebuilt from the edit tools' calls: changes made through the shell are not shown]"
_RESULTS = {True: "ok", False: "failed", None: "unfinished"}
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass(frozen=True)
class State:
    parts: dict[str, Any]
    dropped: tuple[str, ...]

    @property
    def chars(self) -> int:
        """Of the text: a capture is sent as an image, and cannot be read in parts."""
        return len(msgspec.json.encode({key: part for key, part in self.parts.items() if key != CAPTURES}).decode())


@dataclass(frozen=True)
class Evidence:
    """What a live eval has that a log does not."""

    changes: Collection[Change]
    contents: Mapping[str, str | None] | None = None
    checks: Sequence[Executed] | None = None
    output: tuple[Any, ...] = ()
    """Holds the value, if there is one, that stands for the last turn's output."""


def build_state(
    window: Window, options: StateOptions, redact: Redactor, clip_chars: int, evidence: Evidence | None = None
) -> State:
    if not evidence and window.trace.live:
        evidence = Evidence(window.trace.live.changes)
    return _Builder(window, options, redact, clip_chars, evidence).build()


def recorded_state(call: JudgeCall, captures: Mapping[str, bytes], redact: Redactor) -> State:
    """A live eval's state as it is sent, at the call and ever after. Patterns that were added since apply too."""
    images = {CAPTURES: [captures[name] for name in call.artifacts]} if call.artifacts else {}
    return State(redact.within(call.state) | images, call.dropped)


def redacted_value(value: object, redact: Redactor) -> Any:
    """JSON, in which a secret's name counts too. If a mask leaves it no longer JSON, it becomes text."""
    text = redact.json(value)
    try:
        return msgspec.json.decode(text)
    except ValueError:
        return text


class _Builder:
    def __init__(
        self, window: Window, options: StateOptions, redact: Redactor, clip_chars: int, evidence: Evidence | None
    ) -> None:
        self.window, self.options, self.redact, self.clip_chars = window, options, redact, clip_chars
        self.evidence = evidence
        self.left_out: dict[str, list[tuple[int, int]]] = defaultdict(list)
        """Steps and their numbers of characters, by what was done to them."""
        self.dropped: list[str] = []

    def build(self) -> State:
        options, turns = self.options, self.window.turns
        if options.turns == "all":
            parts: dict[str, Any] = {"turns": kept} if (kept := list(filter(None, map(self._turn, turns)))) else {}
        else:
            parts = self._turn(turns[-1]) if turns else {}
            if len(turns) > 1:
                self.dropped.append(f"{plural(len(turns) - 1, 'earlier turn')}: state.turns is last")
        parts |= self._found(self.evidence) if self.evidence else self._rebuilt()
        for what, steps in self.left_out.items():
            numbers, chars = some([str(number) for number, _ in steps], 8), sum(chars for _, chars in steps)
            self.dropped.append(f"{what}: {plural(chars, 'character')} (step {numbers})")
        if parts and (lacks := self.window.trace.lacks) and (options.transcript or not self.evidence):
            parts["note"] = f"This log does not record {' or '.join(lacks)}, so their absence shows nothing."
        return State(parts, tuple(self.dropped))

    def _rebuilt(self) -> dict[str, Any]:
        changed, parts = self._changed_files(), dict[str, Any]()
        if self.options.files:
            parts["files"] = [self.redact(f"{status} {path}") for path, status in changed.items()]
        if self.options.diff:
            edits = [(number, edit) for number, edit in self.window.edits if edit.path in changed]
            hunks = [self.redact(f"=== {edit.path} (step {number})\n{edit.patch}") for number, edit in edits]
            parts["diff"] = "\n".join([REBUILT, *hunks])
        return parts

    def _found(self, evidence: Evidence) -> dict[str, Any]:
        options, parts = self.options, dict[str, Any]()
        keeps = bool if isinstance(options.diff, bool) else file_filter(options.diff)
        shown = filtered(evidence.changes, keeps, {path for path, text in (evidence.contents or {}).items() if text})
        if options.files:
            parts["files"] = shown.files
        if options.diff:
            parts["diff"] = shown.patch
            self.dropped += map(self.redact, shown.dropped)
        if evidence.contents is not None:
            parts["contents"] = {self.redact(path): text for path, text in evidence.contents.items()}
        if evidence.checks is not None:
            parts["checks"] = msgspec.to_builtins(list(evidence.checks))
        return dict(self.redact.within(parts))

    def _changed_files(self) -> dict[str, str]:
        changed = self.window.changed_files
        if isinstance(self.options.diff, bool):
            return changed
        keeps = file_filter(self.options.diff)
        kept = {path: status for path, status in changed.items() if keeps(path)}
        self.dropped += [self.redact(f"{path}: not in state.diff") for path in changed if path not in kept]
        return kept

    def _turn(self, turn: Turn) -> dict[str, Any]:
        options, parts = self.options, dict[str, Any]()
        if options.task and turn.prompt:
            parts["task"] = ("(later rewound) " if turn.prompt.rewound else "") + self.redact(turn.prompt.text)
        if options.transcript:
            parts["transcript"] = "\n".join(filter(None, map(self._line, turn.steps)))
        if self.evidence and self.evidence.output and turn is self.window.turns[-1]:
            parts["output"] = redacted_value(self.evidence.output[0], self.redact)
        elif options.output and (turn.output or self.evidence):
            parts["output"] = self.redact(turn.output or "")
        return parts

    def _line(self, numbered: Numbered) -> str | None:
        number, step = numbered
        mode = self.options.transcript
        if type(step) is ToolCall:
            text = self._call(number, step)
        elif mode == "tools":
            return None
        elif type(step) is Message:
            text = f"message: {self.redact(step.text)}"
        elif type(step) is Prompt:
            text = f"instructions: {self.redact(step.text)}"
        elif type(step) is Note:
            text = f"note ({step.source}): {self._clipped(number, step.text, 'notes clipped')}"
        elif type(step) is Reasoning and mode == "full":
            text = f"reasoning: {self.redact(step.text)}"
        else:
            self.left_out["reasoning left out"].append((number, len(step.text)))  # type: ignore[union-attr]
            return None
        who = f"(subagent {self.redact(self.window.trace.subagents[step.agent].type)}) " if step.agent else ""
        # Only a step starts at the margin, so that no output can pose as one.
        return "\n  ".join(f"[{number}] {'(later rewound) ' * step.rewound}{who}{text}".splitlines())

    def _call(self, number: int, call: ToolCall) -> str:
        if call.subject and call.kind == "shell":
            given = self.redact(call.subject)
        elif call.subject and call.kind in ("read", "edit", "write"):
            given = self.redact(self.window.path(call.subject))
        elif call.kind == "subagent":
            given = self.redact.json(call.input)
        else:
            given = self._clipped(number, self.redact.json(call.input), "tool input clipped")
        line = f"tool {call.name}: {given} → {_RESULTS[call.ok]}"
        # A successful edit's output only repeats the diff.
        output = (
            "" if call.edits and call.kind != "shell" else self._clipped(number, call.output, "tool output clipped")
        )
        return f"{line}\n{output}" if output else line

    def _clipped(self, number: int, text: str, what: str) -> str:
        """Redacted first, since half a secret would match no rule."""
        text = self.redact(_TERMINAL_CODES.sub("", text) if "\x1b" in text else text).strip()
        extra, half = len(text) - self.clip_chars, self.clip_chars // 2
        if extra <= 0 or self.options.transcript == "full":
            return text
        self.left_out[what].append((number, extra))
        return f"{text[: self.clip_chars - half]} [… {extra} characters left out …] {text[-half:]}"
