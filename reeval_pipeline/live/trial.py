"""One attempt from its set-up to its record."""

import asyncio
import inspect
import linecache
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from reeval_pipeline.attempts.diff import collapsed
from reeval_pipeline.errors import EvalError, UsageError
from reeval_pipeline.judging.state import redacted_value
from reeval_pipeline.live.attempt import FINISHED, Attempt, Ready, Shared, current
from reeval_pipeline.live.baseline import Baseline
from reeval_pipeline.live.context import AsyncContext, Context
from reeval_pipeline.live.declaring import explained, line_in
from reeval_pipeline.live.matchers import Unmet
from reeval_pipeline.live.saved import path_of
from reeval_pipeline.live.shell import Shell
from reeval_pipeline.live.workspace import Workspace
from reeval_pipeline.process import Family
from reeval_pipeline.records.live import Change, Expectation, JudgeCall, Live, Result
from reeval_pipeline.redaction import Redactor
from reeval_pipeline.text import clipped
from reeval_pipeline.traces.attempt import FORMAT
from reeval_pipeline.traces.model import Trace

# Long enough for a body whose processes were ended to note what they had printed.
_UNWIND_SECONDS = 1
_MESSAGE_CHARS = 4000
_STRUCTURE = ("format", "kind", "status", "lacks", "agent", "subagents")


class Trial:
    """The body runs on a thread of its own, which can be left behind if it never returns."""

    def __init__(self, ready: Ready, run: int, shared: Shared, invocation: Path) -> None:
        self._ready, self._run, self._shared, self._invocation = ready, run, shared, invocation.name
        self.path = path_of(invocation, ready.job.planned, run)
        self._family, self._is_cancelled = Family(), False
        self._set_up, self._done = threading.Event(), threading.Event()
        self._raised: BaseException | None = None
        self._interrupt: Callable[[], object] = lambda: None

    def cancel(self) -> None:
        """From any thread. An attempt whose body has ended is still recorded."""
        self._is_cancelled = not self._done.is_set()
        self._set_up.set()
        self._done.set()

    def run(self) -> Trace | None:
        """None if it was cancelled."""
        if self._is_cancelled:
            return None
        job, start = self._ready.job, time.monotonic()
        with _temporary() as root, _temporary() as git:
            workspace = Workspace(Path(root).resolve())
            trace = Trace(FORMAT, cwd=str(workspace.folder), agent=self._ready.harness.agent, started_at=_now())
            trace.model = getattr(job.harness, "model", None)
            shell = Shell(workspace, self._family, job.options, self._shared.config)
            attempt = Attempt(self._ready, self._run, self._shared, shell, trace, self.path)
            (body := threading.Thread(target=self._work, args=(attempt, Path(git)), daemon=True)).start()
            in_time = self._set_up.wait(job.options.timeout) and self._done.wait(job.options.timeout)
            with attempt.recording:
                ending = self._ending(attempt, in_time)
                calls = [_as_it_stands(call) for call in attempt.calls]
                self._family.stop()
            with suppress(RuntimeError):
                self._interrupt()
            body.join(_UNWIND_SECONDS)
            self._family.close()
            duration_ms = round((time.monotonic() - start) * 1000)
            recorded = None if self._is_cancelled else self._recorded(attempt, calls, ending, duration_ms)
            workspace.remove_packages()
            return recorded

    def _work(self, attempt: Attempt, git: Path) -> None:
        declared = self._ready.job.declared
        try:
            self._furnish(attempt, git)
            self._set_up.set()
            current.set(attempt)
            is_async = inspect.iscoroutinefunction(declared.body)
            returned = declared.body((AsyncContext if is_async else Context)(attempt), *declared.case)
            if inspect.isawaitable(returned):
                asyncio.run(self._awaited(returned, attempt))
            else:
                _require_complete(attempt, returned)
        except BaseException as error:
            self._raised = self._raised or error
        finally:
            self._done.set()
            self._set_up.set()

    async def _awaited(self, body: Awaitable[object], attempt: Attempt) -> None:
        task, loop = asyncio.ensure_future(body), asyncio.get_running_loop()
        self._interrupt = lambda: loop.call_soon_threadsafe(task.cancel)
        try:
            _require_complete(attempt, await task)
        except BaseException as error:
            self._raised = error
        # Now, since the loop would wait for calls that the body left running.
        self._done.set()

    def _furnish(self, attempt: Attempt, git: Path) -> None:
        harness, environment = self._ready.harness, self._ready.job.environment
        try:
            attempt.shell.workspace.furnish(environment, harness.rules_file, harness.skills_folder)
            for command in environment.setup:
                if not (done := attempt.shell.run(command, self._ready.for_checks)).ok:
                    output = (done.stdout + done.stderr).splitlines()[-20:]
                    raise EvalError("\n".join([f"the set-up command `{command}` exited {done.exit_code}", *output]))
            attempt.baseline = Baseline(attempt.shell.workspace, git)
        except OSError as error:
            raise EvalError(f"cannot set up the workspace: {error}") from None

    def _ending(self, attempt: Attempt, in_time: bool) -> Expectation:
        declared, error = self._ready.job.declared, self._raised
        line = (error and line_in(declared.file, error)) or declared.line
        outcome, message = self._why_it_ended(attempt, in_time, line)
        message = message and clipped(self._shared.redact(message), _MESSAGE_CHARS)
        return Expectation(FINISHED, "the body runs to its end", outcome, message, line)

    def _why_it_ended(self, attempt: Attempt, in_time: bool, line: int) -> tuple[Result, str | None]:
        error, limit = self._raised, f"{self._ready.job.options.timeout:g} s"
        if unnoticed := next(iter(attempt.unnoticed_errors), None):
            return "error", f"the agent's turn ended in an error: {unnoticed}"
        if not self._set_up.is_set():
            return "error", f"the set-up was stopped after {limit}; raise timeout if it needs more"
        # What goes wrong after a judge gave no answer may be because of that, and is not held against the agent.
        blame: Result = "error" if any(call.verdict == "error" for call in attempt.calls) else "fail"
        if not in_time:
            return blame, f"timed out after {limit}"
        if error is None:
            return "pass", None
        if isinstance(error, Unmet):
            return error.outcome, f"expect.require ended the body on line {line}, so the rest was never checked"
        source = linecache.getline(str(self._ready.job.declared.file), line).strip()
        said = explained(error)
        where = "" if isinstance(error, EvalError) else f"\nline {line}: {source}"
        return "error" if isinstance(error, UsageError | EvalError) else blame, said + where

    def _recorded(self, attempt: Attempt, calls: list[JudgeCall], ending: Expectation, duration_ms: int) -> Trace:
        job, redact = self._ready.job, self._shared.redact
        expectations = [*attempt.expectations, ending]
        if any(attempt.unnoticed_errors):
            # The agent never did its work, so what was found is neither its failure nor its merit.
            expectations = [replace(each, outcome="error", message=ending.message) for each in expectations]
        found = [(each.outcome, each.message) for each in expectations]
        found += [(call.outcome, call.summary) for call in calls]
        outcomes = {outcome for outcome, _ in found}
        is_failure = "fail" in outcomes and not any(attempt.unnoticed_errors)
        trace: Trace = _redacted(attempt.trace, redact)
        trace.ended_at = _now()
        trace.live = Live(
            eval=job.planned.eval,
            file=job.file,
            cell=job.planned.cell,
            run=self._run,
            invocation=self._invocation,
            outcome="fail" if is_failure else "error" if "error" in outcomes else "pass",
            expectations=expectations,
            calls=calls,
            error="\n".join(dict.fromkeys(message or "" for outcome, message in found if outcome != "pass")) or None,
            tags=job.options.tags,
            sandbox=job.options.sandbox,
            duration_ms=duration_ms,
            changes=tuple(_redacted(each, redact) for each in collapsed(_changes(attempt))),
            checks=tuple(_redacted(each, redact) for each in attempt.checks),
            captures=dict(attempt.captures),
        )
        return trace


