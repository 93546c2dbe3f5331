"""Small helpers for text that users wrote or will read."""

import io
import json
import string
from pathlib import Path

from reeval_pipeline.errors import UsageError

# A labels file for 100,000 verdicts is about 12 MB, and nothing else that people write comes near.
MAX_TEXT_BYTES = 20_000_000
_WORD = string.ascii_letters + string.digits + "_-+/=."


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """A file as an editor shows it, whatever its byte-order mark and line ends."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
        if len(data) > limit:
            raise UsageError(f"{shown(path)}: the file is over the limit of {megabytes(limit)}")
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data[:4])).read()
    except OSError as error:
        raise UsageError(f"{shown(path)}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{shown(path)}:{line}: this is not UTF-8 text; save the file as UTF-8") from None


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"


def shown(path: Path | str) -> str:
    """A path as people want to see it: relative when it is under the working directory."""
    return str(path).removeprefix(str(Path.cwd() / "_")[:-1])


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(items: list[str], limit: int = 5) -> str:
    """The first few items, and how many more there are."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]} [… {len(text) - limit} characters left out]"


def brief(text: str, limit: int) -> str:
    """One line of at most `limit` characters. It ends on a whole word, since half a secret could not be redacted."""
    line = " ".join(text.split())
    if len(line) <= limit:
        return line
    return f"{line[:limit].rstrip(_WORD)[: limit - 1]}…"
