"""The files that a tool call read or changed."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache

from reeval_pipeline.traces.model import ToolCall

Access = tuple[str, str]
"""A path as it was recorded, with `read`, `write` or `edit`."""

# Each program's flags that take a value, and how many operands come before its files.
_READERS = {
    **dict.fromkeys(("cat", "less", "more", "nl", "wc", "source"), ("", 0)),
    **dict.fromkeys(("head", "tail"), ("-n -c", 0)),
    **dict.fromkeys(("grep", "rg"), ("-A -B -C -m -g -t --glob --type", 1)),
    "sed": ("", 1),
}
_CHANGERS = {"tee": "write", "touch": "write", "rm": "edit"}
_RELEVANT = re.compile(rf">|<|\b(?:{'|'.join([*_READERS, *_CHANGERS])})\b")
_WORD = re.compile(r"""\d?>&\d|&?\d?>>?|<<?|[;&|()\n]|(?:'[^']*'|"[^"]*"|\\.|[^\s'"\\;&|()<>])+""")
_HERE_DOCUMENT = re.compile(r"""<<-? *['"]?(\w+)['"]?(.*)\n(?s:.*?)(?:^\s*\1$|\Z)""", re.MULTILINE)


def accesses(call: ToolCall) -> Iterator[Access]:
    """A refused or failed call is no access."""
    for edit in call.edits:
        yield edit.path, "write" if call.kind == "write" or edit.status == "added" else "edit"
    if call.ok is False:
        return
    if call.kind == "shell":
        folder = str(call.input.get("workdir") or "")
        yield from _in_command(call.subject, folder) if call.subject and _RELEVANT.search(call.subject) else ()
    elif call.kind in ("read", "write", "edit") and call.subject and not call.edits:
        yield call.subject, call.kind
    elif call.name == "Grep" and isinstance(path := call.input.get("path"), str):
        yield path, "read"
    elif call.name == "read_many_files" and isinstance(paths := call.input.get("paths"), list):
        yield from ((str(path), "read") for path in paths)


@lru_cache(maxsize=1024)
def _in_command(command: str, folder: str) -> tuple[Access, ...]:
    """Some agents read only through the shell, so its plain forms count. What a script does cannot be seen."""
    found: list[Access] = []
    words: list[str] = []
    tokens = iter([*_WORD.findall(_HERE_DOCUMENT.sub(r"\2", command)), ";"])
    for token in tokens:
        if token in ("<", "<<") or (token.endswith(">") and "\\" not in token):
            found.append((posixpath.join(folder, _unquoted(next(tokens, ""))), "write" if ">" in token else "read"))
        elif token in ";&|()\n":
            if words[:1] == ["cd"] and words[1:]:
                folder = posixpath.join(folder, words[1])
            found += [(posixpath.join(folder, path), op) for path, op in _of_program(words)]
            words = []
        elif ">&" not in token:
            words.append(_unquoted(token))
    return tuple((path, op) for path, op in found if path and not path.startswith("/dev/"))


def _of_program(words: list[str]) -> list[Access]:
    program, *given = words[words[:1] == ["sudo"] :] or [""]
    if program not in _READERS and program not in _CHANGERS:
        return []
    with_value, leading = _READERS.get(program, ("", 0))
    operands = [
        word
        for before, word in zip(["", *given], given, strict=False)
        if word and not word.startswith("-") and before not in with_value.split()
    ]
    in_place = program == "sed" and any(word.startswith(("-i", "--in-place")) for word in given)
    return [(path, "edit" if in_place else _CHANGERS.get(program, "read")) for path in operands[leading:]]


def _unquoted(word: str) -> str:
    return re.sub(r"""'([^']*)'|"([^"]*)"|\\([ '"])""", lambda part: "".join(filter(None, part.groups())), word)
