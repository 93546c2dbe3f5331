"""Remarks about an eval itself: a model's, which must quote the eval's source, and those that its counts raise."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from reeval_pipeline.analysis.citing import Drop
from reeval_pipeline.analysis.replies import Fix, Objection, Quoted, Record
from reeval_pipeline.analysis.sentences import ID, MOST_WORDS
from reeval_pipeline.analysis.tried import Tried
from reeval_pipeline.errors import UsageError
from reeval_pipeline.live.cells import Planned, source_hash
from reeval_pipeline.redaction import Redactor
from reeval_pipeline.text import read_text

CONCERNS = {
    "name-contradicts": "its name and its checks are about different things",
    "judge-too-loose": "a judge question passed a wrong reply",
    "judge-leaks-answer": "echoing a judge question's words would pass it",
    "prompt-names-tool": "the prompt names the tool that the agent is meant to choose",
}
SUGGESTIONS = {
    "name-no-intent": "its name has no goal in it",
    "compound-judge": "a failed judge question asks two things",
}
_LINES_BEFORE, _LINES_AFTER, _SHORTEST_QUOTE = 20, 80, 3
_FLAKY_TRIES, _FEW_TRIES, _MANY_TRIES = 6, 4, 20


class Remark(Record):
    id: str
    """The same until the eval's file changes."""
    eval_id: str
    kind: str
    severity: Literal["concern", "suggestion"]
    text: str
    origin: Literal["model", "rule"]
    source: Quoted
    evidence: list[str] = []
    fix: Fix | None = None
    is_new: bool = True


@dataclass(frozen=True)
class Declaration:
    planned: Planned
    file: str
    lines: dict[int, str]
    """Those around it, redacted. There are none if the file has changed since the attempts."""

    @classmethod
    def of(cls, planned: Planned, base: Path, redact: Redactor) -> "Declaration":
        file = planned.eval.partition(" › ")[0]
        try:
            text = read_text(base / file) if source_hash(base / file) == planned.source else ""
        except (OSError, UsageError):
            text = ""
        # Masking a secret of several lines would move those after it, so then no line can be pointed at.
        lines = masked.split("\n") if text and (masked := redact(text)).count("\n") == text.count("\n") else []
        near = range(planned.line - _LINES_BEFORE, planned.line + _LINES_AFTER)
        return cls(planned, file, {number: line for number, line in enumerate(lines, 1) if number in near})

    def line_at(self, at: str) -> int | None:
        found = re.fullmatch(rf"(?:(?:source:{re.escape(self.file)})?#)?L(\d{{1,9}})", at.strip())
        return int(found[1]) if found and int(found[1]) in self.lines else None

    def place(self, line: int) -> str:
        return f"source:{self.file}#L{line}"

    def remark(self, kind: str, text: str, line: int, quote: str = "") -> Remark:
        id = hashlib.sha256(repr((self.planned.eval, self.planned.source, kind)).encode()).hexdigest()[:12]
        is_concern, is_models = kind in (*CONCERNS, "flaky-check"), kind in CONCERNS | SUGGESTIONS
        severity: Literal["concern", "suggestion"] = "concern" if is_concern else "suggestion"
        source = Quoted(self.place(line), quote)
        return Remark(id, self.planned.eval, kind, severity, text, "model" if is_models else "rule", source)


def gated(said: Sequence[Objection], declared: Declaration, paths: dict[str, str]) -> tuple[list[Remark], list[Drop]]:
    kept, drops = dict[str, Remark](), []
    for each in said:
        text, quote, line = " ".join(each.text.split()), each.source.quote.strip(), declared.line_at(each.source.at)
        gates = [
            (each.kind in CONCERNS | SUGGESTIONS, f"{each.kind} is no kind of remark that a model may make"),
            (each.kind not in kept, f"there is a {each.kind} remark already"),
            (
                0 < len(text.split()) <= MOST_WORDS and not ID.search(text),
                f"it needs 1 to {MOST_WORDS} words and no id",
            ),
            (declared.lines, "the eval's file has changed since it ran"),
            (line, f"{each.source.at} is no line of the eval"),
            (
                len(quote) >= _SHORTEST_QUOTE and quote in declared.lines.get(line or 0, ""),
                "its quotation is not on that line",
            ),
        ]
        if reason := next((reason for is_met, reason in gates if not is_met), None):
            drops.append(Drop("remarks", each.text, reason))
        elif line:
            remark = kept[each.kind] = declared.remark(each.kind, text, line, quote)
            remark.evidence = [paths[id] for id in each.evidence if id in paths]
            remark.fix = each.fix and Fix(each.fix.edit, declared.place(declared.line_at(each.fix.at) or line))
    return list(kept.values()), drops


def by_rule(cells: Sequence[Tried], earlier: Sequence[Tried], declared: Declaration) -> list[Remark]:
    """The first of each kind. `earlier` is the same eval's cells in the invocations before."""
    found: dict[str, Remark] = {}
    for kind, text, line in _raised(cells, earlier):
        found.setdefault(kind, declared.remark(kind, text, line or declared.planned.line))
    return list(found.values())


def _raised(cells: Sequence[Tried], earlier: Sequence[Tried]) -> Iterator[tuple[str, str, int | None]]:
    results = {cell.result.planned.cell: cell.result for cell in cells}
    for cell in cells:
        for label, checks in cell.checks.items():
            outcomes = [each.outcome for each in checks if each.outcome != "error"]
            if len(outcomes) >= _FLAKY_TRIES and len(set(outcomes)) > 1:
                yield "flaky-check", f'"{label}" is unsteady in {cell.name}: {cell.tally(label)}.', checks[0].line
            ever = [each.outcome for one in (*cells, *earlier) for each in one.checks.get(label, ())]
            if (passes := ever.count("pass")) >= _MANY_TRIES and "fail" not in ever:
                yield "check-never-fails", f'"{label}" has not failed in {passes} tries.', checks[0].line
        lift, baseline = cell.result.lift, cell.result.planned.baseline
        is_wide = lift and lift.value is not None and abs(lift.value) >= 0.5
        if is_wide and baseline in results and min(cell.result.counted, results[baseline].counted) < _FEW_TRIES:
            yield (
                "too-few-tries",
                f"{cell.name} and {baseline} are far apart, on too few tries to tell; raise runs.",
                None,
            )
