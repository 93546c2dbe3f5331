"""The answers to a question, and what the votes on pairs add up to."""

from collections import Counter, defaultdict

from reeval_pipeline.analysis.replies import Json, Record
from reeval_pipeline.text import brief


class OfAttempt(Record):
    cell: str
    run: int
    choice: str | None
    text: str
    error: str | None


class Vote(Record):
    cut: str
    """What differs between the two: their environment, or their harness."""
    within: str
    """What they have in common."""
    run: int
    a: str
    b: str
    swapped: bool
    """b was shown first."""
    winner: str | None = None
    """A side's name, or None for a tie."""
    reason: str = ""


class Rate(Record):
    cut: str
    name: str
    wins: int
    n: int


class HeadToHead(Record):
    cut: str
    a: str
    b: str
    a_wins: int = 0
    b_wins: int = 0
    splits: int = 0
    ties: int = 0


class Answered(Record):
    eval: str
    question: str
    model: str
    across: list[str]
    answers: list[OfAttempt] = []
    votes: list[Vote] = []
    rates: list[Rate] = []
    head_to_head: list[HeadToHead] = []
    error: str | None = None
    failed_calls: int = 0
    warning: str | None = None

    @property
    def tallies(self) -> list[str]:
        by_cell: dict[str, Counter[str]] = defaultdict(Counter)
        for each in self.answers:
            by_cell[each.cell].update([each.choice] if each.choice else [])
        return [
            *(
                f"{cell}: {choice} in {n} of {own.total()}"
                for cell, own in by_cell.items()
                for choice, n in own.items()
            ),
            *(f"{rate.name} won {rate.wins} of {rate.n} votes" for rate in self.rates if rate.n),
            *(
                f"{each.a} against {each.b}, by pair: {each.a_wins} won, {each.b_wins} lost, "
                f"{each.splits} split, {each.ties} tied"
                for each in self.head_to_head
            ),
        ]

    @property
    def fact(self) -> Json:
        said = [f"{each.cell}: {brief(each.text, 200)}" for each in self.answers if each.text and not each.choice]
        kind = "compare-question" if self.across else "attempt-question"
        return {"kind": kind, "eval": self.eval, "question": self.question, "answers": self.tallies or said[:6]}


def win_rates(votes: list[Vote]) -> list[Rate]:
    rates: dict[tuple[str, str], Rate] = {}
    for vote in votes:
        for name in (vote.a, vote.b):
            rate = rates.setdefault((vote.cut, name), Rate(vote.cut, name, 0, 0))
            rate.wins += vote.winner == name
            rate.n += vote.winner is not None
    return list(rates.values())


def head_to_head(votes: list[Vote]) -> list[HeadToHead]:
    """A pair with one order unanswered is left out, since that vote could be the order's doing."""
    pairs, found = defaultdict(list), dict[tuple[str, str, str], HeadToHead]()
    for vote in votes:
        pairs[vote.cut, vote.a, vote.b, vote.within, vote.run].append(vote.winner)
    for (cut, a, b, _, _), winners in pairs.items():
        if len(winners) == 2:
            tally, picks = found.setdefault((cut, a, b), HeadToHead(cut, a, b)), set(winners) - {None}
            tally.a_wins += picks == {a}
            tally.b_wins += picks == {b}
            tally.splits += picks == {a, b}
            tally.ties += not picks
    return list(found.values())
