"""Shell commands as they were typed, and the `apply_patch` edits inside them."""

import posixpath
import re
import shlex
from typing import NamedTuple

from reeval_pipeline.traces.model import Edit

_WRAPPER = re.compile(
    r"""(?:\S*[/\\]|'[^']*[/\\])?(?:(?:ba|z|da|k|fi)?sh|pwsh|powershell)(?:\.exe)?'?"""
    r"(?: +(?:-[il]|--login|-NoProfile|-NoLogo))* +(?:-[il]*c|-Command) +"
)
_QUOTED = r"""'([^']*)'|"((?:[^"\\]+|\\.)*+)"|\\(.)|([^\s'"\\;&|<>]+)"""
_PIECE = re.compile(_QUOTED, re.DOTALL)
_ONE_WORD = re.compile(f"(?:{_QUOTED})++", re.DOTALL)
_ESCAPED = re.compile(r'\\([$`"\\])')

_BEGIN, _END = "*** Begin Patch", "\n*** End Patch"
_CD = r"""cd +(?P<folder>'[^']*'|"[^"]*"|[^\s;&|]+) *(?:&&|;|\n)\s*"""
_INVOCATION = re.compile(rf"""(?:^|[\n;&|(])\s*(?:{_CD})?apply_?patch +(?:<<-? *['"]?\w+['"]?.*\n\s*|['"]\s*)\Z""")
_QUOTE = re.compile(r"""'"'"'|'\\''""")
_CLOSING = re.compile(r"""\s*(?:\w+|['"])?\s*""")
_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n?(?:\*\*\* Move to: (.+)\n?)?", re.MULTILINE)


def command_line(command: object) -> str | None:
    """One string, out of any `bash -lc` around it."""
    if isinstance(command, list):
        words = list(map(str, command))
        return words[-1] if _WRAPPER.fullmatch(f"{shlex.join(words[:-1])} ") else shlex.join(words)
    if not isinstance(command, str):
        return None
    command = command.strip()
    # With anything after the script, unwrapping would hide a command.
    if (wrapper := _WRAPPER.match(command)) and _ONE_WORD.fullmatch(command, wrapper.end()):
        pieces = _PIECE.findall(command, wrapper.end())
        return "".join(
            single + _ESCAPED.sub(r"\1", double) + escaped + bare for single, double, escaped, bare in pieces
        )
    return command


class Patched(NamedTuple):
    edits: tuple[Edit, ...]
    alone: bool
    """The command does nothing else."""


_NO_PATCH = Patched((), False)


def patches_in(command: str, folder: str) -> Patched:
    if _BEGIN not in command:
        return _NO_PATCH
    edits, alone = list[Edit](), False
    before, begun, rest = command.partition(_BEGIN)
    while begun:
        patch, _, after = rest.partition(_END)
        # The invocation is right before its patch, and a bounded search stays linear.
        if call := _INVOCATION.search(before[-2000:]):
            folder = posixpath.join(folder, (call["folder"] or "").strip("'\""))
            edits += patch_edits(_QUOTE.sub("'", patch) if before.endswith("'") else patch, folder)
            is_first = command.startswith(call[0]) and call[0] == before and not re.search(r"<<.*[;&|]", before)
            alone = is_first and bool(_CLOSING.fullmatch(after))
        before, begun, rest = after.partition(_BEGIN)
    return Patched(tuple(edits), alone and bool(edits))


def patch_edits(patch: str, folder: str) -> tuple[Edit, ...]:
    """One for each file. A move deletes one and adds another."""

    def placed(path: str) -> str:
        path = path.strip()
        return path if path[1:2] == ":" else posixpath.normpath(posixpath.join(folder, path))

    edits, parts = [], _FILE.split(patch.partition(_END)[0])
    for action, path, moved_to, body in zip(parts[1::4], parts[2::4], parts[3::4], parts[4::4], strict=True):
        hunks = body.replace("\n*** End of File", "").rstrip("\n")
        hunks = hunks if hunks.startswith("@@") or not hunks else f"@@\n{hunks}"
        if action == "Delete" or moved_to:
            edits.append(Edit(placed(path), "deleted", ""))
        if action != "Delete":
            edits.append(Edit(placed(moved_to or path), "added" if action == "Add" or moved_to else "modified", hunks))
    return tuple(edits)
