"""Paths in a trace, which were written on some other machine."""

import posixpath
import re


def relative(path: str, root: str | None) -> str:
    """With forward slashes, and relative to the trace's own root if it is inside it."""
    path = posixpath.normpath(path.replace("\\", "/"))
    prefix = (root or "").replace("\\", "/").rstrip("/") + "/"
    fold = str.lower if re.match(r"[A-Za-z]:/", prefix) else str
    return path[len(prefix) :] if root and fold(path).startswith(fold(prefix)) else path
