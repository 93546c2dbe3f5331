"""Hiding whose work an attempt is."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from reeval_pipeline.analysis.digest import placeless
from reeval_pipeline.live.saved import Saved
from reeval_pipeline.traces.model import ToolCall, Trace

HIDDEN = "[hidden]"
# A shorter name is in most code by chance, and so gives nothing away. Nor does a command harness's usual name.
_SHORTEST_NAME, _ORDINARY = 3, "command"
_OWN_FILES = r"(?:CLAUDE|AGENTS|GEMINI)\.md|(?<=\.)agents"
# A word's ends, which may be inside a camelCase name or after an escaped line break.
_START, _END = r"(?<![^\W_])|(?<=[a-z])(?=[A-Z])|(?<=\\[nt])", r"(?![^\W_])|(?<=[a-z])(?=[A-Z])"
_BLOB_HASHES = re.compile(r"(?m)^index [0-9a-f]+\.\.[0-9a-f]+.*\n")
_MAKERS = ("claude code", "claude", "anthropic", "codex", "openai", "chatgpt", "gemini")


class Blind:
    def __init__(self, attempts: Sequence[Saved], across_harnesses: bool) -> None:
        self._across_harnesses = across_harnesses
        names = {
            name
            for _, trace, live in attempts
            for name in (live.cell.harness, live.cell.environment, trace.agent, trace.model)
            if name and len(name) >= _SHORTEST_NAME and name != _ORDINARY
        }
        names.update(_MAKERS if across_harnesses else ())
        # However its words are joined: with-skill is also With Skill and withSkill.
        spellings = [
            r"[\W_]?".join(re.findall(r"[^\W_]+", name)) if re.fullmatch(r"\w[\w ./-]+\w", name) else re.escape(name)
            for name in sorted(names, key=lambda name: (-len(name), name))
        ]
        either = "|".join(filter(None, [_OWN_FILES * across_harnesses, *spellings])) or "(?!)"
        self._names = re.compile(rf"(?:{_START})(?i:{either})(?:{_END})")

    def trace(self, trace: Trace) -> Trace:
        """Across harnesses a tool goes by its kind, and nothing says what one log lacks."""
        if not self._across_harnesses:
            return trace
        steps = [replace(step, name=step.kind) if type(step) is ToolCall else step for step in trace.steps]
        return replace(trace, steps=steps, lacks=[])

    def text(self, text: str, trace: Trace) -> str:
        """The attempt's home is beside its workspace, in a folder whose name is new each time, as are hashes of it."""
        text = placeless(placeless(text, trace.cwd), trace.cwd and str(Path(trace.cwd).parent), "..")
        return self._names.sub(HIDDEN, _BLOB_HASHES.sub("", text))
