"""The files that a tool call read or changed."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import dropwhile

from reeval_pipeline.traces.model import Edit, ToolCall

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
_WORD = re.compile(r"""(?<!\S)#.*|\d?>&\d|&?\d?>>?|<<?|[;&|()`\n]|(?:'[^']*'|"[^"]*"|\\.|[^\s'"\\;&|()`<>])+""")
_BEFORE_PROGRAM = re.compile(r"\w+=.*|sudo|env|time|command|exec|if|then|elif|else|while|until|do|[!{]")
_REFUSED = re.compile(
    r"(?i)(?!exit code).*(?:doesn't want|permission (?:to|for)|requested permi|approval|"
    r"rejected|blocked|hook|sandbox|tool_use_error)"
)
_HERE_DOCUMENT = re.compile(r"""<<-? *['"]?(\w+)['"]?(.*)\n(?s:.*?)(?:^\s*\1$|\Z)""", re.MULTILINE)


def operation(call: ToolCall, edit: Edit) -> str:
    return "write" if call.kind == "write" or edit.status == "added" else "edit"


def accesses(call: ToolCall) -> Iterator[Access]:
    """A refused or failed call is no access."""
    for edit in call.edits:
        yield edit.path, operation(call, edit)
    if call.kind == "shell" and call.subject and _RELEVANT.search(call.subject):
        commands = _in_command(call.subject, str(call.input.get("workdir") or ""))
        # An exit code speaks only of the last command that ran.
        ran = commands if call.ok is not False else () if _REFUSED.match(call.output[:300]) else commands[:-1]
        yield from (access for command in ran for access in command)
    elif call.ok is False:
        return
    elif call.kind in ("read", "write", "edit") and call.subject and not call.edits:
        yield call.subject, call.kind
    elif call.name == "Grep" and isinstance(path := call.input.get("path"), str):
        yield path, "read"
    elif call.name == "read_many_files" and isinstance(paths := call.input.get("paths"), list):
        yield from ((str(path), "read") for path in paths)


@lru_cache(maxsize=1024)
def _in_command(line: str, folder: str) -> tuple[list[Access], ...]:
    """Of each command in turn. Some agents read only through the shell, so its plain forms count."""
    commands: list[list[Access]] = []
    words: list[str] = []
    found: list[Access] = []
    tokens = iter([*_WORD.findall(_HERE_DOCUMENT.sub(r"\2", line)), ";"])
    for token in tokens:
        if token in ("<", "<<") or (token.endswith(">") and token[0] != "#" and "\\" not in token):
            found.append((_unquoted(next(tokens, "")), "write" if ">" in token else "read"))
        elif token in ";&|()`\n":
            found += _of_program(list(dropwhile(_BEFORE_PROGRAM.fullmatch, words)))
            if words or found:
                commands.append([(posixpath.join(folder, at), op) for at, op in found if at and at[:5] != "/dev/"])
            if words[:1] == ["cd"] and words[1:]:
                folder = posixpath.join(folder, words[1])
            words, found = [], []
        elif token[0] != "#" and ">&" not in token:
            words.append(_unquoted(token))
            for inner in re.findall(r"\$\(([^()]*)\)", token) if '"' in token else ():
                commands += _in_command(inner, folder)
    return tuple(commands)


def _of_program(words: list[str]) -> list[Access]:
    program, given = posixpath.basename(words[0]) if words else "", words[1:]
    if program not in _READERS and program not in _CHANGERS:
        return []
    flags, leading = _READERS.get(program, ("", 0))
    # With -e, a search's pattern or a script is no longer the first operand.
    with_value, leading = ([*flags.split(), "-e"], 0) if leading and "-e" in given else (flags.split(), leading)
    operands = [
        word
        for before, word in zip(["", *given], given, strict=False)
        if word and not word.startswith("-") and before not in with_value
    ]
    in_place = program == "sed" and any(word.startswith(("-i", "--in-place")) for word in given)
    return [(path, "edit" if in_place else _CHANGERS.get(program, "read")) for path in operands[leading:]]


def _unquoted(word: str) -> str:
    return re.sub(r"""'([^']*)'|"([^"]*)"|\\([ '"])""", lambda part: "".join(filter(None, part.groups())), word)
