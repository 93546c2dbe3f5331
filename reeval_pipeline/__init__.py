"""Grade coding agents' traces with checks and model judges, and measure the judge."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reeval_pipeline.analysis.fake import fake_analysis as fake_analysis
    from reeval_pipeline.attempts.window import Window as Window
    from reeval_pipeline.config.judge import DEFAULT_THRESHOLD as DEFAULT_THRESHOLD
    from reeval_pipeline.errors import Skip as Skip
    from reeval_pipeline.graders.base import Grader as Grader
    from reeval_pipeline.live.context import AsyncContext as AsyncContext
    from reeval_pipeline.live.context import Context as Context
    from reeval_pipeline.live.declaring import evaluate as evaluate
    from reeval_pipeline.live.declaring import group as group
    from reeval_pipeline.live.factories import RECOMMENDED_JUDGE_MODEL as RECOMMENDED_JUDGE_MODEL
    from reeval_pipeline.live.factories import claude_code as claude_code
    from reeval_pipeline.live.factories import codex as codex
    from reeval_pipeline.live.factories import command_harness as command_harness
    from reeval_pipeline.live.factories import environment as environment
    from reeval_pipeline.live.factories import fake_harness as fake_harness
    from reeval_pipeline.live.factories import fake_judge as fake_judge
    from reeval_pipeline.live.factories import secret as secret
    from reeval_pipeline.live.matchers import expect as expect

_EXPORTS = {
    "analysis.fake": "fake_analysis",
    "attempts.window": "Window",
    "config.judge": "DEFAULT_THRESHOLD",
    "errors": "Skip",
    "graders.base": "Grader",
    "live.context": "AsyncContext Context",
    "live.declaring": "evaluate group",
    "live.factories": "RECOMMENDED_JUDGE_MODEL claude_code codex command_harness environment fake_harness fake_judge "
    "secret",
    "live.matchers": "expect",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    """Exports are imported when first used, so that the command line starts quickly."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
