"""People's answers: what each was about, whether it still holds, and the results that it settles."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from reeval_pipeline.calibration.labels import Fingerprints, Label, Labels
from reeval_pipeline.calibration.sampling import GRADED
from reeval_pipeline.calibration.scoring import join
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import TraceError, UsageError
from reeval_pipeline.graders.registry import Check
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.records.verdicts import Finding, Reviewed, Verdict
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.store.store import Store
from reeval_pipeline.traces.model import Message, Prompt, ToolCall, Trace

NOT_MET = "a person found that the assertion does not hold"


def given_labels(config: Config, store: Store) -> Labels | None:
    """The labels, of which there need not be any yet."""
    file = config.labels_file
    return Labels.load(file, lambda path: store.source(path).key, required=False) if file and file.exists() else None


def settled(graded: Sequence[Graded], config: Config, store: Store) -> tuple[list[Graded], list[str]]:
    """The verdicts with people's answers in place of `needs-review`, and warnings about those that did not count."""
    if not any(verdict.outcome == "needs-review" for each in graded for verdict in each.verdicts):
        return [*graded], []
    try:
        labels = given_labels(config, store)
    except UsageError as error:
        return [*graded], [f"no result was settled, since the labels cannot be read: {error}"]
    if not labels:
        return [*graded], []
    answers = Answers(Scope(config, store, []))
    return answers.settle(graded, labels), answers.warnings(graded, labels, ("needs-review",))


class Answers:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._of_trace = cache(lambda blob: trace_fingerprint(scope.store.blobs.get(blob, Trace)))

    def check(self, graded: Graded, verdict: Verdict) -> Check:
        """The eval and its artifact as they stood when the verdict was given."""
        for plan in map(self._scope.plan, graded.plans):
            if (plan.artifact.type, plan.artifact.name) == (verdict.artifact_type, verdict.artifact_name):
                for declared in plan.evals:
                    if declared.id == verdict.eval_name:
                        return Check(declared, plan.artifact)
        raise TraceError("the store lacks the eval that this was graded under; run again")

    def fingerprints(self, graded: Graded, verdict: Verdict) -> Fingerprints:
        check, trace = self.check(graded, verdict), self._of_trace(graded.trace.blob)
        if check.declared.target == "file" and verdict.judged:
            # The file was the evidence, and it can change while the trace does not.
            trace = _digest([trace, verdict.judged.trace_hash])
        return Fingerprints(trace=trace, eval=eval_fingerprint(check))

    def changes(self, label: Label, graded: Graded, verdict: Verdict) -> list[str]:
        """Which of `trace` and `eval` differ from what was labelled. What cannot be checked counts as changed."""
        if not label.fingerprints:
            return []
        try:
            now = self.fingerprints(graded, verdict)
        except TraceError:
            return ["trace"]
        return [name for name, then in label.fingerprints if then != getattr(now, name)]

    def holds(self, label: Label, graded: Graded, verdict: Verdict) -> bool:
        """Whether it is known to be a pass or a fail for this very trace and eval."""
        is_answer = label.expected != "needs-review" and label.fingerprints is not None
        return is_answer and not self.changes(label, graded, verdict)

    def settle(self, graded: Sequence[Graded], labels: Labels) -> list[Graded]:
        answered = {
            id(verdict): self._reviewed(verdict, label)
            for _, label, each, verdict in labelled(graded, labels)
            if verdict.outcome == "needs-review" and self.holds(label, each, verdict)
        }
        return [
            replace(each, verdicts=tuple(answered.get(id(one), one) for one in each.verdicts))
            if each.key in labels.by_trace
            else each
            for each in graded
        ]

    def warnings(self, graded: Sequence[Graded], labels: Labels, outcomes: Sequence[str] = GRADED) -> list[str]:
        """One for each label, on a verdict with one of these outcomes, whose trace or eval has changed."""
        return [
            self._scope.redact(
                f"{labels.document.place(['labels', position])}: the {' and the '.join(changes)} changed after "
                f"{verdict.title} was labelled for {label.trace.name}; answer it again in `reeval-pipeline review`"
            )
            for position, label, each, verdict in labelled(graded, labels)
            if verdict.outcome in outcomes and (changes := self.changes(label, each, verdict))
        ]

    def _reviewed(self, verdict: Verdict, label: Label) -> Verdict:
        # As with every grader, only a finding of severity `error` fails an eval.
        is_waived = label.expected == "fail" and verdict.severity != "error"
        return replace(
            verdict,
            outcome="pass" if is_waived else label.expected,
            findings=(Finding(NOT_MET, verdict.severity),) * is_waived,
            skip_reason=None,
            reviewed=Reviewed(label.expected, label.note and self._scope.redact(label.note)),
        )


def labelled(graded: Sequence[Graded], labels: Labels) -> Iterator[tuple[int, Label, Graded, Verdict]]:
    """Each label of these traces, after its position in the file."""
    for each in graded:
        if own := labels.by_trace.get(each.key):
            for position, pair in zip(own, join(own.values(), each), strict=True):
                yield position, pair.label, each, pair.verdict


# Fingerprints live in users' files, so what goes into them is spelled out here and pinned by a test.
def trace_fingerprint(trace: Trace) -> str:
    """Of what was said and done, in the log's own words. Its path, times and encoding play no part."""
    said: list[object] = []
    for step in trace.steps:
        if isinstance(step, Prompt | Message):
            said.append([isinstance(step, Prompt), step.text, step.rewound])
        elif isinstance(step, ToolCall):
            said.append([step.name, step.input, step.output, step.ok, step.rewound])
    if live := trace.live:
        said.append([(each.path, each.status, each.patch) for each in live.changes])
        said.append([(each.command, each.exit_code, each.stdout, each.stderr) for each in live.checks])
        said.append([{name: data.hex() for name, data in live.captures.items()}, *(each.state for each in live.calls)])
    return _digest(said)


def eval_fingerprint(check: Check) -> str:
    """Of what is asked, and not of who is asked. The artifact's prose counts where it is the question."""
    declared = check.declared
    prose = check.artifact.body.split() if declared.implicit or declared.target == "artifact" else None
    if declared.implicit:
        return _digest(prose)
    asked = [declared.assertion, declared.evidence, declared.passing_examples, declared.failing_examples]
    asked += ["negated"] * declared.negated
    checked = [declared.options, declared.command, declared.success_exit_codes, declared.target, declared.target_path]
    return _digest([asked, checked, None if declared.grader in ("ai", "human") else declared.grader, prose])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
