"""The sides of a comparison, from the store alone, and its gates."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from reeval_pipeline.calibration.comparison import Comparison, Side
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import TraceError, UsageError, suggest
from reeval_pipeline.judging.replay import Replay
from reeval_pipeline.records.rows import JudgeInputs, StoredTrace
from reeval_pipeline.stages.judge_inputs import judge_inputs
from reeval_pipeline.stages.runs import numbered_runs, outcomes_in, outcomes_of
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.stages.verdicts import cached_verdicts
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import plural

CURRENT = "current"
_SETTINGS = {
    "prompt": "judge.prompt_version",
    "model": "judge.model",
    "panel": "judge.panel",
    "runs": "judge.ensemble_runs",
    "temperature": "judge.temperature",
}


@dataclass(frozen=True)
class Gates:
    max_flips: int | None = None
    max_broken: int | None = None
    require_better: bool = False

    @property
    def need_labels(self) -> bool:
        return self.max_broken is not None or self.require_better

    def failures(self, found: Comparison) -> list[str]:
        """Why the exit code is 1. A gate is never met by leaving verdicts out."""
        flips, test = len(found.flips), found.test
        broken = sum(cell.gain < 0 for cell in found.flips)
        lost = sum(cell.before not in (None, "error") for cell in found.unpaired)
        causes = [
            (not found.paired, "no verdict is stored on both sides"),
            (lost and self != Gates(), f"the second side lacks {plural(lost, 'verdict')} that the first has"),
            (self.need_labels and not (test and test.labels + test.picked), "no labelled verdict is on both sides"),
            (self.max_flips is not None and flips > self.max_flips, f"{plural(flips, 'verdict')} flipped"),
            (self.max_broken is not None and broken > self.max_broken, f"{plural(broken, 'right verdict')} broke"),
            (self.require_better and not (test and test.finding == "better"), "no improvement was shown"),
        ]
        return [message for present, message in causes if present]


def side(name: str, config: Config, store: Store) -> Side:
    """`current`, `run=N`, or settings of the judge such as `model=openai/gpt-5.5,prompt=2`."""
    if name.startswith("run="):
        return _run_side(name.removeprefix("run="), store)
    given = {} if name == CURRENT else dict(_pairs(name))
    flags: dict[str, object] = {_SETTINGS[key]: value for key, value in given.items()}
    if "panel" in given:
        if "model" in given:
            raise UsageError(f'"{name}" has both a model and a panel; keep one')
        panel = [model.strip() for model in given["panel"].split("+")]
        flags = {"judge.ensemble_runs": len(panel)} | flags | {"judge.panel": panel}
    return _judge_side(
        config.with_flags(flags | {"judge.cache": True, "deterministic_only": False}), store, "prompt" in given
    )


def _pairs(name: str) -> Iterator[tuple[str, str]]:
    for pair in re.split(r",\s*(?=\w+=)", name):
        key, _, value = pair.partition("=")
        if not value:
            raise UsageError(f'"{name}" is no side; write {CURRENT}, run=N, prompt=VERSION or model=PROVIDER/MODEL')
        if key not in _SETTINGS:
            raise UsageError(f'"{name}": unknown key {key}; {suggest(key, _SETTINGS)}')
        yield key, value


def _run_side(wanted: str, store: Store) -> Side:
    runs = numbered_runs(store).items()
    by_name = {str(name): (number, run) for number, run in runs for name in (number, number - len(runs) - 1)}
    if wanted not in by_name:
        raise UsageError(f"there is no run {wanted}: the store has {len(runs):,}, counted from 1 or back from -1")
    number, run = by_name[wanted]
    try:
        outcomes = outcomes_in(run, store)
    except TraceError:
        raise UsageError(f"the outcomes of run {number} are missing from the store, or damaged") from None
    kept = {trace.key for trace in store.shelf(StoredTrace, list(outcomes))}
    name = f"run {number}, ended {run.ended_at}" + (f", judged by {run.judge}" if run.judge else "")
    return Side(name, {key: outcomes[key] for key in kept}, has_checks=True)


def _judge_side(config: Config, store: Store, past: bool) -> Side:
    attempts = [inputs.attempt for inputs in store.shelf(JudgeInputs)]
    scope = Scope(config, store, [attempt.key for attempt in attempts])
    with Replay(config, store, past) as pool:
        outcomes = {each.key: outcomes_of(each) for each in cached_verdicts(judge_inputs(attempts, scope), scope, pool)}
        versions = ", ".join(dict.fromkeys(judge.key.prompt_version for judge in pool.in_use()))
    settings = config.settings.judge
    runs = f"{plural(settings.ensemble_runs, 'run')} at temperature {settings.temperature:g}"
    models = settings.name or "the evals' own models"
    return Side(f"{models}, prompt {versions}, {runs}", outcomes, has_checks=False)
