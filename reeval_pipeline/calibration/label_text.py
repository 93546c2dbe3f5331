"""Changing one label in the text of a labels file. Every other character stays as its author left it."""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

import yaml

from reeval_pipeline.config.document import Document

Fields = Mapping[str, object]
_PLAIN = re.compile(r"(?!(?i:null|true|false|yes|no|on|off|y|n)\Z)[A-Za-z_][\w./-]*")
# What YAML refuses, or takes for a line break, even inside quotes.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_HEADING_COMMENTS = re.compile(r"(?m)(?:^(?:#.*|\r?)\n)*\Z")


class Patch(NamedTuple):
    start: int
    old: str
    new: str

    def applied_to(self, text: str) -> str:
        return text[: self.start] + self.new + text[self.start + len(self.old) :]


def with_list(text: str, document: Document) -> str:
    """The text with a `labels` key that entries can be added under."""
    newline, root = _newline(text), document.root
    if isinstance(root, yaml.MappingNode) and (found := _entries(root).get("labels")):
        key, value = found
        is_bare = not root.flow_style and isinstance(value, yaml.SequenceNode) and not value.value
        return f"{text[: key.end_mark.index]}:{text[value.end_mark.index :]}" if is_bare else text
    return text + _line_end(text) + f"version: 1{newline}" * (root is None) + f"labels:{newline}"


def added(text: str, document: Document, fields: Fields) -> Patch:
    """A new label, after the last."""
    assert isinstance(document.root, yaml.MappingNode)
    key, labels = _entries(document.root)["labels"]
    if isinstance(labels, yaml.CollectionNode) and labels.flow_style:
        end = labels.value[-1].end_mark.index if labels.value else labels.start_mark.index + 1
        return Patch(end, "", ", " * bool(labels.value) + _quoted(fields))
    newline = _newline(text)
    if isinstance(labels, yaml.SequenceNode):
        indent, at = labels.start_mark.column, labels.end_mark.index
        if at < len(text) and (comments := _HEADING_COMMENTS.search(text, labels.value[-1].start_mark.index, at)):
            at = comments.start()
    else:
        indent, at = key.start_mark.column + 2, _next_line(text, key.end_mark.index)
    lines = f"{newline}{' ' * indent}  ".join(f"{name}: {_value(value)}" for name, value in fields.items())
    return Patch(at, "", f"{_line_end(text[:at])}{' ' * indent}- {lines}{newline}")


def changed(text: str, document: Document, position: int, fields: Fields) -> Patch:
    """New values for some of a label's keys. Keys that it lacks go after `expected`."""
    assert isinstance(document.root, yaml.MappingNode)
    label = _entries(document.root)["labels"][1].value[position]
    entries, write = _entries(label), _quoted if label.flow_style else _value
    patches = []
    for name in fields.keys() & entries.keys():
        key, value = entries[name]
        old = text[key.end_mark.index : value.end_mark.index].rstrip()
        patches.append(Patch(key.end_mark.index, old, f": {write(fields[name])}"))
    key, value = entries.get("expected") or label.value[-1]
    missing = {name: each for name, each in fields.items() if name not in entries}
    if label.flow_style:
        at, new = value.end_mark.index, f", {_quoted(missing)[1:-1]}" * bool(missing)
    else:
        at, indent = _next_line(text, value.end_mark.index), " " * key.start_mark.column
        lines = [f"{indent}{name}: {write(each)}{_newline(text)}" for name, each in missing.items()]
        new = _line_end(text[:at]) + "".join(lines)
    result = text
    for patch in sorted([*patches, Patch(at, "", new)], reverse=True):
        result = patch.applied_to(result)
    # One patch from the label's start, so that its trace makes the text unique and an undo can find it again.
    start, end = label.start_mark.index, max(at, *(patch.start + len(patch.old) for patch in patches), 0)
    return Patch(start, text[start:end], result[start : end + len(result) - len(text)])


def _entries(mapping: yaml.MappingNode) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    return {key.value.lower(): (key, value) for key, value in mapping.value}


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{name}: {_quoted(each)}" for name, each in value.items()) + "}"
    return value if isinstance(value, str) and _PLAIN.fullmatch(value) else _quoted(value)


def _quoted(value: object) -> str:
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _line_end(text: str) -> str:
    return _newline(text) if text and not text.endswith("\n") else ""


def _next_line(text: str, index: int) -> int:
    return text.find("\n", index) + 1 or len(text)
