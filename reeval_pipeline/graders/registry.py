"""The graders by name, and an eval made ready to run."""

import inspect
import sys
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from reeval_pipeline.attempts.scopes import why_empty
from reeval_pipeline.attempts.window import Window
from reeval_pipeline.config.document import describe
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import Skip, UsageError, suggest
from reeval_pipeline.graders import plugins
from reeval_pipeline.graders.base import Grader
from reeval_pipeline.graders.command import Command
from reeval_pipeline.graders.limits import Cost, TurnCount
from reeval_pipeline.graders.messages import JsonOutput, RegexMatch
from reeval_pipeline.graders.recorded import Recorded
from reeval_pipeline.graders.tools import FileAccess, SkillInvoked, ToolOrder, ToolUsage
from reeval_pipeline.graders.when import When
from reeval_pipeline.records.evals import Artifact, Eval
from reeval_pipeline.traces import formats

Options = TypeVar("Options", bound=BaseModel)

BUILT_IN: list[type[Grader]] = [
    ToolUsage,
    ToolOrder,
    SkillInvoked,
    FileAccess,
    TurnCount,
    Cost,
    RegexMatch,
    JsonOutput,
    Command,
]
ASKED = ("ai", "human")
"""Graders that are answered by a model or a person."""


@dataclass(frozen=True)
class Check:
    declared: Eval
    artifact: Artifact
    grader: Grader | None = None
    when: When | None = None

    def require_trigger(self, window: Window) -> None:
        """Raises Skip unless the eval applies to its window."""
        if (not self.grader or self.grader.windowed) and (reason := why_empty(self.artifact, window)):
            raise Skip(reason)
        if self.when:
            is_whole = self.artifact.type in ("project-rules", "config")
            self.when.check(window, "whole session" if is_whole else f"{self.artifact.type} {self.artifact.name}")


class Graders:
    """The built-in graders and the plugins'. Making one also registers the plugins' trace formats."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._by_kind = {grader.kind: grader for grader in BUILT_IN}
        self.warnings: list[str] = []
        for specifier in dict.fromkeys([*plugins.installed(tuple(sys.path)), *config.settings.plugins]):
            self._add(specifier)

    def build(self, declared: Eval, artifact: Artifact) -> Check:
        """Raises UsageError for a mistake in the declaration."""
        options = dict(declared.options)
        when = _validated(When, options.pop("when"), "options", "when") if "when" in options else None
        if declared.grader in ASKED:
            if options:
                raise UsageError(f"the {declared.grader} grader's only option is when (got {', '.join(options)})")
            return Check(declared, artifact, when=when)
        if artifact.type == "live-eval":
            return Check(declared, artifact, _validated(Recorded, options, "options"))
        if not (kind := self._by_kind.get(declared.grader) or self._by_kind.get(declared.grader.removeprefix("tool:"))):
            raise UsageError(f"unknown grader {declared.grader}; {suggest(declared.grader, [*self._by_kind, *ASKED])}")
        grader = _validated(kind, options, "options")
        try:
            grader.declared_as(declared, artifact, self._config)
        except ValueError as error:
            raise UsageError(str(error)) from None
        return Check(declared, artifact, grader, when)

    def _add(self, specifier: str) -> None:
        members = plugins.load(specifier, self._config.base)
        classes = [each for each in members if inspect.isclass(each) and issubclass(each, Grader)]
        graders = [each for each in classes if not inspect.isabstract(each) and each not in BUILT_IN]
        readers = [each for each in members if isinstance(each, formats.Format)]
        for reader in readers:
            formats.register(reader)
        if not (graders or readers):
            self.warnings.append(f"the plugin {specifier} holds no grader and no trace format")
        for grader in graders:
            kind = getattr(grader, "kind", None)
            if not kind or kind in ASKED:
                raise UsageError(
                    f'the grader {grader.__name__} in {specifier} needs a kind of its own: kind = "my-check"'
                )
            if self._by_kind.get(kind, grader) is not grader:
                self.warnings.append(f"the plugin {specifier} replaces the grader {kind}")
            self._by_kind[kind] = grader


def _validated(model: type[Options], data: object, *under: str) -> Options:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise UsageError("; ".join(describe(problem, under)[1] for problem in error.errors())) from None
