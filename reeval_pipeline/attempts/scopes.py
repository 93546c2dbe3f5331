"""Which steps an artifact's evals see. Its type decides."""

from collections.abc import Container
from dataclasses import replace

from reeval_pipeline.attempts.window import Numbered, Window, invoked_name
from reeval_pipeline.records.evals import Artifact
from reeval_pipeline.traces.model import Prompt, Trace

# The client's own commands that prompt the agent. They start no skill, so they end none.
BUILT_IN_COMMANDS = frozenset({"init", "review", "security-review", "pr-comments", "insights", "statusline", "btw"})


def window_for(artifact: Artifact, whole: Window, built_in: Container[str]) -> Window:
    if artifact.type == "agent":
        return _of_agent(artifact.name, whole)
    if artifact.type in ("skill", "slash-command"):
        return _of_spans(artifact.name, whole, built_in, typed_only=artifact.type == "slash-command")
    return whole


def why_empty(artifact: Artifact, window: Window) -> str | None:
    return None if window.steps else f"nothing is recorded of the {artifact.type} {artifact.name} at work"


def _of_agent(name: str, whole: Window) -> Window:
    threads = {id for id, subagent in whole.trace.subagents.items() if subagent.type == name}
    family = {member for id in threads for member in _family(id, whole.trace)}
    steps = [each for each in whole.steps if each.step.agent in family]
    return replace(whole, steps=steps, threads=frozenset(threads), counts_subagents=True)


def _of_spans(name: str, whole: Window, built_in: Container[str], typed_only: bool) -> Window:
    """Each span runs from an invocation to the next one on its thread, and never leaves that thread's family."""
    steps: list[Numbered] = []
    threads: set[str | None] = set()
    open_spans: dict[str | None, set[str | None]] = {}
    for each in whole.steps:
        step = each.step
        if invoked := invoked_name(step):
            is_typed = type(step) is Prompt
            if invoked == name and (is_typed or not typed_only):
                open_spans[step.agent] = _family(step.agent, whole.trace)
                threads.add(step.agent)
            elif not (is_typed and invoked in built_in):
                open_spans.pop(step.agent, None)
        if any(step.agent in family for family in open_spans.values()):
            steps.append(each)
    return replace(whole, steps=steps, threads=frozenset(threads))


def _family(thread: str | None, trace: Trace) -> set[str | None]:
    """A thread and all that it started. Subagents are listed after their parents."""
    family = {thread}
    for id, subagent in trace.subagents.items():
        if subagent.parent in family:
            family.add(id)
    return family
