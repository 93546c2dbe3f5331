"""What an eval's body is given."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from reeval_pipeline.attempts.window import Window
from reeval_pipeline.errors import UsageError
from reeval_pipeline.live.asking import LATEST, Verdict, ask
from reeval_pipeline.live.attempt import Attempt, Turn, calling_line, unused
from reeval_pipeline.live.capture import Background, Capture, CaptureOptions, free_port, screenshot
from reeval_pipeline.live.factories import require_text, validated
from reeval_pipeline.live.harnesses import FAILED, Session
from reeval_pipeline.records.live import Cell, Executed
from reeval_pipeline.traces.model import Note, Prompt, Tokens, Trace

Given = ParamSpec("Given")
Value = TypeVar("Value")


class Facts:
    """What both kinds of context tell without waiting."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.cell: Cell = attempt.ready.job.planned.cell
        self.run = attempt.run
        """The attempt's number in its cell, from 1."""

    @property
    def turns(self) -> Sequence[Turn]:
        return tuple(self.attempt.turns)


class Context(Facts):
    def send(self, prompt: str) -> Turn:
        """One turn of the agent, which goes on from the earlier ones."""
        attempt, trace = self._running(), self.attempt.trace
        require_text(prompt, "c.send() needs a prompt")
        start, harness = len(trace.steps), attempt.ready.harness
        trace.steps.append(Prompt(prompt))
        said = harness.turn(prompt, Session(attempt.shell, attempt.ready.for_agent, trace))
        _extend(trace, said, harness.usage(trace.usage, said.usage))
        self._running()
        errors = (step.text for step in said.steps if type(step) is Note and step.source == FAILED)
        window = Window(trace, Window.whole(trace).steps[start:])
        text = window.turns[-1].output or said.last_words or ""
        attempt.turns.append(turn := Turn(prompt, text, window, attempt.baseline.changes(), next(errors, None)))
        return turn

    def exec(self, command: str, *, retries: int = 0, interval: float = 1) -> Executed:
        """Runs a shell command in the workspace. A code other than 0 is a result, and never raises."""
        attempt = self._running()
        require_text(command, "c.exec() needs a shell command")
        while not (done := attempt.shell.run(command, attempt.ready.for_checks)).ok and (retries := retries - 1) >= 0:
            attempt.shell.family.stopped.wait(interval)
        attempt.checks.append(done)
        return done

    def serve(self, command: str, port: int | None = None) -> Background:
        """Starts a command in the background, with `PORT` set."""
        attempt, port = self._running(), port or free_port()
        require_text(command, "c.serve() needs a shell command")
        return Background(
            attempt.shell.start(["sh", "-c", command], {**attempt.ready.for_checks, "PORT": str(port)}), port
        )

    def read_file(self, path: str | os.PathLike[str]) -> str | None:
        """None if there is no such file."""
        data = self._running().shell.workspace.read(os.fspath(path))
        return None if data is None else data.decode(errors="replace")

    def write_file(self, path: str | os.PathLike[str], content: str | bytes) -> None:
        """The file joins the baseline, so a diff shows only what is done to it afterwards."""
        attempt = self._running()
        if not isinstance(content, str | bytes):
            raise UsageError(f"c.write_file() takes text or bytes (got {type(content).__name__})")
        attempt.shell.workspace.write(os.fspath(path), content)
        attempt.baseline.include([attempt.shell.workspace.resolve(os.fspath(path))])

    def capture(self, /, target: Background | int, **options: Any) -> Capture:
        """A screenshot of a page, once its server answers."""
        attempt, asked = self._running(), validated(CaptureOptions, options, "c.capture()")
        if asked.name in attempt.captures:
            raise UsageError(f'c.capture(): the name "{asked.name}" is taken; give this capture another')
        png = screenshot(target, asked, attempt.shell)
        with attempt.recording:
            attempt.captures[name := unused(asked.name or asked.default_name, attempt.captures)] = png
        return Capture(name, png)

    def judge(
        self, /, question: str, *, on: Any = LATEST, artifacts: bool | Sequence[Capture | str] = False, **options: Any
    ) -> Verdict:
        """Asks a model a yes/no question about the latest turn. `options` are those of `judge`."""
        return ask(self._running(), question, on, artifacts, options)

    def _running(self) -> Attempt:
        self.attempt.shell.family.require_running()
        return self.attempt


def _awaited(
    method: Callable[Concatenate[Context, Given], Value],
) -> Callable[Concatenate["AsyncContext", Given], Awaitable[Value]]:
    def call(self: "AsyncContext", /, *arguments: Given.args, **options: Given.kwargs) -> Awaitable[Value]:
        line, token = self.attempt.line(), self.attempt.leave_open(f"c.{method.__name__}() was never awaited")

        def work() -> Value:
            calling_line.set(line)
            return method(Context(self.attempt), *arguments, **options)

        async def awaited() -> Value:
            try:
                return await asyncio.to_thread(work)
            finally:
                del self.attempt.loose_ends[token]

        return awaited()

    call.__doc__ = method.__doc__
    return call


class AsyncContext(Facts):
    """The same calls, for an `async def` to await."""

    send = _awaited(Context.send)
    exec = _awaited(Context.exec)
    serve = _awaited(Context.serve)
    read_file = _awaited(Context.read_file)
    write_file = _awaited(Context.write_file)
    capture = _awaited(Context.capture)
    judge = _awaited(Context.judge)


def _extend(trace: Trace, turn: Trace, usage: Tokens | None) -> None:
    # Some formats repeat the prompt.
    trace.steps += [step for step in turn.steps if type(step) is not Prompt or step.agent]
    trace.subagents |= turn.subagents
    trace.session_id, trace.model = turn.session_id or trace.session_id, turn.model or trace.model
    trace.usage, trace.last_words = usage, turn.last_words
    trace.cost_usd = trace.cost_usd if turn.cost_usd is None else (trace.cost_usd or 0) + turn.cost_usd
    trace.lacks = ["tool calls"] if "tool calls" in (*trace.lacks, *turn.lacks) else []
    trace.warnings += turn.warnings
