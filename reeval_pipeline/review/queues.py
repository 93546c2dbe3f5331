"""Which verdicts are put before a person, and in what order."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from reeval_pipeline.calibration.labels import Label
from reeval_pipeline.calibration.sampling import GRADED
from reeval_pipeline.judging.consensus import as_said
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.records.verdicts import EvalName, Verdict
from reeval_pipeline.stages.answers import Answers

Queue = Literal["review", "sample"]


class Item(NamedTuple):
    graded: Graded
    verdict: Verdict

    @property
    def name(self) -> EvalName:
        return self.verdict.name


class Queues:
    """Lists of positions in `items`. `labels` holds the items' labels by those positions."""

    def __init__(self, graded: Sequence[Graded], answers: Answers, sample_size: int) -> None:
        self.graded = list(map(as_said, graded))
        newest_first = sorted(self.graded, key=lambda each: each.trace.started_at or "", reverse=True)
        items = [Item(each, one) for each in newest_first for one in each.verdicts if one.outcome in GRADED]
        # One question at a time is quicker to answer than one trace at a time.
        self.items = sorted(items, key=lambda item: item.name)
        self._answers, self._sample_size = answers, sample_size
        self._undecided = [at for at, item in enumerate(self.items) if item.verdict.outcome == "needs-review"]

    def review(self, labels: Mapping[int, Label]) -> list[int]:
        """What no answer settles yet, and then the labels outside the sample whose trace or eval has changed."""
        answered = {at for at, label in labels.items() if self._answers.holds(label, *self.items[at])}
        waiting = [at for at in self._undecided if at not in answered]
        outdated = [at for at, label in labels.items() if not label.sampled and self._has_changed(at, label)]
        return list(dict.fromkeys([*waiting, *outdated]))

    def sample(self, labels: Mapping[int, Label]) -> list[int]:
        """What each eval and outcome lacks of its sample, shuffled so that the order tells nothing.

        A verdict with a label from elsewhere is drawn like any other: leaving those out would bias the sample.
        """
        sampled = {at for at, label in labels.items() if label.sampled}
        drawn = [at for at in sampled if self._has_changed(at, labels[at])]
        for stratum in self._strata:
            lacking = max(self._sample_size - len(sampled.intersection(stratum)), 0)
            drawn += [at for at in stratum[: self._sample_size] if at not in sampled][:lacking]
        return sorted(drawn, key=lambda at: self._lot(at, "order"))

    @cached_property
    def _strata(self) -> list[list[int]]:
        strata = defaultdict(list)
        for at, item in enumerate(self.items):
            if item.verdict.judged:
                strata[item.name, item.verdict.outcome].append(at)
        return [sorted(stratum, key=lambda at: self._lot(at, "draw")) for stratum in strata.values()]

    def _lot(self, at: int, purpose: str) -> bytes:
        """Random, and yet the same after a restart, so that a hard item cannot be dodged."""
        item = self.items[at]
        return hashlib.sha256(repr((purpose, item.graded.key, *item.name)).encode()).digest()

    def _has_changed(self, at: int, label: Label) -> bool:
        return bool(self._answers.changes(label, *self.items[at]))
