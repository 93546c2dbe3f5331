"""The reports that CI systems read: GitHub annotations, SARIF and JUnit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

from reeval_pipeline.records.rows import Graded
from reeval_pipeline.records.verdicts import Verdict
from reeval_pipeline.reports.batch import Batch
from reeval_pipeline.reports.blocks import plain
from reeval_pipeline.reports.data import Json, dumps
from reeval_pipeline.reports.run import reasons, votes
from reeval_pipeline.text import shown
from reeval_pipeline.traces.files import file_of

TOOL = "reeval-pipeline"
_LEVELS = {"error": "error", "warning": "warning", "notice": "note"}


@dataclass(frozen=True)
class Problem:
    """Something to flag: of one eval, of one trace, or of the whole run."""

    severity: str
    message: str
    graded: Graded | None = None
    verdict: Verdict | None = None

    @property
    def rule(self) -> str:
        return f"tracevals/{self.verdict.grader if self.verdict else 'trace' if self.graded else 'run'}"

    @property
    def file(self) -> str | None:
        return (self.verdict and self.verdict.artifact) or (
            str(file_of(self.graded.trace.path)) if self.graded else None
        )

    @property
    def text(self) -> str:
        return f"{self.message} ({shown(self.graded.trace.path)})" if self.graded else self.message


def github(batch: Batch, failures: Sequence[str]) -> str:
    warnings = [Problem("warning", warning) for warning in batch.warnings]
    return "".join(_annotation(problem) for problem in (*_problems(batch, failures), *warnings))


def sarif(batch: Batch, failures: Sequence[str]) -> str:
    problems = list(_problems(batch, failures))
    rules = [{"id": rule} for rule in sorted({problem.rule for problem in problems})]
    run = {
        "tool": {"driver": {"name": TOOL, "rules": rules}},
        "originalUriBaseIds": {"SRCROOT": {"uri": f"{Path.cwd().as_uri().rstrip('/')}/"}},
        "results": [_result(problem, batch) for problem in problems],
    }
    return dumps({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})


def junit(batch: Batch, failures: Sequence[str]) -> str:
    root = ElementTree.Element("testsuites", name=TOOL)
    for graded in batch.graded:
        suite = _add(root, "testsuite", name=shown(graded.trace.path))
        if graded.trace.error:
            case = _add(suite, "testcase", name="trace", classname=shown(graded.trace.path))
            _add(case, "error", type="tracevals/trace", message=graded.trace.error)
        for verdict in graded.verdicts:
            _case(suite, verdict, batch)
    if unexplained := _unexplained(batch, failures):
        case = _add(_add(root, "testsuite", name=TOOL), "testcase", name="run", classname=TOOL)
        _add(case, "error", type="tracevals/run", message="; ".join(unexplained))
    for group in (*root, root):
        for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            group.set(name, str(len(group.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _unexplained(batch: Batch, failures: Sequence[str]) -> list[str]:
    """The reasons to exit 1 that no single verdict shows, so that a red run never has nothing flagged."""
    return [failure for failure in failures if failure not in batch.verdict_failures]


def _problems(batch: Batch, failures: Sequence[str]) -> Iterator[Problem]:
    for graded in batch.graded:
        if graded.trace.error:
            yield Problem("error", graded.trace.error, graded)
        for verdict in graded.verdicts:
            if verdict.reviewed and verdict.outcome == "pass" and not verdict.findings:
                yield Problem("notice", _why(verdict), graded, verdict)
            elif verdict.findings and not (verdict.judged or verdict.reviewed):
                yield from (Problem(each.severity, each.message, graded, verdict) for each in verdict.findings)
            elif verdict.findings or verdict.outcome in ("fail", "error", "needs-review"):
                lesser = "warning" if verdict.severity == "error" else verdict.severity
                yield Problem("error" if batch.fails(verdict) else lesser, _why(verdict), graded, verdict)
    yield from (Problem("error", failure) for failure in _unexplained(batch, failures))


def _why(verdict: Verdict) -> str:
    heading = ["needs review"] * (verdict.outcome == "needs-review") + ([votes(verdict)] if verdict.judged else [])
    return "; ".join(heading + reasons(verdict))


def _annotation(problem: Problem) -> str:
    verdict = problem.verdict
    given = {
        "file": problem.file and shown(problem.file),
        "line": verdict and verdict.line,
        "title": f"{TOOL}: {verdict.title}" if verdict else TOOL,
    }
    escaped = {key: _data(str(value)).replace(":", "%3A").replace(",", "%2C") for key, value in given.items() if value}
    return f"::{problem.severity} {','.join(map('='.join, escaped.items()))}::{_data(problem.text)}\n"


def _data(text: str) -> str:
    return "%0A".join(map(plain, text.replace("%", "%25").splitlines()))


def _result(problem: Problem, batch: Batch) -> Json:
    verdict, trace = problem.verdict, problem.graded and problem.graded.trace
    # Braces mark placeholders in a SARIF message, and brackets links.
    text = problem.text.translate({ord("{"): "{{", ord("}"): "}}", ord("["): "\\[", ord("]"): "\\]"})
    result: Json = {"ruleId": problem.rule, "level": _LEVELS[problem.severity], "message": {"text": text}}
    if file := problem.file or (batch.graded[0].trace.path if batch.graded else None):
        path = Path(shown(file))
        inside = {"uri": quote(path.as_posix(), errors="replace"), "uriBaseId": "SRCROOT"}
        place = {"artifactLocation": {"uri": path.as_uri()} if path.is_absolute() else inside}
        result["locations"] = [{"physicalLocation": place | {"region": {"startLine": (verdict and verdict.line) or 1}}}]
    properties = {"trace": trace.path, "sessionId": trace.session_id} if trace else {}
    if verdict:
        properties |= {"eval": verdict.eval_name, "artifactName": verdict.artifact_name}
        properties |= {"artifactType": verdict.artifact_type, "outcome": verdict.outcome}
        properties |= {"reviewed": verdict.reviewed.answer} if verdict.reviewed else {}
    return result | {"properties": {name: value for name, value in properties.items() if value}}


def _case(suite: ElementTree.Element, verdict: Verdict, batch: Batch) -> None:
    file = shown(verdict.artifact) or verdict.artifact_name
    case = _add(suite, "testcase", name=verdict.eval_name, classname=file, time=f"{verdict.duration_ms / 1000:.3f}")
    case.attrib |= {"file": plain(file), "line": str(verdict.line or 1)}
    if batch.fails(verdict):
        tag = "error" if verdict.outcome == "error" else "failure"
        _add(case, tag, type=f"tracevals/{verdict.grader}", message=_why(verdict))
    elif verdict.outcome != "pass":
        _add(case, "skipped", message=_why(verdict))
    elif verdict.findings or verdict.reviewed:
        _add(case, "system-out").text = plain(_why(verdict))


def _add(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {name: plain(value) for name, value in attributes.items()})
