"""Getting runs for a stream of evals: from the cache where it has them, else from concurrent calls."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count, islice, takewhile
from math import ceil
from typing import Any, Self, TypeVar

from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import TraceError, UsageError
from reeval_pipeline.judging.budget import Budget
from reeval_pipeline.judging.judge import Judge
from reeval_pipeline.providers.base import Model, Receipt
from reeval_pipeline.providers.gate import Gate
from reeval_pipeline.providers.keys import redactor_for
from reeval_pipeline.providers.routing import Router
from reeval_pipeline.records.evals import Question
from reeval_pipeline.records.runs import Run, Spend
from reeval_pipeline.store.cache import Slot, VerdictCache
from reeval_pipeline.store.store import Store

Item = TypeVar("Item")

_TRACES_PER_LOOKUP = 1000
NO_MODEL = (
    "no judge model is named, and there are evals to judge. Pass --model PROVIDER/MODEL or --local, or set "
    "judge.model in reeval-pipeline.yaml. --deterministic-only runs the other checks, and --model fake tries the set-up"
)


@dataclass(eq=False, slots=True)
class Ask:
    """One question about one state, and the runs that it has so far."""

    judge: Judge
    trace_hash: str
    plan_hash: str
    wanted: int = 0
    have: dict[int, Run] = field(default_factory=dict)
    paid: set[int] = field(default_factory=set)
    over_budget: bool = False
    panel: Sequence["Ask"] = field(default=(), repr=False)
    """This and the other judges' asks in one ensemble. The budget admits all of them or none."""

    @property
    def missing(self) -> list[int]:
        if any(run.permanent for run in self.have.values()):
            return []
        return [
            index for index in range(1 if self.judge.model.deterministic else self.wanted) if index not in self.have
        ]

    @property
    def runs(self) -> tuple[Run, ...]:
        """In order, up to the first that is missing. That may be more than were wanted."""
        have = self.have
        # A deterministic answer, or a permanent refusal, is what every other run would be.
        same = have.get(0) if self.judge.model.deterministic else next((r for r in have.values() if r.permanent), None)
        if same:
            have = dict.fromkeys(range(self.wanted), same) | have
        return tuple([have[index] for index in takewhile(have.__contains__, count())])


class _Lane:
    """The threads and limits of one provider, which all of its models share."""

    def __init__(self, max_concurrent: int) -> None:
        self.gate = Gate(max_concurrent)
        # A state's first call runs in that state's thread, and its other calls in the second pool.
        self.states = ThreadPoolExecutor(max_concurrent, "state")
        self.calls = ThreadPoolExecutor(max_concurrent, "call")
        # Held through a call's retries, so that a provider that asks for a pause gets one.
        self.in_flight = threading.Semaphore(max_concurrent)
        # Each admitted state holds a claim, which is an open file, so only a few wait beyond those in flight.
        self.admitted = threading.Semaphore(max_concurrent + 8)


