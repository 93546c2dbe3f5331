"""Naming a trace's file, and knowing when it has changed."""

import errno
import os
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from stat import S_ISFIFO
from typing import TypeVar

from reeval_pipeline.errors import TraceError

Value = TypeVar("Value")

_RUN = re.compile(r"(.+)#([1-9][0-9]{0,8})")


def split_run(path: Path) -> tuple[Path, int | None]:
    """The file and the run's number in `FILE#N`. A file that really has such a name is taken whole."""
    match = _RUN.fullmatch(path.name)
    return (path.with_name(match[1]), int(match[2])) if match and not os.path.lexists(path) else (path, None)


def file_of(path: Path | str) -> Path:
    return split_run(Path(path))[0]


def signature(path: Path) -> tuple[int, int, int]:
    """The size first, then the times of the last change."""
    stat = path.stat()
    if S_ISFIFO(stat.st_mode):
        # Opening one waits for a writer, and a trace is read more than once.
        raise OSError(errno.ESPIPE, "it is a pipe; save the log to a file")
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def remembered(look: Callable[[Path], Value], files: int = 100_000) -> Callable[[Path], Value]:
    """`look`, answering from memory for as long as the file is unchanged."""
    cached = lru_cache(files)(lambda path, _: look(path))

    def recall(path: Path) -> Value:
        try:
            return cached(path, signature(path))
        except OSError as error:
            raise TraceError(f"cannot read the file: {error.strerror}") from None

    return recall


def inside(folder: Path, named: str) -> Path | None:
    """A path that a trace names, unless it leads out of the folder, by a link or otherwise."""
    if "\0" in named:
        return None
    path = Path(os.path.normpath(folder / named.replace("\\", "/")))
    return path if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)) else None
