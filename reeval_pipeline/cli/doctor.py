"""`doctor`: whether a run could start. It calls no model and loads none."""

from collections.abc import Callable
from importlib.util import find_spec

from reeval_pipeline.cli.options import ConfigFlags, JudgeFlags
from reeval_pipeline.cli.setup import configure
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.providers.gate import Gate
from reeval_pipeline.providers.local import Local
from reeval_pipeline.providers.routing import Router
from reeval_pipeline.stages.calibration import load_labels
from reeval_pipeline.stages.selection import Selector
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import plural, shown


def doctor(source: ConfigFlags, judge: JudgeFlags) -> int:
    """Prints a line for each check, and gives 1 if any failed. A config that cannot be read is a usage error."""
    config = configure(source, judge=judge)
    checks: dict[str, Callable[[Config], str]] = {
        "config": _file,
        "store": _store,
        "traces": _traces,
        "labels": _labels,
        "judge": _judge,
    }
    problems = 0
    for name, check in checks.items():
        try:
            print(f"ok    {name:<7}{check(config)}")
        except UsageError as error:
            print(f"FAIL  {name:<7}{error}")
            problems += 1
    print(f"{plural(problems, 'problem')} to fix." if problems else "Ready. No model was called.")
    return int(bool(problems))


def _file(config: Config) -> str:
    return shown(config.file) if config.file else "none found, so the defaults apply"


def _store(config: Config) -> str:
    return shown(Store(config.home).home)


def _traces(config: Config) -> str:
    return plural(len(Selector().find(config).paths), "trace")


def _labels(config: Config) -> str:
    if not (file := config.labels_file):
        return "none yet; `reeval-pipeline review` writes them"
    with Store(config.home) as store:
        load_labels(config, store)
    return shown(file)


def _judge(config: Config) -> str:
    if config.settings.deterministic_only:
        return "none is needed, since judged evals are left out"
    if not (names := config.settings.judge.models):
        raise UsageError("no judge model is named; set judge.model, or pass --model or --deterministic-only")
    return "; ".join(f"{name}, {_access(name, config)}" for name in names)


def _access(name: str, config: Config) -> str:
    model = Router.of(config).model(name, config.settings.judge, Gate(1))
    if not isinstance(model, Local):
        model.prepare()
        model.close()
    elif not (find_spec("torch") and find_spec("transformers")):
        raise UsageError('local models need the local extra: run pip install ".[local]" in the clone')
    return model.access
