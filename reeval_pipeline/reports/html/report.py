"""What the morning report holds, and how much detail fits in it."""

import secrets
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import chain, zip_longest
from pathlib import Path

from jinja2 import Environment
from markupsafe import Markup

from reeval_pipeline.analysis import saved
from reeval_pipeline.analysis.account import TRACES, Analysis
from reeval_pipeline.analysis.recorded import fingerprint
from reeval_pipeline.calibration.labels import Labels
from reeval_pipeline.calibration.scoring import classify
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.records.verdicts import Verdict
from reeval_pipeline.reports.batch import Batch, Group, Tally
from reeval_pipeline.reports.calibration import sweep_blocks
from reeval_pipeline.reports.data import Json
from reeval_pipeline.reports.html.evidence import evidence
from reeval_pipeline.reports.html.rules import Times, rules
from reeval_pipeline.reports.html.templating import environment
from reeval_pipeline.reports.trust import certificate_blocks, trust_blocks
from reeval_pipeline.stages.answers import given_labels
from reeval_pipeline.stages.calibration import Calibration, sweep
from reeval_pipeline.stages.stored import Stored
from reeval_pipeline.store.files import replacing
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import shown

# With the charting library's 5 MB, these keep the file small enough to send by mail.
_MOST_DETAILS, _DETAIL_BYTES = 500, 3_500_000
_MISTAKES = ("false-pass", "false-fail")


def write_report(config: Config, store: Store, path: Path) -> None:
    """From what the store holds, with no model call. A reader never sees half a file."""
    write_page(Stored(config, store), path)


def write_page(stored: Stored, path: Path, calibration: Calibration | None = None) -> None:
    """For a caller that has read the rows, and perhaps calibrated them, already."""
    page = _page(stored, calibration).encode(errors="replace")
    try:
        _write(path, page)
    except OSError as error:
        raise UsageError(f"cannot write the report to {shown(path)}: {error.strerror}") from None


def _write(path: Path, page: bytes) -> None:
    if path.exists() and not path.is_file():
        # A device or a pipe is written to, and must not be replaced.
        path.write_bytes(page)
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target, is_users=True) as partial:
        partial.write_bytes(page)


def _page(stored: Stored, calibration: Calibration | None) -> str:
    from plotly.offline import get_plotlyjs

    config, now, runs = stored.config, datetime.now(UTC), stored.runs
    if not (stored.graded or runs):
        raise stored.emptiness
    labels, notices = _labels(stored)
    calibration = calibration or (stored.calibration(labels) if labels else None)
    times = Times(stored.graded, now)
    graded = times.newest_first(stored.answers.settle(stored.graded, labels) if labels else stored.graded)
    batch = Batch(graded, config.settings, notices=config.notices)
    evals = rules(batch, times, stored)
    broken = sorted(
        (rule for rule in evals if rule.problems),
        key=lambda rule: (-rule.recent.fail - rule.recent.error, -rule.tally.fail - rule.tally.error),
    )
    mistakes = _mistakes(calibration) if calibration else []
    reviewed = [each for rule in evals for each in rule.reviewed]
    templates = environment(stored.scope.redact)
    return templates.get_template("report.html").render(
        project=(config.settings.project or config.base).name,
        now=now.isoformat(timespec="seconds"),
        last_run=runs[-1] if runs else None,
        last_complete=next((run for run in reversed(runs) if not run.gaps), None),
        batch=batch,
        judges=sorted({one.judged.judge.model for one in batch.verdicts if one.judged}),
        times=times,
        recent=Tally.of(verdict for each in graded if times.is_recent(each) for verdict in each.verdicts),
        notices=[*stored.notices, *notices],
        unreadable=[each.trace for each in graded if each.trace.error],
        rules=evals,
        broken=broken,
        reviewed=reviewed,
        unused=_unused(graded),
        mistakes=mistakes,
        details=_Details([*(rule.problems for rule in broken), mistakes, reviewed], stored, templates),
        calibration=calibration and _calibration(calibration, config),
        analysis=(analysis := saved.read(stored.store, TRACES, Analysis)),
        analysis_is_stale=analysis and analysis.verdicts != fingerprint(stored),
        classify=classify,
        nonce=secrets.token_urlsafe(),
        charting=Markup(get_plotlyjs()),
    )


class _Details:
    """Verdicts written out in full. The lists take turns, so that a noisy eval cannot crowd out a rare failure."""

    def __init__(self, groups: Sequence[Group], stored: Stored, templates: Environment) -> None:
        template, size = templates.get_template("detail.html"), 0
        self._written: dict[int, Markup] = {}
        for graded, verdict in filter(None, chain.from_iterable(zip_longest(*groups))):
            if len(self._written) == _MOST_DETAILS or size > _DETAIL_BYTES:
                break
            text = template.render(it=evidence(graded, verdict, stored, whole=False))
            self._written[id(verdict)] = Markup(text)
            size += len(text.encode(errors="replace"))
        self.count = len(self._written)
        self.left_out = len({id(verdict) for group in groups for _, verdict in group}) - self.count

    def of(self, group: Group) -> list[tuple[Graded, Verdict, Markup]]:
        return [(each, one, self._written[id(one)]) for each, one in group if id(one) in self._written]


def _labels(stored: Stored) -> tuple[Labels | None, list[str]]:
    """A slip in the labels must not cost the morning its report."""
    try:
        labels = given_labels(stored.config, stored.store)
    except UsageError as error:
        return None, [f"The labels cannot be read, so nothing is calibrated or settled: {error}"]
    return labels if labels and labels.by_trace else None, []


def _mistakes(calibration: Calibration) -> Group:
    owners = {id(verdict): each for each in calibration.corpus.graded for verdict in each.verdicts}
    pairs = sorted(calibration.disagreements, key=lambda pair: pair.kind != "false-pass")
    return [(owners[id(pair.verdict)], pair.verdict) for pair in pairs if pair.kind in _MISTAKES]


def _calibration(calibration: Calibration, config: Config) -> Json:
    rows, certificate = sweep(calibration, config.settings), calibration.certificate
    points = [
        {"axis": row.axis, "value": row.value, "x": row.counts.review_volume, "y": row.counts.false_pass}
        for row in rows
        if row.axis == "baseline" or row.counts.insufficient <= calibration.counts.insufficient
    ]
    return {
        "report": calibration,
        "grid": Counter((pair.label.expected, pair.verdict.outcome) for pair in calibration.corpus.pairs),
        "trust": [*trust_blocks(calibration), *(certificate_blocks(certificate) if certificate else [])],
        "points": points,
        "unplotted": len(rows) - len(points),
        "sweep": sweep_blocks(rows)[1:],
    }


def _unused(graded: Sequence[Graded]) -> list[str]:
    rows = {(row.kind, row.ref, row.availability) for each in graded for row in each.survey.coverage}
    used = {(kind, name) for kind, name, availability in rows if availability != "offered-not-used"}
    return sorted({f"{name} ({kind})" for kind, name, _ in rows if (kind, name) not in used})
