"""The digest of recorded traces: each eval's counts, its rule, and its failures grouped by their stated reason."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from reeval_pipeline.analysis.digest import Digest, Evidence, assemble, in_turns, placeless, step_lines
from reeval_pipeline.analysis.replies import Json
from reeval_pipeline.attempts.scopes import BUILT_IN_COMMANDS, window_for
from reeval_pipeline.errors import TraceError, UsageError, suggest
from reeval_pipeline.graders.registry import Check
from reeval_pipeline.records.rows import Graded, Source
from reeval_pipeline.records.verdicts import Verdict
from reeval_pipeline.stages.answers import settled
from reeval_pipeline.stages.stored import Stored
from reeval_pipeline.text import brief, clipped

Group = list[tuple[Graded, Verdict]]

_RULES = (
    "Each eval is one rule, checked on recorded sessions by a program or by a model judge. Results that need review, "
    "errors and skipped results are in no pass count. A failure's evidence stands for `failures` results that were "
    "given the same reason."
)
_REASON_CHARS, _RULE_CHARS, _STEPS, _EXAMPLES = 400, 2000, 4, 3
# Steps cost a blob to load, and much room. Past these, more failures are worth more than longer ones.
_WITH_STEPS, _MOST_FAILURES = 24, 400


def digest_of_traces(stored: Stored, filters: Sequence[str] = ()) -> Digest:
    graded, _ = settled(stored.graded, stored.config, stored.store)
    by_eval: dict[str, Group] = defaultdict(list)
    for each in graded:
        for verdict in each.verdicts:
            by_eval[verdict.title].append((each, verdict))
    if not by_eval:
        raise stored.emptiness
    outcomes = {
        title: Counter[str](one.outcome for _, one in by_eval[title]) for title in chosen(list(by_eval), filters)
    }
    titles = sorted(outcomes, key=lambda title: (-outcomes[title]["fail"], title))
    failed = {title: [each for each in by_eval[title] if each[1].outcome == "fail"] for title in titles}
    groups = in_turns(map(_by_reason, failed.values()))
    evidence, ruled = [], set()
    for position, group in enumerate(groups[:_MOST_FAILURES]):
        check = _check(*group[0], stored)
        evidence.append(_failure(group, check, stored, position < _WITH_STEPS))
        if check and (title := group[0][1].title) not in ruled:
            ruled.add(title)
            evidence.append(_rule(*group[0], check, stored))
    head = {"scope": {"kind": "traces", "traces": len(graded)}, "frame": "gate", "rules": _RULES}
    facts = [_fact(by_eval[title], outcomes[title]) for title in titles]
    digest = assemble(head, facts, evidence, {}, stored.config.settings.analysis.max_chars, stored.scope.redact)
    digest.data["leftOut"]["evidence"] += len(groups[_MOST_FAILURES:])
    digest.failures = {title: len(group) for title, group in failed.items()}
    return digest


def chosen(names: list[str], filters: Sequence[str]) -> list[str]:
    for word in filters:
        if not any(word in name for name in names):
            raise UsageError(f"--eval {word} matches no eval; {suggest(word, names[:20])}")
    return [name for name in names if not filters or any(word in name for word in filters)]


def fingerprint(stored: Stored) -> str:
    """Changes with any trace, rule or outcome, and not with a run that finds the same again."""
    graded, _ = settled(stored.graded, stored.config, stored.store)
    rows = [(each.key, each.trace.blob, each.plans, [one.outcome for one in each.verdicts]) for each in graded]
    return hashlib.sha256(repr(rows).encode()).hexdigest()[:16]


def _fact(group: Group, outcomes: Counter[str]) -> Json:
    verdict, decided = group[0][1], outcomes["pass"] + outcomes["fail"]
    fact = {"kind": "eval", "eval": verdict.title, "grader": verdict.grader}
    counted = {name: outcomes[name] for name in ("needs-review", "error", "skipped") if outcomes[name]}
    return {**fact, "result": f"{outcomes['pass']} of {decided} passed", "failures": outcomes["fail"], **counted}


def _by_reason(failed: Group) -> list[Group]:
    groups: dict[object, Group] = defaultdict(list)
    # Newest first, so that a night's failures are read however many came before them.
    for graded, verdict in sorted(failed, key=lambda each: each[0].trace.started_at or "", reverse=True):
        # Failures for which no reason is given need not be alike.
        groups[_reason(verdict) or graded.key].append((graded, verdict))
    return sorted(groups.values(), key=len, reverse=True)


def _reason(verdict: Verdict) -> str:
    said = next((run.reasoning for run in verdict.runs if run.reasoning and run.vote != "pass"), "")
    return "; ".join([finding.message for finding in verdict.findings]) or said


def _check(graded: Graded, verdict: Verdict, stored: Stored) -> Check | None:
    """As it stood when the failure was graded."""
    with suppress(TraceError):
        return stored.answers.check(graded, verdict)
    return None


def _failure(group: Group, check: Check | None, stored: Stored, with_steps: bool) -> Evidence:
    (graded, verdict), redact = group[0], stored.scope.redact
    said = placeless(redact(_reason(verdict)), str(stored.config.settings.project or stored.config.base))
    reason = brief(placeless(said, graded.trace.cwd), _REASON_CHARS)
    lines = [f"reason: {reason or 'the judge gave only a score'}"]
    if graded.trace.blob and (with_steps or not reason):
        with suppress(TraceError):
            window, cited = stored.scope.window(graded.trace), {step for run in verdict.runs for step in run.steps}
            own = window_for(check.artifact, window, BUILT_IN_COMMANDS) if check else window
            steps = [each for each in window.steps if each.number in cited] or own.steps
            tasks = (own.prompts or window.prompts)[:1]
            lines += [f"task: {brief(placeless(redact(task), graded.trace.cwd), 200)}" for task in tasks]
            lines += step_lines(window.trace, steps[-_STEPS:], redact)
    sources = [Source(each.key, each.trace.path) for each, _ in group[:_EXAMPLES]]
    return Evidence(Path(graded.trace.path).name, "failure", lines, 2 - with_steps, verdict.title, len(group), sources)


def _rule(graded: Graded, verdict: Verdict, check: Check, stored: Stored) -> Evidence:
    redact, declared = stored.scope.redact, check.declared
    asked = declared.assertion or f"{declared.grader} {redact.json(declared.options)}"
    lines = [clipped(redact(text.strip()), _RULE_CHARS) for text in (asked, check.artifact.body) if text.strip()]
    sources = [Source(graded.key, graded.trace.path)]
    return Evidence(verdict.artifact_name, "rule", lines, 1, verdict.title, sources=sources)