class JudgePool:
    """One invocation's judges, budget and calls."""

    def __init__(self, config: Config, store: Store, budget: Budget) -> None:
        self.budget, settings = budget, config.settings.judge
        self._settings, self._router, self._store = settings, Router.of(config), store
        self._redact = redactor_for(config)
        self._judges: dict[str, Judge] = {}
        self._caches: dict[Judge, VerdictCache] = {}
        self._prepared: set[Judge] = set()
        self._question = lru_cache(1024)(lambda blob: store.blobs.get(blob, Question))
        self.spend = Spend()
        self._counting = threading.Lock()
        self._providers: dict[tuple[str, int], _Lane] = {}
        self._lanes: dict[Judge, _Lane] = {}

    def judges(self, own: Mapping[str, Any] | None = None) -> list[Judge]:
        """The configured model, or each of the panel's."""
        if not self._settings.models:
            raise UsageError(NO_MODEL)
        return [self.judge(name, own) for name in self._settings.models]

    def judge(self, name: str, own: Mapping[str, Any] | None = None) -> Judge:
        """`own` is a live eval's settings of the provider, which take the place of the config's."""
        if (key := f"{name} {sorted(own.items())}" if own else name) not in self._judges:
            settings = self._settings.model_copy(update=own)
            lane = self._lane(name.partition("/")[0], settings.max_concurrent)
            judge = self._judges[key] = self._new_judge(self._router.model(name, settings, lane.gate))
            self._lanes[judge] = lane
            if self._settings.cache:
                self._caches[judge] = self._store.cache(judge.key)
        return self._judges[key]

    def uncached(self, model: Model, max_concurrent: int | None) -> Judge:
        """For a model that is the user's own code, whose answers no key describes."""
        judge = self._new_judge(model)
        self._lanes[judge] = self._lane(model.provider, max_concurrent or self._settings.max_concurrent)
        return judge

    def start(self, asks: Sequence[Ask]) -> list[Future[None]]:
        """`answer` for one ensemble, without the wait, so that threads can take turns at the pool."""
        for ask in asks:
            if cache := self._caches.get(ask.judge):
                cache.leave_to_journal()
                _fill([ask], cache.look_again(ask.trace_hash))
        return self._start_all(asks)

    def prepare(self, judges: Iterable[Judge]) -> None:
        """Makes judges ready to call. One error names all that is missing, so that it is fixed in one go."""
        problems = []
        for judge in dict.fromkeys(judges):
            try:
                if judge not in self._prepared:
                    judge.model.prepare()
                    self._prepared.add(judge)
            except UsageError as error:
                problems.append(str(error))
        if problems:
            raise UsageError("\n".join(problems))

    def answer(self, jobs: Iterable[tuple[Item, Sequence[Ask]]]) -> Iterator[Item]:
        """Yields each item, in order, once its asks are filled in. Later items are read while calls are out."""
        waiting: deque[tuple[Item, list[Future[None]]]] = deque()

        def finished(block: bool) -> Iterator[Item]:
            while waiting and (block or all(call.done() for call in waiting[0][1])):
                item, calls = waiting.popleft()
                for call in calls:
                    call.result()
                yield item

        for item, asks in self._with_cached_runs(iter(jobs)):
            waiting.append((item, self._start_all(asks)))
            yield from finished(block=False)
        yield from finished(block=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for judge in self._prepared:
            judge.model.stop()
        for lane in self._providers.values():
            lane.states.shutdown()
            lane.calls.shutdown()
        for judge in self._prepared:
            judge.model.close()

    def _new_judge(self, model: Model) -> Judge:
        return Judge(model, self._settings, self._redact)

    def _lane(self, provider: str, max_concurrent: int) -> _Lane:
        return self._providers.setdefault((provider, max_concurrent), _Lane(max_concurrent))

    def _with_cached_runs(self, jobs: Iterator[tuple[Item, Sequence[Ask]]]) -> Iterator[tuple[Item, Sequence[Ask]]]:
        """A look-up costs a connection, so it is made for many traces at once, and not at all for a new state."""
        size = _TRACES_PER_LOOKUP
        for job in jobs:
            batch = [job]
            if any(ask.judge in self._caches and self._caches[ask.judge].knows(ask.trace_hash) for ask in job[1]):
                batch += islice(jobs, size - 1)
                # Each one scans the table, so their number must grow more slowly than the traces'.
                size += size // 4
                for judge, cache in self._caches.items():
                    asks = [ask for _, asks in batch for ask in asks if ask.judge is judge]
                    _fill(asks, cache.fetch(ask.trace_hash for ask in asks))
            yield from batch

    def _start_all(self, asks: Sequence[Ask]) -> list[Future[None]]:
        by_state: dict[tuple[Judge, str], list[Ask]] = defaultdict(list)
        for ask in asks:
            if ask.missing:
                by_state[ask.judge, ask.trace_hash].append(ask)
        judges, unfunded = [judge for judge, _ in by_state], set(asks)
        return [call for group in by_state.values() if (call := self._start(group, judges, unfunded))]

    def _start(self, asks: list[Ask], needed: Sequence[Judge], unfunded: set[Ask]) -> Future[None] | None:
        """Claims the state, looks again, and reserves turns. Claims that are held never wait, so none can deadlock."""
        judge, trace_hash = asks[0].judge, asks[0].trace_hash
        with ExitStack() as held:
            held.enter_context(self._lanes[judge].admitted)
            if cache := self._caches.get(judge):
                held.enter_context(cache.claim(trace_hash))
                _fill(asks, cache.look_again(trace_hash))
            for ask in asks:
                self._fund(unfunded.intersection(ask.panel or [ask]), unfunded)
            if not (funded := [ask for ask in asks if ask.missing and not ask.over_budget]):
                return None
            self.prepare(needed)
            return self._lanes[judge].states.submit(self._judge_state, funded, held.pop_all().close)

    def _fund(self, together: set[Ask], unfunded: set[Ask]) -> None:
        unfunded -= together
        is_refused = not self.budget.reserve(sum(len(ask.missing) for ask in together))
        for ask in together:
            ask.over_budget = is_refused

    def _judge_state(self, asks: list[Ask], release: Callable[[], None]) -> None:
        try:
            state = self._store.blobs.read(asks[0].trace_hash)
            questions = {ask: self._question(ask.plan_hash) for ask in asks}
            judge, packs = asks[0].judge, list(self._packs(asks))
            slots = max(len(pack) for _, pack in packs)
            # Requests that start together would each pay to write the provider's cache.
            if judge.model.caches_prefixes or len(packs) == 1:
                self._call(state, questions, slots, *packs.pop(0))
            for call in [self._lanes[judge].calls.submit(self._call, state, questions, slots, *pack) for pack in packs]:
                call.result()
        except TraceError as error:
            for ask in asks:
                ask.have |= dict.fromkeys(ask.missing, Run(error=str(error)))
        finally:
            release()

    def _packs(self, asks: list[Ask]) -> Iterator[tuple[int, list[Ask]]]:
        """As even in size as they can be, since they all answer to the schema of the largest."""
        by_index: dict[int, list[Ask]] = defaultdict(list)
        for ask in asks:
            for index in ask.missing:
                by_index[index].append(ask)
        for index, needing in sorted(by_index.items()):
            size = ceil(len(needing) / ceil(len(needing) / self._settings.questions_per_call))
            yield from ((index, needing[start : start + size]) for start in range(0, len(needing), size))

    def _call(self, state: bytes, questions: dict[Ask, Question], slots: int, index: int, pack: list[Ask]) -> None:
        if not (asks := [ask for ask in pack if not (0 in ask.have and ask.have[0].permanent)]):
            return
        judge, receipt = asks[0].judge, Receipt()
        # A call is in flight until it is stored, so that a crash or a full disk loses no more than those.
        with self._lanes[judge].in_flight:
            if cache := self._caches.get(judge):
                cache.require_room()
            runs = dict(zip(asks, judge.ask(state, [questions[ask] for ask in asks], receipt, slots), strict=True))
            if cache:
                kept = [(ask, run) for ask, run in runs.items() if not run.error or run.permanent]
                cache.add([(Slot(ask.trace_hash, ask.plan_hash, index), ask.wanted, run) for ask, run in kept])
        with self._counting:
            self.spend.add(len(runs) if receipt.requests else 0, receipt.requests, receipt.usage, receipt.cost_usd)
            for ask, run in runs.items():
                ask.have[index] = run
                if receipt.requests:
                    ask.paid.add(index)


def _fill(asks: Sequence[Ask], cached: Iterable[tuple[Slot, Run]]) -> None:
    by_question = defaultdict(list)
    for ask in asks:
        by_question[ask.trace_hash, ask.plan_hash].append(ask)
    for (trace_hash, plan_hash, index), run in cached:
        run.cached = True
        for ask in by_question.get((trace_hash, plan_hash), ()):
            ask.have.setdefault(index, run)
