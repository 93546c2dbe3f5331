"""The digest of an invocation of live evals, perhaps beside an earlier one."""

from collections import Counter
from collections.abc import Iterator, Sequence

from reeval_pipeline.analysis.answers import Answered
from reeval_pipeline.analysis.digest import Digest, Evidence, assemble, in_turns, step_lines
from reeval_pipeline.analysis.recorded import chosen
from reeval_pipeline.analysis.replies import Json
from reeval_pipeline.analysis.tried import Tried, by_eval, checks_of, excerpt, last_steps
from reeval_pipeline.attempts.window import Window
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.live.saved import Invocation, Saved, slug
from reeval_pipeline.providers.keys import redactor_for
from reeval_pipeline.redaction import Redactor
from reeval_pipeline.store.store import Store
from reeval_pipeline.traces.model import ToolCall

_RULES = (
    "A cell is one harness in one environment (arm). An attempt passes if all its checks hold, and a judge's check "
    "holds at or above its threshold. Errors are in no pass count. Lift is a cell's pass rate less its baseline's, "
    "and shows an effect only if its 95% interval leaves out zero. A not-gated cell is there only to be compared with."
)
_FAILURE_FACTS, _FAILURES_SHOWN, _CONTRASTS, _MOST_ATTEMPTS = 8, 6, 3, 200


def digest_of_attempts(
    invocation: Invocation,
    config: Config,
    store: Store,
    answers: Sequence[Answered] = (),
    base: Invocation | None = None,
    filters: Sequence[str] = (),
) -> Digest:
    redact, every, earlier = redactor_for(config), by_eval(invocation), by_eval(base) if base else {}
    evals = {name: every[name] for name in chosen(list(every), filters)}
    cells = sorted((cell for own in evals.values() for cell in own), key=lambda cell: cell.result.outcome == "pass")
    if not (attempts := [each for cell in cells for each in cell.attempts]):
        raise UsageError(f"the invocation {invocation.id} has no such attempts to analyse")
    tags, run = _tags(list(evals)), "r2" if base else "r1"

    def id_of(attempt: Saved) -> str:
        return f"{run}/{tags[attempt.live.eval]}/{attempt.live.cell}#{attempt.live.run}"

    failing = in_turns([each for each in cell.attempts if each.live.outcome != "pass"] for cell in cells)
    facts = [_rate(cell) for cell in cells]
    facts += [
        {"kind": "failure", "attempt": id_of(each), "said": excerpt(each.live.error, each, 300, redact)}
        for each in failing[:_FAILURE_FACTS]
    ]
    facts += [each.fact for each in answers if each.eval in evals]
    facts += [fact for name, own in evals.items() for fact in _about_eval(name, own, earlier.get(name, []))]
    shown = list(_evidence(cells, list(evals.values()), redact))
    evidence = [Evidence(id_of(each), why, lines, priority, each.live.eval) for each, why, lines, priority in shown]
    listed = {id_of(each): each for each in [*(one[0] for one in shown), *failing, *attempts][:_MOST_ATTEMPTS]}
    head = {
        "scope": {"kind": "run", "head": run, "base": "r1" if base else None, "evals": len(evals)},
        "frame": "gate" if any(cell.result.gates for cell in cells) else "study",
        "rules": _RULES,
    }
    rows = {id: _attempt(each, redact) for id, each in listed.items()}
    digest = assemble(head, facts, evidence, rows, config.settings.analysis.max_chars, redact)
    digest.data["leftOut"]["attempts"] = len(attempts) - len(digest.data["attempts"])
    digest.traces = [store.source(each.path).key for each in attempts]
    digest.evals = [
        {
            "id": name,
            "cells": [cell.name for cell in own],
            "tags": {tag for cell in own for each in cell.attempts for tag in each.live.tags},
        }
        for name, own in evals.items()
    ]
    return digest


def _tags(evals: list[str]) -> dict[str, str]:
    names = {name: name.partition(" › ")[2] for name in evals}
    uses = Counter(map(slug, names.values()))
    return {name: slug(own, name if uses[slug(own)] > 1 else None) for name, own in names.items()}


