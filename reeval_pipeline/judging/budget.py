"""The turn budget. A turn is one uncached run of one eval."""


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
