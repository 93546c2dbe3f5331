"""The settings in `reeval-pipeline.yaml`."""

from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeInt,
)

from reeval_pipeline.config.analysis import AnalysisSettings
from reeval_pipeline.config.document import Closed, Text
from reeval_pipeline.config.fields import FilePath, OneOrMore, Share
from reeval_pipeline.config.judge import Endpoint, EndpointSettings, Gateway, JudgeSettings, Runs
from reeval_pipeline.config.live import LiveSettings
from reeval_pipeline.config.schedule import ScheduleSettings


class Grid(Closed):
    ensemble_runs: Annotated[OneOrMore[Runs], Field(min_length=1)] = (1, 3, 5)
    auto_pass: Annotated[OneOrMore[Share], Field(min_length=1)] = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
    auto_fail: Annotated[OneOrMore[Share], Field(min_length=1)] = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
    threshold: Annotated[OneOrMore[Share], Field(min_length=1)] = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class CalibrateSettings(Closed):
    labels: FilePath | None = None
    max_false_pass: NonNegativeInt | None = None
    max_false_fail: NonNegativeInt | None = None
    max_review: NonNegativeInt | None = None
    certify: Annotated[float, Field(ge=0.001, lt=1)] | None = None
    sweep: Grid = Field(default_factory=Grid)

    @property
    def limits(self) -> dict[str, int | None]:
        return {"falsePass": self.max_false_pass, "falseFail": self.max_false_fail, "review": self.max_review}


class Execution(Closed):
    allow: OneOrMore[Literal["frontmatter-commands"]] = ("frontmatter-commands",)
    env: OneOrMore[Text] = ()
    """Further environment variables that commands may see."""


class Capture(Closed):
    dir: Text = ".manni/tracevals/sessions"
    """Starts at the project."""


class Settings(Closed):
    traces: OneOrMore[FilePath] = ()
    project: FilePath | None = None
    evals: Any = None
    """Read by `declared_evals`, which knows each entry's line."""
    judge: JudgeSettings = Field(default_factory=JudgeSettings)
    gateway: Annotated[OneOrMore[Gateway], Field(min_length=1)] = ("direct",)
    providers: dict[Endpoint, EndpointSettings] = {}
    calibrate: CalibrateSettings = Field(default_factory=CalibrateSettings)
    live: LiveSettings = Field(default_factory=LiveSettings)
    analysis: AnalysisSettings = Field(default_factory=AnalysisSettings)
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)
    provider: Literal[Endpoint, "local", "fake"] | None = None
    """Completes a model's name that has no prefix."""
    repositories: OneOrMore[Text] = ()
    plugins: OneOrMore[Text] = ()
    execution: Execution = Field(default_factory=Execution)
    capture: Capture = Field(default_factory=Capture)
    manifest: FilePath | None = None
    report_unused_artifacts: bool = False
    fail_on_review: bool = True
    deterministic_only: bool = False
    offline: bool = False
