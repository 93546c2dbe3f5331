"""How large and how deep a trace may be, and reading a file within that."""

import io
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import zstandard

from reeval_pipeline.errors import TraceError
from reeval_pipeline.text import megabytes
from reeval_pipeline.traces.model import Trace

# Real sessions with inline images reach lines of 12 MB, and files of 1 GB.
MAX_FILE_BYTES = 2_000_000_000
MAX_RECORD_BYTES = 128_000_000
MAX_LINES = 1_000_000
MAX_DEPTH = 200
TOO_DEEP = f"is nested beyond the limit of {MAX_DEPTH} levels"
_NESTING = {dict, list}
_BUFFER_BYTES = 1 << 16
# Nearly every compressed log unpacks to less, and so is unpacked only once.
_UNMEASURED_BYTES = 32_000_000


class OverLimit(TraceError):
    """The whole trace is refused: with a record left out, it could pass an eval that the record breaks."""


def open_log(path: Path) -> BinaryIO:
    _require_size(path.stat().st_size)
    if path.suffix == ".zst":
        return io.BufferedReader(zstandard.open(path, "rb"), _BUFFER_BYTES)
    file = io.BufferedReader(io.FileIO(path), _BUFFER_BYTES)
    # Windows PowerShell redirects a program's output as UTF-16.
    if file.peek(2).startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        with file:
            return io.BytesIO(whole(file, "a file in UTF-16").decode("utf-16", "replace").encode())
    return file


def lines(file: BinaryIO, path: Path) -> Iterator[bytes]:
    """They end at the newline byte alone: U+2028 and its kin may stand unescaped inside a JSON string."""
    size, is_measured = 0, path.suffix != ".zst"
    for number, line in enumerate(iter(partial(file.readline, MAX_RECORD_BYTES + 1), b""), 1):
        if len(line) > MAX_RECORD_BYTES:
            raise OverLimit(f"line {number} is over the limit of {megabytes(MAX_RECORD_BYTES)}")
        if number > MAX_LINES:
            raise OverLimit(f"the file is over the limit of {MAX_LINES:,} lines")
        if not is_measured and (size := size + len(line)) > _UNMEASURED_BYTES:
            is_measured = True
            with zstandard.open(path, "rb") as unpacked:
                _require_size(unpacked.seek(MAX_FILE_BYTES + 1))
        yield line


def whole(file: BinaryIO, what: str) -> bytes:
    if len(data := file.read(MAX_RECORD_BYTES + 1)) > MAX_RECORD_BYTES:
        raise OverLimit(f"it is over the limit of {megabytes(MAX_RECORD_BYTES)} for {what}")
    return data


def require_shallow(trace: Trace) -> None:
    """A tool's input is the one value that keeps its shape, and every later step walks it."""
    level: list[Any] = [call.input for call in trace.tool_calls]
    for _ in range(MAX_DEPTH):
        inner = chain.from_iterable([value.values() if type(value) is dict else value for value in level])
        if not (level := [each for each in inner if type(each) in _NESTING]):
            return
    raise OverLimit(f"a tool's input {TOO_DEEP}")


def _require_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise OverLimit(f"the file holds more than the limit of {megabytes(MAX_FILE_BYTES)}")
