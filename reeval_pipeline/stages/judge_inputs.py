"""Stage 3: for each judged eval, the question and the exact state that the judge will get."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from msgspec.structs import replace

from reeval_pipeline.attempts.targets import target_text
from reeval_pipeline.attempts.window import Window
from reeval_pipeline.config.judge import AttemptState
from reeval_pipeline.errors import EvalError, Skip, TraceError
from reeval_pipeline.graders.registry import Check
from reeval_pipeline.judging.prompt import live_question
from reeval_pipeline.judging.state import State, build_state, recorded_state
from reeval_pipeline.records.evals import Question
from reeval_pipeline.records.rows import Attempt, JudgeInput, JudgeInputs, StateSummary
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.traces.formats import code_version

_STATE_KEYS = {"last-message": "output", "files": "files", "artifact": "artifact", "file": "contents"}


def judge_inputs(attempts: Iterable[Attempt], scope: Scope) -> Iterator[JudgeInputs]:
    judge, blobs = scope.settings.judge, scope.store.blobs
    code = code_version("attempts", "graders", "judging", "stages")
    recipe = hashlib.sha256(
        repr((code, scope.redact.identity, judge.state, judge.tool_output_chars)).encode()
    ).hexdigest()

    @cache
    def questions(blob: str) -> list[tuple[int, Check, str]]:
        """Each judged eval of a plan, with its position and its `plan_hash`."""
        return [
            (index, check, blobs.put(_question(check, scope.redact)))
            for index, check in enumerate(scope.checks(blob))
            if check.declared.grader == "ai" and not (check.declared.error or check.declared.skip_reason)
        ]

    with scope.shelf(JudgeInputs) as shelf:
        for attempt in attempts:
            before = shelf.take(attempt.key)
            try:
                asked = [questions(blob) for blob in attempt.plans]
                reads_files = any(check.declared.target == "file" for plan in asked for _, check, _ in plan)
                is_current = before and (before.attempt, before.recipe) == (attempt, recipe[:16]) and not reads_files
                if before and is_current and all(state in blobs for state in before.states):
                    yield before
                elif scope.settings.deterministic_only:
                    yield shelf.put(JudgeInputs(attempt.key, attempt, recipe=""))
                else:
                    yield shelf.put(JudgeInputs(attempt.key, attempt, recipe[:16], *_build(attempt, asked, scope)))
            except TraceError as error:
                failed = replace(attempt, trace=scope.failed(attempt.trace, error), plans=())
                yield shelf.put(JudgeInputs(attempt.key, failed, recipe=""))


def _build(
    attempt: Attempt, asked: list[list[tuple[int, Check, str]]], scope: Scope
) -> tuple[tuple[JudgeInput, ...], dict[str, StateSummary]]:
    windows, inputs = scope.windows(attempt), []
    hashes: dict[object, str] = {}
    states: dict[str, StateSummary] = {}
    for plan, questions in enumerate([] if attempt.trace.empty else asked):
        for index, check, plan_hash in questions:
            declared, window = check.declared, windows(check.artifact)
            same_state = (
                id(window),
                repr(declared.state),
                declared.target,
                declared.target_path,
                declared.target == "artifact" and plan,
                check.artifact.type == "live-eval" and declared.id,
            )
            try:
                check.require_trigger(window)
                if same_state not in hashes:
                    state = _state(check, window, scope)
                    hashes[same_state] = scope.store.blobs.put(state.parts)
                    states[hashes[same_state]] = StateSummary(state.chars, state.dropped)
                inputs.append(JudgeInput(plan, index, hashes[same_state], plan_hash))
            except Skip as reason:
                inputs.append(JudgeInput(plan, index, skip_reason=scope.redact(str(reason))))
            except EvalError as error:
                inputs.append(JudgeInput(plan, index, error=scope.redact(str(error))))
    return tuple(inputs), states


def _state(check: Check, window: Window, scope: Scope) -> State:
    declared, judge = check.declared, scope.settings.judge
    if check.artifact.type == "live-eval" and (live := window.trace.live):
        return recorded_state(next(each for each in live.calls if each.id == declared.id), live.captures, scope.redact)
    if declared.target == "transcript":
        options = (
            AttemptState.model_validate(judge.state.model_dump() | declared.state) if declared.state else judge.state
        )
        state = build_state(window, options, scope.redact, judge.tool_output_chars)
        if not state.parts:
            raise Skip("its state options select nothing that this trace holds")
        return state
    text = scope.redact(target_text(declared, check.artifact, window))
    return State({_STATE_KEYS[declared.target]: {declared.target_path: text} if declared.target_path else text}, ())


def _question(check: Check, redact: Callable[[str], str]) -> Question:
    declared, artifact = check.declared, check.artifact
    if artifact.type == "live-eval":
        return live_question(redact(declared.assertion))
    return Question(
        assertion=redact(declared.assertion),
        evidence=declared.evidence and redact(declared.evidence),
        passing_examples=tuple(map(redact, declared.passing_examples)),
        failing_examples=tuple(map(redact, declared.failing_examples)),
        artifact=artifact.name,
        instructions="" if declared.target == "artifact" else redact(artifact.body),
        artifact_hash=hashlib.sha256(artifact.content.encode()).hexdigest(),
    )
