"""Running the early stages on a second core, while this process talks to the judge."""

import fcntl
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import TypeVar

from reeval_pipeline.errors import UsageError

Item = TypeVar("Item")


@contextmanager
def ahead(stream: Iterator[Item]) -> Iterator[Iterator[Item]]:
    """Drains a stream that has not begun in a forked process, where one would help. Its errors are raised here."""
    # Neither a lock that another thread holds, nor macOS's system libraries, survive a fork.
    if sys.platform != "linux" or threading.active_count() > 1 or len(os.sched_getaffinity(0)) < 2:
        yield stream
        return
    ours, theirs = multiprocessing.Pipe(duplex=False)
    # Room for the rows that are read while the cache is asked about the last ones. The system may allow less.
    with suppress(PermissionError):
        fcntl.fcntl(ours, fcntl.F_SETPIPE_SZ, 1 << 20)
    with ours, theirs:
        child = multiprocessing.get_context("fork").Process(target=_send, args=(stream, theirs, ours))
        child.start()
        theirs.close()
        try:
            yield _received(ours)
        finally:
            ours.close()
            child.join()


def _send(stream: Iterator[object], theirs: Connection, ours: Connection) -> None:
    """It stops once nobody reads, whether the parent was interrupted or killed."""
    ours.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(BrokenPipeError):
        try:
            for item in stream:
                theirs.send(item)
            theirs.send(StopIteration())
        except (UsageError, OSError) as error:
            theirs.send(error)


def _received(pipe: Connection) -> Iterator[Item]:
    with suppress(EOFError):
        while not isinstance(item := pipe.recv(), StopIteration):
            if isinstance(item, Exception):
                raise item
            yield item
        return
    raise UsageError("the process that reads the traces died, perhaps for lack of memory; what was paid for is kept")
