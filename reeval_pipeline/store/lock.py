"""A lock between processes and between threads, which dies with its process."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Waits for the lock. Any thread may release it, and no file is left behind."""
    while True:
        handle = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX)
            # If the holder removed the file meanwhile, this lock is on one that nobody else can open.
            if os.fstat(handle).st_nlink:
                try:
                    yield
                finally:
                    os.unlink(path)
                return
        finally:
            os.close(handle)


def is_held(path: str) -> bool:
    try:
        with open(path) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (FileNotFoundError, BlockingIOError) as error:
        return isinstance(error, BlockingIOError)
    return False
