"""From flags to a config and a selector."""

import re
import sys
from dataclasses import replace

from reeval_pipeline.cli.options import ConfigFlags, JudgeFlags, LabelFlags, TraceFlags
from reeval_pipeline.config.load import Config, find_config, load_config
from reeval_pipeline.config.models import chosen_model
from reeval_pipeline.config.settings import Settings
from reeval_pipeline.errors import UsageError
from reeval_pipeline.graders.registry import Graders
from reeval_pipeline.stages.planning import config_plans
from reeval_pipeline.stages.selection import Selector

GRANT = "frontmatter-commands"


def configure(
    source: ConfigFlags,
    traces: TraceFlags | None = None,
    judge: JudgeFlags | None = None,
    labels: LabelFlags | None = None,
) -> Config:
    # Given both, the later flag wins.
    last = next((word for word in reversed(sys.argv) if re.match(r"-c|--(no-)?config", word)), "")
    is_off = source.no_config and (not source.config or last == "--no-config")
    config = load_config(None if is_off else source.config or find_config())
    flags: dict[str, object] = {"project": traces and traces.project}
    if judge:
        flags |= _judging(judge, config.settings)
    if labels:
        flags |= {f"calibrate.{name}": value for name, value in vars(labels).items()}
    config = config.with_flags(flags)
    graders = Graders(config)
    config_plans(config, graders)
    return replace(config, notices=(*config.notices, *graders.warnings))


def _judging(flags: JudgeFlags, settings: Settings) -> dict[str, object]:
    if (temperature := settings.judge.temperature) > 0:
        warn(f"judge.temperature is {temperature:g}; above 0 it adds noise to the verdicts")
    provider, configured = flags.provider, settings.judge.model
    if flags.model and "/" not in flags.model and flags.model != "fake" and not flags.local:
        provider = provider or settings.provider
    is_chosen = flags.model or flags.local or (provider and not flags.deterministic_only)
    if unknown := set(flags.allow_execution or ()) - {GRANT}:
        raise UsageError(f"--allow-execution: unknown grant {unknown.pop()}; the only one is {GRANT}")
    return {
        "judge.model": chosen_model(configured, provider, flags.model, local=flags.local) if is_chosen else None,
        "judge.ensemble_runs": flags.runs,
        "judge.max_turns": flags.max_turns,
        "judge.max_concurrent": flags.max_concurrent,
        "judge.cache": False if flags.no_cache else None,
        "deterministic_only": flags.deterministic_only or None,
        "offline": flags.offline or None,
        "fail_on_review": flags.fail_on_review,
        "execution.allow": () if flags.no_execution else (GRANT,) if flags.commands else None,
        "plugins": (*settings.plugins, *flags.require) if flags.require else None,
        "report_unused_artifacts": flags.report_unused_artifacts or None,
    }


def selector(traces: TraceFlags) -> Selector:
    return Selector(traces.traces or (), traces.all_projects, traces.newer_than, traces.limit)


def warn(message: str) -> None:
    print(f"reeval-pipeline: warning: {message}", file=sys.stderr)
