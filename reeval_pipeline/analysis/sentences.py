"""The rules that each sentence of the insights must meet: short, plain, and borne out by what it cites."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reeval_pipeline.analysis.citing import COUNT, counts, false_count, has_word, holds, quotations, unfounded
from reeval_pipeline.analysis.replies import Cited

MOST_WORDS = 25
_ID = r"\b[FA]\d+(?:#L\d+)?\b"
ID = re.compile(_ID)
_ID_LIST = re.compile(rf" ?[(\[]{_ID}(?:(?:[,;]| and)? {_ID}|,{_ID})*[)\]]")
_JARGON = re.compile(
    r"(?i)\b(?:nois[ey]|too close to call|effect sizes?|intervals?|(?:in)?significan\w+|p-values?|confidence|newcombe|"
    r"wilson|pass@1|lift(?:s|ed|ing)?|control(?:s|led)?|variants?|arms?|cells?|discriminat\w+)\b"
)
_UNDECIDED = re.compile(r"(?i)\bcan(?:.t|not) (?:tell yet|yet tell|tell)\b(?: (?:if|whether) [^,;.]*)?")
_NO_HELP = re.compile(r"(?i)(?:\bnot|\bnever|n.t) (?:\w+ )?help\w*")
_EFFECTS = {
    "helped": re.compile(r"(?i)\b(?:help(?:s|ed|ing)?|improv\w+)\b"),
    "made it worse": re.compile(r"(?i)\b(?:worse\w*|hurt\w*)\b"),
    "no difference": re.compile(r"(?i)\bno difference\b"),
}
_LEAST_FOR_PERCENT = 10


class Source(NamedTuple):
    path: str
    text: str
    is_fact: bool = False
    """Only a fact supplies counts and effects."""
    effect: str | None = None


class Fault(NamedTuple):
    reason: str
    is_wording: bool = False
    """The model is asked once to put it another way."""


@dataclass
class Sentences:
    """The validator for one call."""

    sources: Mapping[str, Source]
    own_words: str = ""
    """The eval's names and labels, whose words are no jargon and claim no effect."""
    tools: Mapping[str, str] = field(default_factory=dict)
    """How many tries named each tool, as `N of M`."""

    def read(self, said: Cited, most: int = 1) -> Cited | Fault:
        """The sentence with paths for its citations, or the first rule that it breaks."""
        text = _ID_LIST.sub("", " ".join(said.text.split())).strip()
        if not (text and said.cites):
            return Fault("it cites nothing" if text else "it is empty")
        if unknown := [cite for cite in said.cites if cite not in self.sources]:
            return Fault(f"it cites {unknown[0]}, which it was not shown")
        cited = [self.sources[cite] for cite in dict.fromkeys(said.cites)]
        return next(self._faults(text, cited, most), None) or Cited(text, [each.path for each in cited])

    def _faults(self, text: str, cited: Sequence[Source], most: int) -> Iterator[Fault]:
        everything = "\n".join(each.text for each in cited)
        facts = "\n".join(each.text for each in cited if each.is_fact)
        yield from (Fault(f"it holds the id {id}", True) for id in self._foreign(ID, text))
        sentences = re.split(r"(?<=[.!?]) (?![a-z])", text)
        if len(sentences) > most or any(len(each.split()) > MOST_WORDS for each in sentences):
            yield Fault(f"it is longer than {'two sentences' if most > 1 else 'one sentence'} of {MOST_WORDS} words")
        yield from (Fault(f'it uses the jargon "{word}"', True) for word in self._foreign(_JARGON, text))
        tries = max((count.whole for count in counts(facts)), default=0)
        if re.search(r"(?i)\d ?%|\bper ?cent", text) and tries < _LEAST_FOR_PERCENT:
            yield Fault(f"it gives a percentage of fewer than {_LEAST_FOR_PERCENT} tries", True)
        for quote in quotations(text):
            if not holds(everything, quote):
                yield Fault(f'the quotation "{quote}" is not in what it cites')
        if count := self._false_count(text, facts):
            yield Fault(f"the count {count} is not in what it cites")
        yield from (Fault(f"the number {each} is not in what it cites") for each in unfounded(text, everything))
        claims = ["can't tell yet"] * bool(_UNDECIDED.search(text))
        rest = _NO_HELP.sub("", _UNDECIDED.sub("", text))
        claims += [effect for effect, pattern in _EFFECTS.items() if self._foreign(pattern, rest)]
        for claim in claims:
            if claim not in [each.effect for each in cited]:
                yield Fault(f'it claims the effect "{claim}", which no cited fact has')

    def _false_count(self, text: str, facts: str) -> str | None:
        """A count that follows a tool's name is of the tries that named it."""
        for tool, tally in self.tools.items():
            after = re.compile(
                rf"(?<!\w){re.escape(tool)}(?!\w)[^\d,;.]*?{COUNT.pattern.removeprefix('(?ai)')}", re.I | re.A
            )
            for found in after.finditer(text):
                nearest = not any(has_word(found[0][len(tool) :], other) for other in self.tools)
                if nearest and (count := false_count(" of ".join(found.groups()), tally)):
                    return count
            facts += f"\n{tally}" * bool(after.search(text))
        return false_count(text, facts)

    def _foreign(self, pattern: re.Pattern[str], text: str) -> list[str]:
        return [word for word in pattern.findall(text) if not has_word(self.own_words, word)]
