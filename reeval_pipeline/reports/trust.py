"""The statistics of a calibration, in plain words."""

from collections.abc import Iterator

from reeval_pipeline.calibration.accuracy import STRONG, Accuracy, ErrorRate
from reeval_pipeline.calibration.certification import Certificate, Zone
from reeval_pipeline.calibration.evals import EvalRow
from reeval_pipeline.calibration.leaning import THRESHOLD
from reeval_pipeline.reports.blocks import Block, Heading, Lines, Table, section
from reeval_pipeline.reports.run import percent
from reeval_pipeline.stages.calibration import Calibration
from reeval_pipeline.stats import Estimate
from reeval_pipeline.text import plural, some

_CONDITION = "only if the labels were drawn at random; mark those that were with `sampled: true`"
_COLUMNS = ["eval", "labels", "agreement", "false pass", "false fail", "kappa", "err/skip", "judged", "corrected"]


def trust_blocks(calibration: Calibration) -> list[Block]:
    labelled = [row for row in calibration.evals if row.labels]
    diagnoses = [f"{row.title}: {each.advice}" for row in calibration.evals for each in row.diagnoses]
    assumption = "" if calibration.accuracy.weighted else ", if the labels are a random sample"
    notes = list(_notes(labelled, len(calibration.evals) - len(labelled)))
    return [
        Heading(f"How sure (95% intervals{assumption})"),
        Lines(list(_accuracy(calibration.accuracy))),
        *section("By eval, with the pass rate as judged and as corrected", Table(_COLUMNS, list(map(_row, labelled)))),
        *([Lines(notes, "· ")] if notes else []),
        *section("Diagnosis", Lines(diagnoses)),
    ]


def certificate_blocks(certificate: Certificate) -> list[Block]:
    lines = [f"{name}: {_zone(zone)}" for name, zone in certificate.zones.items()]
    is_whole = all(zone.threshold is not None for name, zone in certificate.zones.items() if name != THRESHOLD)
    if THRESHOLD in certificate.zones:
        lines.append("The threshold vouches only for a yes. A negated expectation passes on a no, with no guarantee.")
    counting = "" if is_whole else ", counting every verdict of a zone that is not certified"
    lines.append(f"Review volume: {certificate.review_volume:,}{counting}.")
    if any(zone.threshold is not None for zone in certificate.zones.values()):
        if certificate.conditional:
            lines.append(f"Conditional: this holds {_CONDITION}.")
        if certificate.uncovered_evals:
            lines.append(f"Not covered: {plural(certificate.uncovered_evals, 'judged eval')} without usable labels.")
    promise = f"at most {percent(certificate.max_error)} wrong, with {percent(certificate.confidence)} confidence"
    return [Heading(f"Certified zones ({promise})"), Lines(lines)]


def _accuracy(accuracy: Accuracy) -> Iterator[str]:
    kappa = f"undefined: {accuracy.kappa_reason}"
    if accuracy.kappa is not None:
        kappa = f"{accuracy.kappa:.2f} on passes and fails alone (0 is chance)"
    yield f"Agreement: {_explained(accuracy.agreement)}. Cohen's kappa: {kappa}."
    yield from _error_rate(accuracy.false_pass, "pass", "fail")
    yield from _error_rate(accuracy.false_fail, "fail", "pass")
    if accuracy.weighted:
        yield "The labels were sampled by outcome, so these are weighted to match the verdicts."
    if accuracy.left_out:
        yield f"Left out, as not marked `sampled: true`: {plural(accuracy.left_out, 'label')}."
    if accuracy.surplus:
        yield f"Counted only by eval, so that each eval weighs as its verdicts do: {plural(accuracy.surplus, 'label')}."


def _error_rate(error: ErrorRate, judged: str, labelled: str) -> Iterator[str]:
    counted = f", from {error.wrong:,} of {error.labels:,} labelled {labelled}" if error.labels else ""
    yield f"False-{judged} rate: {_explained(error.rate)}{counted}."
    if error.labels_needed:
        needed = f"{error.labels_needed:,} such labels ({error.labels_needed - error.labels:,} more)"
        yield f"  That is weak evidence: it takes {needed}, with no new mistake, to show it is under {percent(STRONG)}."


def _row(row: EvalRow) -> list[str | int]:
    accuracy, corrected = row.accuracy, row.corrected_pass_rate
    return [
        row.title,
        row.labels,
        _interval(accuracy.agreement),
        *(
            f"{each.wrong:,}/{each.labels:,}{' weak' * each.weak}"
            for each in (accuracy.false_pass, accuracy.false_fail)
        ),
        "—" if accuracy.kappa is None else f"{accuracy.kappa:.2f}",
        f"{row.outcomes['error']:,}/{row.outcomes['skipped']:,}",
        percent(row.judged_pass_rate),
        _interval(corrected) + "*" * _is_conditional(row),
    ]


def _notes(rows: list[EvalRow], unlabelled: int) -> Iterator[str]:
    if any(map(_is_conditional, rows)):
        yield f"Conditional (*): it holds {_CONDITION}."
    for reason in dict.fromkeys(filter(None, (row.corrected_pass_rate.reason for row in rows))):
        titles = some([row.title for row in rows if row.corrected_pass_rate.reason == reason], 3)
        yield f"{titles}: {reason}."
    if unlabelled:
        yield f"No labels, and so no corrected rate: {plural(unlabelled, 'other eval')}."


def _is_conditional(row: EvalRow) -> bool:
    return row.conditional and row.corrected_pass_rate.value is not None


def _zone(zone: Zone) -> str:
    evidence = f"{zone.wrong:,} wrong in {plural(zone.labels, 'label')}"
    if zone.threshold is not None:
        return f"{zone.threshold:g}, from {plural(zone.labels, 'label')}."
    more = f" It needs about {zone.more_labels:,} more, none of them wrong." if zone.more_labels else ""
    return f"not certified: {zone.reason} ({evidence}).{more}"


def _interval(estimate: Estimate) -> str:
    if estimate.value is None:
        return "undefined"
    return f"{percent(estimate.value)} ({percent(estimate.low).rstrip('%')}-{percent(estimate.high)})"


def _explained(estimate: Estimate) -> str:
    return _interval(estimate) + (f", as {estimate.reason}" if estimate.reason else "")
