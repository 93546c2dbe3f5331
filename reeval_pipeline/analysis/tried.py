"""An invocation's attempts, by eval and cell, with the counts that the digest and the insights both state."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from reeval_pipeline.analysis.digest import placeless, step_lines
from reeval_pipeline.analysis.replies import Json
from reeval_pipeline.attempts.window import Window
from reeval_pipeline.live.attempt import FINISHED
from reeval_pipeline.live.cells import CellResult
from reeval_pipeline.live.saved import Invocation, Saved
from reeval_pipeline.records.live import Expectation, Live
from reeval_pipeline.redaction import Redactor
from reeval_pipeline.text import clipped

EFFECTS = {"better": "helped", "worse": "made it worse", "unclear": "can't tell yet"}
_LAST_STEPS = 14
_LEAST_FOR_EFFORT = 4


@dataclass
class Tried:
    """One eval in one cell."""

    result: CellResult
    attempts: list[Saved]

    @property
    def name(self) -> str:
        return str(self.result.planned.cell)

    @property
    def counted(self) -> list[Saved]:
        return [each for each in self.attempts if each.live.outcome != "error"]

    @property
    def summary(self) -> Json:
        result, planned = self.result, self.result.planned
        found: Json = {"harness": planned.cell.harness, "arm": planned.cell.environment, "verdict": result.verdict}
        found["passed"] = f"{result.passed} of {result.counted} tries"
        if result.errors:
            found["infraErrors"] = result.errors
        if result.effect:
            found |= {"baseline": str(planned.baseline), "effect": EFFECTS[result.effect]}
        return found

    @cached_property
    def checks(self) -> dict[str, list[Expectation]]:
        """By label. An attempt that makes one check twice has its worse result."""
        found = defaultdict(list)
        for each in self.counted:
            worst = {one.label: one for one in sorted(checks_of(each.live), key=lambda one: one.outcome != "pass")}
            for label, check in worst.items():
                found[label].append(check)
        return dict(sorted(found.items()))

    def tally(self, label: str) -> str:
        outcomes = Counter(each.outcome for each in self.checks.get(label, ()))
        decided = outcomes["pass"] + outcomes["fail"]
        return f"{outcomes['pass']} of {decided} passed" if decided else "not run"

    @property
    def effort(self) -> Json | None:
        """Medians."""
        if len(counted := self.counted) < _LEAST_FOR_EFFORT:
            return None
        tokens = [usage.input_tokens + usage.output_tokens for each in counted if (usage := each.trace.usage)]
        return {
            "toolCalls": median(len(each.trace.tool_calls) for each in counted),
            "seconds": round(median(each.live.duration_ms for each in counted) / 1000),
        } | ({"tokens": median(tokens)} if tokens else {})


def by_eval(invocation: Invocation) -> dict[str, list[Tried]]:
    attempts, found = defaultdict(list), defaultdict(list)
    for each in invocation.attempts:
        attempts[each.live.eval, each.live.cell].append(each)
    for cell in invocation.cells:
        found[cell.planned.eval].append(Tried(cell, attempts[cell.planned.eval, cell.planned.cell]))
    return dict(found)


def checks_of(live: Live) -> list[Expectation]:
    """With the judge calls that were asserted, and with the body's end only where it went wrong."""
    calls = [
        Expectation(each.id, each.question, each.outcome, each.summary, each.line)
        for each in live.calls
        if each.expected
    ]
    return [*calls, *(each for each in live.expectations if each.id != FINISHED or each.outcome != "pass")]


def last_steps(attempt: Saved, redact: Redactor) -> list[str]:
    return step_lines(attempt.trace, Window.whole(attempt.trace).steps[-_LAST_STEPS:], redact)


def excerpt(text: str | None, attempt: Saved, limit: int, redact: Redactor) -> str:
    """Redacted first, since half a secret would match no rule."""
    return clipped(placeless(redact(text or ""), attempt.trace.cwd), limit)
