"""Templates in which every piece of text is redacted and escaped on its way out."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from reeval_pipeline.judging.consensus import Consensus
from reeval_pipeline.records.runs import Run, Vote
from reeval_pipeline.records.verdicts import Verdict
from reeval_pipeline.reports.run import percent, reasons
from reeval_pipeline.text import plural, shown

# Terminal colours, control characters, and the marks that reorder text on screen.
_UNSEEN = re.compile("\x1b\\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def environment(redact: Callable[[str], str], *packages: str) -> Environment:
    """It finds the `templates` of these packages, and then the ones that both pages share."""

    def clean(value: object) -> object:
        return redact(_UNSEEN.sub("", value)) if type(value) is str else value

    def clip(text: str, limit: int) -> str:
        """Redacted first, since half a secret would match no rule."""
        text = str(clean(text)).strip("\n")
        extra, half = len(text) - limit, limit // 2
        return f"{text[:half]}\n[… {extra:,} characters left out …]\n{text[-half:]}" if extra > 0 else text

    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, __package__)]),
        autoescape=True,
        finalize=clean,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"clean": clean, "clip": clip, "percent": percent, "plural": plural, "shown": shown}
    templates.filters |= {"reasons": reasons, "number": "{:,}".format}
    templates.filters |= {"confidence": _confidence, "measure": _measure, "voters": _voters}
    templates.filters |= {"basename": lambda path: Path(path).name, "kind": lambda block: type(block).__name__}
    return templates


def _confidence(runs: Sequence[Run]) -> str:
    return f"confidence {Consensus.of(runs).mean_confidence:.2f}"


def _measure(verdict: Verdict) -> str:
    """The number that decided it."""
    if not verdict.judged or verdict.threshold is None:
        return _confidence(verdict.runs)
    wanted = "under" if verdict.judged.negated else "at least"
    return f"score {Consensus.of(verdict.runs).mean_score:g}, and a pass takes {wanted} {verdict.threshold:g}"


def _voters(verdict: Verdict, vote: Vote | None) -> list[str]:
    """The members of a panel that voted so."""
    if not (verdict.judged and verdict.judged.panel):
        return []
    return sorted({verdict.judged.judge_of(at).model for at, run in enumerate(verdict.runs) if run.vote == vote})
