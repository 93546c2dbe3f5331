"""Stage 3: for each judged eval, the question and the exact state that the judge will get."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from msgspec.structs import replace

from reeval_pipeline.attempts.window import Window
from reeval_pipeline.errors import TraceError
from reeval_pipeline.judging.state import build_state
from reeval_pipeline.records.evals import Artifact, Eval, Question
from reeval_pipeline.records.rows import Attempt, JudgeInput, JudgeInputs, StateSummary
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.traces.formats import code_version


def judge_inputs(attempts: Iterable[Attempt], scope: Scope) -> Iterator[JudgeInputs]:
    judge, blobs = scope.settings.judge, scope.store.blobs
    ingredients = (
        code_version("attempts", "judging", "stages"),
        scope.redact.identity,
        judge.state,
        judge.tool_output_chars,
    )
    recipe = hashlib.sha256(repr(ingredients).encode()).hexdigest()[:16]

    @cache
    def questions(blob: str) -> dict[int, str]:
        """Each judged eval's `plan_hash`, by its position in the plan."""
        plan = scope.plan(blob)
        return {
            index: blobs.put(_question(declared, plan.artifact, scope.redact))
            for index, declared in enumerate(plan.evals)
            if declared.grader == "ai" and not (declared.error or declared.skip_reason)
        }

    with scope.shelf(JudgeInputs) as shelf:
        for attempt in attempts:
            before = shelf.take(attempt.key)
            try:
                asked = [questions(blob) for blob in attempt.plans]
                is_current = before and (before.attempt, before.recipe) == (attempt, recipe)
                if before and is_current and all(state in blobs for state in before.states):
                    yield before
                elif scope.settings.deterministic_only:
                    yield shelf.put(JudgeInputs(attempt.key, attempt, recipe=""))
                else:
                    yield shelf.put(_build(attempt, asked, recipe, scope))
            except TraceError as error:
                failed = replace(attempt, trace=scope.failed(attempt.trace, error), plans=())
                yield shelf.put(JudgeInputs(attempt.key, failed, recipe))


def _build(attempt: Attempt, asked: list[dict[int, str]], recipe: str, scope: Scope) -> JudgeInputs:
    if attempt.trace.empty or not any(asked):
        return JudgeInputs(attempt.key, attempt, recipe)
    judge = scope.settings.judge
    state = build_state(Window.whole(scope.trace(attempt.trace)), judge.state, scope.redact, judge.tool_output_chars)
    trace_hash = scope.store.blobs.put(state.parts)
    inputs = [
        JudgeInput(plan, index, trace_hash, plan_hash)
        for plan, questions in enumerate(asked)
        for index, plan_hash in questions.items()
    ]
    return JudgeInputs(
        attempt.key, attempt, recipe, tuple(inputs), {trace_hash: StateSummary(state.chars, state.dropped)}
    )


def _question(declared: Eval, artifact: Artifact, redact: Callable[[str], str]) -> Question:
    return Question(
        assertion=redact(declared.assertion),
        evidence=declared.evidence and redact(declared.evidence),
        passing_examples=tuple(map(redact, declared.passing_examples)),
        failing_examples=tuple(map(redact, declared.failing_examples)),
        artifact=artifact.name,
        instructions=redact(artifact.body),
        artifact_hash=hashlib.sha256(artifact.content.encode()).hexdigest(),
    )
