"""Whether the text that a sentence cites bears out its quotations, counts and numbers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from reeval_pipeline.analysis.replies import Record

_SPELLED = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty"
).split()
_WHOLE = rf"(\d{{1,12}}|{'|'.join(_SPELLED)})"
COUNT = re.compile(rf"(?ai)(?<![\w/.]){_WHOLE}(?: (?:out )?of (?:the |its |all )?|/){_WHOLE}(?![\w/]|\.\d)")
_TALLY = re.compile(rf"(?ai)(?<![\w/.]){_WHOLE} (?:\w+ )?(?:traces|sessions|attempts|tries|failures|runs|times)\b")
_VERB = re.compile(
    r"(?i)\b(?:(fail(?:s|ed|ing)?|miss(?:es|ed)?|(?:not|never) pass\w*)|pass(?:es|ed|ing)?|succeed\w*)\b"
)
_CLAUSE = re.compile(r"[,;\n]|\. | (?:and|but|while) ")
_NUMBER = re.compile(r"(?<![\w.#])\d+(?:\.\d+)?")
_QUOTED = re.compile(r'"([^"]+)"|“([^”]+)”|`([^`]+)`|(?<!\w)[\'\u2018](.+?)[\'\u2019](?!\w)')


class Drop(Record):
    """Something that a model wrote and that is not shown as a finding."""

    slot: str
    text: str
    reason: str


class Count(NamedTuple):
    part: int
    whole: int
    passes: int | None
    """How many that makes pass, if a verb says which way it counts."""

    def is_borne_out_by(self, fact: "Count") -> bool:
        if self.whole != fact.whole:
            return False
        if self.passes is not None and fact.passes is not None:
            return self.passes == fact.passes
        return self.part == fact.part or (fact.passes is not None and self.part == fact.whole - fact.part)


def text_of(value: object) -> str:
    """A JSON value as it reads, without escapes, ids or paths."""
    if isinstance(value, dict):
        return "\n".join(f"{key}: {text_of(each)}" for key, each in value.items() if key not in ("id", "path"))
    return "\n".join(map(text_of, value)) if isinstance(value, list) else str(value)


def holds(text: str, quote: str) -> bool:
    """Whatever their case and spacing."""
    return "".join(quote.casefold().split()) in "".join(text.casefold().split())


def has_word(text: str, word: str) -> bool:
    return bool(word.strip() and re.search(rf"(?i)(?<!\w){re.escape(word)}(?!\w)", text))


def quotations(text: str) -> list[str]:
    """Without the punctuation that a sentence may tuck inside the marks."""
    return ["".join(groups).rstrip(".,") for groups in _QUOTED.findall(text)]


def counts(text: str) -> Iterator[Count]:
    for clause in _CLAUSE.split(_without_commas(text)):
        for found in COUNT.finditer(clause):
            part, whole = map(_whole, found.groups())
            gaps = [
                (max(verb.start() - found.end(), found.start() - verb.end()), verb) for verb in _VERB.finditer(clause)
            ]
            verb = min(gaps, key=lambda gap: gap[0])[1] if gaps else None
            yield Count(part, whole, (whole - part if verb[1] else part) if verb else None)


def false_count(text: str, cited: str) -> str | None:
    """The first `N of M`, or `N attempts`, that the cited text does not have."""
    known = list(counts(cited))
    for count in counts(text):
        if not any(map(count.is_borne_out_by, known)):
            return f"{count.part} of {count.whole}"
    totals = {*map(float, numbers(cited)), *(count.whole - count.part for count in known)}
    tallies = _TALLY.finditer(COUNT.sub("", _without_commas(text)))
    return next((found[0] for found in tallies if _whole(found[1]) not in totals and not holds(cited, found[0])), None)


def numbers(text: str) -> list[str]:
    return _NUMBER.findall(_without_commas(text))


def unfounded(text: str, cited: str) -> list[str]:
    """The numbers, outside counts, that are not in the cited text even when rounded or as a percentage."""
    known = set(map(float, numbers(cited)))
    for part, whole, _ in counts(cited):
        known |= {whole - part, *((part / whole, 1 - part / whole) if whole else ())}
    scaled = {each * scale for each in known for scale in (1, 100, 0.01)}

    def is_known(number: str) -> bool:
        value, places = float(number), len(number.partition(".")[2])
        if len(number) == 1:
            return value in known
        return any(abs(value - each) <= max(each / 100, 0.5 / 10**places) for each in scaled)

    return [number for number in numbers(COUNT.sub("", _without_commas(text))) if not is_known(number)]


def _whole(word: str) -> int:
    return int(word) if word.isdigit() else _SPELLED.index(word.lower())


def _without_commas(text: str) -> str:
    return re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)
