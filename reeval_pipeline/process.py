"""Running a user's command: without secrets, and ending all that it started."""

import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

# A list of what may pass, since a list of secrets' names can never be complete.
_HARMLESS = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|TMPDIR|TEMP|TMP|LANG|LANGUAGE|LC_\w+|CI|NO_COLOR|SYSTEMROOT|PATHEXT|"
    r"VIRTUAL_ENV|PYTHONPATH|NODE_PATH|JAVA_HOME|GOPATH|GOROOT|CARGO_HOME|RUSTUP_HOME"
)
_MARK = "REEVAL_PIPELINE_ATTEMPT"
_GRACE_SECONDS = 1
_STDERR_BYTES = 1 << 16


class Finished(NamedTuple):
    code: int | None
    """None if the time ran out."""
    stderr: str


def harmless_variables(allowed: Sequence[str] = ()) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _HARMLESS.fullmatch(name) or name in allowed}


def run(command: Sequence[str], folder: Path, seconds: float, allowed: Sequence[str] = ()) -> Finished:
    """Raises OSError if the command cannot start. `allowed` names further variables that it may see."""
    with closing(Child(command, folder, harmless_variables(allowed), quiet=True)) as child:
        return Finished(child.wait(seconds), child.stderr.read(_STDERR_BYTES).decode(errors="replace"))


class Child:
    """A process in a group of its own. Its streams are files, since a surviving grandchild could hold a pipe open."""

    def __init__(
        self,
        command: Sequence[str],
        folder: Path,
        variables: Mapping[str, str],
        given: bytes = b"",
        quiet: bool = False,
    ) -> None:
        self._ending, self._has_ended = threading.Lock(), False
        with ExitStack() as files:
            stdin, self.stdout, self.stderr = (files.enter_context(tempfile.TemporaryFile()) for _ in range(3))
            stdin.write(given)
            stdin.seek(0)
            self._process = subprocess.Popen(
                command,
                cwd=folder,
                env=variables,
                stdin=stdin,
                stdout=subprocess.DEVNULL if quiet else self.stdout,
                stderr=self.stderr,
                start_new_session=True,
            )
            self.close = files.pop_all().close

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def wait(self, seconds: float | None = None) -> int | None:
        """The exit code, or None if the time ran out. Then its group is ended, and its streams are ready to read."""
        try:
            return self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            self.end()
            self.stdout.seek(0)
            self.stderr.seek(0)

    def end(self) -> None:
        """Only once, since the group's id may be another's afterwards."""
        with self._ending:
            for sign in () if self._has_ended else (signal.SIGTERM, signal.SIGKILL):
                with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                    os.killpg(self._process.pid, sign)
                    self._process.wait(_GRACE_SECONDS)
            self._has_ended = True


class Stopped(BaseException):
    """The work was cancelled or ran out of time. No `except Exception` may swallow it."""


class Family:
    """Processes that any thread can end together. Each carries a mark, which finds those that left their group."""

    def __init__(self) -> None:
        self.stopped, self._changing = threading.Event(), threading.Lock()
        self._children: list[Child] = []
        self._mark = os.urandom(16).hex()

    def start(self, command: Sequence[str], folder: Path, variables: Mapping[str, str], given: bytes = b"") -> Child:
        with self._changing:
            self.require_running()
            self._children.append(Child(command, folder, {**variables, _MARK: self._mark}, given))
            return self._children[-1]

    def require_running(self) -> None:
        if self.stopped.is_set():
            raise Stopped

    def stop(self) -> None:
        with self._changing:
            self.stopped.set()
        for child in self._children:
            child.end()
        # Again until none is left, since one may fork while it is being looked for.
        while self._children and (strays := list(self._marked())):
            for stray in strays:
                with suppress(ProcessLookupError):
                    os.kill(stray, signal.SIGKILL)

    def close(self) -> None:
        for child in self._children:
            child.close()

    def _marked(self) -> Iterator[int]:
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if f"{_MARK}={self._mark}".encode() in (process / "environ").read_bytes():
                    yield int(process.name)
