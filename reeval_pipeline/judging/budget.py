"""The turn budget. A turn is one uncached run of one eval."""

from reeval_pipeline.store.ledger import Ledger


class Budget:
    def __init__(self, max_turns: int) -> None:
        self.max_turns, self._spent = max_turns, 0

    def reserve(self, turns: int) -> bool:
        """All of them or none: there are no partial ensembles."""
        if self._spent + turns > self.max_turns:
            return False
        self._spent += turns
        return True

    @property
    def refusal(self) -> str:
        return f"the judge's turn budget of {self.max_turns:,} ran out; raise --max-turns or judge.max_turns"


class SharedBudget(Budget):
    """One budget for several processes. Turns are written down before the call, so a crash can only underspend."""

    def __init__(self, max_turns: int, ledger: Ledger) -> None:
        super().__init__(max_turns)
        self._ledger = ledger

    def reserve(self, turns: int) -> bool:
        return not turns or self._ledger.add(turns, cap=self.max_turns) is not None

    @property
    def left(self) -> int:
        return self.max_turns - (self._ledger.add(0) or 0)
