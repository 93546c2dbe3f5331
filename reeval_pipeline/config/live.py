"""The options of live evals. The config, profiles and Python all give them in these shapes."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, PlainValidator, PositiveInt, model_validator

from reeval_pipeline.config.analysis import Inquiries
from reeval_pipeline.config.document import Closed, Text, snake
from reeval_pipeline.config.fields import FilePath, OneOrMore, Share, Texts, absolute
from reeval_pipeline.config.judge import AttemptState, Gateway, ProviderOptions, Runs
from reeval_pipeline.config.models import model_name
from reeval_pipeline.config.schedule import Cron
from reeval_pipeline.redaction import SECRET_VARIABLE

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def _seconds(value: Any) -> Any:
    if isinstance(value, str) and (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s|m|h)", value.strip())):
        return float(match[1]) * _UNITS[match[2]]
    return value.total_seconds() if isinstance(value, timedelta) else value


def _stays_inside(path: str) -> str:
    if not path or path.startswith("/") or ".." in path.split("/") or "\0" in path:
        raise ValueError(f"should be a relative path that stays inside the workspace (got {path!r})")
    return path


def _model(value: Any) -> Any:
    if callable(getattr(value, "score", None)):
        return value
    if isinstance(value, str | dict):
        return model_name(value)
    raise ValueError(f"should be provider/model, fake_judge() or an object with score(state, question) (got {value!r})")


def _content(value: Any, info: Any) -> str | bytes | Path:
    if not isinstance(value, str | bytes | Path):
        raise ValueError(f"should be text, bytes or a Path (got {value!r})")
    return absolute(value, info.context) if isinstance(value, Path) else value


class Secret(Closed):
    """A variable whose value comes from the environment or `.env.local`, and is masked wherever it shows."""

    secret: Text
    to: Literal["agent", "checks"] = "agent"


def _variable(value: Any) -> str | Secret:
    return Secret.model_validate(value) if isinstance(value, dict | Secret) else str(value)


def _no_written_secrets(env: dict[str, str | Secret]) -> dict[str, str | Secret]:
    for name, value in env.items():
        if isinstance(value, str) and SECRET_VARIABLE.search(name):
            raise ValueError(f'{name} is named like a secret, so its value should not be written; use secret("{name}")')
    return env


Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0, le=7 * 86400)]
Inside = Annotated[str, AfterValidator(_stays_inside)]
Content = Annotated[str | bytes | Path, PlainValidator(_content)]
Env = Annotated[dict[Text, Annotated[str | Secret, PlainValidator(_variable)]], AfterValidator(_no_written_secrets)]


class JudgeOptions(Closed):
    """Only the fields that are set count: the others come from the level outside."""

    model: Annotated[Any, PlainValidator(_model)] = None
    threshold: Annotated[Share, Field(strict=True)] | None = None
    ensemble_runs: Runs | None = None
    max_concurrent: Annotated[int, Field(ge=1, le=1024, strict=True)] | None = None
    gateway: Gateway | None = None
    api: Literal["chat", "decisions"] | None = None
    provider_options: ProviderOptions | None = None
    state: AttemptState | None = None

    @model_validator(mode="before")
    @classmethod
    def _misplaced(cls, data: Any) -> Any:
        for key in map(snake, data) if isinstance(data, dict) else ():
            if key in AttemptState.model_fields:
                raise ValueError(f'unknown key {key}; did you mean "state.{key}"?')
            if key in ("on", "artifacts"):
                raise ValueError(f"{key} belongs to one call: c.judge(question, {key}=…)")
        return data


class Environment(Closed):
    """What a workspace starts with, in this order."""

    name: Text
    workspace: FilePath | None = None
    files: dict[Inside, Content] = {}
    rules: str | None = None
    skills: dict[Inside, Content] = {}
    setup: Texts = ()
    env: Env = {}


class FakeCall(Closed):
    tool: Text
    input: JsonValue = None
    output: str = ""
    ok: bool = True


class FakeTurn(Closed):
    """What the fake does in one turn, in this order."""

    delay: Seconds | None = None
    reasoning: str = ""
    tools: tuple[FakeCall, ...] = ()
    files: dict[Inside, str | bytes] = {}
    run: Texts = ()
    error: Text | None = None
    text: str = "Done."


class FakeHarness(FakeTurn):
    id: Text = "fake"
    turns: tuple[FakeTurn, ...] = ()
    """One for each prompt, and the last for any more."""
    with_skill: FakeTurn | None = None


class CommandHarness(Closed):
    command: Annotated[OneOrMore[Annotated[str, BeforeValidator(str)]], Field(min_length=1)]
    id: Text = "command"
    format: Text | None = None
    env: Env = {}


class AgentHarness(Closed):
    kind: Literal["claude-code", "codex"]
    model: Text
    id: Text | None = None
    key: Text | None = None
    """The variable that holds the agent's key."""
    program: Text | None = None
    args: OneOrMore[str] = ()
    env: Env = {}


