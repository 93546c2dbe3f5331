"""The grader that runs a program."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from pydantic import PrivateAttr

from reeval_pipeline import process
from reeval_pipeline.attempts.window import Window
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import EvalError, Skip
from reeval_pipeline.graders.base import Grader
from reeval_pipeline.records.evals import Artifact, Eval


class Command(Grader):
    """Passes when a command exits with one of the accepted codes."""

    kind = "command"
    windowed = False
    _declared: Eval = PrivateAttr()
    _artifact: Artifact = PrivateAttr()
    _config: Config = PrivateAttr()

    def declared_as(self, declared: Eval, artifact: Artifact, config: Config) -> None:
        if not declared.command:
            raise ValueError("the command grader needs a command, as a list such as [./check.sh, '{trace}']")
        if declared.assertion_hash not in (None, hashlib.sha256(declared.assertion.encode()).hexdigest()):
            raise ValueError("the assertion changed after its command was written; update both, and the hash")
        self._declared, self._artifact, self._config = declared, artifact, config

    def grade(self, window: Window) -> Iterator[str]:
        declared, settings = self._declared, self._config.settings
        if not settings.execution.allow:
            raise Skip("running commands is switched off, by --no-execution or execution.allow")
        if not self._artifact.trusted:
            raise Skip("its command is declared outside the named project, so it is not run; see --project")
        if any("{trace}" in part for part in declared.command) and not Path(window.file).exists():
            raise Skip("its command reads the trace's file, which is gone")
        command = [part.replace("{trace}", window.file) for part in declared.command]
        folder = Path(self._artifact.folder)
        try:
            code, stderr = process.run(command, folder, declared.timeout_ms / 1000, settings.execution.env)
        except OSError as error:
            raise EvalError(f"cannot start {command[0]}: {error.strerror}") from None
        if code is None:
            raise EvalError(
                f"{command[0]} was stopped after {declared.timeout_ms:,} ms; raise timeout-ms if it needs more"
            )
        if code not in declared.success_exit_codes:
            accepted = " or ".join(map(str, declared.success_exit_codes))
            yield f"{command[0]} exited {code}; expected {accepted}\n{stderr}".strip()
