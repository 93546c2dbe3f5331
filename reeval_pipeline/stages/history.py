"""How each trace's outcomes moved since the last run that recorded them."""

from collections.abc import Sequence

from msgspec import Struct

from reeval_pipeline.records.rows import Graded, HistoryEntry
from reeval_pipeline.store.shelf import now
from reeval_pipeline.store.store import Store

_BAD = ("fail", "error")


class Move(Struct, rename={"before": "from", "after": "to"}):
    eval: str
    before: str
    after: str


class Comparison(Struct, rename="camel"):
    trace: str
    previous_timestamp: str
    regressions: list[Move]
    improvements: list[Move]
    added: list[str]
    removed: list[str]


def record_history(graded: Sequence[Graded], store: Store) -> list[Comparison]:
    """Moves to or from review or skipped are no regression and no improvement."""
    comparisons = []
    with store.shelf(HistoryEntry, [each.key for each in graded]) as shelf:
        for each in (each for each in graded if not each.trace.error):
            current = {f"{one.title} ({one.artifact_type})": str(one.outcome) for one in each.verdicts}
            if previous := shelf.take(each.key):
                moves = [Move(name, was, current[name]) for name, was in previous.outcomes.items() if name in current]
                comparison = Comparison(
                    trace=each.trace.path,
                    previous_timestamp=previous.timestamp,
                    regressions=[move for move in moves if move.before == "pass" and move.after in _BAD],
                    improvements=[move for move in moves if move.before in _BAD and move.after == "pass"],
                    added=[name for name in current if name not in previous.outcomes],
                    removed=[name for name in previous.outcomes if name not in current],
                )
                comparisons.append(comparison)
            shelf.put(HistoryEntry(each.key, f"{now()}Z", current))
    return comparisons