AnyHarness = FakeHarness | CommandHarness | AgentHarness


def _harness(value: Any) -> AnyHarness:
    if isinstance(value, AnyHarness):
        return value
    kind = value.get("kind") if isinstance(value, dict) else None
    if kind in ("fake", "command"):
        own = {key: each for key, each in value.items() if key != "kind"}
        return FakeHarness.model_validate(own) if kind == "fake" else CommandHarness.model_validate(own)
    if kind not in ("claude-code", "codex"):
        raise ValueError(f"should be a harness, of the kind fake, command, claude-code or codex (got {value!r})")
    return AgentHarness.model_validate(value)


class Gate(Closed):
    pass_rate: Annotated[Share, Field(gt=0)] = 1


class Options(Closed):
    """Of one eval. The most specific level that sets a field wins, but `judge`, `env` and `tags` are merged."""

    harness: OneOrMore[Annotated[AnyHarness, PlainValidator(_harness)]] = ()
    environment: OneOrMore[Environment] = ()
    baseline: Text | None = None
    min_lift: Annotated[float, Field(ge=-1, le=1)] | None = None
    runs: Annotated[int, Field(ge=1, le=10_000)] = 1
    gate: Annotated[Gate, BeforeValidator(lambda value: {} if value == "all" else value)] = Field(default_factory=Gate)
    timeout: Seconds = 900
    sandbox: Literal["none", "bubblewrap"] = "none"
    mounts: OneOrMore[FilePath] = ()
    env: Env = {}
    judge: JudgeOptions = Field(default_factory=JudgeOptions)
    questions: Inquiries = ()
    tags: Texts = ()
    skip: bool | Text = False

    def under(self, inner: "Options") -> "Options":
        both = {"env": self.env | inner.env, "tags": tuple(dict.fromkeys(self.tags + inner.tags))}
        return self.model_copy(update=given(inner) | both | {"judge": merged(self.judge, inner.judge)})


def given(options: Closed) -> dict[str, Any]:
    return {name: getattr(options, name) for name in options.model_fields_set}


def merged(outer: JudgeOptions, inner: JudgeOptions) -> JudgeOptions:
    """Field by field, and `state` key by key."""
    state = {"state": outer.state.model_copy(update=given(inner.state))} if outer.state and inner.state else {}
    return outer.model_copy(update=given(inner) | state)


class Profile(Closed):
    judge: JudgeOptions = Field(default_factory=JudgeOptions)
    defaults: Options = Field(default_factory=Options)
    tags: Texts = ()
    """Selects evals, as `--tag` does."""


class LiveSettings(Closed):
    include: Texts = ("evals/**/*.eval.py",)
    concurrency: PositiveInt = 4
    defaults: Options | None = None
    profiles: dict[Text, Profile] = {}
    profile: Text | None = None
    cron: Cron | None = None

    @model_validator(mode="after")
    def _starts_here(self) -> Self:
        if any(pattern.startswith("/") for pattern in self.include):
            raise ValueError("include's patterns start at the config's folder, so none can start with a slash")
        return self
