"""One question about one state, put to the judges that vote on it: one model, or a panel."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, takewhile, zip_longest
from typing import cast

from reeval_pipeline.config.judge import PANEL_JOINER
from reeval_pipeline.judging.pool import Ask
from reeval_pipeline.records.runs import JudgeKey, Run


@dataclass(frozen=True)
class Ensemble:
    """The judges take turns, so a panel's first runs are one from each, and each is cached as if it judged alone."""

    asks: tuple[Ask, ...]

    @classmethod
    def of(cls, asks: Iterable[Ask], count: int) -> "Ensemble":
        ensemble = cls(tuple(asks))
        ensemble.want(count)
        if len(ensemble.asks) > 1:
            for ask in ensemble.asks:
                ask.panel = ensemble.asks
        return ensemble

    def want(self, count: int) -> None:
        """Never fewer than before, since evals that ask the same thing share their asks."""
        for seat, ask in enumerate(self.asks):
            ask.wanted = max(ask.wanted, len(range(seat, count, len(self.asks))))

    @property
    def runs(self) -> tuple[Run, ...]:
        """In order, up to the first that is missing. That may be more than were wanted."""
        if len(self.asks) == 1:
            return self.asks[0].runs
        rounds = zip_longest(*[ask.runs for ask in self.asks])
        return cast(tuple[Run, ...], tuple(takewhile(bool, chain.from_iterable(rounds))))

    @property
    def panel(self) -> tuple[JudgeKey, ...]:
        """Empty for a single judge."""
        return tuple([ask.judge.key for ask in self.asks]) if len(self.asks) > 1 else ()

    @property
    def key(self) -> JudgeKey:
        return joint_key([ask.judge.key for ask in self.asks])


def joint_key(judges: Sequence[JudgeKey]) -> JudgeKey:
    first, models = judges[0], PANEL_JOINER.join([each.model for each in judges])
    return JudgeKey("panel", models, first.prompt_version, first.temperature) if len(judges) > 1 else first
