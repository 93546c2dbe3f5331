"""Stage 4: an outcome for each eval, from its grader or from the judge."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from reeval_pipeline.errors import EvalError, Skip, TraceError
from reeval_pipeline.graders.registry import Check
from reeval_pipeline.judging.consensus import scored
from reeval_pipeline.judging.parts import Reading
from reeval_pipeline.judging.pool import Ask, JudgePool
from reeval_pipeline.providers.size import size_line
from reeval_pipeline.records.rows import Graded, JudgeInput, JudgeInputs
from reeval_pipeline.records.runs import Run
from reeval_pipeline.records.verdicts import Judged, Verdict
from reeval_pipeline.stages.asking import can_read_in_parts, is_over_limit, judge_for, own_runs
from reeval_pipeline.stages.checks import blank, checked
from reeval_pipeline.stages.scope import Scope


@dataclass
class _Pending:
    """A trace's verdicts, of which some wait for the judge."""

    inputs: JudgeInputs
    graded: Graded
    asks: dict[int, tuple[Check, Ask]] = field(default_factory=dict)
    """By the verdict's position. Evals that ask the same thing share an ask."""
    held: set[Ask] = field(default_factory=set)
    """Not to be sent as they are."""
    readings: list[Reading] = field(default_factory=list)

    @property
    def distinct(self) -> list[Ask]:
        return list(dict.fromkeys(ask for _, ask in self.asks.values()))

    @property
    def job(self) -> tuple["_Pending", list[Ask]]:
        return self, [ask for ask in self.distinct if ask not in self.held]


def verdicts(
    inputs: Iterable[JudgeInputs], scope: Scope, pool: JudgePool, swept: Collection[str] = ()
) -> Iterator[Graded]:
    """Traces that must be read in parts come after the others.

    Those whose keys are in `swept` get the sweep's extra runs once every configured run is funded, and come last.
    """
    grading, shallow = _Grading(scope, pool), []
    with scope.shelf(Graded) as shelf:
        for pending in grading.with_long_states_read(pool.answer(grading.begin(each).job for each in inputs)):
            grading.finish(pending)
            if pending.graded.key in swept and grading.deepen(pending):
                shallow.append(pending)
            else:
                shelf.put(_settled(pending.graded))
                yield pending.graded
        for pending in pool.answer(each.job for each in shallow):
            grading.finish(pending)
            shelf.put(_settled(pending.graded))
            yield pending.graded


