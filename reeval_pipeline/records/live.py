"""What an attempt at a live eval leaves behind, beside its steps."""

from typing import Any, Literal

from msgspec import Struct

from reeval_pipeline.records.runs import Camel
from reeval_pipeline.records.verdicts import Judged

Result = Literal["pass", "fail", "error"]


class Cell(Struct, frozen=True):
    """One harness in one environment."""

    harness: str
    environment: str = "-"

    def __str__(self) -> str:
        return f"{self.harness}/{self.environment}"


class Change(Camel, gc=False):
    """One changed file, or a whole folder of dependencies or build output, whose path then ends in a slash."""

    path: str
    status: Literal["added", "modified", "deleted", "changed"]
    patch: str = ""
    noise: str | None = None
    """Why a judge is not shown the patch."""
    files: int = 1


class Executed(Camel):
    """What `c.exec()` gives."""

    command: str
    exit_code: int
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    def __bool__(self) -> bool:
        """So that `assert c.exec(…)` cannot pass on a failure."""
        return self.ok


class Expectation(Camel):
    id: str
    label: str
    outcome: Result
    message: str | None = None
    line: int | None = None


class JudgeCall(Camel):
    id: str
    question: str
    model: str
    threshold: float
    ensemble_runs: int
    state_options: dict[str, Any]
    state: dict[str, Any]
    """Redacted, and without the captures."""
    chosen_by: Literal["config", "eval", "code"]
    """Where the model came from. A function or an object (`code`) cannot be called again from the record."""
    options: dict[str, Any] = {}
    """The eval's own settings of the provider."""
    artifacts: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    line: int | None = None
    expected: Literal["pass", "fail"] | None = None
    """The verdict that the body asked for, if it asked."""
    verdict: Result = "error"
    score: float | None = None
    error: str | None = None
    judged: Judged | None = None
    turns: int = 0

    @property
    def outcome(self) -> Result:
        """A verdict that nobody asserts fails nothing."""
        return "error" if self.verdict == "error" else "pass" if self.expected in (None, self.verdict) else "fail"

    @property
    def summary(self) -> str:
        if self.score is None or self.error:
            return f'the judge {self.model} failed on "{self.question}": {self.error}'
        wanted = f"{'under' if self.expected == 'fail' else 'at least'} {self.threshold:g}"
        return f'{self.model} scored "{self.question}" {self.score:g}; expected {wanted}'


class Live(Camel):
    eval: str
    """The file, the groups and the name."""
    file: str
    """From the config's folder."""
    cell: Cell
    run: int
    invocation: str
    outcome: Result
    expectations: list[Expectation]
    calls: list[JudgeCall]
    error: str | None = None
    """Why it did not pass."""
    tags: tuple[str, ...] = ()
    sandbox: str = "none"
    duration_ms: int = 0
    changes: tuple[Change, ...] = ()
    checks: tuple[Executed, ...] = ()
    captures: dict[str, bytes] = {}
    """PNG files, by name."""
