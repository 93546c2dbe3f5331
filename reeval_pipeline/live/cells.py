"""What the attempts of each cell add up to: a pass rate, its lift over the baseline, and the gates."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from reeval_pipeline.records.live import Cell, Live, Result
from reeval_pipeline.records.runs import Camel
from reeval_pipeline.stats import Estimate, difference
from reeval_pipeline.text import plural


class Planned(Camel):
    eval: str
    cell: Cell
    runs: int
    gate: float | None
    """The least pass rate. A named baseline has none: it is there to be beaten."""
    baseline: Cell | None = None
    min_lift: float | None = None
    line: int = 1
    source: str = ""
    """The hash of the eval's file."""


def source_hash(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16]


@dataclass(frozen=True)
class Gate:
    name: str
    limit: float
    value: float | None

    @property
    def passed(self) -> bool:
        return self.value is not None and self.value >= self.limit


@dataclass(frozen=True)
class CellResult:
    planned: Planned
    passed: int
    failed: int
    errors: int
    lift: Estimate | None

    @property
    def counted(self) -> int:
        """An error says nothing about the agent."""
        return self.passed + self.failed

    @property
    def pass_rate(self) -> float | None:
        return self.passed / self.counted if self.counted else None

    @property
    def effect(self) -> str | None:
        if not (lift := self.lift):
            return None
        return "better" if lift.low > 0 else "worse" if lift.high < 0 else "unclear"

    @property
    def gates(self) -> list[Gate]:
        """Lift is gated on the low end of its interval."""
        planned, low = self.planned, self.lift.low if self.lift and self.lift.value is not None else None
        limits = (("passRate", planned.gate, self.pass_rate), ("minLift", planned.min_lift, low))
        return [Gate(name, limit, value) for name, limit, value in limits if limit is not None]

    @property
    def outcome(self) -> Result:
        if any(gate.value is not None and not gate.passed for gate in self.gates):
            return "fail"
        return "pass" if self.counted == self.planned.runs and all(gate.passed for gate in self.gates) else "error"

    @property
    def verdict(self) -> str:
        """As it is reported: a baseline has no gate, and so has not passed one."""
        return "not-gated" if self.outcome == "pass" and not self.gates else self.outcome


def results(planned: Sequence[Planned], attempts: Iterable[Live]) -> list[CellResult]:
    outcomes: dict[tuple[str, Cell], list[Result]] = defaultdict(list)
    for attempt in attempts:
        outcomes[attempt.eval, attempt.cell].append(attempt.outcome)

    def counts(eval: str, cell: Cell) -> tuple[int, int]:
        found = outcomes[eval, cell]
        return found.count("pass"), len(found) - found.count("error")

    def result(each: Planned) -> CellResult:
        found, base = outcomes[each.eval, each.cell], each.baseline
        lift = difference(*counts(each.eval, each.cell), *counts(each.eval, base)) if base else None
        return CellResult(each, found.count("pass"), found.count("fail"), found.count("error"), lift)

    return list(map(result, planned))


def failures(cells: Sequence[CellResult]) -> list[str]:
    """Why the exit code is 1."""
    failed, errors = sum(cell.outcome == "fail" for cell in cells), sum(cell.errors for cell in cells)
    missing = sum(cell.planned.runs - cell.counted - cell.errors for cell in cells)
    unmeasured = sum(gate.name == "minLift" and gate.value is None for cell in cells for gate in cell.gates)
    causes = [
        (failed, f"{plural(failed, 'cell')} failed a gate"),
        (errors, f"{plural(errors, 'attempt')} could not be graded"),
        (missing, f"{plural(missing, 'attempt')} did not finish"),
        (unmeasured, f"the lift of {plural(unmeasured, 'cell')} could not be measured"),
        (not any(cell.gates for cell in cells), "nothing was gated (every eval is skipped, or only baselines ran)"),
    ]
    return [message for present, message in causes if present]
