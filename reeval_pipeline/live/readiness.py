"""Finding every program and key before any agent starts."""

import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from reeval_pipeline.config.live import Secret
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.judging.judge import Judge
from reeval_pipeline.live.asking import settings_for
from reeval_pipeline.live.attempt import Ready
from reeval_pipeline.live.harnesses import harness_for
from reeval_pipeline.live.judges import Judges, require_own_keys
from reeval_pipeline.live.plan import Job
from reeval_pipeline.live.shell import values
from reeval_pipeline.providers.keys import Variables, redactor_for
from reeval_pipeline.redaction import Redactor, through_colours

# Masking a shorter value would damage ordinary words.
_SHORTEST_SECRET = 6


class Masks(Redactor):
    """The config's redactor, after the evals' own secrets, whatever they are named."""

    def __init__(self, config: Config, names: Iterable[str]) -> None:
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

    variables, ready, chosen = Variables(config.base), list[Ready](), list[Judge]()
    for job in jobs:
        with noted():
            settings, own = settings_for(job.options.judge, config)
            chosen += (named := judges.judges(settings.model, own))
            judges.pool.prepare(named)
    for job in jobs:
        with noted():
            _require_tools(job.options.sandbox)
        with noted():
            _require_fixtures(job)
        with noted(f"{job.planned.cell}: "):
            ready.append(_ready(job, config, variables))
    with noted():
        require_own_keys(chosen, handed_out(ready))
    if problems:
        raise UsageError("\n".join(problems))
    return ready


def handed_out(jobs: Iterable[Ready]) -> set[str]:
    return {name for job in jobs for name in job.secrets}


def _ready(job: Job, config: Config, variables: Variables) -> Ready:
    is_sandboxed, env = job.options.sandbox == "bubblewrap", job.options.env | job.environment.env
    harness = harness_for(job.harness, config.base, is_sandboxed, bool(job.environment.skills))
    own = values(harness.env, variables)
    for name, each in harness.env.items():
        if isinstance(each, Secret) and name.endswith("_API_KEY") and (space := re.search(r"\s", own[name])):
            raise UsageError(f"{each.secret} has whitespace or a line break at character {space.start() + 1}")
    return Ready(job, harness, values(env, variables, for_agent=True) | own, values(env, variables))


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