def _require_complete(attempt: Attempt, returned: object) -> None:
    """Of a body that returned. Each of these looks like a check and is none."""
    if mistake := next(iter(attempt.loose_ends.values()), None):
        raise EvalError(mistake)
    if isinstance(returned, bool):
        raise EvalError(f"the body returned {returned}, which checks nothing; use assert or expect")


def _changes(attempt: Attempt) -> list[Change]:
    """As the last turn left them, or as they are now if that turn was cut short."""
    if len(attempt.trace.prompts) > len(attempt.turns):
        with suppress(EvalError, OSError):
            return attempt.baseline.changes()
    return attempt.turns[-1].changes if attempt.turns else []


def _as_it_stands(call: JudgeCall) -> JudgeCall:
    is_waiting = call.verdict == "error" and not call.error
    return (
        replace(call, error="it had not answered when the attempt ended", judged=None) if is_waiting else replace(call)
    )


def _redacted(value: Any, redact: Redactor) -> Any:
    """A record with all of its free text redacted."""
    if isinstance(value, Struct):
        texts = (name for name in value.__struct_fields__ if name not in _STRUCTURE)
        return replace(value, **{name: _redacted(getattr(value, name), redact) for name in texts})
    if isinstance(value, list | tuple):
        return [_redacted(each, redact) for each in value]
    if isinstance(value, dict):
        return masked if isinstance(masked := redacted_value(value, redact), dict) else {"input": masked}
    return redact(value) if isinstance(value, str) else value


def _temporary() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="reeval-", ignore_cleanup_errors=True)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
