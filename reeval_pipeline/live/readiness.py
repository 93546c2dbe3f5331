"""Finding every program and key before any agent starts."""

import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from reeval_pipeline.config.live import AgentHarness, Secret
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.live.asking import settings_for
from reeval_pipeline.live.attempt import Ready
from reeval_pipeline.live.harnesses import harness_for
from reeval_pipeline.live.judges import Judges
from reeval_pipeline.live.plan import Job
from reeval_pipeline.live.shell import values
from reeval_pipeline.providers.hosted import Hosted
from reeval_pipeline.providers.keys import Variables, redactor_for
from reeval_pipeline.redaction import Redactor, through_colours

# Masking a shorter value would damage ordinary words.
_SHORTEST_SECRET = 6


class Masks(Redactor):
    """The config's redactor, after the evals' own secrets, whatever they are named."""

    def __init__(self, config: Config, jobs: Iterable[Ready]) -> None:
        names = {each.secret for ready in jobs for each in _secrets(ready.job, ready.harness.env.values())}
        known = {value for value in Variables(config.base).secrets(names) if len(value) >= _SHORTEST_SECRET}
        self._declared, self._usual = sorted(known, key=len, reverse=True), redactor_for(config)
        self.identity = self._usual.identity

    def __call__(self, text: str) -> str:
        return through_colours(self._masked, text)

    def _masked(self, text: str) -> str:
        for value in self._declared:
            text = text.replace(value, "[redacted:known-secret]")
        # Half a surrogate pair cannot be stored.
        return self._usual(text.encode(errors="replace").decode())


def readied(jobs: Sequence[Job], config: Config, judges: Judges) -> list[Ready]:
    """One error names all that is missing, so that it is fixed in one go."""
    problems: dict[str, None] = {}

    @contextmanager
    def noted(before: str = "") -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            problems[f"{before}{error}"] = None

    variables, ready, judge_keys = Variables(config.base), [], dict[str, str]()
    for job in jobs:
        with noted():
            judge_keys |= _judge_key(job, config, judges)
    for job in jobs:
        with noted():
            _require_tools(job.options.sandbox)
        with noted():
            _require_fixtures(job)
        with noted(f"{job.planned.cell}: "):
            ready.append(_ready(job, config, variables, judge_keys))
    if problems:
        raise UsageError("\n".join(problems))
    return ready


def _judge_key(job: Job, config: Config, judges: Judges) -> dict[str, str]:
    """Each judge's model, by the variable that holds its key."""
    settings, own = settings_for(job.options.judge, config)
    judges.pool.prepare(chosen := judges.judges(settings.model, own))
    names = [settings.model] if settings.model else config.settings.judge.panel
    hosted = [
        (str(name), each.model) for name, each in zip(names, chosen, strict=True) if isinstance(each.model, Hosted)
    ]
    return {key.variable: name for name, model in hosted if (key := model.route.endpoint.key(name, str))}


def _ready(job: Job, config: Config, variables: Variables, judge_keys: dict[str, str]) -> Ready:
    is_sandboxed, env = job.options.sandbox == "bubblewrap", job.options.env | job.environment.env
    harness = harness_for(job.harness, config.base, is_sandboxed, bool(job.environment.skills))
    for name in (each.secret for each in _secrets(job, harness.env.values()) if each.secret in judge_keys):
        how = 'key="AGENT_KEY"' if isinstance(job.harness, AgentHarness) else 'secret("AGENT_KEY")'
        raise UsageError(
            f'{name} is the key of the judge "{judge_keys[name]}", which no agent or command may see; '
            f"put the agent's key in another variable, and name it with {how}"
        )
    own = values(harness.env, variables)
    for name, each in harness.env.items():
        if isinstance(each, Secret) and name.endswith("_API_KEY") and (space := re.search(r"\s", own[name])):
            raise UsageError(f"{each.secret} has whitespace or a line break at character {space.start() + 1}")
    return Ready(job, harness, values(env, variables, for_agent=True) | own, values(env, variables))


def _secrets(job: Job, more: Iterable[str | Secret]) -> list[Secret]:
    declared = (*job.options.env.values(), *job.environment.env.values(), *more)
    return [each for each in declared if isinstance(each, Secret)]


def _require_fixtures(job: Job) -> None:
    environment = job.environment
    for path in (environment.workspace, *environment.files.values(), *environment.skills.values(), *job.options.mounts):
        if isinstance(path, Path) and not path.exists():
            raise UsageError(f"{job.planned.eval}: {path}: no such file or folder")


def _require_tools(sandbox: str) -> None:
    for program in ("git", "bwrap") if sandbox == "bubblewrap" else ("git",):
        if not shutil.which(program):
            raise UsageError(f"live evals need {'bubblewrap (bwrap)' if program == 'bwrap' else program} on PATH")
    if sandbox == "bubblewrap" and (refusal := why_no_sandbox()):
        raise UsageError(f"bubblewrap cannot make a sandbox here: {refusal}")


@cache
def why_no_sandbox() -> str:
    """Some containers and kernels allow no namespaces."""
    trial = ["bwrap", "--unshare-all", "--share-net", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    done = subprocess.run(trial, capture_output=True, text=True)
    return (done.stderr.strip() or f"it exited {done.returncode}") if done.returncode else ""
