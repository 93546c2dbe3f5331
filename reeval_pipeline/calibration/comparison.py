"""Two sets of outcomes side by side: what flipped, and whether the labels favour one of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from reeval_pipeline.calibration.labels import Expected, Label, Labels
from reeval_pipeline.calibration.scoring import classify
from reeval_pipeline.records.verdicts import EvalName, Outcome, Outcomes
from reeval_pipeline.stats import LEVEL, Stratum, sign_test, stratified


@dataclass(frozen=True)
class Side:
    name: str
    outcomes: Outcomes
    has_checks: bool
    """A judge gives only the judged evals their outcomes, and a run all of them."""


class Cell(Struct, rename="camel"):
    """One eval of one trace."""

    trace: str
    eval: EvalName
    before: Outcome | None
    after: Outcome | None
    label: Label | None

    @property
    def is_paired(self) -> bool:
        return not {self.before, self.after} & {None, "error"}

    @property
    def expected(self) -> Expected | None:
        return self.label.expected if self.label else None

    @property
    def is_tested(self) -> bool:
        return self.label is not None and self.label.sampled is not False

    @property
    def gain(self) -> int:
        """1 if it has come to agree with its label, and -1 if it has ceased to."""
        return (self.after == self.expected) - (self.before == self.expected) if self.label else 0


class Score(Struct, rename="camel"):
    agree: int
    false_pass: int
    false_fail: int
    review: int


class PairedTest(Struct, rename="camel"):
    labels: int
    picked: int
    """Labels that were left out: they were chosen for what one judge said, so they favour any other."""
    before: Score
    after: Score
    traces_better: int
    traces_worse: int
    p_value: float
    finding: Literal["better", "worse", "unclear"]
    unrepresentative: bool
    """The labels favour one side, but were sampled by outcome and do not show the same of all the flips."""


@dataclass(frozen=True)
class Comparison:
    before: str
    after: str
    paired: int
    flips: list[Cell]
    unpaired: list[Cell]
    """An error or no verdict on one side at least."""
    test: PairedTest | None


def compare(before: Side, after: Side, labels: Labels | None) -> Comparison:
    cells = [cell for cell in _cells(before, after, labels) if {cell.before, cell.after} - {None, "skipped"}]
    paired = [cell for cell in cells if cell.is_paired]
    return Comparison(
        before.name,
        after.name,
        paired=len(paired),
        flips=sorted(
            (cell for cell in paired if cell.before != cell.after), key=lambda cell: (not cell.label, cell.gain)
        ),
        unpaired=[cell for cell in cells if not cell.is_paired],
        test=_test(paired) if labels else None,
    )


def _cells(before: Side, after: Side, labels: Labels | None) -> Iterator[Cell]:
    deciding = [each for each in (before, after) if not each.has_checks] or [before, after]
    for key in sorted({*before.outcomes, *after.outcomes}):
        was, now = before.outcomes.get(key, {}), after.outcomes.get(key, {})
        names = list(dict.fromkeys(name for each in deciding for name in each.outcomes.get(key, ())))
        given = labels.by_trace.get(key, {}).values() if labels else ()
        labelled = {names[position]: label for label in given for position in label.positions(names)}
        yield from (Cell(key, name, was.get(name), now.get(name), labelled.get(name)) for name in names)


def _test(paired: list[Cell]) -> PairedTest:
    """A trace counts once, for the side that agrees with more of its labels, since its evals err together."""
    cells = [cell for cell in paired if cell.is_tested]
    gains = Counter[str]()
    for cell in cells:
        gains[cell.trace] += cell.gain
    better, worse = sum(gain > 0 for gain in gains.values()), sum(gain < 0 for gain in gains.values())
    p_value = sign_test(better, worse)
    is_clear, is_sampled = p_value <= 1 - LEVEL, any(cell.label and cell.label.sampled for cell in cells)
    unrepresentative = is_clear and is_sampled and not _holds_when_weighted(paired, 1 if better > worse else -1)
    return PairedTest(
        labels=len(cells),
        picked=sum(bool(cell.label) for cell in paired) - len(cells),
        before=_score([(cell.expected, cell.before) for cell in cells]),
        after=_score([(cell.expected, cell.after) for cell in cells]),
        traces_better=better,
        traces_worse=worse,
        p_value=p_value,
        finding="unclear" if unrepresentative or not is_clear else "better" if better > worse else "worse",
        unrepresentative=unrepresentative,
    )


def _holds_when_weighted(paired: list[Cell], direction: int) -> bool:
    """Whichever side's outcomes the labels were drawn from, they are random within one eval's flips of one kind."""
    labelled = {cell.eval for cell in paired if cell.is_tested}
    moves = defaultdict(list)
    for cell in paired:
        if cell.before != cell.after and cell.eval in labelled:
            moves[cell.eval, cell.before, cell.after].append(cell)

    def stratum(cells: list[Cell]) -> Stratum:
        """A flip that neither gains nor loses is half a hit."""
        hits = [(1 + direction * cell.gain) / 2 for cell in cells if cell.is_tested]
        return Stratum(len(cells), len(hits), sum(hits))

    return stratified({move: stratum(cells) for move, cells in moves.items()}).low > 0.5


def _score(pairs: list[tuple[Expected | None, Outcome | None]]) -> Score:
    kinds = Counter(classify(expected, actual) for expected, actual in pairs if expected and actual)
    return Score(kinds["agree"], kinds["false-pass"], kinds["false-fail"], kinds["review"])
