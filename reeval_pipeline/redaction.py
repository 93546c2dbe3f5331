"""Masks secrets in everything that is sent to a model or written to a report."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import re2
import regress

_SECRET_WORD = r"(?:key|token|secret|password|passwd|passphrase|credentials?|authorization)"
_CREDENTIAL = r"(?:(?:api|access|secret|private)[_-]?key|(?:auth|access|refresh|session|api)[_-]?token|secret|pass(?:word|wd|phrase))"  # noqa: E501
_SECRET_NAME = rf"(?i:aws_\w+|(?:[\w.-]*[_.-])?{_SECRET_WORD}|[\w.-]*{_CREDENTIAL})"
_START = r"(?:^|[^\w.-])-{0,2}"
_QUOTED = r"""\\"[^"\n]+\\"|"(?:[^"\\\n]|\\.)+"|'[^'\n]+'"""

# A rule's groups stay, and what lies after the first and before any second is masked. Rules run in this order.
_RULES = [
    # A key whose end line was cut off is masked as far as it looks like one.
    ("private-key", r"()-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?-----END [A-Z ]*-----|(?:[\s\d→\\]*[\w+/=]{16,})+)"),  # noqa: E501
    ("api-key", r"(^|[^\w-]|\\n)(?:[sprk]k-[\w-]{16,}|[sr]k_(?:live|test)_\w{16,}|(?:hf|npm)_[A-Za-z0-9]{30,}|glpat-[\w-]{20,})"),  # noqa: E501
    ("aws-access-key-id", r"()(?:AKIA|ASIA|AROA|AIDA)[A-Z0-9]{16}\b"),
    ("github-token", r"()(?:gh[pousr]|github_pat)_\w{20,}"),
    ("slack-token", r"()xox[abeoprs]-[\w-]{10,}"),
    ("google-api-key", r"()AIza[\w-]{35}"),
    ("jwt", r"()eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}"),
    ("auth-token", r"(\b(?:[Bb]earer|Basic|Token) +)[\w.~+/-]{12,}=*"),
    ("url-password", r"(://[^\s/:@\[]*:)[^\s/@]+(@)"),
    ("secret-value", rf"""(["']{_SECRET_NAME}\\?["'] *: *)(?:{_QUOTED})"""),
    ("secret-value", rf"""((?:{_START}|\\n){_SECRET_NAME}=)(?:{_QUOTED}|[^\s"'&;=]+)"""),
    # With spaces around `=`, or after a bare `name:`, code and prose look alike: only a credential's name counts.
    ("secret-value", rf"({_START}(?i:[\w.-]*{_CREDENTIAL}|[\w.-]+[_.-]token) *[=:] *)(?:{_QUOTED})"),
    ("secret-value", rf"(?m)((?:{_START}|\\n)(?i:[\w.-]*{_CREDENTIAL}|[\w.-]+[_.-]token) *[=:] +)[\w+/=!@#$%^&*.-]{{8,}}( *\r?$|\\[nr]|\"| +#)"),  # noqa: E501
]  # fmt: skip
# Prose and code that the rules would take for a secret: "Basic configuration", sorted(rows, key=len).
_ORDINARY = re.compile(rb"(?:Basic|Token) +[a-z]+\.?|\Wkey=(?:lambda|[a-z_.]+[),]\W*)")
_MASK = b"[redacted:"


@cache
def _compiled() -> tuple[Any, list[tuple[bytes, Any]]]:
    """One automaton that says which rules match, and each rule's own. RE2 takes linear time on any text."""
    matching = re2.Set.SearchSet()
    for _, pattern in _RULES:
        matching.Add(pattern.encode())
    matching.Compile()
    return matching, [(label.encode(), re2.compile(pattern.encode())) for label, pattern in _RULES]


class Redactor:
    """The built-in rules, then the user's own ECMAScript patterns."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self.identity = repr((_RULES, patterns))
        self._own = [regress.Regex(pattern) for pattern in patterns]

    def __call__(self, text: str) -> str:
        matching, rules = _compiled()
        data = text.encode(errors="replace")
        hits = matching.Match(data)
        if not hits and not self._own:
            return text
        for index in sorted(hits or ()):
            data = _mask(data, *rules[index])
        for pattern in self._own:
            data = _mask_own(data, pattern)
        return data.decode()


def _mask(data: bytes, label: bytes, rule: Any) -> bytes:
    def replacement(match: Any) -> bytes:
        whole: bytes = match[0]
        before, after = [*match.groups(), b""][:2]
        secret = whole[len(before) : len(whole) - len(after)]
        if secret.strip(b"\\\"'").startswith(_MASK) or _ORDINARY.fullmatch(whole):
            return whole
        quote = next((mark for mark in (b'\\"', b'"', b"'") if secret.startswith(mark)), b"")
        return b"".join([before, quote, _MASK, label, b"]", quote, after])

    return bytes(rule.sub(replacement, data))


def _mask_own(data: bytes, pattern: regress.Regex) -> bytes:
    kept, start = [], 0
    for match in pattern.find_iter(data.decode()) or ():
        span = match.range()
        if span.stop > span.start:
            kept.append(data[start : span.start])
            start = span.stop
    return b"[redacted]".join([*kept, data[start:]])
