"""Grade coding agents' traces with checks and model judges, and measure the judge."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reeval_pipeline.attempts.window import Window
    from reeval_pipeline.errors import Skip
    from reeval_pipeline.graders.base import Grader

__all__ = ["Grader", "Skip", "Window"]
_MODULES = {"Grader": "graders.base", "Skip": "errors", "Window": "attempts.window"}


def __getattr__(name: str) -> object:
    """Exports are imported when first used, so that the command line starts quickly."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
