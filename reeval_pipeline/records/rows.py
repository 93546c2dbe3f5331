"""What each stage yields for one trace. A row holds its upstream row, so one row is all that the next stage needs."""

from msgspec import Struct, field

from reeval_pipeline.records.coverage import Survey, Uses
from reeval_pipeline.records.verdicts import Verdict


class Row(Struct, omit_defaults=True):
    key: str
    """Names the trace in the store, and is its partition key."""


class Source(Row):
    path: str


class StoredTrace(Row):
    path: str
    stamp: str = ""
    """Changes when the file, a sidecar or the reader does."""
    size: int = 0
    blob: str | None = None
    """The neutral trace; absent if it could not be read."""
    error: str | None = None
    empty: str | None = None
    """Why there is nothing to grade."""
    format: str | None = None
    agent: str | None = None
    session_id: str | None = None
    cwd: str | None = None
    model: str | None = None
    started_at: str | None = None
    turns: int = 0
    tool_calls: int = 0
    warnings: tuple[str, ...] = ()


class Attempt(Row):
    trace: StoredTrace
    project: str | None = None
    """Its folder on this machine."""
    repository: str | None = None
    plans: tuple[str, ...] = ()
    """A blob for each artifact in force."""
    uses: Uses = field(default_factory=Uses)
    survey: Survey = field(default_factory=Survey)


class JudgeInput(Struct, omit_defaults=True):
    plan: int
    eval: int
    """With `plan`, the eval's position in the attempt."""
    trace_hash: str = ""
    plan_hash: str = ""
    skip_reason: str | None = None
    error: str | None = None


class StateSummary(Struct, omit_defaults=True):
    chars: int
    dropped: tuple[str, ...] = ()


class JudgeInputs(Row):
    attempt: Attempt
    recipe: str
    """Changes with the settings and the code that build states."""
    inputs: tuple[JudgeInput, ...] = ()
    states: dict[str, StateSummary] = {}
    """By `trace_hash`, which is the state's blob."""


class Graded(Row):
    trace: StoredTrace
    verdicts: tuple[Verdict, ...] = ()
    survey: Survey = field(default_factory=Survey)
    judge: str | None = None
    """The run's judge model, or None if judged evals were left out."""
    plans: tuple[str, ...] = ()
    """The attempt's, which say what rules it was graded under."""


class HistoryEntry(Row):
    timestamp: str
    outcomes: dict[str, str]
