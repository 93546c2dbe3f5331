"""Reading JSON records from a log that may be torn, damaged or still growing."""

import io
import json
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
import pydantic_core
import zstandard
from msgspec import Raw

from reeval_pipeline.errors import TraceError
from reeval_pipeline.text import plural, some
from reeval_pipeline.traces.limits import TOO_DEEP, OverLimit, lines, open_log, whole

Record = TypeVar("Record")
Fields = Mapping[str, Any]
"""A record as recognition sees it."""

_OPENS_ARRAY = re.compile(rb"\s*\[\s*([\[\]{]|$)")
_OPENS_OBJECT = re.compile(rb"\s*\{\s*$")
_ITEMS = msgspec.json.Decoder(list[Raw])


class Records(Generic[Record]):
    """The records of a file that holds one on each line, a JSON array of them, or just one.

    `known` are the format's values of `type`. A record of another type may have any shape, and is no damage.
    """

    def __init__(self, path: Path, decoder: "msgspec.json.Decoder[Record]", known: Container[str] = ()) -> None:
        self.path, self._decoder, self._known = path, decoder, known
        self.count = 0
        self.unknown = Counter[str]()
        """By type. The reader adds the records that it has no use for."""
        self.broken: str | None = None
        """Why a file that opens like one JSON document is none."""
        self.problem: str | None = None
        """What was wrong with the first record that had the wrong shape."""
        self._unit, self._left_out = "line", 0
        self._skipped: list[int] = []
        self._torn: str | None = None

    def __iter__(self) -> Iterator[Record]:
        try:
            with open_log(self.path) as file:
                rest = lines(file, self.path)
                first = next(rest, b"").removeprefix(BOM_UTF8)
                if _OPENS_ARRAY.match(first) or _OPENS_OBJECT.match(first):
                    content = first + whole(file, "one JSON document")
                    yield from self._document(content, is_array=not _OPENS_OBJECT.match(first))
                else:
                    yield from self._each(chain([first], rest))
        except RecursionError:
            raise OverLimit(f"record {self.position + 1} {TOO_DEEP}") from None
        except MemoryError:
            raise OverLimit("there is not enough memory to read the file") from None
        except (OSError, zstandard.ZstdError) as error:
            raise TraceError(f"cannot read the file: {getattr(error, 'strerror', error)}") from None

    @property
    def position(self) -> int:
        """Of the latest record, from 1. Unreadable ones count, so that damage does not renumber the rest."""
        return self.count + self._left_out

    @property
    def warnings(self) -> list[str]:
        found = [self._torn] if self._torn else []
        if self._skipped:
            numbers = some([str(number) for number in self._skipped], 20)
            found.insert(0, f"skipped {plural(len(self._skipped), f'unreadable {self._unit}')}: {self._unit} {numbers}")
        return found + unknown_types(self.unknown)

    def _each(self, entries: Iterable[bytes | Raw]) -> Iterator[Record]:
        decode = self._decoder.decode
        for number, entry in enumerate(entries, 1):
            if entry == b"\n":
                continue
            try:
                try:
                    record = decode(entry)
                except ValueError:
                    # Loosely, since a tool in between may have written a count as 12.0 or "12".
                    record = msgspec.json.decode(_clean(_parsed(entry)), type=self._decoder.type, strict=False)
            except ValueError as error:
                self._skip(number, bytes(entry), error)
            else:
                self.count += 1
                yield record

    def _document(self, content: bytes, is_array: bool) -> Iterable[Record]:
        """Its items, or its lines if it turns out to be no document."""
        try:
            if not is_array:
                only, self.count = self._decoder.decode(content), 1
                return [only]
            items: Iterable[bytes | Raw] = _ITEMS.decode(content)
        except ValueError:
            try:
                mended = _clean(self._as_far_as_written(content))
                items = _ITEMS.decode(mended) if is_array else [mended]
            except ValueError as error:
                self.broken = f"the file is not valid JSON: {error}"
                return self._each(lines(io.BytesIO(content), self.path))
        self._unit = "item"
        return self._each(items)

    def _as_far_as_written(self, content: bytes) -> object:
        try:
            return _parsed(content)
        except json.JSONDecodeError as error:
            if error.msg == "Extra data" or "\n" in error.doc[error.pos :]:
                raise
            kept = pydantic_core.from_json(error.doc, allow_partial=True)
            self._torn = f"the file is only half written: it breaks off on line {error.lineno}"
            return kept

    def _skip(self, number: int, entry: bytes, error: Exception) -> None:
        if not entry.strip():
            return
        self._left_out += 1
        if isinstance(error, msgspec.ValidationError):
            with suppress(KeyError, TypeError):
                if self._known and (kind := loose_json(entry)["type"]) not in self._known:
                    self.unknown[str(kind)] += 1
                    return
            self.problem = self.problem or str(error)
        elif not entry.endswith(b"\n"):
            self._torn = f"skipped line {number}, the last, which is only half written"
            return
        self._skipped.append(number)


class LazyFields(Fields):
    """Decodes a value only when it is asked for, since one record may be a whole trace."""

    def __init__(self, raw: dict[str, Raw]) -> None:
        self._raw = raw

    def __getitem__(self, key: str) -> Any:
        return _parsed(self._raw[key])

    def __contains__(self, key: object) -> bool:
        return key in self._raw

    def __iter__(self) -> Iterator[str]:
        return iter(self._raw)

    def __len__(self) -> int:
        return len(self._raw)


def unknown_types(counts: Counter[str]) -> list[str]:
    if not counts:
        return []
    listed = ", ".join(f"{name or 'untyped'} ({count})" for name, count in counts.most_common(10))
    return [f"skipped records of unknown type: {listed}"]


def loose_json(entry: bytes | Raw) -> Any:
    """Its text can be stored, whatever the file held."""
    return json.loads(_clean(_parsed(entry)))


def _parsed(entry: bytes | Raw) -> Any:
    """The standard parser takes what agents do write: lone surrogates and NaN. A crash leaves NULs."""
    return json.loads(str(entry, "utf-8", "replace").strip("\0\ufeff, \r\n"), strict=False, parse_int=_number)


def _number(digits: str) -> int | float:
    """Python refuses to convert thousands of digits, and no field that we use has a hundred."""
    return int(digits) if len(digits) < 100 else float(digits)


def _clean(value: object) -> bytes:
    """Strict JSON for a parsed value: NaN becomes null, and a lone surrogate U+FFFD."""
    text = json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), ensure_ascii=False)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
