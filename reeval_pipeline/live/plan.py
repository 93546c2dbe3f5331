"""Which evals run, in which cells, and with which options."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from reeval_pipeline.config.live import AgentHarness, AnyHarness, Environment, JudgeOptions, Options, Profile, given
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError, suggest
from reeval_pipeline.live.cells import Planned, source_hash
from reeval_pipeline.live.declaring import Declared, load
from reeval_pipeline.records.live import Cell
from reeval_pipeline.text import shown, some


@dataclass(frozen=True)
class Choice:
    filters: Sequence[str] = ()
    """An eval runs if its id or its cell holds any of these."""
    tags: Sequence[str] = ()
    """It must have them all, and none of those that start with `!`."""
    profile: str | None = None
    runs: int | None = None


@dataclass(frozen=True)
class Job:
    """One eval in one cell."""

    declared: Declared
    file: str
    options: Options
    """Those of every level but the config's `judge`."""
    harness: AnyHarness
    environment: Environment
    planned: Planned


@dataclass(frozen=True)
class Plan:
    jobs: list[Job]
    skipped: dict[str, str]
    """The reason, by the eval's id."""

    @property
    def attempts(self) -> int:
        return sum(job.planned.runs for job in self.jobs)


def plan(config: Config, choice: Choice) -> Plan:
    live, profile = config.settings.live, _profile(config, choice)
    outer = (live.defaults or Options()).under(Options(judge=profile.judge)).under(profile.defaults)
    flags = Options(runs=choice.runs) if choice.runs else Options()
    found, seen, used = Plan([], {}), dict[str, int](), set[str]()
    for declared in _declared(config):
        file = Path(os.path.relpath(declared.file, config.base)).as_posix()
        id, options = " › ".join([file, *declared.names]), outer.under(declared.options).under(flags)
        place = f"{shown(declared.file)}:{declared.line}"
        if id in seen:
            raise UsageError(f'{place}: the name "{declared.names[-1]}" is taken on line {seen[id]}; rename one')
        seen[id] = declared.line
        if not all((tag.lstrip("!") in options.tags) != tag.startswith("!") for tag in (*profile.tags, *choice.tags)):
            continue
        jobs = _jobs(declared, file, id, options, place)
        hits = {word for word in choice.filters if word in id or Path(word).absolute() == declared.file}
        chosen = [job for job in jobs if hits or not choice.filters or _in_cell(choice, job)]
        used |= hits.union(*(_in_cell(choice, job) for job in jobs))
        if not (chosen or hits or not choice.filters):
            continue
        if options.skip:
            found.skipped[id] = "the eval sets skip" if options.skip is True else options.skip
        elif not jobs:
            raise UsageError(f'{place}: "{declared.names[-1]}" has no harness; give it one, or set live.defaults')
        else:
            found.jobs.extend(chosen)
    if (idle := [word for word in choice.filters if word not in used]) or not (found.jobs or found.skipped):
        asked = idle or [f"the tag {tag}" for tag in (*profile.tags, *choice.tags)]
        raise UsageError(f"no eval matches {some(asked)}; there are: {some(list(seen), 10)}")
    return found


def configured_judge(config: Config) -> JudgeOptions:
    """What the config's `judge` sets. Its defaults are those of trace evals, and do not carry over."""
    own, panel = given(config.settings.judge), config.settings.judge.panel
    if own.get("ensemble_runs") == len(panel):
        # A panel gets a run from each judge anyway, and that count is not meant for an eval's own model.
        del own["ensemble_runs"]
    return JudgeOptions().model_copy(update={name: own[name] for name in JudgeOptions.model_fields if name in own})


def _in_cell(choice: Choice, job: Job) -> set[str]:
    return {word for word in choice.filters if word in str(job.planned.cell)}


def _profile(config: Config, choice: Choice) -> Profile:
    live = config.settings.live
    name = choice.profile or os.environ.get("REEVAL_PIPELINE_PROFILE") or live.profile
    if name and name not in live.profiles:
        raise UsageError(f"there is no profile {name} under live.profiles; {suggest(name, live.profiles)}")
    return live.profiles[name] if name else Profile()


def _declared(config: Config) -> list[Declared]:
    if sys.flags.optimize:
        raise UsageError("Python is set to skip every assert, so evals would pass unchecked; unset PYTHONOPTIMIZE")
    patterns = config.settings.live.include
    files = sorted({file for pattern in patterns for file in config.base.glob(pattern) if file.is_file()})
    found, problems = [], []
    for file in (file for file in files if not file.name.startswith("._")):
        try:
            found += load(file)
        except UsageError as error:
            problems.append(str(error))
    if problems or not found:
        raise UsageError("\n".join(problems) or f"there is no live eval in {some([*patterns])} under {config.base}")
    return found


def _jobs(declared: Declared, file: str, id: str, options: Options, place: str) -> list[Job]:
    pairs = list(product(options.harness, options.environment or [Environment(name="-")]))
    cells = [Cell(_id(harness), environment.name) for harness, environment in pairs]
    if len(set(cells)) < len(cells):
        raise UsageError(f"{place}: two cells are both {max(cells, key=cells.count)}; give each harness its own id")
    harnesses, environments = [cell.harness for cell in cells], [cell.environment for cell in cells]
    baseline = options.baseline or "".join((environments if len(set(environments)) > 1 else harnesses)[:1])
    if cells and baseline not in (*harnesses, *environments):
        hint = suggest(baseline, {*harnesses, *environments})
        raise UsageError(f"{place}: the baseline {baseline} is none of its harnesses or environments; {hint}")
    bases = [
        Cell(each.harness, baseline) if baseline in environments else Cell(baseline, each.environment) for each in cells
    ]
    if cells and bases == cells and (options.baseline or options.min_lift is not None):
        raise UsageError(f"{place}: nothing differs from the baseline; add a second harness or environment")
    jobs = []
    for (harness, environment), cell, base in zip(pairs, cells, bases, strict=True):
        gate = None if options.baseline and cell == base else options.gate.pass_rate
        compared = () if cell == base else (base, options.min_lift)
        planned = Planned(id, cell, options.runs, gate, *compared)
        planned.line, planned.source = declared.line, source_hash(declared.file)
        jobs.append(Job(declared, file, options, harness, environment, planned))
    return jobs


def _id(harness: AnyHarness) -> str:
    return (harness.id or f"{harness.kind}:{harness.model}") if isinstance(harness, AgentHarness) else harness.id