def _rate(cell: Tried) -> Json:
    fact = {"kind": "pass@1", "eval": cell.result.planned.eval, **cell.summary}
    if (lift := cell.result.lift) and lift.value is not None:
        fact["lift"] = {"value": round(lift.value, 2), "low": round(lift.low, 2), "high": round(lift.high, 2)}
    return fact


def _about_eval(name: str, cells: list[Tried], earlier: list[Tried]) -> Iterator[Json]:
    before = {cell.name: cell.summary["passed"] for cell in earlier}
    for cell in cells:
        about = {"eval": name, "cell": cell.name}
        if cell.name in before:
            yield {"kind": "compare", **about, "base passed": before[cell.name], "head passed": cell.summary["passed"]}
        if cell.effort:
            yield {"kind": "effort", **about, **cell.effort}
    for label in dict.fromkeys(label for cell in cells for label in cell.checks):
        outcomes = {each.outcome for cell in cells for each in cell.checks.get(label, ())}
        met = {"neverMet": "pass" not in outcomes, "alwaysMet": outcomes == {"pass"}}
        yield {
            "kind": "criteria",
            "eval": name,
            "label": label,
            **{cell.name: cell.tally(label) for cell in cells},
            **met,
        }
    if calls := [call for cell in cells for each in cell.attempts for call in each.live.calls]:
        near = sum(call.score is not None and round(abs(call.score - call.threshold), 9) <= 0.1 for call in calls)
        yield {"kind": "judge", "eval": name, **Counter(call.verdict for call in calls), "nearThreshold": near}


def _evidence(
    cells: list[Tried], evals: list[list[Tried]], redact: Redactor
) -> Iterator[tuple[Saved, str, list[str], int]]:
    """A failure from each cell, passes to hold the first against, and the opening calls where effort differs."""
    firsts = [(cell, unmet[0]) for cell in cells if (unmet := [one for one in cell.attempts if one.live.error])]
    for position, (cell, failed) in enumerate(firsts[:_FAILURES_SHOWN]):
        yield failed, "did not pass", _story(failed, redact), 1
        passed = [each for each in cell.attempts if each.live.outcome == "pass"]
        if passed and position < _CONTRASTS:
            yield passed[0], "passed in the same cell", _story(passed[0], redact), 2
    for own in evals:
        if len({cell.effort["toolCalls"] for cell in own if cell.effort}) > 1:
            for first in (cell.counted[0] for cell in own if cell.effort):
                calls = [each for each in Window.whole(first.trace).steps if type(each.step) is ToolCall]
                yield first, "its first tool calls", step_lines(first.trace, calls[:20], redact), 3


def _story(attempt: Saved, redact: Redactor) -> list[str]:
    said = [("task", prompt, 400) for prompt in attempt.trace.prompts[:1]]
    said.append(("final message", attempt.trace.final_message or "", 1400))
    said += [
        (f"unmet {each.label}", each.message or "", 400) for each in checks_of(attempt.live) if each.outcome != "pass"
    ][:5]
    for each in [each for each in attempt.live.checks if not each.ok][:3]:
        said.append((f"{each.command} printed", "\n".join((each.stdout + each.stderr).splitlines()[-15:]), 1500))
    return [
        *(f"{what}: {excerpt(text, attempt, limit, redact)}" for what, text, limit in said),
        *last_steps(attempt, redact),
    ]


def _attempt(attempt: Saved, redact: Redactor) -> Json:
    live, checks = attempt.live, checks_of(attempt.live)
    return {
        "outcome": live.outcome,
        "tools": len(attempt.trace.tool_calls),
        "seconds": round(live.duration_ms / 1000),
        "filesChanged": len(live.changes),
        "checks": f"{sum(each.outcome == 'pass' for each in checks)} of {len(checks)} passed",
        "failed": [each.label for each in checks if each.outcome == "fail"],
        "judges": {redact(call.question): call.score for call in live.calls},
        "execs": [
            {"command": excerpt(each.command, attempt, 200, redact), "exit": each.exit_code} for each in live.checks
        ],
    }
