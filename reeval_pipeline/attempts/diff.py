"""Leaving out of a real diff what nobody wrote by hand."""

import re
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from reeval_pipeline.records.live import Change
from reeval_pipeline.text import plural

DEPENDENCIES = ("node_modules", ".venv", ".dart_tool", ".pub-cache", "__pycache__")
_FOLDERS = {
    "installed dependencies": re.compile(rf"(?s)(?:.*?/)??(?:{'|'.join(map(re.escape, DEPENDENCIES))})/"),
    "build output": re.compile(r"(?s)(?:build|out)/|(?:.*?/)??(?:dist|\.next)/"),
}
_LOCKFILES = frozenset({
    "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb", "uv.lock", "poetry.lock", "pdm.lock",
    "Pipfile.lock", "pylock.toml", "Cargo.lock", "go.sum", "go.work.sum",
})  # fmt: skip
_LONGEST_LINE = 1000


class Shown(NamedTuple):
    files: list[str]
    patch: str
    dropped: list[str]


def marker(what: str) -> str:
    return f"[reeval: dropped {what}]"


def noisy_folder(path: str) -> tuple[str, str] | None:
    """The outermost folder of dependencies or build output that holds a path, and which of the two it is."""
    return _noisy(path[: path.rfind("/") + 1])


@lru_cache(maxsize=1 << 14)
def _noisy(folder: str) -> tuple[str, str] | None:
    return next(((match[0], what) for what, pattern in _FOLDERS.items() if (match := pattern.match(folder))), None)


def noise_in(path: str, patch: str) -> str | None:
    header, _, hunks = patch.partition("\n@@")
    lines = [line[1:] for line in hunks.split("\n") if line.startswith(("+", "-"))]
    if path.rpartition("/")[2] in _LOCKFILES:
        return f"lockfile, {plural(len(lines), 'changed line')}"
    if "\nBinary files " in header:
        return "binary"
    if path.endswith((".map", ".tsbuildinfo")):
        return "generated"
    longest = max(map(len, lines), default=0)
    return f"minified, a line of {longest:,} characters" if longest > _LONGEST_LINE else None


def collapsed(changes: Iterable[Change]) -> list[Change]:
    """The files, then one change for each folder of dependencies, then one for each of build output."""
    files, folders = [], dict[tuple[str, str], int]()
    for change in changes:
        if found := noisy_folder(change.path):
            folders[found] = folders.get(found, 0) + change.files
        else:
            files.append(change)
    whole = [Change(path, "changed", noise=what, files=count) for (path, what), count in folders.items()]
    return files + sorted(whole, key=lambda each: each.noise == "build output")


def filtered(
    changes: Collection[Change], keeps: Callable[[str], bool] = bool, shown_whole: Collection[str] = ()
) -> Shown:
    kept, others = list[Change](), list[Change]()
    for change in changes:
        (kept if keeps(change.path) else others).append(change)
    dropped, patch = [f"{_name(each)}: not in state.diff" for each in collapsed(others)], []
    for change in collapsed(each for each in kept if each.path not in shown_whole):
        if change.noise:
            dropped.append(f"{_name(change)}: {change.noise}")
        patch.append(f"{marker(dropped[-1])}\n" if change.noise else change.patch)
    return Shown([f"{each.status} {_name(each)}" for each in collapsed(kept)], "".join(patch), dropped)


def _name(change: Change) -> str:
    return f"{change.path} ({plural(change.files, 'file')})" if change.status == "changed" else change.path
