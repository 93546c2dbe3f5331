"""`expect` and its matchers. Each records one expectation, and the body goes on."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from reeval_pipeline.attempts.window import Window, invoked_name
from reeval_pipeline.config.judge import file_filter
from reeval_pipeline.errors import Skip, UsageError
from reeval_pipeline.graders.base import one_glob, one_tool, require
from reeval_pipeline.graders.tools import matching_calls
from reeval_pipeline.live.asking import Verdict
from reeval_pipeline.live.attempt import Attempt, Turn, current
from reeval_pipeline.live.context import Context, Facts
from reeval_pipeline.live.factories import require_text
from reeval_pipeline.records.live import Executed, Expectation, Result
from reeval_pipeline.text import brief, clipped, some

Kind = TypeVar("Kind")
Fits = str | re.Pattern[str]
"""Text to find, or a pattern to search for."""

_MESSAGE_CHARS, _OUTPUT_LINES = 2000, 20


class Unmet(BaseException):
    """Ends a body whose `expect.require` did not hold. No `except Exception` may swallow it."""

    def __init__(self, outcome: Result) -> None:
        self.outcome = outcome


@dataclass(frozen=True)
class _Search:
    wanted: Fits

    def first(self, texts: Sequence[str]) -> int | None:
        pattern = re.compile(re.escape(self.wanted)) if isinstance(self.wanted, str) else self.wanted
        return next((position for position, text in enumerate(texts) if pattern.search(text)), None)


@dataclass(frozen=True)
class Matchers:
    _attempt: Attempt
    _subject: Any
    _label: str | None
    _token: object
    _stops: bool = False
    _is_negated: bool = False

    @property
    def not_(self) -> Self:
        return replace(self, _is_negated=not self._is_negated)

    def to_pass(self) -> None:
        """A call that failed meets neither this nor its negation."""
        call = self._as(Verdict, "to_pass", "what c.judge() gave").call
        if call.expected == ("pass" if self._is_negated else "fail"):
            raise UsageError("this verdict is expected both to pass and not to; drop one")
        self._attempt.loose_ends.pop(self._token, None)
        call.expected = "fail" if self._is_negated else "pass"
        if self._stops and call.outcome != "pass":
            raise Unmet(call.outcome)

    def to_succeed(self) -> None:
        done = self._as(Executed, "to_succeed", "what c.exec() gave")
        output = self._attempt.shared.redact(done.stdout + done.stderr).splitlines()[-_OUTPUT_LINES:]
        self._record(f"succeed: {done.command}", done.ok, "\n".join([f"it exited {done.exit_code}", *output]))

    def to_have_file(self, path: str, containing: Fits | None = None) -> None:
        self._window("to_have_file")
        text = Context(self._attempt).read_file(path)
        holds = text is not None and (containing is None or _Search(containing).first([text]) is not None)
        found = "there is no such file" if text is None else f"it holds {self._shown(text)}"
        self._record(f"have file {path}{_named(containing, ' with ')}", holds, found)

    def to_have_changed(self, *patterns: str) -> None:
        """In the real diff, so a change made through the shell counts. The patterns are gitignore's."""
        self._window("to_have_changed")
        turn = self._subject if isinstance(self._subject, Turn) else self._attempt.turns[-1]
        paths = [change.path for change in turn.changes]
        holds = any(map(file_filter(patterns), paths))
        self._record(f"have changed {', '.join(patterns) or 'a file'}", holds, f"it changed {some(paths) or 'nothing'}")

    def to_have_edited(self, glob: str = "**") -> None:
        self._accessed("edited", glob, "edit", "write")

    def to_have_read(self, glob: str) -> None:
        self._accessed("read", glob, "read")

    def to_have_run(self, command: Fits | None = None) -> None:
        ran = [call.subject or "" for call in self._window("to_have_run").tool_calls if call.kind == "shell"]
        holds = _Search(command or "").first(ran) is not None
        self._of_calls(f"have run {_named(command) or 'a command'}", holds, f"it ran {some(ran) or 'nothing'}")

    def to_have_called_tool(self, tool: str, input: Fits | None = None) -> None:
        """`tool` is the agent's own name for it, or a common kind such as `shell`, `search` or `fetch`."""
        window, tool = self._window("to_have_called_tool"), _checked(one_tool, tool, "to_have_called_tool")
        holds = bool(matching_calls(window, tool, None if input is None else _Search(input), everyone=True))
        called = some(list(dict.fromkeys(call.name for call in window.tool_calls)), 10)
        self._of_calls(f"have called {tool}{_named(input, ' with ')}", holds, f"it called {called or 'no tool'}")

    def to_have_called_mcp(self, server: str, tool: str, input: Fits | None = None) -> None:
        window, search = self._window("to_have_called_mcp"), None if input is None else _Search(input)
        # Codex gives every server's tools one name.
        unnamed = (window.trace.steps[number - 1] for number in matching_calls(window, "mcp_tool_call", search, True))
        holds = bool(matching_calls(window, f"mcp__{server}__{tool}", search, everyone=True)) or any(
            getattr(call, "input", {}).items() >= {"server": server, "tool": tool}.items() for call in unnamed
        )
        self._of_calls(f"have called {server}/{tool}{_named(input, ' with ')}", holds, f"it did{' not' * (not holds)}")

    def to_have_called_skill(self, name: str) -> None:
        """Some agents have a tool for skills, and others read the skill's files."""
        window = self._window("to_have_called_skill")
        holds = any(invoked_name(step) == name for _, step in window.steps) or window.accessed(f"skills/{name}/**")
        self._of_calls(f"have called skill {name}", bool(holds), f"it did{' not' * (not holds)}")

    def to_equal(self, other: object) -> None:
        self._of_value(f"equal {self._shown(other)}", self._subject == other)

    def to_be_truthy(self) -> None:
        self._of_value("be truthy", bool(self._subject))

    def to_contain(self, part: object) -> None:
        self._of_content(f"contain {self._shown(part)}", lambda: part in self._subject)

    def to_match(self, pattern: Fits) -> None:
        self._of_content(f"match {_named(pattern)}", lambda: re.search(pattern, self._as(str, "to_match", "text")))

    def _as(self, kind: type[Kind], matcher: str, expected: str) -> Kind:
        if not isinstance(self._subject, kind):
            raise UsageError(f"{matcher}() is for {expected} (got {self._shown(self._subject)})")
        return self._subject

    def _window(self, matcher: str) -> Window:
        if not isinstance(self._subject, Facts):
            return self._as(Turn, matcher, "a turn, or the context").window
        if not self._attempt.turns:
            raise UsageError(f"{matcher}() has no turn to look at yet; call c.send() first")
        return Window.whole(self._attempt.trace)

    def _accessed(self, verb: str, glob: str, *operations: str) -> None:
        window, glob = self._window(f"to_have_{verb}"), _checked(one_glob, glob, f"to_have_{verb}")
        paths = [path for path, operation in window.accesses if operation in operations]
        holds = any(window.accessed(glob, operation) for operation in operations)
        self._of_calls(f"have {verb} {glob}", holds, f"it {verb} {some(paths) or 'nothing'}")

    def _of_calls(self, claim: str, holds: bool, found: str) -> None:
        try:
            require(Window(self._attempt.trace, []), "tool calls")
        except Skip:
            return self._record(claim, None, "this harness does not report tool calls; give it a format")
        return self._record(claim, holds, found)

    def _of_value(self, claim: str, holds: bool) -> None:
        self._record(claim, holds, f"it is {self._shown(self._subject)}")

    def _of_content(self, claim: str, holds: Callable[[], object]) -> None:
        """None, as of a file that is missing, meets neither the claim nor its negation."""
        self._of_value(claim, self._is_negated if self._subject is None else bool(holds()))

    def _shown(self, value: object) -> str:
        """Redacted first, since half a secret would match no rule."""
        redact = self._attempt.shared.redact
        return brief(redact(repr(redact.within(value))), 200)

    def _record(self, claim: str, holds: bool | None, found: str) -> None:
        attempt, redact = self._attempt, self._attempt.shared.redact
        attempt.loose_ends.pop(self._token, None)
        outcome: Result = "error" if holds is None else "pass" if holds != self._is_negated else "fail"
        claim = f"{'not ' * self._is_negated}to {claim}"
        message = None if outcome == "pass" else clipped(redact(f"expected {claim}, but {found}"), _MESSAGE_CHARS)
        label = redact(self._label or claim)
        with attempt.recording:
            attempt.shell.family.require_running()
            attempt.expectations.append(Expectation(attempt.new_id(label), label, outcome, message, attempt.line()))
        if self._stops and outcome != "pass":
            raise Unmet(outcome)


class _Expect:
    def __call__(self, subject: object, label: str | None = None) -> Matchers:
        """An expectation that fails the attempt if it is not met, and lets the body go on."""
        if inspect.iscoroutine(subject):
            subject.close()
            raise UsageError("expect() was given a call that has not run; put await before it")
        if not (attempt := current.get(None)):
            raise UsageError("expect() belongs in the body of an eval")
        if label is not None:
            require_text(label, "expect() takes a label after its subject")
        token = attempt.leave_open("expect() checks nothing until a matcher is called, such as .to_be_truthy()")
        return Matchers(attempt, subject, label, token)

    def require(self, subject: object, label: str | None = None) -> Matchers:
        """An expectation that also ends the body if it is not met."""
        return replace(self(subject, label), _stops=True)


expect = _Expect()


def _checked(check: Callable[[str], str], given: str, matcher: str) -> str:
    try:
        return check(given)
    except ValueError as error:
        raise UsageError(f"{matcher}(): {error}") from None


def _named(wanted: Fits | None, before: str = "") -> str:
    return "" if wanted is None else before + (f'"{wanted}"' if isinstance(wanted, str) else f"/{wanted.pattern}/")
