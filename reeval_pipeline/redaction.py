"""Masks secrets in everything that is sent to a model or written to a report."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

import re2

from reeval_pipeline.errors import EvalError, UsageError
from reeval_pipeline.patterns import Pattern

_SECRET_WORD = r"(?:key|token|secret|password|passwd|passphrase|credentials?|authorization)"
_CREDENTIAL = (
    r"(?i:[\w.-]*(?:(?:api|access|secret|private)[_-]?key|(?:auth|access|refresh|session|api)token|\w[_.-]token"
    r"|secret|pass(?:word|wd|phrase)))"
)
# A constant's name may go on after the telling word, as SECRET_KEY_BASE does.
_CONSTANT = r"[A-Z0-9_]*(?:SECRET|PASSWORD|API_KEY|_TOKEN)_[A-Z0-9_]+|[A-Z0-9_]+_(?:PASS|PWD)"
_SECRET_NAME = rf"(?:(?i:aws_\w+|(?:[\w.-]*[_.-])?{_SECRET_WORD})|{_CREDENTIAL}|{_CONSTANT})"
_START = r"(?:^|[^\w.-]|\\n)-{0,2}"
_BARE = r"""[^\s"'\\]"""
_QUOTED = r"""\\"[^"\n]+\\"|"(?:[^"\\\n]|\\.)+"|'[^'\n]+'"""

# A rule's groups stay, and what lies after the first and before any second is masked. Rules run in this order.
_RULES = [
    # A key whose end line was cut off is masked as far as it looks like one.
    ("private-key", r"()-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?-----END [A-Z ]*-----|(?:[\s\d→\\]*[\w+/=]{16,})+)"),  # noqa: E501
    ("api-key", r"((?m:^)-?|[^\w-]|\\[nt])(?:[sprk]k-[\w-]{16,}|[sr]k_(?:live|test)_\w{16,}|(?:hf|npm)_[A-Za-z0-9]{30,}|glpat-[\w-]{20,})"),  # noqa: E501
    ("aws-access-key-id", r"()(?:AKIA|ASIA|AROA|AIDA)[A-Z0-9]{16}\b"),
    ("github-token", r"()(?:gh[pousr]|github_pat)_\w{20,}"),
    ("slack-token", r"()xox[abeoprs]-[\w-]{10,}"),
    ("google-api-key", r"()AIza[\w-]{35}"),
    ("jwt", r"()eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}"),
    ("auth-token", r"(\b(?:[Bb]earer|Basic|Token) +)[\w.~+/-]{12,}=*"),
    ("auth-token", rf"(?i)(\bauthorization: *(?:bearer|basic|token|apikey|digest) +){_BARE}{{6,}}"),
    ("cookie", r"""(?i)(\bcookie: *)[\w.-]+=[^\n"'\\]+"""),
    ("url-password", r"""(://[^\s/:@\[]*:)[^\s/"']+(@)"""),
    ("secret-value", rf"""(["']{_SECRET_NAME}\\?["'] *: *)(?:{_QUOTED})"""),
    ("secret-value", rf"""({_START}{_SECRET_NAME}=)(?:{_QUOTED}|[^\s"'&;=]+)"""),
    # With spaces around `=`, or after a bare `name:`, code and prose look alike: only a credential's name counts.
    ("secret-value", rf"({_START}(?:{_CREDENTIAL}|{_CONSTANT}) *[=:] *)(?:{_QUOTED})"),
    ("secret-value", rf"""(?m)({_START}(?:{_CREDENTIAL}|{_CONSTANT})(?: += +|: *)){_BARE}{{8,}}( *\r?$|\\[nr"]|["']| +#)"""),  # noqa: E501
    ("secret-value", rf"((?:\s--(?:token|{_CREDENTIAL})|\baws_(?:secret_access_key|session_token)) +)(?:{_QUOTED}|[^\s\"'\\<$-]{_BARE}*)"),  # noqa: E501
    ("secret-value", rf"""(\bcurl\b[^\n|;&]*? (?:-u *|--user[ =])["']?[^\s:]+:){_BARE}+"""),
    ("secret-value", rf"(\bmysql\w*\b[^\n|;&]*? -p)(?:{_QUOTED}|{_BARE}+)"),
]  # fmt: skip
# Prose and code that the rules would take for a secret: "Basic configuration", key=len), api_key: Optional[str].
_ORDINARY = re.compile(
    rb"(?:Basic|Token) +[a-z]+\.?|\Wkey=(?:lambda|[a-z_.]+[),]\W*)|[^=:]*(?: = |: )[A-Za-z_.]+[(\[].*[(\[)\],\"']\s*"
)
SECRET_VARIABLE = re.compile(r"(?i)(?:key|token|secret|password)$")
# Masking a shorter value would damage ordinary words.
_SHORTEST_KNOWN = 12
# Paths, commands and short replies recur, within a trace and between traces.
_REPEATS_UP_TO = 200
_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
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
    """This machine's own secrets, then the built-in rules, then the user's ECMAScript patterns."""

    def __init__(self, patterns: Sequence[str] = (), known: Iterable[str] = ()) -> None:
        values = {*known, *(value for name, value in os.environ.items() if SECRET_VARIABLE.search(name))}
        self._known = sorted(value for value in values if len(value) >= _SHORTEST_KNOWN and value[0] not in "/~")[::-1]
        self._own = [Pattern(pattern) for pattern in patterns]
        self._remembered = lru_cache(4096)(self._masked)
        self.identity = hashlib.sha256(repr((_RULES, _ORDINARY.pattern, patterns, self._known)).encode()).hexdigest()

    def __call__(self, text: str) -> str:
        return self._remembered(text) if len(text) <= _REPEATS_UP_TO else self._masked(text)

    def _masked(self, text: str) -> str:
        for value in self._known:
            text = text.replace(value, "[redacted:known-secret]")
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

    def json(self, value: object) -> str:
        """Each string as it is, since an escape could hide where a secret starts. Then the whole, for its names."""
        return self(_compact(self.within(value)))

    def within(self, value: object) -> Any:
        """The value, with each string in it redacted."""
        if isinstance(value, dict):
            return {key: self.within(each) for key, each in value.items()}
        return (
            list(map(self.within, value)) if isinstance(value, list) else self(value) if type(value) is str else value
        )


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


def _mask_own(data: bytes, pattern: Pattern) -> bytes:
    try:
        spans = pattern.spans(data.decode())
    except EvalError as error:
        # Nothing can be sent or shown without it.
        raise UsageError(f"judge.redact: {error}") from None
    kept, end = [], 0
    for start, stop in spans:
        kept.append(data[end:start])
        end = stop
    return b"[redacted]".join([*kept, data[end:]])
