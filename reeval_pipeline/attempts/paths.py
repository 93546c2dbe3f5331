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


@lru_cache(maxsize=256)
def project_root(cwd: str | None, repository: str | None) -> str:
    """The recorded folder, or the one above it that is this repository: by its path here, else by its name."""
    folder, known = f"{normal(cwd or '/').lower()}/", f"{normal(repository or '').lower()}/"
    if repository and folder.startswith(known):
        return known
    above, name, _ = folder.rpartition(f"/{posixpath.basename(known[:-1])}/")
    return above + name if repository and name else folder


@lru_cache(maxsize=16384)
def matches(glob: str, path: str, cwd: str | None, root: str) -> bool:
    """Whether the end of `path`, as `relative` gave it, matches. The folders that hold `root` never count."""
    whole = (path if _DRIVE.match(path) else posixpath.join(normal(cwd or "/"), path)).lower()
    if glob.startswith("/") or _DRIVE.match(glob.replace("\\", "/")):
        return bool(_compiled(glob).fullmatch(whole))
    return bool(_compiled(glob).search(whole[posixpath.commonprefix([whole, root]).rfind("/") + 1 :]))


@cache
def _compiled(glob: str) -> re.Pattern[str]:
    def translate(part: str) -> str:
        if part.startswith("**"):
            return "(?:.*/)?" if part.endswith("/") else ".*"
        return "(?:/.*)?" if part.startswith("/**") else _WILDCARDS.get(part) or re.escape(part)

    parts = _GLOB.findall(glob.lower().replace("\\", "/").removeprefix("./").removeprefix("~/"))
    return re.compile(f"(?:^|/){''.join(map(translate, parts))}\\Z", re.DOTALL)
