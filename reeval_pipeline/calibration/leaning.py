"""What a unanimous ensemble decides once a zone lets it."""

import math

from msgspec import Struct

from reeval_pipeline.config.judge import Zones
from reeval_pipeline.judging.consensus import Consensus, outcome_of
from reeval_pipeline.records.verdicts import Outcome, Verdict

ZONES = {"pass": "autoPass", "fail": "autoFail"}
_OPEN = Zones(auto_pass=0, auto_fail=0)


class Leaning(Struct, gc=False):
    zone: str
    confidence: float
    """Rounded down to three places, so that a zone set to it admits the verdict."""
    outcome: Outcome


def leaning(verdict: Verdict, ensemble: Consensus | None) -> Leaning | None:
    """None if no zone would decide the verdict."""
    if not ensemble or (outcome := outcome_of(verdict, ensemble, _OPEN)) not in ZONES:
        return None
    return Leaning(ZONES[ensemble.majority], math.floor(ensemble.mean_confidence * 1000 + 1e-7) / 1000, outcome)
