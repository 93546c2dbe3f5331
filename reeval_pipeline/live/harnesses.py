"""Driving an agent through one turn. What a real one prints is read by the reader of its recorded traces."""

import re
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from reeval_pipeline.config.fields import absolute
from reeval_pipeline.config.live import AgentHarness, AnyHarness, CommandHarness, FakeHarness, Secret
from reeval_pipeline.errors import EvalError, TraceError, UsageError, suggest
from reeval_pipeline.live.shell import Shell, read_output
from reeval_pipeline.text import brief
from reeval_pipeline.traces.conversation import Conversation
from reeval_pipeline.traces.formats import FORMATS, read_as
from reeval_pipeline.traces.model import Note, Tokens, Trace
from reeval_pipeline.traces.tools import answer, tool_call

FAILED = "the run failed"
"""The source of the note with which the readers mark a turn that ended in an error."""


class Session(NamedTuple):
    shell: Shell
    variables: dict[str, str]
    so_far: Trace


class Harness(ABC):
    """Keeps nothing of a session, so that one serves every attempt of a cell."""

    agent: str
    rules_file, skills_folder = "AGENTS.md", ".agents/skills"
    env: dict[str, str | Secret] = {}
    """What the agent alone sees."""

    @abstractmethod
    def turn(self, prompt: str, session: Session) -> Trace:
        """The steps that follow the prompt."""

    def usage(self, before: Tokens | None, turn: Tokens | None) -> Tokens | None:
        return Tokens.total(filter(None, [before, turn]))


class _Fake(Harness):
    agent = "fake"

    def __init__(self, spec: FakeHarness, has_skills: bool) -> None:
        self._turns = (spec.with_skill,) if has_skills and spec.with_skill else spec.turns or (spec,)

    def turn(self, prompt: str, session: Session) -> Trace:
        script, shell = self._turns[: len(session.so_far.prompts)][-1], session.shell
        talk = Conversation(Trace("fake", model="fake-agent"))
        shell.family.stopped.wait(script.delay or 0)
        shell.family.require_running()
        talk.think(script.reasoning)
        for call in script.tools:
            answer(talk.call(tool_call(call.tool, call.input)), call.output, call.ok)
        for path, content in script.files.items():
            shell.workspace.write(path, content)
            answer(talk.call(tool_call("write", {"path": path})), "", True)
        for line in script.run:
            done = shell.run(line, session.variables)
            answer(talk.call(tool_call("shell", {"command": line})), done.stdout + done.stderr, done.ok)
        if script.error:
            talk.note(script.error, FAILED)
        else:
            talk.say(script.text)
        return talk.trace


class _Program(Harness):
    format: str | None
    closing_event = rb""
    """What the output of a turn that ran to its end holds."""

    @abstractmethod
    def command(self, prompt: str, session: Session) -> tuple[Sequence[str], str]:
        """The arguments, and what goes to standard input."""

    def turn(self, prompt: str, session: Session) -> Trace:
        command, given = self.command(prompt, session)
        with closing(session.shell.start(command, session.variables, given)) as child:
            code = child.wait()
            out = child.stdout.read() if self.format else read_output(child.stdout).encode()
            said = " ".join(read_output(child.stderr).splitlines()[-20:])
        trace = self._read(out)
        has_failed = any(type(step) is Note and step.source == FAILED for step in trace.steps)
        if not has_failed and (code or not re.search(self.closing_event, out)):
            how = f"exited {code}" if code else "stopped before the end of its turn"
            trace.steps.append(Note(f"{Path(command[0]).name} {how}: {said or 'it printed no error'}", FAILED))
        return trace

    def _read(self, out: bytes) -> Trace:
        if not (self.format and out.strip()):
            talk = Conversation(Trace("text", lacks=[] if self.format else ["tool calls"]))
            talk.say(out.decode(errors="replace"))
            return talk.trace
        with tempfile.TemporaryDirectory(prefix="reeval-pipeline-turn-") as folder:
            (file := Path(folder, "turn.jsonl")).write_bytes(out)
            try:
                return read_as(file, self.format)
            except TraceError as error:
                raise EvalError(f"cannot read the agent's output: {brief(str(error), 500)}") from None


