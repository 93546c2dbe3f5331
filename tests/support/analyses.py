"""Replies that a model might give to an analysis."""


def claim(text, *cites, quotes=()):
    return {"text": text, "cites": list(cites), "confidence": "high", "quotes": list(quotes)}


def action(verify, cite="F1"):
    said = {"title": "Mend it", "target": "CLAUDE.md", "change": "Say more.", "expectedEffect": "It passes."}
    return said | {"kind": "docs", "verify": verify, "impact": "high", "effort": "low", "cites": [cite]}


def account(**parts):
    lists = {name: [] for name in ("whatHappened", "results", "why", "anomalies", "actions")}
    return {"tldr": "It is mixed.", **lists, "confidence": {"overall": "high", "why": "It is plain."}} | parts


def fake(**replies):
    """The config's `analysis` section."""
    return {"model": {"fake": replies}}
