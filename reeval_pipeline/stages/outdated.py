"""Which stored verdicts would be asked for differently today."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Literal

import msgspec
from msgspec.structs import replace

from reeval_pipeline.errors import EvalError, TraceError, UsageError
from reeval_pipeline.judging.budget import Budget
from reeval_pipeline.judging.ensemble import joint_key
from reeval_pipeline.judging.pool import JudgePool
from reeval_pipeline.records.evals import ArtifactType
from reeval_pipeline.records.rows import Attempt, Graded
from reeval_pipeline.records.runs import JudgeKey
from reeval_pipeline.records.verdicts import NOT_JUDGED
from reeval_pipeline.stages.asking import judges_for
from reeval_pipeline.stages.planning import Planner
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.traces import attempt as saved_attempt

Cause = Literal["prompt", "model", "rule"]
_Plans = tuple[str, ...]
_Judges = dict[tuple[str, str, str], JudgeKey]
"""By the artifact's type and name, and the eval's id."""


def outdated(rows: Iterable[Graded], scope: Scope) -> Iterator[tuple[Graded, set[Cause]]]:
    """Each row, with what has changed since it was graded. This stores no row and makes no call."""
    planner, attempts = Planner(scope), scope.shelf(Attempt)

    @cache
    def in_force(cwd: str | None, references: tuple[tuple[ArtifactType, str], ...]) -> _Plans:
        project = planner.project(cwd)
        found = [*(planner.reference(kind, name, project) for kind, name in references), planner.rules(project)]
        return (*(blob for each in found for blob in each.plans), *planner.own)

    def plans_for(graded: Graded) -> _Plans | None:
        if graded.trace.error or graded.trace.empty:
            return None
        if graded.trace.format == saved_attempt.FORMAT:
            with suppress(TraceError):
                return planner.saved(graded.trace)[0]
            return None
        attempt = attempts.take(graded.key)
        return in_force(graded.trace.cwd, attempt.uses.references) if attempt else None

    @cache
    def rules(plans: _Plans) -> frozenset[bytes] | None:
        with suppress(TraceError):
            return frozenset(_wording(blob, scope) for blob in plans)
        return None

    with _judges(scope) as judges:
        for graded in rows:
            causes: set[Cause] = set()
            if (plans := plans_for(graded)) is not None:
                if rules(plans) != rules(graded.plans):
                    causes.add("rule")
                if _was_left_out(graded, scope):
                    causes.add("model")
                for used, today in _paired(graded, judges(plans)):
                    if today and used != today:
                        causes.add("prompt" if replace(used, prompt_version=today.prompt_version) == today else "model")
            yield graded, causes


def trials(rows: Iterable[Graded], scope: Scope) -> list[Graded]:
    """Those whose judged evals were left out, or put to another model than the config and the evals name."""
    settings, name = scope.settings, scope.settings.judge.name
    if settings.deterministic_only or not (others := [each for each in rows if not name or each.judge != name]):
        return []

    def is_other(used: JudgeKey, today: JudgeKey | None) -> bool:
        # Where nothing names a judge, any will do.
        return (used.provider, used.model) != (today.provider, today.model) if today else bool(name)

    with _judges(scope) as judges:
        return [
            each
            for each in others
            if _was_left_out(each, scope) or any(is_other(*pair) for pair in _paired(each, judges(each.plans)))
        ]


@contextmanager
def _judges(scope: Scope) -> Iterator[Callable[[_Plans], _Judges]]:
    """Gives the judge that each eval of some plans would go to today, where it has a usable one."""

    @cache
    def judges(plans: _Plans) -> _Judges:
        found: _Judges = {}
        with suppress(TraceError):
            for check in (check for blob in plans for check in scope.checks(blob) if check.declared.grader == "ai"):
                with suppress(EvalError, UsageError):
                    keys = [judge.key for judge in judges_for(check, scope.config, pool)]
                    found[check.artifact.type, check.artifact.name, check.declared.id] = joint_key(keys)
        return found

    with JudgePool(scope.config, scope.store, Budget(0)) as pool:
        yield judges


def _paired(graded: Graded, today: _Judges) -> list[tuple[JudgeKey, JudgeKey | None]]:
    return [
        (one.judged.judge, today.get((one.artifact_type, one.artifact_name, one.eval_name)))
        for one in graded.verdicts
        if one.judged
    ]


def _was_left_out(graded: Graded, scope: Scope) -> bool:
    return not scope.settings.deterministic_only and any(one.skip_reason == NOT_JUDGED for one in graded.verdicts)


def _wording(blob: str, scope: Scope) -> bytes:
    """A plan without where its lines stand, so that moving a project or a comment outdates nothing."""
    plan = scope.plan(blob)
    evals = [replace(each, line=None) for each in plan.evals]
    return msgspec.json.encode([plan.artifact.name, plan.artifact.content, evals])
