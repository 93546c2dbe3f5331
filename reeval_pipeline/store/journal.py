"""An append-only file of JSON lines. It is the store's record: everything in DuckDB can be rebuilt from it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

Entry = TypeVar("Entry")

_BUFFER_BYTES = 1 << 16


class Line(NamedTuple):
    start: int
    data: bytes

    @property
    def end(self) -> int:
        return self.start + len(self.data)


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def size(self) -> int:
        try:
            return self.path.stat().st_size
        except FileNotFoundError:
            return 0

    def append(self, entries: Sequence[msgspec.Struct], *, durable: bool = False) -> None:
        """One write, so that processes do not interleave. The leading newline ends any line that a crash tore."""
        data = b"\n" + msgspec.json.Encoder().encode_lines(entries)
        with self.path.open("ab", buffering=0) as file:
            if file.write(data) != len(data):
                raise OSError(28, "No space left on device", str(self.path))
            if durable:
                os.fsync(file.fileno())

    def read(self, start: int, size: int) -> bytes:
        with open(self.path, "rb", buffering=0) as file:
            return os.pread(file.fileno(), size, start)

    def lines(self, start: int) -> Iterator[Line]:
        """The whole lines from an offset on. One that is still being written is left for next time."""
        if self.size <= start:
            return
        with open(self.path, "rb", buffering=_BUFFER_BYTES) as file:
            file.seek(start)
            for data in file:
                if not data.endswith(b"\n"):
                    return
                yield Line(start, data)
                start += len(data)

    def entries(self, decoder: "msgspec.json.Decoder[Entry]") -> Iterator[tuple[Line, Entry]]:
        """What does not decode is a blank separator, or a line that a crash tore."""
        for line in self.lines(0):
            if line.data != b"\n":
                with suppress(ValueError):
                    yield line, decoder.decode(line.data)
