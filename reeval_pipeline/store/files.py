"""Replacing a file so that a crash leaves the old one or the new one, whole."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, *, is_users: bool = False) -> Iterator[Path]:
    """Gives a file to write, which takes the place of `path` if the block ends well.

    In the store its name is fixed, so that the next write removes what a crash left. Beside a user's file it is hidden,
    and this process's own.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}.part" if is_users else f"{path.name}.part")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_durably(path: Path, chunks: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())


def replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    """It is on disk when this returns."""
    with replacing(path) as partial:
        write_durably(partial, chunks)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
