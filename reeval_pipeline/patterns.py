"""Searching with users' ECMAScript patterns, which may backtrack without end.

The engine cannot be interrupted. So a search that could be slow runs in a helper process, which can be killed.
"""

import json
import math
import os
import re
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import regress

from reeval_pipeline.errors import EvalError

Found = TypeVar("Found")

LIMIT_SECONDS = 5.0
# A search whose worst case is under this many steps stays in this process.
_SAFE_STEPS = 2e8


class Pattern:
    def __init__(self, source: str, flags: str = "") -> None:
        if unknown := set(flags) - set("dgimsuvy"):
            raise ValueError(f"{''.join(sorted(unknown))} is no ECMAScript flag; use any of dgimsuvy")
        self.source, self.flags = source, flags
        try:
            self._regex = regress.Regex(source, flags)
        except regress.RegressError as error:
            raise ValueError(f"not an ECMAScript regular expression: {error}") from None
        self._longest_safe_text = _longest_safe_text(source)

    def first(self, texts: Sequence[str]) -> int | None:
        """The position of the first text that holds a match."""
        return self._guarded(self._first, texts)

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Where each match that is not empty lies in the text's UTF-8."""
        return self._guarded(self._spans, [text])

    def _guarded(self, search: Callable[[Sequence[str]], Found], texts: Sequence[str]) -> Found:
        if max(map(len, texts), default=0) <= self._longest_safe_text:
            return search(texts)
        with _one_at_a_time:
            found: Found = _helper().search(self, search.__name__, texts)
        return found

    def _first(self, texts: Sequence[str]) -> int | None:
        for position, text in enumerate(texts):
            if (found := self._regex.find(text)) and not ("y" in self.flags and found.range().start):
                return position
        return None

    def _spans(self, texts: Sequence[str]) -> list[tuple[int, int]]:
        ranges = (match.range() for match in self._regex.find_iter(texts[0]) or ())
        return [(each.start, each.stop) for each in ranges if each.stop > each.start]


def _longest_safe_text(source: str) -> float:
    """Errs on the short side: each repeat multiplies the work by the text's length, and each choice doubles it."""
    bare = re.sub(r"\\[^k1-9]|\[(?:\\.|[^\\\]])*\]", "x", source, flags=re.DOTALL)
    if re.search(r"\)[*+{]|\\", bare):
        return 0
    repeats, choices = len(re.findall(r"[*+{]", bare)), len(re.findall(r"\||(?<![(*+])\?", bare))
    return math.exp((math.log(_SAFE_STEPS) - choices * math.log(2)) / (repeats + 1))


class _Helper:
    def __init__(self) -> None:
        # It ends when its input does, which is when this process ends. It outlasts Ctrl-C, since the replies that are
        # still in flight have yet to be redacted.
        command = [sys.executable, "-P", "-m", __name__]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)

    def search(self, pattern: Pattern, method: str, texts: Sequence[str]) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        reply = b""
        try:
            requests.write(json.dumps([pattern.source, pattern.flags, method, texts]).encode() + b"\n")
            requests.flush()
            reply = replies.readline() if select.select([replies], [], [], LIMIT_SECONDS)[0] else b""
        finally:
            if not reply:
                _helper.cache_clear()
                self._process.kill()
                self._process.communicate()
        if not reply:
            raise EvalError(f"the pattern /{pattern.source}/ ran for over {LIMIT_SECONDS:g} s; remove nested repeats")
        return json.loads(reply)


_helper, _one_at_a_time = cache(_Helper), threading.Lock()
# Two processes on one helper would read each other's replies.
os.register_at_fork(after_in_child=_helper.cache_clear)

if __name__ == "__main__":
    compiled = cache(Pattern)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for request in sys.stdin.buffer:
        # Ends an endless search whose caller was killed.
        signal.alarm(math.ceil(2 * LIMIT_SECONDS))
        source, flags, method, texts = json.loads(request)
        print(json.dumps(getattr(compiled(source, flags), method)(texts)), flush=True)
        signal.alarm(0)
