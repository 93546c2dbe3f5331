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
from reeval_pipeline.judging.ensemble import Ensemble
from reeval_pipeline.judging.judge import Judge
from reeval_pipeline.judging.parts import Reading
from reeval_pipeline.judging.pool import Ask, JudgePool
from reeval_pipeline.judging.replay import Replay
from reeval_pipeline.providers.size import size_line
from reeval_pipeline.records.rows import Graded, JudgeInput, JudgeInputs
from reeval_pipeline.records.runs import Run
from reeval_pipeline.records.verdicts import Judged, Verdict
from reeval_pipeline.stages.asking import is_held, is_read_in_parts, judges_for, own_runs
from reeval_pipeline.stages.checks import blank, checked
from reeval_pipeline.stages.runs import recording
from reeval_pipeline.stages.scope import Scope


@dataclass
class _Pending:
    """A trace's verdicts, of which some wait for the judge."""

    inputs: JudgeInputs
    graded: Graded
    ensembles: dict[int, tuple[Check, Ensemble]] = field(default_factory=dict)
    """By the verdict's position. Evals that ask the same thing share an ask."""
    held: set[Ask] = field(default_factory=set)
    """Not to be sent as they are."""
    readings: list[Reading] = field(default_factory=list)

    @property
    def distinct(self) -> list[Ask]:
        return list(dict.fromkeys(ask for _, ensemble in self.ensembles.values() for ask in ensemble.asks))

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
    with scope.shelf(Graded) as shelf, recording(scope.store) as counted:
        for pending in grading.with_long_states_read(pool.answer(grading.begin(each).job for each in inputs)):
            grading.finish(pending)
            if pending.graded.key in swept and grading.deepen(pending):
                shallow.append(pending)
            else:
                shelf.put(_settled(pending.graded))
                yield counted(pending.graded)
        for pending in pool.answer(each.job for each in shallow):
            grading.finish(pending)
            shelf.put(_settled(pending.graded))
            yield counted(pending.graded)


def cached_verdicts(inputs: Iterable[JudgeInputs], scope: Scope, pool: Replay) -> Iterator[Graded]:
    """Only the judged evals, as far as the cache answers them. No check is run, and no verdict stored."""
    grading = _Grading(scope, pool, with_checks=False)
    for pending in grading.with_long_states_read(pool.answer(grading.begin(each).job for each in inputs)):
        grading.finish(pending)
        yield pending.graded


class _Grading:
    def __init__(self, scope: Scope, pool: JudgePool, with_checks: bool = True) -> None:
        self.with_checks = with_checks
        self.scope, self.pool, self.settings = scope, pool, scope.settings.judge
        self.name = None if scope.settings.deterministic_only else self.settings.name
        self._judges: dict[int, list[Judge]] = {}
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
                            pending.ensembles[len(found)] = check, self._ensemble(check, asked, pending, shared)
                        elif self.with_checks:
                            verdict = checked(verdict, check, windows, scope.redact)
                        else:
                            continue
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
        for position, (check, ensemble) in pending.ensembles.items():
            found[position] = self._judged(found[position], check, ensemble, pending)
        pending.graded = replace(pending.graded, verdicts=tuple(found))

    def deepen(self, pending: _Pending) -> bool:
        """Keeps the asks that have an ensemble and fewer runs than the sweep wants. Says whether there are any."""
        depth, found = max(self.scope.settings.calibrate.sweep.ensemble_runs), pending.graded.verdicts
        pending.held = set()
        pending.ensembles = {
            position: asked
            for position, asked in pending.ensembles.items()
            if (judged := found[position].judged)
            and len(judged.runs) < judged.count(depth)
            and found[position].outcome != "error"
        }
        for _, ensemble in pending.ensembles.values():
            ensemble.want(depth)
        return bool(pending.ensembles)

    def _ensemble(
        self, check: Check, given: JudgeInput, pending: _Pending, shared: dict[tuple[Any, ...], Ask]
    ) -> Ensemble:
        if given.skip_reason or given.error:
            raise Skip(given.skip_reason) if given.skip_reason else EvalError(given.error)
        config = self.scope.config
        # `planned` keeps every check, so no id is used twice.
        judges = self._judges.get(id(check)) or self._judges.setdefault(id(check), judges_for(check, config, self.pool))
        keys = [(judge, given.trace_hash, given.plan_hash) for judge in judges]
        asks = [shared.setdefault(key, Ask(*key)) for key in keys]
        if is_held(check, asks[0], pending.inputs, config):
            pending.held.update(asks)
        return Ensemble.of(asks, own_runs(check, config, len(asks)) or self.settings.ensemble_runs)

    def _find_long_states(self, pending: _Pending) -> None:
        blobs, limit = self.scope.store.blobs, self.settings.max_state_chars
        by_state = defaultdict(list)
        for ask in pending.distinct:
            if is_read_in_parts(ask, pending.held):
                by_state[ask.judge, ask.trace_hash].append(ask)
            elif ask in pending.held:
                error = f"the input is over judge.max_state_chars ({limit:,}), and this judge cannot read it in parts"
                ask.have = {0: Run(error=f"{error}\n{size_line(blobs.get(ask.trace_hash, dict))}", permanent=True)}
        for (_, state), asks in by_state.items():
            own = self.scope.store.blobs_of(pending.graded.key)
            pending.readings.append(Reading.of(asks, own, pending.inputs.states[state].chars, limit))

    def _judged(self, verdict: Verdict, check: Check, ensemble: Ensemble, pending: _Pending) -> Verdict:
        asks, turns = ensemble.asks, verdict.turns
        readings = [(each, ask) for each in pending.readings for ask in asks if ask in each.asks]
        # Turns are counted once, for the first of the evals that share them.
        turns += sum([reading.turns.pop(ask, 0) for reading, ask in readings])
        for ask in asks:
            turns += len(ask.paid)
            ask.paid.clear()
        own, runs = own_runs(check, self.scope.config, len(asks)), ensemble.runs
        if len(runs) < (count := own or self.settings.ensemble_runs):
            return replace(verdict, over_budget=True, skip_reason=self.pool.budget.refusal, turns=turns)
        # A failed extra run leaves the sweep short of runs. It is no reason to send a cell to review.
        runs = (*runs[:count], *takewhile(lambda run: run.vote, runs[count:]))
        for run in runs:
            # A cached run may be older than a pattern of judge.redact.
            run.reasoning = run.reasoning and self.scope.redact(run.reasoning)
        judged = Judged(
            judge=ensemble.key,
            trace_hash=asks[0].trace_hash,
            plan_hash=asks[0].plan_hash,
            runs=runs,
            ensemble_runs=count,
            has_own_count=own is not None,
            panel=ensemble.panel,
            threshold=check.declared.threshold,
            negated=check.declared.negated,
            parts=max([len(reading.parts) for reading, _ in readings], default=0),
            contested=any(ask in reading.contested for reading, ask in readings),
            self_preference=_self_preference([ask.judge.model.name for ask in asks], pending.graded.trace.model, check),
        )
        verdict = replace(verdict, judged=judged, turns=turns, over_budget=any(ask.over_budget for ask in asks))
        verdict = scored(verdict, count, self.settings.zones)
        return replace(verdict, error=readings[0][0].sized(verdict.error)) if readings and verdict.error else verdict


def _self_preference(judges: Iterable[str], agent: str | None, check: Check) -> str | None:
    """Models tend to favour their own work."""
    names = set(map(_bare, judges))
    if agent and _bare(agent) in names:
        return "session"
    return "criterion" if names.intersection(map(_bare, check.declared.generated_by)) else None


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
