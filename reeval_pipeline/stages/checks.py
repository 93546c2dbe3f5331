"""The verdicts that need no judge."""

from collections.abc import Callable

from msgspec.structs import replace

from reeval_pipeline.attempts.window import Window
from reeval_pipeline.errors import EvalError, Skip, TraceError
from reeval_pipeline.graders.registry import Check
from reeval_pipeline.records.evals import Artifact
from reeval_pipeline.records.verdicts import NOT_JUDGED, Finding, Verdict
from reeval_pipeline.text import clipped

AWAITS_REVIEW = "waits for a person's review"
_MESSAGE_CHARS, _MOST_FINDINGS = 2000, 50


def blank(check: Check) -> Verdict:
    artifact, declared = check.artifact, check.declared
    return Verdict(
        eval_name=declared.id,
        artifact=artifact.path,
        artifact_name=artifact.name,
        artifact_type=artifact.type,
        grader=declared.grader,
        outcome="skipped",
        line=declared.line,
        implicit=declared.implicit,
        weight=declared.weight,
        severity=declared.severity,
    )


def checked(
    verdict: Verdict, check: Check, windows: Callable[[Artifact], Window], redact: Callable[[str], str]
) -> Verdict:
    declared, grader = check.declared, check.grader
    try:
        if declared.skip_reason:
            raise Skip(declared.skip_reason)
        if declared.error:
            raise EvalError(declared.error)
        if declared.grader == "ai":
            raise Skip(NOT_JUDGED)
        check.require_trigger(window := windows(check.artifact))
        if not grader:
            return replace(verdict, outcome="needs-review", skip_reason=AWAITS_REVIEW)
        found = grader.grade(window if grader.windowed else window.session)
        messages = [found] if isinstance(found, str) else list(found)
    except Skip as reason:
        return replace(verdict, skip_reason=redact(str(reason)))
    except TraceError:
        raise
    except Exception as error:
        # A plugin's fault is an error for its own eval, and must not stop the others.
        cause = str(error) if isinstance(error, EvalError) else f"the grader raised {type(error).__name__}: {error}"
        return replace(verdict, outcome="error", error=clipped(redact(cause), _MESSAGE_CHARS))
    if not messages:
        return replace(verdict, outcome="pass")
    messages[_MOST_FINDINGS:] = [f"and {len(messages) - _MOST_FINDINGS:,} more"] * (len(messages) > _MOST_FINDINGS)
    findings = tuple(Finding(clipped(redact(str(each)), _MESSAGE_CHARS), declared.severity) for each in messages)
    return replace(verdict, outcome="fail" if declared.severity == "error" else "pass", findings=findings)
