"""`eval`."""

import signal
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

from reeval_pipeline.cli.analysis import after_eval, check_models
from reeval_pipeline.cli.options import ConfigFlags, JudgeFlags, LiveFlags, OutputFlags
from reeval_pipeline.cli.output import emit, progress
from reeval_pipeline.cli.setup import configure
from reeval_pipeline.config.load import Config
from reeval_pipeline.live.cells import failures
from reeval_pipeline.live.plan import Choice, Plan, plan
from reeval_pipeline.live.runner import as_graded, run_plan
from reeval_pipeline.live.saved import Invocation
from reeval_pipeline.records.runs import Spend
from reeval_pipeline.reports.batch import Batch
from reeval_pipeline.reports.live import live_blocks, live_data, plan_blocks, plan_data
from reeval_pipeline.reports.run import closing
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import plural, shown


def evaluate(flags: LiveFlags, source: ConfigFlags, output: OutputFlags) -> int:
    judge = JudgeFlags(model=flags.model, max_turns=flags.max_turns, no_cache=flags.no_cache, offline=flags.offline)
    start, config = time.monotonic(), configure(source, judge=judge).with_flags({"live.concurrency": flags.concurrency})
    config = config.with_flags({"analysis.insights": False if flags.no_insights else None})
    # Standard output is the report's, whatever an eval prints.
    with redirect_stdout(sys.stderr):
        planned = plan(config, Choice(flags.filters or (), flags.tag or (), flags.profile, flags.runs))
    if flags.dry_run:
        emit(output, lambda: plan_blocks(planned), lambda: plan_data(planned))
        return 0
    with Store(config.home) as store:
        check_models(planned, config, store)
        invocation, spend = _run(planned, config, store)
        graded = as_graded(invocation, config, store)
        blocks, data = after_eval(invocation, planned, config, store, spend)
    batch = Batch(graded, config.settings, spend, config.notices, round((time.monotonic() - start) * 1000))
    reasons = failures(invocation.cells)
    emit(
        output,
        lambda: [*live_blocks(invocation, batch.warnings), *blocks, closing(batch, reasons, "every gate was met")],
        lambda: live_data(invocation, batch) | data,
        (batch, reasons),
    )
    return int(bool(reasons))


def _run(planned: Plan, config: Config, store: Store) -> tuple[Invocation, Spend]:
    kept: list[Path] = []
    # The agents are in sessions of their own, so a signal that ended only us would leave them running.
    usual = {
        sign: signal.signal(sign, lambda *_: signal.raise_signal(signal.SIGINT))
        for sign in (signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(sign) != signal.SIG_IGN
    }
    try:
        with redirect_stdout(sys.stderr), progress(planned.attempts) as advance:

            def watch(path: Path) -> None:
                kept.append(path)
                advance(path)

            return run_plan(planned, config, store, watch)
    except KeyboardInterrupt:
        where = f" in {shown(kept[0].parent)}" if kept else ""
        print(f"Stopped, with {plural(len(kept), 'finished attempt')} saved{where}.", file=sys.stderr)
        raise
    finally:
        for sign, handler in usual.items():
            signal.signal(sign, handler)
