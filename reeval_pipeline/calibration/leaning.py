"""What an ensemble decides once its zone, or its threshold, lets it."""

import math

from msgspec import Struct

from reeval_pipeline.config.judge import Zones
from reeval_pipeline.judging.consensus import Consensus, outcome_of
from reeval_pipeline.records.verdicts import Outcome, Verdict

ZONES = {"pass": "autoPass", "fail": "autoFail"}
THRESHOLD = "threshold"
_OPEN = Zones(auto_pass=0, auto_fail=0)


class Leaning(Struct, gc=False):
    zone: str
    """Or THRESHOLD, and then `confidence` is the mean score."""
    confidence: float
    """Rounded down to three places, so that a zone set to it admits the verdict."""
    outcome: Outcome


def leaning(verdict: Verdict, ensemble: Consensus | None) -> Leaning | None:
    """None if no zone would decide the verdict."""
    if not ensemble or (outcome := outcome_of(verdict, ensemble, _OPEN, 0)) not in ZONES:
        return None
    if verdict.threshold is not None:
        return Leaning(THRESHOLD, _rounded_down(ensemble.mean_score), outcome)
    return Leaning(ZONES[ensemble.majority], _rounded_down(ensemble.mean_confidence), outcome)


def _rounded_down(share: float) -> float:
    return math.floor(share * 1000 + 1e-7) / 1000
