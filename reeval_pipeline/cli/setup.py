"""From flags to a config and a selector."""

import sys

from reeval_pipeline.cli.options import ConfigFlags, JudgeFlags, LabelFlags, TraceFlags
from reeval_pipeline.config.load import Config, find_config, load_config
from reeval_pipeline.config.models import chosen_model
from reeval_pipeline.errors import UsageError
from reeval_pipeline.stages.attempts import config_plans
from reeval_pipeline.stages.selection import Selector


def configure(
    source: ConfigFlags,
    traces: TraceFlags | None = None,
    judge: JudgeFlags | None = None,
    labels: LabelFlags | None = None,
) -> Config:
    if source.config and source.no_config:
        raise UsageError("pass --config or --no-config, but not both")
    config = load_config(None if source.no_config else source.config or find_config())
    config_plans(config)
    flags: dict[str, object] = {"project": traces and traces.project}
    if judge:
        flags |= {
            "judge.model": chosen_model(config.settings.judge.model, judge.provider, judge.model, local=judge.local),
            "judge.ensemble_runs": judge.runs,
            "judge.max_turns": judge.max_turns,
            "judge.max_concurrent": judge.max_concurrent,
            "judge.cache": False if judge.no_cache else None,
            "deterministic_only": judge.deterministic_only or None,
            "offline": judge.offline or None,
            "fail_on_review": judge.fail_on_review,
        }
        if (temperature := config.settings.judge.temperature) > 0:
            warn(f"judge.temperature is {temperature:g}; above 0 it adds noise to the verdicts")
    if labels:
        flags |= {f"calibrate.{name}": value for name, value in vars(labels).items()}
    return config.with_flags(flags)


def selector(traces: TraceFlags) -> Selector:
    return Selector(traces.traces or (), traces.all_projects, traces.newer_than, traces.limit)


def warn(message: str) -> None:
    print(f"reeval-pipeline: warning: {message}", file=sys.stderr)
