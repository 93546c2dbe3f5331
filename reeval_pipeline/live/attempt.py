"""One attempt while it runs: its workspace, its session, and all that it has recorded."""

import sys
import threading
from collections.abc import Container, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType

from reeval_pipeline.attempts.window import Window
from reeval_pipeline.config.live import Secret
from reeval_pipeline.config.load import Config
from reeval_pipeline.live.baseline import Baseline
from reeval_pipeline.live.harnesses import Harness
from reeval_pipeline.live.judges import Judges
from reeval_pipeline.live.plan import Job
from reeval_pipeline.live.saved import slug
from reeval_pipeline.live.shell import Shell
from reeval_pipeline.records.live import Change, Executed, Expectation, JudgeCall
from reeval_pipeline.redaction import Redactor
from reeval_pipeline.store.store import Store
from reeval_pipeline.traces.model import Trace

FINISHED = "finished"
"""The id of the expectation that every attempt has: that its body ran to the end."""


@dataclass(frozen=True)
class Shared:
    """What the attempts of one invocation have in common."""

    config: Config
    store: Store
    judges: Judges
    redact: Redactor
    handed_out: Container[str]
    """The variables whose values some agent or command gets."""


@dataclass(frozen=True)
class Ready:
    """A job whose programs and keys have been found."""

    job: Job
    harness: Harness
    for_agent: dict[str, str]
    for_checks: dict[str, str]

    @property
    def secrets(self) -> set[str]:
        """The variables of this machine that its agent or its commands get."""
        declared = (self.job.options.env, self.job.environment.env, self.harness.env)
        return {each.secret for env in declared for each in env.values() if isinstance(each, Secret)}


@dataclass(eq=False)
class Turn:
    """What `c.send()` gives."""

    prompt: str
    text: str
    """The final message."""
    window: Window = field(repr=False)
    changes: list[Change] = field(repr=False)
    """Since the eval started, as they were when the turn ended."""
    _error: str | None = None
    _is_noticed: bool = field(default=False, repr=False)

    @property
    def error(self) -> str | None:
        """Why the agent stopped short. Unless the body looks, that is the attempt's error and no failure."""
        self._is_noticed = True
        return self._error

    @property
    def status(self) -> str:
        return "error" if self.error else "completed"

    @property
    def diff(self) -> str:
        return "".join(change.patch for change in self.changes)


@dataclass(eq=False)
class Attempt:
    ready: Ready
    run: int
    shared: Shared
    shell: Shell
    trace: Trace
    path: Path
    """Where it will be saved."""
    baseline: Baseline = field(init=False)
    turns: list[Turn] = field(default_factory=list)
    checks: list[Executed] = field(default_factory=list)
    captures: dict[str, bytes] = field(default_factory=dict)
    calls: list[JudgeCall] = field(default_factory=list)
    expectations: list[Expectation] = field(default_factory=list)
    loose_ends: dict[object, str] = field(default_factory=dict)
    """What the body began and has not completed, so that it would check nothing: the mistake, by a token."""
    recording: threading.Lock = field(default_factory=threading.Lock)

    def new_id(self, label: str) -> str:
        """The same from run to run, so that a label can name it. Call it while `recording` is held."""
        taken = {FINISHED, *(each.id for each in self.calls), *(each.id for each in self.expectations)}
        return unused(slug(label), taken)

    def line(self) -> int | None:
        """Where in the eval's file the running call was made."""
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code.co_filename != str(self.ready.job.declared.file):
            frame = frame.f_back
        return frame.f_lineno if frame else calling_line.get(None)

    def leave_open(self, mistake: str) -> object:
        """Makes the attempt an error, unless the token is taken out of `loose_ends` before the body ends."""
        self.loose_ends[token := object()] = f"line {self.line()}: {mistake}"
        return token

    @property
    def unnoticed_errors(self) -> Iterable[str]:
        return (turn._error for turn in self.turns if turn._error and not turn._is_noticed)


current: ContextVar[Attempt] = ContextVar("attempt")
calling_line: ContextVar[int | None] = ContextVar("line")
"""For an async body, whose calls run on other threads."""


def unused(name: str, taken: Container[str]) -> str:
    number = 1
    while (candidate := name if number == 1 else f"{name}-{number}") in taken:
        number += 1
    return candidate
