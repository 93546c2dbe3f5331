"""What a run would cost, with no key and no call."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache

from msgspec import Struct

from reeval_pipeline.errors import EvalError
from reeval_pipeline.judging import prompt
from reeval_pipeline.judging.ensemble import Ensemble
from reeval_pipeline.judging.parts import Reading
from reeval_pipeline.judging.pool import Ask, JudgePool
from reeval_pipeline.judging.replay import Replay
from reeval_pipeline.providers.size import CHARS_PER_TOKEN
from reeval_pipeline.records.evals import Question
from reeval_pipeline.records.rows import JudgeInputs
from reeval_pipeline.stages.asking import is_held, is_read_in_parts, judges_for, own_runs
from reeval_pipeline.stages.scope import Scope

_EVIDENCE_CHARS_PER_PART = 1000


class Estimate(Struct, rename="camel"):
    max_turns: int
    traces: int = 0
    unreadable_traces: int = 0
    evals: int = 0
    invalid_evals: int = 0
    mistakes: list[str] = []
    """What is wrong with the invalid evals."""
    judged_evals: int = 0
    implicit_evals: int = 0
    cache_hits: int = 0
    """Judged evals that need no call."""
    turns: int = 0
    requests: int = 0
    estimated_tokens: int = 0
    uncached_traces: list[str] = []
    """The paths of those that need a call."""


def estimate(inputs: Iterable[JudgeInputs], scope: Scope, swept: Collection[str] = ()) -> Estimate:
    """Without a judge model, every judged eval counts as a miss."""
    config = scope.config
    if not scope.settings.judge.models:
        config = config.with_flags({"judge.model": "fake/0.5", "judge.cache": False})
    with Replay(config, scope.store) as pool:
        counter = _Counter(Scope(config, scope.store, scope.keys), pool)
        for asked in pool.answer(counter.jobs(inputs, swept)):
            counter.count(*asked)
    return counter.total


class _Counter:
    def __init__(self, scope: Scope, pool: JudgePool) -> None:
        self.scope, self.pool, self.settings = scope, pool, scope.settings.judge
        self.total = Estimate(self.settings.max_turns)
        self.question = cache(lambda blob: scope.store.blobs.get(blob, Question))

    def jobs(
        self, rows: Iterable[JudgeInputs], swept: Collection[str]
    ) -> Iterator[tuple[tuple[JudgeInputs, list[Ensemble], set[Ask]], list[Ask]]]:
        scope, total = self.scope, self.total
        for inputs in rows:
            checks = [scope.checks(blob) for blob in inputs.attempt.plans]
            total.traces += 1
            total.unreadable_traces += bool(inputs.attempt.trace.error)
            total.evals += sum(map(len, checks))
            errors = [scope.redact(check.declared.error) for plan in checks for check in plan if check.declared.error]
            total.invalid_evals += len(errors)
            total.mistakes += [error for error in dict.fromkeys(errors) if error not in total.mistakes]
            ensembles, depth = [], max(scope.settings.calibrate.sweep.ensemble_runs) if inputs.key in swept else 0
            held: set[Ask] = set()
            for given in [] if scope.settings.deterministic_only else inputs.inputs:
                check = checks[given.plan][given.eval]
                if given.trace_hash:
                    with suppress(EvalError):
                        judges = judges_for(check, scope.config, self.pool)
                        runs = own_runs(check, scope.config, len(judges)) or max(self.settings.ensemble_runs, depth)
                        asks = [Ask(judge, given.trace_hash, given.plan_hash) for judge in judges]
                        ensembles.append(Ensemble.of(asks, runs))
                        if is_held(check, asks[0], inputs, scope.config):
                            held.update(asks)
                        total.implicit_evals += check.declared.implicit
            yield (inputs, ensembles, held), [ask for each in ensembles for ask in each.asks]

    def count(self, inputs: JudgeInputs, ensembles: list[Ensemble], held: set[Ask]) -> None:
        by_state, turns = defaultdict(list), self.total.turns
        for ask in (ask for each in ensembles for ask in each.asks):
            if (in_parts := is_read_in_parts(ask, held)) or ask not in held:
                by_state[ask.judge, ask.trace_hash, in_parts].append(ask)
        for (_, state, in_parts), group in by_state.items():
            chars = inputs.states[state].chars
            if in_parts:
                self._count_parts(Reading.of(group, self.scope.store.blobs, chars, self.settings.max_state_chars))
            else:
                self._count_calls(group, chars)
        if self.total.turns > turns:
            self.total.uncached_traces.append(inputs.attempt.trace.path)
        self.total.judged_evals += len(ensembles)
        self.total.cache_hits += sum(not any(ask.missing for ask in each.asks) for each in ensembles)

    def _count_parts(self, reading: Reading) -> None:
        while list(self.pool.answer([(reading, reading.split())])) and reading.shrink():
            pass
        for part in reading.parts:
            self._count_calls(part, reading.part_chars)
        list(self.pool.answer([(reading, reading.conclude())]))
        for ask in reading.asks:
            self._count_calls([ask], len(reading.parts) * _EVIDENCE_CHARS_PER_PART)

    def _count_calls(self, asks: list[Ask], state_chars: int) -> None:
        size = self.settings.questions_per_call
        for index in {index for ask in asks for index in ask.missing}:
            questions = [self.question(ask.plan_hash) for ask in asks if index in ask.missing]
            self.total.turns += len(questions)
            for start in range(0, len(questions), size):
                request = prompt.chat("", questions[start : start + size], self.settings.instructions, 0)
                self.total.requests += 1
                chars = state_chars + request.chars + len(str(request.schema))
                self.total.estimated_tokens += chars // CHARS_PER_TOKEN
