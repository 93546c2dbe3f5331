"""Telling what a person asked for from the text that Claude Code puts in the `user` role."""

import re

from reeval_pipeline.traces.model import Note, Prompt

# Commands that act on the client and ask nothing of the agent. Others are known by the local output that follows.
_HOUSEKEEPING = frozenset({
    "add-dir", "agents", "bashes", "clear", "compact", "config", "context", "cost", "doctor", "effort", "exit",
    "export", "help", "hooks", "ide", "login", "logout", "mcp", "memory", "model", "permissions", "plugin", "quit",
    "rename", "resume", "rewind", "status", "theme", "usage", "vim",
})  # fmt: skip
LOCAL_OUTPUT = "client output"
_BY_START = {
    "<local-command-std": LOCAL_OUTPUT,
    "<local-command-caveat>": "injected",
    "<bash-input>": "the user's own shell",
    "<bash-std": "the user's own shell",
    "<task-notification>": "background task",
    "<teammate-message": "teammate",
    "[Request interrupted by user": "interruption",
}
_BESIDE = ("system-reminder", "ide_opened_file", "ide_selection", "ide_diagnostics", "user-prompt-submit-hook")


def classify(texts: list[str]) -> list[Prompt | Note]:
    """The steps of one `user` record's text blocks: any notes, then at most one prompt."""
    steps: list[Prompt | Note] = []
    typed = []
    for block in texts:
        text, injected = _without_injections(block)
        steps += [Note(note, "injected") for note in injected]
        if source := next((name for start, name in _BY_START.items() if text.startswith(start)), None):
            steps.append(Note(text, source))
        elif text:
            typed.append(text)
    return [*steps, _prompt("\n".join(typed))] if typed else steps


def is_caveat(text: str) -> bool:
    return text.startswith(("Caveat:", "<local-command-", "<system-reminder>"))


def _prompt(text: str) -> Prompt | Note:
    name = _inside(text, "command-name").lstrip("/") if text.startswith("<command-") else ""
    if not name:
        return Prompt(text)
    typed = f"/{name} {_inside(text, 'command-args')}".strip()
    return Note(typed, "client command") if name in _HOUSEKEEPING else Prompt(typed, command=name)


def _inside(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()


def _without_injections(text: str) -> tuple[str, list[str]]:
    injected = []
    for tag in _BESIDE:
        if f"</{tag}>" in text:
            # Only as far as the last closing tag, so that unclosed ones cannot make the search quadratic.
            head, closing, tail = text.rpartition(f"</{tag}>")
            parts = re.split(f"(<{tag}>.*?</{tag}>)", head + closing, flags=re.DOTALL)
            injected += parts[1::2]
            text = "".join(parts[::2]) + tail
    return text.strip(), injected
