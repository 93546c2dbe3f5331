"""YAML 1.2 documents that remember their lines, and closed models whose errors point at them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from reeval_pipeline.errors import UsageError, suggest
from reeval_pipeline.text import MAX_TEXT_BYTES, brief, read_text, shown

# A labels file for 100,000 verdicts has about a million nodes. Only an alias bomb has many more.
MAX_NODES = 2_000_000
MAX_DEPTH = 100

Where = Sequence[str | int]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Model = TypeVar("Model", bound=BaseModel)

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_WORDS = {"": None, "~": None} | {
    spell(word): value
    for word, value in {"null": None, "true": True, "false": False}.items()
    for spell in (str.lower, str.title, str.upper)
}
_NO_BREAK = re.compile(r"^[ -]*(?:[\w-]+:)?\xa0", re.MULTILINE)
_NO_BREAK_CAUSE = "the line has a no-break space, as text copied from a web page does; type a plain space"
_NUMBER = re.compile(r"[-+]?(?:(?P<whole>[0-9]{1,30})|(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)")


@cache
def snake(key: str) -> str:
    """`ensembleRuns`, `ensemble-runs` and `ensemble_runs` are one key."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", key).lower()


class Closed(BaseModel):
    """A mapping in a user's file. An unknown key is an error that names the nearest known one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known, seen = {field.alias or name for name, field in cls.model_fields.items()}, set()
        for key in data:
            name = snake(key)
            if name not in known:
                raise PydanticCustomError("unknown_key", "{hint}", {"key": key, "hint": suggest(name, known)})
            if name in seen:
                raise ValueError(f"{name} is set twice, in two spellings; remove one")
            seen.add(name)
        # A key with nothing after it is what remains when its entries are commented out.
        return {snake(key): value for key, value in data.items() if value is not None}


@dataclass(frozen=True)
class Document:
    path: Path
    data: Any
    root: yaml.Node | None = None
    lines_before: int = 0

    @classmethod
    def read(cls, path: Path) -> "Document":
        return cls.parse(read_text(path), path)

    @classmethod
    def parse(cls, text: str, path: Path, lines_before: int = 0) -> "Document":
        try:
            _measure(text)
            root = yaml.compose(text, _Loader)
            return cls(path, _build(root) if root else None, root, lines_before)
        except yaml.MarkedYAMLError as error:
            index = error.problem_mark.line if error.problem_mark else 0
            cause = _explain(error, "".join(text.split("\n")[index : index + 1]))
            # The parser takes one for text, and trips only on a later line.
            if (odd := _NO_BREAK.search(text)) and (at := text.count("\n", 0, odd.start())) <= index:
                index, cause = at, _NO_BREAK_CAUSE
        except yaml.reader.ReaderError as error:
            index = text.encode().count(b"\n", 0, error.position)
            cause = "it holds a control character; remove it"
        raise UsageError(f"{shown(path)}:{lines_before + index + 1}: invalid YAML: {cause}")

    def line(self, where: Where) -> int:
        """The line of the deepest part of `where` that the document has."""
        node, line = self.root, 0
        for part in where:
            if isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if snake(key.value) == snake(str(part)):
                        node, line = value, key.start_mark.line
                        break
            elif isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
                node = node.value[part]
                line = node.start_mark.line
        return self.lines_before + line + 1

    def place(self, where: Where) -> str:
        return f"{shown(self.path)}:{self.line(where)}"

    def validate(self, model: type[Model], data: Any, under: Where = ()) -> Model:
        """`data`, which stands at `under` in this document, as a model."""
        try:
            return model.model_validate(data, context=self.path.parent)
        except ValidationError as error:
            problems = [describe(problem, under) for problem in error.errors()]
            lines = [f"{self.place(where)}: {message}" for where, message in problems[:10]]
            raise UsageError("\n".join(lines)) from None


def describe(problem: ErrorDetails, under: Where = ()) -> tuple[Where, str]:
    """Where a validation problem is, and the problem in our words."""
    from reeval_pipeline.redaction import Redactor

    # A key may have been pasted in the wrong place, and the message may end up in a CI log.
    redact = Redactor()
    context, kind = problem.get("ctx", {}), problem["type"]
    where = (*under, *problem["loc"], *([context["key"]] if kind == "unknown_key" else []))
    name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in where).lstrip(".") or "the file"
    got = brief(redact(repr(problem["input"])), 60)
    messages = {
        "unknown_key": f"unknown key {name}; {problem['msg']}",
        "missing": f"{name} is missing; add it",
        "value_error": f"{name}: {redact(str(context.get('error')))}",
        "model_type": f"{name} should be a mapping of `key: value` lines (got {got})",
        "string_too_short": f"{name} should not be empty",
        "too_short": f"{name} should not be empty",
        "list_type": f"{name} should be a list (got {got})",
        "tuple_type": f"{name} should be a list (got {got})",
    }
    if kind == "string_type" and isinstance(problem["input"], dict):
        return where, f"{name} should be text; put it in quotes, since it holds a colon"
    return where, messages.get(kind, f"{name} {problem['msg'].removeprefix('Input ')} (got {got})")


def _explain(error: yaml.MarkedYAMLError, line: str) -> str:
    if re.match(r" *\t", line):
        return "the line is indented with a tab; use spaces"
    if line.startswith("```"):
        return "the line is a Markdown code fence; remove it"
    if "mapping values are not allowed" in str(error.problem):
        return "a colon is out of place; check the indentation, and put text that holds a colon in quotes"
    return ", ".join(filter(None, [error.context, error.problem]))


def _measure(text: str) -> None:
    """Adds up what aliases stand for without expanding them. It comes first, as deep nesting crashes the composer."""
    nodes = chars = 0
    anchored: dict[str | None, tuple[int, int, int]] = {}
    """Nodes, characters and levels."""
    opened: list[_Opened] = []
    for event in yaml.parse(text, _Loader):
        levels = 0
        if isinstance(event, yaml.ScalarEvent):
            nodes, chars = nodes + 1, chars + len(event.value)
            anchored[event.anchor] = 1, len(event.value), 0
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append(_Opened(event.anchor, nodes, chars))
            nodes += 1
            # Until it is closed, an alias of it is inside it, and has no end.
            anchored[event.anchor] = MAX_NODES, 0, 0
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = opened.pop()
            levels = closed.levels + 1
            anchored[closed.anchor] = nodes - closed.nodes, chars - closed.chars, levels
        elif isinstance(event, yaml.AliasEvent):
            more_nodes, more_chars, levels = anchored.get(event.anchor, (0, 0, 0))
            nodes, chars = nodes + more_nodes, chars + more_chars
        if levels and opened:
            opened[-1].levels = max(opened[-1].levels, levels)
        if nodes > MAX_NODES or chars > MAX_TEXT_BYTES or len(opened) + levels > MAX_DEPTH:
            limits = f"{MAX_NODES:,} values, {MAX_TEXT_BYTES:,} characters or {MAX_DEPTH} levels"
            raise _refusal(event, f"it expands to over {limits}")


@dataclass
class _Opened:
    """A list or mapping, with the counts before it and the levels inside it so far."""

    anchor: str | None
    nodes: int
    chars: int
    levels: int = 0


def _build(node: yaml.Node) -> Any:
    """Turns nodes into values by YAML 1.2's core schema. PyYAML's own is 1.1, where `on` and `no` are booleans."""
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.style else _plain(node.value)
    if isinstance(node, yaml.SequenceNode):
        return [_build(item) for item in node.value]
    mapping: dict[str, Any] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _refusal(key, "a key should be text; put text that starts with a brace in quotes")
        if not key.style and key.value.startswith("\xa0"):
            raise _refusal(key, _NO_BREAK_CAUSE)
        if key.value in mapping:
            raise _refusal(key, f"{key.value} is set twice; remove one")
        mapping[key.value] = _build(value)
    return mapping.pop("<<") | mapping if isinstance(mapping.get("<<"), dict) else mapping


def _plain(text: str) -> Any:
    if number := _NUMBER.fullmatch(text):
        return int(text) if number["whole"] else float(text)
    return _WORDS.get(text, text)


def _refusal(place: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)
