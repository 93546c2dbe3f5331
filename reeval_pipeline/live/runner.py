"""Running a plan's attempts side by side, and saving each as it ends."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from reeval_pipeline.config.load import Config
from reeval_pipeline.graders.registry import Check
from reeval_pipeline.judging.budget import Budget
from reeval_pipeline.judging.consensus import scored
from reeval_pipeline.judging.pool import JudgePool
from reeval_pipeline.live import saved
from reeval_pipeline.live.attempt import Shared
from reeval_pipeline.live.judges import Judges
from reeval_pipeline.live.plan import Plan
from reeval_pipeline.live.readiness import Masks, handed_out, readied
from reeval_pipeline.live.saved import Invocation, load_invocation
from reeval_pipeline.live.trial import Trial
from reeval_pipeline.records.live import JudgeCall
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.records.runs import Spend
from reeval_pipeline.records.verdicts import Verdict
from reeval_pipeline.stages.checks import blank, checked
from reeval_pipeline.stages.saved import artifact_of, judged, recorded
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.stages.traces import traces
from reeval_pipeline.store.store import Store


def run_plan(plan: Plan, config: Config, store: Store, watch: Callable[[Path], None]) -> tuple[Invocation, Spend]:
    """`watch` gets each attempt's file, from any thread. If this is interrupted, those stay and the rest are ended."""
    judge = config.settings.judge
    with JudgePool(config, store, Budget(judge.max_turns)) as pool, closing(Judges(pool, judge.panel)) as judges:
        jobs = readied(plan.jobs, config, judges)
        secrets = handed_out(jobs)
        shared = Shared(config, store, judges, Masks(config, secrets), secrets)
        folder = saved.begin(store.home, [job.planned for job in plan.jobs], plan.skipped)
        trials = [Trial(each, run + 1, shared, folder) for each in jobs for run in range(each.job.planned.runs)]

        def attempt(trial: Trial) -> None:
            if trace := trial.run():
                watch(saved.save(trace, trial.path))

        with ThreadPoolExecutor(config.settings.live.concurrency, "attempt") as threads:
            try:
                for done in as_completed([threads.submit(attempt, trial) for trial in trials]):
                    done.result()
            finally:
                # From the last, so that no thread that is freed takes up another.
                for trial in reversed(trials):
                    trial.cancel()
    return load_invocation(store.home, folder.name), pool.spend


def as_graded(invocation: Invocation, config: Config, store: Store) -> list[Graded]:
    """The verdicts as the attempts found them. No judge is asked, so a call that failed stays failed."""
    sources = [store.source(each.path) for each in invocation.attempts]
    scope, found = Scope(config, store, [source.key for source in sources]), []
    for stored, (_, _, live) in zip(traces(sources, scope), invocation.attempts, strict=True):
        artifact, window = artifact_of(live, config), scope.window(stored)
        verdicts = [_answered(call, Check(judged(call, config), artifact), config) for call in live.calls]
        for check in (scope.graders.build(recorded(each), artifact) for each in live.expectations):
            verdicts.append(checked(blank(check), check, lambda _: window, scope.redact))  # noqa: B023
        found.append(Graded(stored.key, stored, tuple(verdicts), judge=config.settings.judge.name))
    return found


def _answered(call: JudgeCall, check: Check, config: Config) -> Verdict:
    if not call.judged:
        return replace(blank(check), outcome="error", error=call.error)
    verdict = replace(blank(check), judged=replace(call.judged, negated=check.declared.negated), turns=call.turns)
    return scored(verdict, call.ensemble_runs, config.settings.judge.zones)
