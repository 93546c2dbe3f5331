"""Serving the agent's app, and taking a screenshot of it."""

import importlib.util
import json
import re
import shutil
import socket
import sys
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from reeval_pipeline.config.document import Closed
from reeval_pipeline.config.live import Seconds
from reeval_pipeline.errors import EvalError, UsageError
from reeval_pipeline.live import browser
from reeval_pipeline.live.shell import Shell, read_output
from reeval_pipeline.process import Child, harmless_variables
from reeval_pipeline.text import brief

_BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@dataclass(frozen=True)
class Background:
    """A command that runs until it is killed, or the attempt ends."""

    child: Child = field(repr=False)
    port: int | None = None

    def kill(self) -> None:
        self.child.end()


@dataclass(frozen=True)
class Capture:
    name: str
    png: bytes = field(repr=False)


class Viewport(Closed):
    width: PositiveInt = 1280
    height: PositiveInt = 720


class CaptureOptions(Closed):
    path: Annotated[str, Field(pattern="^/")] = "/"
    name: Annotated[str, Field(pattern="^[a-z0-9_-]{1,100}$")] | None = None
    viewport: Viewport = Field(default_factory=Viewport)
    full_page: bool = False
    wait: Literal["load", "idle"] = "load"
    delay: Seconds | None = None
    timeout: Seconds = 60

    @property
    def default_name(self) -> str:
        return re.sub(r"[^a-z0-9_]+", "-", self.path.lower()).strip("-")[:60] or "root"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def screenshot(target: Background | int, options: CaptureOptions, shell: Shell) -> bytes:
    """A page that does not answer is the agent's failure, and a browser that does not start is an error."""
    port = target.port if isinstance(target, Background) else target
    if type(port) is not int or not 0 < port < 65536:
        raise UsageError(f"c.capture() takes a port, or what c.serve() gave (got {target!r})")
    if not importlib.util.find_spec("playwright"):
        raise UsageError('c.capture() needs the capture extra: run pip install ".[capture]" in the clone')
    if not (program := next(filter(None, map(shutil.which, _BROWSERS)), None)):
        raise UsageError(f"c.capture() needs one of {', '.join(_BROWSERS)} on PATH")
    deadline = time.monotonic() + options.timeout
    _await_server(target, port, deadline, shell)
    order = options.model_dump() | {"browser": program, "url": f"http://localhost:{port}{options.path}"}
    # A process of its own, so that it sees no key and ends with the attempt.
    command = [sys.executable, "-P", browser.__file__, json.dumps(order)]
    variables = harmless_variables() | {"TMPDIR": str(shell.workspace.tmp)}
    with closing(shell.family.start(command, shell.workspace.root, variables)) as child:
        code = child.wait(deadline - time.monotonic())
        png, said = child.stdout.read(), read_output(child.stderr)
    shell.family.require_running()
    if code is None or code == browser.PAGE_FAILED:
        raise RuntimeError(f"cannot capture {options.path}: {brief(said, 300) or f'not done in {options.timeout:g} s'}")
    if code:
        raise EvalError(f"the browser failed: {brief(said[-500:], 500)}")
    return png


def _await_server(target: Background | int, port: int, deadline: float, shell: Shell) -> None:
    while time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("localhost", port), 1):
            return
        shell.family.stopped.wait(0.05)
        shell.family.require_running()
        if isinstance(target, Background) and not target.child.is_running:
            code, said = target.child.wait(), read_output(target.child.stderr).splitlines()[-20:]
            raise RuntimeError("\n".join([f"the server exited {code} before it answered", *said]))
    raise RuntimeError(f"nothing answered on port {port} in time")
