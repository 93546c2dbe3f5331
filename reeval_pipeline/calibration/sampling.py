"""Which labels may speak for which verdicts."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

from reeval_pipeline.calibration.scoring import NO_GRADER, Corpus, Pair, Setting
from reeval_pipeline.judging.consensus import Consensus
from reeval_pipeline.records.verdicts import EvalName, Outcome, Verdict
from reeval_pipeline.stats import Stratum

GRADED: tuple[Outcome, ...] = ("pass", "fail", "needs-review")


@dataclass
class Sample:
    """Some verdicts, and all the labels on them."""

    verdicts: list[Verdict] = field(default_factory=list)
    ensembles: list[Consensus | None] = field(default_factory=list)
    """One for each verdict."""
    pairs: list[Pair] = field(default_factory=list)
    surplus: set[int] = field(default_factory=set)
    """The ids of the sampled pairs that would give their eval more than its share of a pooled sample."""

    @classmethod
    def across(cls, groups: Collection["Sample"]) -> "Sample":
        """The evals that have a usable label, together. The labels say nothing of the others."""
        pooled = cls(pairs=[pair for group in groups for pair in group.pairs])
        covered = list(filter(pooled.covers, groups))
        for group in covered:
            pooled.verdicts += group.verdicts
            pooled.ensembles += group.ensembles
        if pooled.is_random:
            pooled.surplus = {id(pair) for outcome in GRADED for pair in _surplus(covered, outcome)}
        return pooled

    def covers(self, group: "Sample") -> bool:
        return bool(group.usable) and group.is_random == self.is_random

    @cached_property
    def is_random(self) -> bool:
        return any(pair.label.sampled for pair in self.pairs)

    @cached_property
    def usable(self) -> list[Pair]:
        """The labels marked as sampled or, if there are none, the unmarked. One that was picked is never of use."""
        mark = self.is_random or None
        return [pair for pair in self.pairs if pair.label.sampled is mark and id(pair) not in self.surplus]

    @cached_property
    def outcomes(self) -> Counter[Outcome]:
        return Counter([verdict.outcome for verdict in self.verdicts])

    @cached_property
    def decided(self) -> list[Pair]:
        """The usable labels that say pass or fail, on verdicts that were graded."""
        return [
            pair for pair in self.usable if pair.label.expected != "needs-review" and pair.verdict.outcome in GRADED
        ]

    def strata(self, pairs: Collection[Pair], is_hit: Callable[[Pair], bool]) -> dict[Outcome, Stratum]:
        labels = Counter(pair.verdict.outcome for pair in pairs)
        hits = Counter(pair.verdict.outcome for pair in pairs if is_hit(pair))
        return {outcome: Stratum(self.outcomes[outcome], labels[outcome], hits[outcome]) for outcome in GRADED}


def _surplus(groups: list[Sample], outcome: Outcome) -> Iterator[Pair]:
    """Each eval is sampled by a quota, so together they are a fair sample only at the rate of the thinnest."""
    drawn = [
        (size, [pair for pair in group.usable if pair.verdict.outcome == outcome])
        for group in groups
        if (size := group.outcomes[outcome])
    ]
    rate = min((Fraction(len(pairs) or 1, size) for size, pairs in drawn), default=Fraction())
    # Fractions of a label are carried over, so that many small evals keep their joint share.
    carried = Fraction(1, 2)
    for size, pairs in drawn:
        kept = math.floor(carried := carried % 1 + rate * size)
        yield from sorted(pairs, key=_lot)[kept:]


def _lot(pair: Pair) -> bytes:
    return hashlib.sha256(repr((pair.label.trace.name, pair.label.eval)).encode()).digest()


def by_eval(corpus: Corpus, setting: Setting) -> dict[EvalName, Sample]:
    # Plain tuples as keys while grouping: a named one for each verdict would double the time.
    groups: dict[tuple[str, str, str], Sample] = defaultdict(Sample)
    for verdict, ensemble in zip(corpus.verdicts, corpus.ensembles(setting.ensemble_runs), strict=True):
        group = groups[verdict.artifact_type, verdict.artifact_name, verdict.eval_name]
        group.verdicts.append(verdict)
        group.ensembles.append(ensemble)
    by_title = {name[1:]: name for name in groups}
    for pair in corpus.pairs:
        verdict = pair.verdict
        name: tuple[str, str, str] = verdict.artifact_type, verdict.artifact_name, verdict.eval_name
        if verdict.grader == NO_GRADER:
            # The stand-in for a missing verdict is one of its eval's errors or skips, and may not know its type.
            name = name if pair.label.type else by_title.get(name[1:], name)
            groups[name].verdicts.append(verdict)
            groups[name].ensembles.append(None)
        groups[name].pairs.append(pair)
    return {EvalName._make(name): group for name, group in sorted(groups.items())}
