"""The per-trace stages joined into one stream, so that reading overlaps model calls and memory stays flat."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from reeval_pipeline.config.load import Config
from reeval_pipeline.judging.budget import Budget
from reeval_pipeline.judging.pool import JudgePool
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.records.runs import Spend
from reeval_pipeline.stages.ahead import ahead
from reeval_pipeline.stages.attempts import attempts
from reeval_pipeline.stages.estimate import Estimate, estimate
from reeval_pipeline.stages.judge_inputs import judge_inputs
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.stages.selection import Selection
from reeval_pipeline.stages.traces import traces
from reeval_pipeline.stages.verdicts import verdicts
from reeval_pipeline.store.store import Store

if TYPE_CHECKING:
    from reeval_pipeline.calibration.labels import Labels

_WORTH_A_PROCESS = 50
# Folding as we go overlaps with reading, and leaves little to wait for at the end.
_TRACES_PER_FOLD = 600


def grade(
    selection: Selection,
    config: Config,
    store: Store,
    watching: AbstractContextManager[Callable[[Graded], None]],
    swept: Collection[str] = (),
) -> tuple[list[Graded], Spend]:
    """Each trace's verdicts, in the selection's order, and what they cost."""
    scope, judge = Scope(config, store, selection.keys), config.settings.judge
    inputs = judge_inputs(attempts(traces(selection.sources, scope), scope), scope)
    done = {}
    reading = ahead(inputs) if len(selection.sources) >= _WORTH_A_PROCESS else nullcontext(inputs)
    # The fork comes first, since a progress bar and the pool start threads.
    with reading as ready, watching as watch, JudgePool(config, store, Budget(judge.max_turns)) as pool:
        for graded in verdicts(ready, scope, pool, swept):
            done[graded.key] = graded
            watch(graded)
            if not len(done) % _TRACES_PER_FOLD:
                store.database.catch_up()
    return [done[key] for key in scope.keys], pool.spend


def dry_run(selection: Selection, config: Config, store: Store, swept: Collection[str] = ()) -> Estimate:
    scope = Scope(config, store, selection.keys)
    return estimate(judge_inputs(attempts(traces(selection.sources, scope), scope), scope), scope, swept)


def check_labels(labels: "Labels", selection: Selection, config: Config, store: Store) -> None:
    """Refuses a label that names no planned eval, before any call is made."""
    sources = [source for source in selection.sources if source.key in labels.by_trace]
    scope = Scope(config, store, [source.key for source in sources])
    for attempt in attempts(traces(sources, scope), scope):
        if not (attempt.trace.error or attempt.trace.empty):
            labels.require_evals(attempt.key, [scope.plan(blob) for blob in attempt.plans])
