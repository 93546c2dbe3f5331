"""The graders by name."""

from pydantic import ValidationError

from reeval_pipeline.config.document import describe
from reeval_pipeline.errors import UsageError, suggest
from reeval_pipeline.graders.base import Grader
from reeval_pipeline.graders.tools import ToolUsage
from reeval_pipeline.records.evals import Eval

GRADERS: dict[str, type[Grader]] = {"tool-usage": ToolUsage}
ASKED = ("ai", "human")
"""Graders that are answered by a model or a person."""


def grader_for(declared: Eval) -> Grader | None:
    """The eval's grader with its options, or None for one that is asked. Raises UsageError."""
    if declared.grader in ASKED:
        if declared.options:
            raise UsageError(f"the {declared.grader} grader takes no options; remove them, or name another grader")
        return None
    if declared.grader not in GRADERS:
        raise UsageError(f"unknown grader {declared.grader}; {suggest(declared.grader, [*GRADERS, *ASKED])}")
    try:
        return GRADERS[declared.grader].model_validate(declared.options)
    except ValidationError as error:
        raise UsageError("; ".join(describe(problem, ["options"])[1] for problem in error.errors())) from None
