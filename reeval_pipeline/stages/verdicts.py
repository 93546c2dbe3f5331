"""Stage 4: an outcome for each eval, from its grader or from the judge."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile

from msgspec.structs import replace

from reeval_pipeline.attempts.window import Window
from reeval_pipeline.errors import TraceError
from reeval_pipeline.graders.base import Grader
from reeval_pipeline.graders.registry import grader_for
from reeval_pipeline.judging.consensus import scored
from reeval_pipeline.judging.pool import Ask, JudgePool
from reeval_pipeline.records.evals import Artifact, Eval
from reeval_pipeline.records.rows import Graded, JudgeInputs, StoredTrace
from reeval_pipeline.records.verdicts import Finding, Judged, Verdict
from reeval_pipeline.stages.scope import Scope

AWAITS_REVIEW = "waits for a person's review"
NOT_JUDGED = "judged evals are left out by --deterministic-only"


@dataclass
class _Pending:
    """A trace's verdicts, of which some wait for the judge."""

    graded: Graded
    asks: dict[int, Ask] = field(default_factory=dict)
    """By the verdict's position."""

    @property
    def job(self) -> tuple["_Pending", list[Ask]]:
        return self, list(dict.fromkeys(self.asks.values()))


def verdicts(
    inputs: Iterable[JudgeInputs], scope: Scope, pool: JudgePool, swept: Collection[str] = ()
) -> Iterator[Graded]:
    """The traces whose keys are in `swept` get the sweep's extra runs, once every configured run is funded.

    Those that need some are yielded last.
    """
    grading = _Grading(scope, pool)
    depth, shallow = max(scope.settings.calibrate.sweep.ensemble_runs), []
    with scope.shelf(Graded) as shelf:
        for pending in pool.answer(grading.begin(each).job for each in inputs):
            graded = grading.finish(pending)
            if graded.key in swept and (deeper := grading.deepen(graded, depth)).asks:
                shallow.append(deeper)
            else:
                shelf.put(_settled(graded))
                yield graded
        for pending in pool.answer(each.job for each in shallow):
            shelf.put(_settled(graded := grading.finish(pending)))
            yield graded


class _Grading:
    def __init__(self, scope: Scope, pool: JudgePool) -> None:
        self.scope, self.pool, self.judge = scope, pool, scope.settings.judge
        self.planned = cache(self._planned)

    def begin(self, inputs: JudgeInputs) -> _Pending:
        attempt, trace = inputs.attempt, inputs.attempt.trace
        asked = {} if self.scope.settings.deterministic_only else {(i.plan, i.eval): i for i in inputs.inputs}
        window = cache(lambda: Window.whole(self.scope.trace(trace)))
        found: list[Verdict] = []
        asks: dict[int, Ask] = {}
        shared: dict[tuple[str, str], Ask] = {}
        try:
            for plan, blob in enumerate(attempt.plans):
                for index, (declared, grader, blank) in enumerate(self.planned(blob)):
                    if given := asked.get((plan, index)):
                        hashes = given.trace_hash, given.plan_hash
                        asks[len(found)] = shared.setdefault(
                            hashes, Ask(self.pool.judge(), *hashes, self.judge.ensemble_runs)
                        )
                        found.append(blank)
                    elif grader and not (declared.skip_reason or trace.empty):
                        found.append(self._checked(blank, declared, grader, window()))
                    else:
                        found.append(self._ungraded(blank, declared, trace))
        except TraceError as error:
            return _Pending(Graded(trace.key, self.scope.failed(trace, error)))
        return _Pending(Graded(trace.key, trace, tuple(found), attempt.warnings), asks)

    def deepen(self, graded: Graded, depth: int) -> _Pending:
        asks: dict[int, Ask] = {}
        shared: dict[tuple[str, str], Ask] = {}
        for position, verdict in enumerate(graded.verdicts):
            if (judged := verdict.judged) and len(judged.runs) < depth and verdict.outcome != "error":
                hashes = judged.trace_hash, judged.plan_hash
                ask = Ask(self.pool.judge(), *hashes, depth, have=dict(enumerate(judged.runs)))
                asks[position] = shared.setdefault(hashes, ask)
        return _Pending(graded, asks)

    def finish(self, pending: _Pending) -> Graded:
        found = list(pending.graded.verdicts)
        for position, ask in pending.asks.items():
            found[position] = self._judged(found[position], ask)
            # Evals that share an ask paid for it once.
            ask.paid.clear()
        return replace(pending.graded, verdicts=tuple(found))

    def _judged(self, verdict: Verdict, ask: Ask) -> Verdict:
        count, runs = self.judge.ensemble_runs, ask.runs
        if len(runs) < count:
            return replace(verdict, over_budget=True, skip_reason=self.pool.budget.refusal)
        # A failed extra run leaves the sweep short of runs. It is no reason to send a cell to review.
        runs = (*runs[:count], *takewhile(lambda run: run.vote, runs[count:]))
        judged = Judged(ask.judge.key, ask.trace_hash, ask.plan_hash, runs, count)
        verdict = replace(verdict, judged=judged, turns=verdict.turns + len(ask.paid), over_budget=ask.over_budget)
        return scored(verdict, count, self.judge.zones)

    def _checked(self, blank: Verdict, declared: Eval, grader: Grader, window: Window) -> Verdict:
        findings = tuple(Finding(self.scope.redact(message), declared.severity) for message in grader.grade(window))
        return replace(
            blank, outcome="fail" if findings and declared.severity == "error" else "pass", findings=findings
        )

    def _ungraded(self, blank: Verdict, declared: Eval, trace: StoredTrace) -> Verdict:
        if reason := trace.empty or declared.skip_reason:
            return replace(blank, skip_reason=reason)
        if declared.error:
            return replace(blank, outcome="error", error=self.scope.redact(declared.error))
        if declared.grader == "human":
            return replace(blank, outcome="needs-review", skip_reason=AWAITS_REVIEW)
        return replace(blank, skip_reason=NOT_JUDGED)

    def _planned(self, blob: str) -> list[tuple[Eval, Grader | None, Verdict]]:
        plan = self.scope.plan(blob)
        return [(each, None if each.error else grader_for(each), _blank(plan.artifact, each)) for each in plan.evals]


def _blank(artifact: Artifact, declared: Eval) -> Verdict:
    return Verdict(
        eval_name=declared.id,
        artifact=artifact.path,
        artifact_name=artifact.name,
        artifact_type=artifact.type,
        grader=declared.grader,
        outcome="skipped",
        line=declared.line,
        implicit=declared.implicit,
        weight=declared.weight,
    )


def _settled(graded: Graded) -> Graded:
    """As a later, cached run would give it, so that such a run has nothing to write."""

    def settled(verdict: Verdict) -> Verdict:
        if not (verdict.turns and verdict.judged):
            return verdict
        runs = tuple(replace(run, cached=bool(run.vote or run.permanent)) for run in verdict.judged.runs)
        return replace(verdict, turns=0, judged=replace(verdict.judged, runs=runs))

    return replace(graded, verdicts=tuple(map(settled, graded.verdicts)))
