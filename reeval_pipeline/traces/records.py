"""Reading JSON records from a log that may be torn, damaged or still growing."""

import json
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
import pydantic_core
import zstandard

from reeval_pipeline.errors import TraceError
from reeval_pipeline.text import plural, some

Record = TypeVar("Record")

_UNREADABLE = (ValueError, RecursionError)
_OPENS_DOCUMENT = re.compile(r"\s*(\[\s*([\[\]{]|$)|\{\s*$)")
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])
_WHOLE = msgspec.json.Decoder(msgspec.Raw)


class Records(Generic[Record]):
    """The records of a file that holds one on each line, a JSON array of them, or just one.

    `known` are the format's values of `type`. A record of another type may have any shape, and is no damage.
    """

    def __init__(self, path: Path, decoder: "msgspec.json.Decoder[Record]", known: Container[str] = ()) -> None:
        self.path, self._decoder, self._known = path, decoder, known
        self.count = 0
        self.position = 0
        """Of the latest record, from 1. Unreadable ones count, so that damage does not renumber the rest."""
        self.unknown = Counter[str]()
        """By type. The reader adds the records that it has no use for."""
        self.broken: str | None = None
        """Why a file that opens like one JSON document is none."""
        self.problem: str | None = None
        """What was wrong with the first record that had the wrong shape."""
        self._unit = "line"
        self._skipped: list[int] = []
        self._torn: str | None = None

    def __iter__(self) -> Iterator[Record]:
        opener = zstandard.open if self.path.suffix == ".zst" else open
        try:
            # Lines end at the newline alone: U+2028 and its kin may stand unescaped inside a JSON string.
            with opener(self.path, "rt", encoding="utf-8-sig", errors="replace", newline="\n") as file:
                first = file.readline()
                texts = self._document(first + file.read()) if _OPENS_DOCUMENT.match(first) else chain([first], file)
                for number, text in enumerate(texts, 1):
                    try:
                        record = self._decode(text)
                    except _UNREADABLE as error:
                        self._skip(number, _as_text(text), error)
                    else:
                        self.count += 1
                        self.position += 1
                        yield record
        except (OSError, zstandard.ZstdError) as error:
            raise TraceError(f"cannot read the file: {getattr(error, 'strerror', error)}") from None

    @property
    def warnings(self) -> list[str]:
        found = [self._torn] if self._torn else []
        if self._skipped:
            numbers = some([str(number) for number in self._skipped], 20)
            found.insert(0, f"skipped {plural(len(self._skipped), f'unreadable {self._unit}')}: {self._unit} {numbers}")
        return found + unknown_types(self.unknown)

    def _document(self, text: str) -> Iterable[str | msgspec.Raw]:
        """Its items, or its lines if it turns out to be no document."""
        try:
            items = _split(text)
        except _UNREADABLE:
            try:
                items = _split(_clean(self._loosely(text)))
            except _UNREADABLE as error:
                self.broken = f"the file is not valid JSON: {error}"
                return re.findall(r".*\n|.+", text)
        self._unit = "item"
        return items

    def _loosely(self, text: str) -> object:
        try:
            return json.loads(text, strict=False)
        except json.JSONDecodeError as error:
            if error.msg == "Extra data" or "\n" in text[error.pos :].rstrip():
                raise
            kept = pydantic_core.from_json(text, allow_partial=True)
            self._torn = f"the file is only half written: it breaks off on line {error.lineno}"
            return kept

    def _decode(self, text: str | msgspec.Raw) -> Record:
        try:
            return self._decoder.decode(text)
        except msgspec.DecodeError:
            return self._decoder.decode(_clean(_parsed(_as_text(text))))

    def _skip(self, number: int, text: str, error: Exception) -> None:
        if not text.strip():
            return
        self.position += 1
        is_json = isinstance(error, msgspec.ValidationError)
        with suppress(KeyError, TypeError, *_UNREADABLE):
            if is_json and self._known and (kind := _parsed(text)["type"]) not in self._known:  # type: ignore[index]
                self.unknown[str(kind)] += 1
                return
        if is_json:
            self.problem = self.problem or str(error)
        if is_json or text.endswith("\n"):
            self._skipped.append(number)
        else:
            self._torn = f"skipped line {number}, the last, which is only half written"


def unknown_types(counts: Counter[str]) -> list[str]:
    listed = ", ".join(f"{name or 'untyped'} ({count})" for name, count in counts.most_common(10))
    return [f"skipped records of unknown type: {listed}"] if counts else []


def _split(document: str) -> list[msgspec.Raw]:
    return _ITEMS.decode(document) if document.lstrip().startswith("[") else [_WHOLE.decode(document)]


def _as_text(text: str | msgspec.Raw) -> str:
    return text if isinstance(text, str) else bytes(text).decode()


def _parsed(text: str) -> object:
    """The standard parser takes what agents do write: lone surrogates and NaN. A crash leaves NULs."""
    return json.loads(text.strip("\0\ufeff \r\n"), strict=False)


def _clean(value: object) -> str:
    """Strict JSON for a parsed value: NaN becomes null, and a lone surrogate U+FFFD."""
    text = json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), ensure_ascii=False)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
