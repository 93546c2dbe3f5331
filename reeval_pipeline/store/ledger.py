"""A count that processes share, on any machine that has the store's folder."""

import fcntl
import hashlib
import os
from pathlib import Path


class Ledger:
    def __init__(self, home: Path, name: str) -> None:
        self._path = home / "ledgers" / hashlib.sha256(name.encode()).hexdigest()[:32]

    def add(self, amount: int, cap: float = float("inf")) -> int | None:
        """The new count, or None if it would pass the cap, in which case nothing is added."""
        handle = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX)
            count = int(os.pread(handle, 32, 0) or 0) + amount
            if count > cap:
                return None
            # A count never gets shorter, so one write replaces it, and no kill can leave the file empty.
            os.pwrite(handle, b"%d\n" % count, 0)
            return count
        finally:
            os.close(handle)
