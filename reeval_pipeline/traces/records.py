"""Reading JSON records from a log that may be torn, damaged or still growing."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Generic, TextIO, TypeVar

import msgspec

from reeval_pipeline.errors import TraceError
from reeval_pipeline.text import plural, some

Record = TypeVar("Record")

_UNREADABLE = (ValueError, RecursionError)
_ARRAY = re.compile(r"\s*\[\s*(\{|\]|$)")
_ONE_OBJECT = re.compile(r"\s*\{\s*$")


def open_log(path: Path) -> TextIO:
    """Splits on the newline alone: U+2028 and its kin may stand unescaped inside a JSON string."""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    return path.open(encoding=encoding, errors="replace", newline="\n")


class Records(Generic[Record]):
    """The records of a file that holds one on each line, a JSON array of them, or just one."""

    def __init__(self, path: Path, decoder: "msgspec.json.Decoder[Record]") -> None:
        self.path, self._decoder = path, decoder
        self.count = 0
        self._skipped: list[int] = []
        self._torn: int | None = None

    def __iter__(self) -> Iterator[Record]:
        try:
            with open_log(self.path) as file:
                for number, line in self._texts(file):
                    try:
                        record = self._decode(line)
                    except _UNREADABLE:
                        self._skip(number, line)
                    else:
                        self.count += 1
                        yield record
        except OSError as error:
            raise TraceError(f"cannot read the file: {error.strerror}") from None

    @property
    def warnings(self) -> list[str]:
        found = []
        if self._skipped:
            numbers = some([str(number) for number in self._skipped], 20)
            found.append(f"skipped {plural(len(self._skipped), 'unreadable line')}: line {numbers}")
        if self._torn:
            found.append(f"skipped line {self._torn}, the last, which is only half written")
        return found

    def _texts(self, file: TextIO) -> Iterator[tuple[int, str]]:
        first = file.readline()
        if _ARRAY.match(first) or _ONE_OBJECT.match(first):
            start = file.tell()
            try:
                whole = json.loads(first + file.read())
                return enumerate(map(_clean, whole if isinstance(whole, list) else [whole]), 1)
            except _UNREADABLE:
                file.seek(start)
        return enumerate(chain([first], file), 1)

    def _decode(self, line: str) -> Record:
        try:
            return self._decoder.decode(line)
        except msgspec.DecodeError:
            # The standard parser takes what agents do write: lone surrogates and NaN. A crash leaves NULs.
            return self._decoder.decode(_clean(json.loads(line.strip("\0\ufeff \r\n"), strict=False)))

    def _skip(self, number: int, line: str) -> None:
        if not line.strip():
            return
        if line.endswith("\n"):
            self._skipped.append(number)
        else:
            self._torn = number


def _clean(value: object) -> str:
    """Strict JSON for a parsed value: NaN becomes null, and a lone surrogate U+FFFD."""
    text = json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), ensure_ascii=False)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
