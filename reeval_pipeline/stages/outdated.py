"""Which stored verdicts would be asked for differently today."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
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
from reeval_pipeline.stages.asking import judges_for
from reeval_pipeline.stages.planning import Planner
from reeval_pipeline.stages.scope import Scope

Cause = Literal["prompt", "model", "rule"]


def outdated(rows: Iterable[Graded], scope: Scope) -> Iterator[tuple[Graded, set[Cause]]]:
    """Each row, with what has changed since it was graded. This stores no row and makes no call."""
    planner, attempts = Planner(scope), scope.shelf(Attempt)

    @cache
    def in_force(cwd: str | None, references: tuple[tuple[ArtifactType, str], ...]) -> tuple[str, ...]:
        project = planner.project(cwd)
        found = [*(planner.reference(kind, name, project) for kind, name in references), planner.rules(project)]
        return (*(blob for each in found for blob in each.plans), *planner.own)

    @cache
    def rules(plans: tuple[str, ...]) -> frozenset[bytes] | None:
        with suppress(TraceError):
            return frozenset(_wording(blob, scope) for blob in plans)
        return None

    @cache
    def judges(plans: tuple[str, ...]) -> set[JudgeKey]:
        keys = set()
        for check in (check for blob in plans for check in scope.checks(blob) if check.declared.grader == "ai"):
            with suppress(EvalError, UsageError):
                keys.add(joint_key([judge.key for judge in judges_for(check, scope.config, pool)]))
        return keys

    with JudgePool(scope.config, scope.store, Budget(0)) as pool:
        for graded in rows:
            causes: set[Cause] = set()
            if (attempt := attempts.take(graded.key)) and not (graded.trace.error or graded.trace.empty):
                plans = in_force(graded.trace.cwd, attempt.uses.references)
                if rules(plans) != rules(graded.plans):
                    causes.add("rule")
                if today := judges(plans):
                    used = {verdict.judged.judge for verdict in graded.verdicts if verdict.judged}
                    causes.update(_difference(judge, today) for judge in used - today)
            yield graded, causes


def _wording(blob: str, scope: Scope) -> bytes:
    """A plan without where its lines stand, so that moving a project or a comment outdates nothing."""
    plan = scope.plan(blob)
    evals = [replace(each, line=None) for each in plan.evals]
    return msgspec.json.encode([plan.artifact.name, plan.artifact.content, evals])


def _difference(judge: JudgeKey, today: set[JudgeKey]) -> Cause:
    same_model = any(replace(judge, prompt_version=each.prompt_version) == each for each in today)
    return "prompt" if same_model else "model"
