"""The state: the evidence that a judge is given. All of it is redacted, and what is left out is marked."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import msgspec

from reeval_pipeline.attempts.window import Numbered, Turn, Window
from reeval_pipeline.config.judge import StateOptions, file_filter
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
        return len(msgspec.json.encode(self.parts).decode())


def build_state(window: Window, options: StateOptions, redact: Redactor, clip_chars: int) -> State:
    return _Builder(window, options, redact, clip_chars).build()


class _Builder:
    def __init__(self, window: Window, options: StateOptions, redact: Redactor, clip_chars: int) -> None:
        self.window, self.options, self.redact, self.clip_chars = window, options, redact, clip_chars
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
        changed = self._changed_files()
        if options.files:
            parts["files"] = [self.redact(f"{status} {path}") for path, status in changed.items()]
        if options.diff:
            edits = [(number, edit) for number, edit in self.window.edits if edit.path in changed]
            hunks = [self.redact(f"=== {edit.path} (step {number})\n{edit.patch}") for number, edit in edits]
            parts["diff"] = "\n".join([REBUILT, *hunks])
        for what, steps in self.left_out.items():
            numbers, chars = some([str(number) for number, _ in steps], 8), sum(chars for _, chars in steps)
            self.dropped.append(f"{what}: {plural(chars, 'character')} (step {numbers})")
        if parts and (lacks := self.window.trace.lacks):
            parts["note"] = f"This log does not record {' or '.join(lacks)}, so their absence shows nothing."
        return State(parts, tuple(self.dropped))

    def _changed_files(self) -> dict[str, str]:
        changed = self.window.changed_files
        if isinstance(self.options.diff, bool):
            return changed
        keeps = file_filter(self.options.diff)
        kept = {path: status for path, status in changed.items() if keeps(path)}
        self.dropped += [self.redact(f"{path}: not in state.diff") for path in changed if path not in kept]
        return kept

    def _turn(self, turn: Turn) -> dict[str, str]:
        options, parts = self.options, {}
        if options.task and turn.prompt:
            parts["task"] = ("(later rewound) " if turn.prompt.rewound else "") + self.redact(turn.prompt.text)
        if options.transcript:
            parts["transcript"] = "\n".join(filter(None, map(self._line, turn.steps)))
        if options.output and turn.output:
            parts["output"] = self.redact(turn.output)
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