class _Grading:
    def __init__(self, scope: Scope, pool: JudgePool) -> None:
        self.scope, self.pool, self.settings = scope, pool, scope.settings.judge
        self.name = None if scope.settings.deterministic_only else self.settings.model
        self.planned = cache(lambda blob: [(check, blank(check)) for check in scope.checks(blob)])

    def begin(self, inputs: JudgeInputs) -> _Pending:
        attempt, trace, scope = inputs.attempt, inputs.attempt.trace, self.scope
        given = {} if scope.settings.deterministic_only else {(each.plan, each.eval): each for each in inputs.inputs}
        pending, windows = (
            _Pending(inputs, Graded(trace.key, trace, survey=attempt.survey, judge=self.name, plans=attempt.plans)),
            scope.windows(attempt),
        )
        found: list[Verdict] = []
        shared: dict[tuple[Any, ...], Ask] = {}
        try:
            for plan, blob in enumerate(attempt.plans):
                for index, (check, verdict) in enumerate(self.planned(blob)):
                    try:
                        if trace.empty:
                            raise Skip(trace.empty)
                        if asked := given.get((plan, index)):
                            ask = self._ask(check, asked, pending)
                            ask = shared.setdefault((ask.judge, ask.trace_hash, ask.plan_hash), ask)
                            ask.wanted = max(ask.wanted, self._runs(check))
                            pending.asks[len(found)] = check, ask
                        else:
                            verdict = checked(verdict, check, windows, scope.redact)
                    except Skip as reason:
                        verdict = replace(verdict, skip_reason=str(reason))
                    except EvalError as error:
                        verdict = replace(verdict, outcome="error", error=str(error))
                    found.append(verdict)
        except TraceError as error:
            return _Pending(inputs, Graded(trace.key, scope.failed(trace, error)))
        pending.graded.verdicts = tuple(found)
        return pending

    def with_long_states_read(self, answered: Iterable[_Pending]) -> Iterator[_Pending]:
        long = []
        for pending in answered:
            self._find_long_states(pending)
            if pending.readings:
                long.append(pending)
            else:
                yield pending
        unread = [reading for pending in long for reading in pending.readings]
        while unread:
            unread = [each for each in self.pool.answer((each, each.split()) for each in unread) if each.shrink()]
        yield from self.pool.answer((one, [ask for each in one.readings for ask in each.conclude()]) for one in long)

    def finish(self, pending: _Pending) -> None:
        found = list(pending.graded.verdicts)
        for position, (check, ask) in pending.asks.items():
            found[position] = self._judged(found[position], check, ask, pending)
        pending.graded = replace(pending.graded, verdicts=tuple(found))

    def deepen(self, pending: _Pending) -> bool:
        """Keeps the asks that have an ensemble and fewer runs than the sweep wants. Says whether there are any."""
        depth, found = max(self.scope.settings.calibrate.sweep.ensemble_runs), pending.graded.verdicts
        pending.held = set()
        pending.asks = {
            position: (check, ask)
            for position, (check, ask) in pending.asks.items()
            if (judged := found[position].judged)
            and len(judged.runs) < judged.count(depth)
            and found[position].outcome != "error"
        }
        for ask in pending.distinct:
            ask.wanted = depth
        return bool(pending.asks)

    def _runs(self, check: Check) -> int:
        return own_runs(check, self.scope.config) or self.settings.ensemble_runs

    def _ask(self, check: Check, given: JudgeInput, pending: _Pending) -> Ask:
        if given.skip_reason or given.error:
            raise Skip(given.skip_reason) if given.skip_reason else EvalError(given.error)
        ask = Ask(judge_for(check, self.scope.config, self.pool), given.trace_hash, given.plan_hash, self._runs(check))
        if is_over_limit(ask, pending.inputs, self.scope.config):
            pending.held.add(ask)
        return ask

    def _find_long_states(self, pending: _Pending) -> None:
        blobs, limit = self.scope.store.blobs, self.settings.max_state_chars
        by_state = defaultdict(list)
        for ask in pending.distinct:
            if can_read_in_parts(ask):
                if ask in pending.held or any(run.permanent for run in ask.have.values()):
                    by_state[ask.judge, ask.trace_hash].append(ask)
            elif ask in pending.held:
                error = f"the input is over judge.max_state_chars ({limit:,}), and this judge cannot read it in parts"
                ask.have = {0: Run(error=f"{error}\n{size_line(blobs.get(ask.trace_hash, dict))}", permanent=True)}
        for (_, state), asks in by_state.items():
            pending.readings.append(Reading.of(asks, blobs, pending.inputs.states[state].chars, limit))

    def _judged(self, verdict: Verdict, check: Check, ask: Ask, pending: _Pending) -> Verdict:
        reading = next((each for each in pending.readings if ask in each.asks), None)
        # Turns are counted once, for the first of the evals that share them.
        turns = verdict.turns + len(ask.paid) + (reading.turns.pop(ask, 0) if reading else 0)
        ask.paid.clear()
        count, runs = self._runs(check), ask.runs
        if len(runs) < count:
            return replace(verdict, over_budget=True, skip_reason=self.pool.budget.refusal, turns=turns)
        # A failed extra run leaves the sweep short of runs. It is no reason to send a cell to review.
        runs = (*runs[:count], *takewhile(lambda run: run.vote, runs[count:]))
        judged = Judged(
            judge=ask.judge.key,
            trace_hash=ask.trace_hash,
            plan_hash=ask.plan_hash,
            runs=runs,
            ensemble_runs=count,
            has_own_count=own_runs(check, self.scope.config) is not None,
            threshold=check.declared.threshold,
            parts=len(reading.parts) if reading else 0,
            contested=bool(reading and ask in reading.contested),
            self_preference=_self_preference(ask.judge.model.name, pending.graded.trace.model, check),
        )
        verdict = replace(verdict, judged=judged, turns=turns, over_budget=ask.over_budget)
        verdict = scored(verdict, count, self.settings.zones)
        return replace(verdict, error=reading.sized(verdict.error)) if reading and verdict.error else verdict


def _self_preference(judge: str, agent: str | None, check: Check) -> str | None:
    """Models tend to favour their own work."""
    if agent and _bare(judge) == _bare(agent):
        return "session"
    return "criterion" if _bare(judge) in map(_bare, check.declared.generated_by) else None


@cache
def _bare(model: str) -> str:
    return re.sub(r"-\d{4}-?\d\d-?\d\d$", "", model.rpartition("/")[2]).replace(".", "-")


def _settled(graded: Graded) -> Graded:
    """As a later, cached run would give it, so that such a run has nothing to write."""

    def settled(verdict: Verdict) -> Verdict:
        if not (verdict.turns and verdict.judged):
            return verdict
        runs = tuple(replace(run, cached=bool(run.vote or run.permanent)) for run in verdict.judged.runs)
        return replace(verdict, turns=0, judged=replace(verdict.judged, runs=runs))

    return replace(graded, verdicts=tuple(map(settled, graded.verdicts)))