class _Command(_Program):
    agent = "command"

    def __init__(self, spec: CommandHarness, base: Path) -> None:
        self.format, self.env = spec.format, spec.env
        if spec.format not in (None, *(names := [each.name for each in FORMATS])):
            raise UsageError(
                f"the harness {spec.id} has the unknown format {spec.format}; {suggest(spec.format or '', names)}"
            )
        if any("{prompt}" in part and part != "{prompt}" for part in spec.command):
            # Inside a script, a prompt's quotes and dollar signs would be code.
            raise UsageError("{prompt} must be a whole argument in a list; a script can read standard input instead")
        program, *rest = spec.command
        is_line = not rest and not shutil.which(absolute(program, base))
        self._command = ["sh", "-c", program] if is_line else [_found(program, base, spec.id), *rest]

    def command(self, prompt: str, session: Session) -> tuple[Sequence[str], str]:
        return [prompt if part == "{prompt}" else part for part in self._command], prompt


class _ClaudeCode(_Program):
    agent, format, closing_event = "claude-code", "claude-stream-json", rb'"type": ?"result"'
    rules_file, skills_folder = "CLAUDE.md", ".claude/skills"

    def __init__(self, spec: AgentHarness, base: Path, is_sandboxed: bool) -> None:
        approvals = ["--dangerously-skip-permissions"] if is_sandboxed else ["--permission-mode", "acceptEdits"]
        streaming = ["-p", "--output-format", "stream-json", "--verbose"]
        self._command = [_found(spec.program or "claude", base, spec.kind), *streaming, "--model", spec.model]
        self._command += [*approvals, *spec.args]
        own = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"} | ({"IS_SANDBOX": "1"} if is_sandboxed else {})
        self.env = {"ANTHROPIC_API_KEY": Secret(secret=spec.key or "ANTHROPIC_API_KEY"), **own, **spec.env}

    def command(self, prompt: str, session: Session) -> tuple[Sequence[str], str]:
        earlier = session.so_far.session_id
        return [*self._command, *(["--resume", earlier] if earlier else [])], prompt


class _Codex(_Program):
    agent, format, closing_event = "codex", "codex-exec", rb'"type": ?"turn\.completed"'

    def __init__(self, spec: AgentHarness, base: Path, is_sandboxed: bool) -> None:
        approvals = ["--dangerously-bypass-approvals-and-sandbox"] if is_sandboxed else ["--sandbox", "workspace-write"]
        self._command = [_found(spec.program or "codex", base, spec.kind), "exec", "--json", "--skip-git-repo-check"]
        self._command += [*approvals, "--model", spec.model, *spec.args]
        key = Secret(secret=spec.key or "OPENAI_API_KEY")
        self.env = {"OPENAI_API_KEY": key, "CODEX_API_KEY": key, **spec.env}

    def command(self, prompt: str, session: Session) -> tuple[Sequence[str], str]:
        earlier = session.so_far.session_id
        return [*self._command, *(["resume", earlier] if earlier else []), "--", prompt], ""

    def usage(self, before: Tokens | None, turn: Tokens | None) -> Tokens | None:
        """It reports the thread's running total."""
        return turn or before


_AGENTS = {"claude-code": _ClaudeCode, "codex": _Codex}


def harness_for(spec: AnyHarness, base: Path, is_sandboxed: bool, has_skills: bool) -> Harness:
    """Raises UsageError if its program is missing."""
    if isinstance(spec, FakeHarness):
        return _Fake(spec, has_skills)
    return _Command(spec, base) if isinstance(spec, CommandHarness) else _AGENTS[spec.kind](spec, base, is_sandboxed)


def _found(program: str, base: Path, harness: str) -> str:
    if not (found := shutil.which(absolute(program, base) if "/" in program else program)):
        raise UsageError(f"the harness {harness} needs the program {program}, which was not found")
    return str(absolute(found))
