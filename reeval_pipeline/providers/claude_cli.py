"""The `claude` command as a judge, for people who have a login and no key."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from reeval_pipeline.config.fields import absolute
from reeval_pipeline.config.judge import EndpointSettings
from reeval_pipeline.errors import UsageError, suggest
from reeval_pipeline.providers.base import CallError, Chat, LanguageModel, ProviderError, Receipt, TooLong
from reeval_pipeline.providers.endpoints import public
from reeval_pipeline.providers.failures import Fatal, Transient, failure
from reeval_pipeline.providers.gate import Gate
from reeval_pipeline.providers.hosted import Json, not_offline, raw, with_options
from reeval_pipeline.providers.keys import without_keys
from reeval_pipeline.providers.wire.messages import Tokens, blocks
from reeval_pipeline.text import brief

# No tools, hooks, settings, servers or project files, and no session file that a later run would grade.
_ISOLATION = (
    *("--tools", "", "--safe-mode", "--setting-sources", "", "--strict-mcp-config"),
    *("--disable-slash-commands", "--no-session-persistence"),
)
_STREAMS = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
# Only these, since other flags could undo the isolation.
_OPTIONS = {"effort": "--effort", "max_budget_usd": "--max-budget-usd"}
# Earlier versions ignore `client_composed`, and would read and send the file behind any `@path` in a trace.
_COMPOSED_SINCE = (2, 1, 248)
KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")


class _Result(msgspec.Struct):
    type: str
    subtype: str = ""
    is_error: bool = False
    result: str | None = None
    structured_output: Any = None
    api_error_status: int | None = None
    terminal_reason: str | None = None
    total_cost_usd: float | None = None
    usage: Tokens | None = None
    models: Json = msgspec.field(default_factory=dict, name="modelUsage")


class ClaudeCli(LanguageModel):
    caches_prefixes = True

    def __init__(
        self, name: str, options: Json, settings: EndpointSettings, base: Path, gate: Gate, offline: bool
    ) -> None:
        url = os.environ.get("ANTHROPIC_BASE_URL")
        self.provider, self.name = f"claude-cli@{public(url)}" if url else "claude-cli", with_options(name, options)
        self._written, self._settings = f"claude-cli/{name}", settings
        self._base, self._gate, self._offline = base, gate, offline
        self._flags = ["-p", "--model", name, *_ISOLATION, *_STREAMS]
        for key, value in options.items():
            if key not in _OPTIONS:
                raise UsageError(f"unknown key judge.provider_options.claude-cli.{key}; {suggest(key, _OPTIONS)}")
            self._flags += [_OPTIONS[key], str(value)]

    def prepare(self) -> None:
        from reeval_pipeline.providers.retries import Retrier

        if self._offline:
            raise not_offline(self._written)
        self._command, self._retry = self._find(self._settings.command or "claude"), Retrier(self._gate)
        try:
            version = re.search(r"(\d+)\.(\d+)\.(\d+)", self._run(["--version"], b"")[0])
        except CallError as error:
            raise UsageError(f'the judge model "{self._written}" cannot start: {error}') from None
        self._reads_paths = not version or tuple(map(int, version.groups())) < _COMPOSED_SINCE
        self.access = f"through {self._command[0]} ({version[0] if version else 'version unknown'}), on its own login"

    def stop(self) -> None:
        self._gate.stop("the run was stopped")

    def complete(self, chat: Chat, receipt: Receipt) -> str:
        # The command has no flag for it.
        receipt.temperature_refused = True
        if self._reads_paths:
            chat = replace(chat, context=_without_at(chat.context), question=_without_at(chat.question))
        line = {"type": "user", "client_composed": True, "message": {"role": "user", "content": blocks(chat)}}
        flags = [*self._flags, "--system-prompt", chat.system, "--json-schema", raw(chat.schema)]
        return self._retry(lambda: _answer(*self._run(flags, f"{raw(line)}\n".encode()), receipt), receipt)

    def _find(self, command: str) -> list[str]:
        """A name or a path, which may hold spaces or else have arguments after it."""
        readings = [[command]]
        with suppress(ValueError):
            readings.append(shlex.split(command))
        for program, *arguments in readings:
            if found := shutil.which(absolute(program, self._base) if "/" in program else program):
                return [str(absolute(found)), *arguments]
        raise UsageError(
            f'the judge model "{self._written}" needs the command {command}, which was not found; '
            "install Claude Code and log in, or set providers.claude-cli.command"
        )

    def _run(self, flags: list[str], given: bytes) -> tuple[str, str]:
        """Standard output and error. It runs in an empty folder, and leaves retries to us."""
        variables = {name: value for name, value in os.environ.items() if name != "CLAUDECODE"}
        timeout = self._settings.timeout_seconds
        with tempfile.TemporaryDirectory(prefix="reeval-pipeline-judge-") as folder:
            try:
                done = subprocess.run(
                    [*self._command, *flags],
                    input=given,
                    capture_output=True,
                    cwd=folder,
                    env=variables | {"CLAUDE_CODE_MAX_RETRIES": "0"},
                    timeout=timeout,
                )
            except subprocess.TimeoutExpired:
                raise Transient(f"claude gave no answer in {timeout:g} s") from None
            except OSError as error:
                raise Fatal(f"cannot run {self._command[0]}: {error.strerror}") from None
        keys = [variables.get(name, "") for name in KEY_VARIABLES]
        out, err = (without_keys(stream.decode(errors="replace"), keys) for stream in (done.stdout, done.stderr))
        return out, err


def _answer(out: str, err: str, receipt: Receipt) -> str:
    if not (result := _result(out)):
        kind = Fatal if "unknown option" in err else CallError
        raise kind(f"claude gave no result: {brief(err, 500) or 'it printed no error'}", raw_reply=out)
    receipt.resolved_model = next(iter(result.models), None)
    receipt.charge(result.usage.usage if result.usage else None, result.total_cost_usd)
    if result.terminal_reason == "prompt_too_long":
        raise TooLong(result.result or "the input is too long")
    # A failed API call has the subtype "success".
    if result.is_error:
        raise _failure(result)
    return result.result or "" if result.structured_output is None else raw(result.structured_output)


def _result(out: str) -> _Result | None:
    for line in reversed(out.split("\n")):
        with suppress(ValueError, RecursionError):
            if (found := msgspec.json.decode(line, type=_Result)).type == "result":
                return found
    return None


def _failure(result: _Result) -> ProviderError:
    words = result.result or result.subtype
    error = failure(result.api_error_status or 200, {}, words)
    if not result.api_error_status:
        error.args = (f"claude said: {brief(words, 500)}",)
    return error


def _without_at(text: str) -> str:
    """JSON's own escape, which means the same to the model."""
    return text.replace("@", "\\u0040")
