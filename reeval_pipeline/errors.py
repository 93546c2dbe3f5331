"""The errors that users can act on, and the hints that go with them."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(Exception):
    """A mistake in a flag, a file or the set-up. Commands print the message and exit 2."""


class TraceError(Exception):
    """One trace cannot be read. It becomes that trace's `error`, and the others go on."""


class EvalError(Exception):
    """One eval cannot be graded on one trace. It becomes that eval's `error`."""


class Skip(Exception):
    """An eval does not apply, or there is no evidence for it. It becomes `skipped`, with this as the reason."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them."""
    names = sorted(known)
    if nearest := get_close_matches(word, names, n=1):
        return f'did you mean "{nearest[0]}"?'
    return f"expected one of: {', '.join(names)}" if names else "there is none to choose from"
