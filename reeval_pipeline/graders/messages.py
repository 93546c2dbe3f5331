"""Graders of what was said."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from reeval_pipeline.attempts.targets import target_text
from reeval_pipeline.attempts.window import Window
from reeval_pipeline.config.load import Config
from reeval_pipeline.graders.base import Grader, require
from reeval_pipeline.patterns import Pattern
from reeval_pipeline.records.evals import Artifact, Eval


class RegexMatch(Grader):
    """Passes when a pattern is found in some message or in the target, or with `no-match` when it is not."""

    kind = "regex"
    pattern: Annotated[str, Field(min_length=1)]
    flags: str = ""
    on: Literal["assistant", "user", "all"] = "assistant"
    expect: Literal["match", "no-match"] = "match"
    _source: tuple[Eval, Artifact] = PrivateAttr()

    @cached_property
    def compiled(self) -> Pattern:
        return Pattern(self.pattern, self.flags)

    @model_validator(mode="after")
    def _compiles(self) -> Self:
        assert self.compiled
        return self

    def declared_as(self, declared: Eval, artifact: Artifact, config: Config) -> None:
        self._source = declared, artifact

    def grade(self, window: Window) -> Iterator[str]:
        declared, artifact = self._source
        if declared.target == "transcript":
            where = {"assistant": "the agent's messages", "user": "the prompts", "all": "the conversation"}[self.on]
            texts = window.prompts * (self.on != "assistant") + window.messages * (self.on != "user")
        else:
            where, texts = declared.target_path or declared.target, [target_text(declared, artifact, window)]
        found = self.compiled.first(texts) is not None
        if not found and declared.target == "transcript" and self.on != "assistant":
            require(window, "prompts")
        if not found and declared.target == "files":
            require(window, "tool calls")
        if found != (self.expect == "match"):
            yield f"/{self.pattern}/{self.flags} was {'found' if found else 'not found'} in {where}"


class JsonOutput(Grader):
    """Passes when the final message is plain JSON that fits a JSON Schema."""

    kind = "json-output"
    windowed = False
    json_schema: dict[str, Any] = Field(alias="schema")

    @cached_property
    def validator(self) -> Any:
        from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
        from referencing import Registry

        def pattern(_: Any, source: str, value: Any, __: Any) -> Iterator[ValidationError]:
            if isinstance(value, str) and Pattern(source, "u").first([value]) is None:
                yield ValidationError(f"{value!r} does not match /{source}/")

        try:
            Draft202012Validator.check_schema(self.json_schema, format_checker=FormatChecker([]))
        except SchemaError as error:
            raise ValueError(f"the schema is not valid at {error.json_path}: {error.message}") from None
        # The empty registry keeps a $ref from being fetched.
        extended = validators.extend(Draft202012Validator, {"pattern": pattern})  # type: ignore[no-untyped-call]
        return extended(self.json_schema, registry=Registry())

    @model_validator(mode="after")
    def _compiles(self) -> Self:
        assert self.validator
        return self

    def grade(self, window: Window) -> Iterator[str]:
        if (text := window.trace.final_message) is None:
            yield "there is no final message"
            return
        try:
            value = json.loads(text, parse_constant=_refuse)
        except (ValueError, RecursionError) as error:
            yield f"the final message is not plain JSON: {error}"
            return
        # The validator matches property names by itself, with no time limit. These searches have one.
        names = [name for each in _mappings(value) for name in each]
        for source in (key for each in _mappings(self.json_schema) for key in each.get("patternProperties") or ()):
            for name in names:
                Pattern(source, "u").first([name])
        for problem in self.validator.iter_errors(value):
            yield f"/{'/'.join(map(str, problem.absolute_path))}: {problem.message}"


def _mappings(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _mappings(inner)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is no JSON value")
