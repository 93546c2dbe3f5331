"""The reports as JSON. The names are a contract: see docs/reports.md."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from reeval_pipeline.judging.consensus import Consensus
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.records.runs import JudgeKey, Run
from reeval_pipeline.records.verdicts import Verdict
from reeval_pipeline.redaction import Redactor
from reeval_pipeline.reports.batch import Batch, Group, Tally, trace_warnings, weighted_rate
from reeval_pipeline.text import shown

if TYPE_CHECKING:
    from reeval_pipeline.calibration.scoring import Pair, Setting
    from reeval_pipeline.stages.calibration import Calibration, SweepRow

Json = dict[str, Any]
_ZONES = {"pass": "auto-pass", "fail": "auto-fail", "needs-review": "human-review"}


def dumps(data: object) -> str:
    return msgspec.json.format(msgspec.json.encode(data)).decode() + "\n"


def run_data(batch: Batch) -> Json:
    results = [_result(each, verdict) for each in batch.graded for verdict in each.verdicts]
    return batch_data(batch) | {"evalResults": results}


def batch_data(batch: Batch) -> Json:
    statuses = [_status(batch, each) for each in batch.graded]
    counted = {
        f"traces{status.title()}": statuses.count(status) for status in ("passed", "failed", "errored", "skipped")
    }
    budget = batch.unjudged and {
        "skippedEvals": len(batch.unjudged),
        "traces": len({each.key for each, _ in batch.unjudged}),
        "reason": batch.unjudged[0][1].skip_reason,
    }
    return {
        "traces": list(map(partial(_trace, redact=Redactor(batch.settings.judge.redact)), batch.graded, statuses)),
        "artifacts": [_rate(key, group) for key, group in batch.by_artifact().items()],
        "evals": [
            _rate(key, group) | {"evalName": group[0][1].eval_name, "graders": sorted({v.grader for _, v in group})}
            for key, group in batch.by_eval().items()
        ],
        "agents": [
            {"agent": agent, "model": model, "traces": len(graded)} | _summary([v for g in graded for v in g.verdicts])
            for (agent, model), graded in batch.by_agent().items()
        ],
        "summary": _summary(batch.verdicts) | {"traces": len(statuses)} | counted,
        **_present(budget=budget or None, history=batch.history),
        **_ending(batch, batch.warnings, batch.failures),
    }


def calibration_data(calibration: "Calibration", sweep: Sequence["SweepRow"] | None, batch: Batch) -> Json:
    rows = [
        {"axis": row.axis, "value": row.value, "setting": _setting(row.setting), "counts": row.counts}
        for row in sweep or ()
    ]
    return {
        "labelsFile": str(calibration.labels_file),
        "corpus": [each.trace.path for each in calibration.corpus.graded],
        "setting": _setting(calibration.setting),
        "counts": calibration.counts,
        "accuracy": calibration.accuracy,
        "evals": calibration.evals,
        **_present(certificate=calibration.certificate),
        "disagreements": list(map(_pair, calibration.disagreements)),
        "unscored": list(map(_pair, calibration.unscored)),
        **_present(sweep=rows or None),
        "gates": calibration.gates,
        "batch": batch_data(batch),
        **_ending(batch, [*batch.warnings, *calibration.warnings], calibration.failures),
    }


def exit_data(failures: Sequence[str]) -> Json:
    return {"exitCode": int(bool(failures)), "exitReasons": failures}


def _ending(batch: Batch, warnings: Sequence[str], failures: Sequence[str]) -> Json:
    spend = batch.spend
    cost = _present(
        turns=spend.turns,
        requests=spend.requests,
        usage=spend.usage,
        costUsd=spend.cost_usd,
        durationMs=batch.duration_ms,
    )
    return {"warnings": warnings, **exit_data(failures), **cost}


def _present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _status(batch: Batch, graded: Graded) -> str:
    if graded.trace.error:
        return "errored"
    return "failed" if not batch.is_clean(graded) else "passed" if Tally.of(graded.verdicts).graded else "skipped"


def _trace(graded: Graded, status: str, redact: Redactor) -> Json:
    trace = graded.trace
    return _present(
        file=trace.path,
        partition=trace.key,
        status=status,
        source=trace.format,
        sessionId=trace.session_id,
        cwd=trace.cwd and redact(trace.cwd),
        model=trace.model,
        turnCount=trace.turns,
        error=trace.error,
        skipReason=trace.empty,
        summary=None if trace.error else _summary(graded.verdicts),
        warnings=trace_warnings(graded),
        coverage=graded.survey.coverage,
        availability=graded.survey.availability,
        manifest=graded.survey.manifest,
        exitCode=int(status != "passed"),
        turns=sum(verdict.turns for verdict in graded.verdicts),
        durationMs=max((verdict.duration_ms for verdict in graded.verdicts), default=0),
    )


def _summary(verdicts: Sequence[Verdict]) -> Json:
    counts: Json = msgspec.to_builtins(Tally.of(verdicts))
    return {"total": len(verdicts), **counts, "passRate": weighted_rate(verdicts)}


def _rate(key: str, group: Group) -> Json:
    def traces(*outcomes: str) -> list[str]:
        return list(dict.fromkeys(each.trace.path for each, verdict in group if verdict.outcome in outcomes))

    first, tally = group[0][1], Tally.of(verdict for _, verdict in group)
    return {
        "key": key,
        "artifactName": first.artifact_name,
        "artifactType": first.artifact_type,
        "artifacts": sorted({verdict.artifact for _, verdict in group}),
        "traces": len({each.key for each, _ in group}),
        "total": len(group),
        "counts": tally,
        "graded": tally.graded,
        "passRate": tally.rate,
        "failingTraces": traces("fail", "error"),
        "reviewTraces": traces("needs-review"),
        "skipReasons": sorted({one.skip_reason or "" for _, one in group if one.outcome == "skipped"}),
    }


def _result(graded: Graded, verdict: Verdict) -> Json:
    findings = [
        {"evalName": verdict.eval_name, "artifact": verdict.artifact, "message": one.message, "severity": one.severity}
        for one in verdict.findings
    ]
    consensus = bias = None
    if judged := verdict.judged:
        bias = judged.self_preference and {"axis": judged.self_preference, "model": judged.judge.model}
        consensus = _consensus(verdict) | {
            "verdict": Consensus.of(verdict.runs).majority,
            "zone": _ZONES.get("needs-review" if verdict.reviewed else verdict.outcome),
            "runs": [_run(run, judged.judge_of(index)) for index, run in enumerate(verdict.runs)],
            "promptVersion": judged.judge.prompt_version,
            "traceHash": judged.trace_hash,
            "planHash": judged.plan_hash,
            **_present(parts=judged.parts or None, contested=judged.contested or None),
        }
    return _present(
        trace=graded.trace.path,
        evalName=verdict.eval_name,
        artifact=verdict.artifact,
        artifactName=verdict.artifact_name,
        artifactType=verdict.artifact_type,
        grader=verdict.grader,
        implicit=verdict.implicit,
        location=_present(file=shown(verdict.artifact), line=verdict.line),
        outcome=verdict.outcome,
        reviewed=verdict.reviewed,
        findings=findings or None,
        consensus=consensus,
        error=verdict.error,
        skipReason=verdict.skip_reason,
        selfPreference=bias,
        turns=verdict.turns,
        weight=verdict.weight,
        durationMs=verdict.duration_ms,
    )


def _run(run: Run, judge: JudgeKey) -> Json:
    return {"provider": judge.provider, "model": judge.model, "cached": False, **msgspec.to_builtins(run)}


def _consensus(verdict: Verdict) -> Json:
    found, threshold = Consensus.of(verdict.runs), verdict.threshold
    counts = {"pass": found.passes, "fail": found.fails, "partial": found.partials, "error": found.errors}
    return {
        "votes": counts | _present(notApplicable=found.not_applicable or None),
        "agreement": found.agreement,
        "meanConfidence": found.mean_confidence,
        "runs": len(verdict.runs),
    } | ({} if threshold is None else {"meanScore": found.mean_score, "threshold": threshold})


def _setting(setting: "Setting") -> Json:
    zones = {"autoPass": setting.zones.auto_pass, "autoFail": setting.zones.auto_fail}
    return {"ensembleRuns": setting.ensemble_runs, "zones": zones, **_present(threshold=setting.threshold)}


def _pair(pair: "Pair") -> Json:
    label, verdict = pair.label, pair.verdict
    return _present(
        trace=str(label.trace),
        artifactType=verdict.artifact_type,
        artifactName=verdict.artifact_name,
        evalName=verdict.eval_name,
        grader=verdict.grader,
        expected=label.expected,
        actual=verdict.outcome,
        kind=pair.kind,
        note=label.note,
        skipReason=verdict.skip_reason,
        error=verdict.error,
        consensus=_consensus(verdict) if verdict.judged else None,
    )
