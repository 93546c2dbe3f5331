"""What a deterministic grader is."""

import re
from abc import abstractmethod
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, PlainValidator

from reeval_pipeline.attempts.window import Window
from reeval_pipeline.config.document import Closed, Text
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import Skip
from reeval_pipeline.patterns import Pattern
from reeval_pipeline.records.evals import Artifact, Eval


class Grader(Closed):
    """A check that needs no model. Its fields are the eval's `options`."""

    kind: ClassVar[str]
    """What evals name under `grader`."""
    windowed: ClassVar[bool] = True
    """Whether it is given its artifact's window, or else the whole session."""

    @abstractmethod
    def grade(self, window: Window) -> Iterable[str]:
        """A message for each thing that is wrong. With none, the eval passes. Raise Skip if there is no evidence."""

    def declared_as(self, declared: Eval, artifact: Artifact, config: Config) -> None:
        """Called once, for a grader that reads more of the eval than its options. Raises ValueError."""


def require(window: Window, *needed: str) -> None:
    """A log that does not record something cannot show that it did not happen."""
    for what in needed:
        if what in window.trace.lacks:
            raise Skip(f"this {window.trace.format} trace does not record {what}")


def _pattern(value: Any) -> Pattern:
    if not isinstance(value, str) or not value:
        raise ValueError(f"should be a regular expression, as text (got {value!r})")
    return Pattern(value)


def one_tool(name: str) -> str:
    """A name that no tool has would pass as never used."""
    if re.search(r"[(|*,]", name):
        raise ValueError(f"should be one tool's name or kind, with no pattern; match its input apart (got {name!r})")
    return name


def one_glob(glob: str) -> str:
    """A glob that no file fits would pass as never accessed."""
    if re.search(r"\{[^{}]*,[^{}]*\}|^!", glob):
        raise ValueError(f"a glob has only *, ? and **; write one for each choice (got {glob!r})")
    return f"{glob}**" if glob.endswith(("/", "\\")) else glob


Tool = Annotated[Text, AfterValidator(one_tool)]
Glob = Annotated[Text, AfterValidator(one_glob)]
Regex = Annotated[Pattern, PlainValidator(_pattern)]
