"""The line that follows a provider's error: how large the input was, and what to narrow."""

import re
from collections import Counter
from typing import Any

import msgspec

CHARS_PER_TOKEN = 4
_LARGE_TOKENS = 1000
_FILES_NAMED = 3
_FILE_HEADER = re.compile(r"^(?:=== (.+) \(step \d+\)|diff --git a/.+ b/(.+))$", re.MULTILINE)


def size_line(state: dict[str, Any], questions: str = "") -> str:
    sizes = Counter[str]()
    for parts in (*state.get("turns", ()), state):
        sizes.update({key: _tokens(value) for key, value in parts.items() if key != "turns"})
    keys = [f"state.{key}" for key, _ in sizes.most_common()]
    sizes["questions"] = len(questions) // CHARS_PER_TOKEN
    largest = [
        f"{key} {_rounded(size)}{_largest_files(key, state.get(key))}"
        for key, size in _large(sizes) or sizes.most_common(1)
    ]
    line = f"The judge's input was about {_rounded(sizes.total())} tokens (estimated): {'; '.join(largest)}."
    return f"{line} Narrow {', '.join(keys)}." if keys else line


def _largest_files(key: str, part: Any) -> str:
    sizes = Counter[str]()
    if key == "contents" and isinstance(part, dict):
        sizes.update({path: _tokens(text) for path, text in part.items()})
    elif key == "diff" and isinstance(part, str):
        pieces = _FILE_HEADER.split(part)
        for rebuilt, from_git, patch in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            sizes[rebuilt or from_git] += _tokens(patch)
    files = [f"{path} {_rounded(size)}" for path, size in _large(sizes)[:_FILES_NAMED]]
    return f" ({', '.join(files)})" if files else ""


def _large(sizes: Counter[str]) -> list[tuple[str, int]]:
    return [(name, size) for name, size in sizes.most_common() if size >= _LARGE_TOKENS]


def _tokens(value: Any) -> int:
    return len(msgspec.json.encode(value).decode()) // CHARS_PER_TOKEN


def _rounded(count: int) -> str:
    return str(count) if count < 1000 else f"{round(count / 1000)}k"
