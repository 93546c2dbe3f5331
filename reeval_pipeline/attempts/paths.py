"""Paths in a trace, which were written on some other machine."""

import posixpath
import re
from functools import cache, lru_cache

# A worktree is another copy of the project, so its files go by the project's own names.
_WORKTREE = re.compile(r"(?:^|/)\.(?:claude/)?worktrees/[^/]+")
_DRIVE = re.compile(r"[A-Za-z]:/")
_GLOB = re.compile(r"(?:\*\*/)+|/\*\*+$|\*\*+|\*|\?|[^*?/]+|/")
_WILDCARDS = {"*": "[^/]*", "?": "[^/]"}


@lru_cache(maxsize=4096)
def normal(path: str) -> str:
    return posixpath.normpath(_WORKTREE.sub("", path.replace("\\", "/")) or ".")


@lru_cache(maxsize=4096)
def relative(path: str, root: str | None) -> str:
    """With forward slashes, and relative to the trace's own root if it is inside it."""
    slashed = path.replace("\\", "/")
    if not root:
        return normal(slashed)
    prefix = normal(root).rstrip("/") + "/"
    on_windows = bool(_DRIVE.match(prefix))
    if on_windows:
        slashed = re.sub(r"^/([A-Za-z])/", r"\1:/", slashed)
    whole = normal(slashed if slashed.startswith(("/", "~")) or _DRIVE.match(slashed) else f"{prefix}{slashed}")
    inside = whole.lower().startswith(prefix.lower()) if on_windows else whole.startswith(prefix)
    return whole[len(prefix) :] if inside else whole


@lru_cache(maxsize=16384)
def matches(glob: str, path: str, root: str | None) -> bool:
    """Whether the end of `path`, as `relative` gave it, matches. The folders that hold the project never count."""
    pattern, path, root = _compiled(glob), path.lower(), normal(root or "/").lower()
    is_outside = path.startswith("/") or _DRIVE.match(path)
    if glob.startswith("/") or _DRIVE.match(glob.replace("\\", "/")):
        return bool(pattern.fullmatch(path if is_outside else posixpath.join(root, path)))
    if is_outside:
        path = path[posixpath.commonprefix([path, f"{root}/"]).rfind("/") + 1 :]
    return bool(pattern.search(path))


@cache
def _compiled(glob: str) -> re.Pattern[str]:
    def translate(part: str) -> str:
        if part.startswith("**"):
            return "(?:.*/)?" if part.endswith("/") else ".*"
        return "(?:/.*)?" if part.startswith("/**") else _WILDCARDS.get(part) or re.escape(part)

    parts = _GLOB.findall(glob.lower().replace("\\", "/").removeprefix("./").removeprefix("~/"))
    return re.compile(f"(?:^|/){''.join(map(translate, parts))}\\Z", re.DOTALL)
