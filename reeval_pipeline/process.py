"""Running a user's command: without secrets, and ending all that it started."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# A list of what may pass, since a list of secrets' names can never be complete.
_HARMLESS = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|TMPDIR|TEMP|TMP|LANG|LANGUAGE|LC_\w+|CI|NO_COLOR|SYSTEMROOT|PATHEXT|"
    r"VIRTUAL_ENV|PYTHONPATH|NODE_PATH|JAVA_HOME|GOPATH|GOROOT|CARGO_HOME|RUSTUP_HOME"
)
_GRACE_SECONDS = 1
_STDERR_BYTES = 1 << 16


class Finished(NamedTuple):
    code: int | None
    """None if the time ran out."""
    stderr: str


def run(command: Sequence[str], folder: Path, seconds: float, allowed: Sequence[str] = ()) -> Finished:
    """Raises OSError if the command cannot start. `allowed` names further variables that it may see."""
    environment = {name: value for name, value in os.environ.items() if _HARMLESS.fullmatch(name) or name in allowed}
    # A file rather than a pipe, which a surviving grandchild could hold open.
    with tempfile.TemporaryFile() as stderr:
        child = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            start_new_session=True,
        )
        try:
            code: int | None = child.wait(seconds)
        except subprocess.TimeoutExpired:
            code = None
        finally:
            _end_group(child)
        stderr.seek(0)
        return Finished(code, stderr.read(_STDERR_BYTES).decode(errors="replace"))


def _end_group(child: "subprocess.Popen[bytes]") -> None:
    for sign in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(child.pid, sign)
            child.wait(_GRACE_SECONDS)
