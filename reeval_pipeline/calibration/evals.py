"""A row for each eval: how its verdicts fell, how accurate they are, and the pass rate that the labels imply."""

from collections.abc import Mapping
from dataclasses import replace

from msgspec import Struct

from reeval_pipeline.calibration.accuracy import Accuracy, accuracy
from reeval_pipeline.calibration.diagnosis import Diagnosis, diagnose
from reeval_pipeline.calibration.sampling import GRADED, Sample
from reeval_pipeline.config.judge import Zones
from reeval_pipeline.records.verdicts import EvalName
from reeval_pipeline.stats import Estimate, stratified


class EvalRow(Struct, rename="camel"):
    artifact_type: str
    artifact_name: str
    eval_name: str
    outcomes: dict[str, int]
    labels: int
    accuracy: Accuracy
    judged_pass_rate: float | None
    """Errors and skips are outside this and the corrected rate."""
    corrected_pass_rate: Estimate
    conditional: bool
    """No label is marked as sampled, so the corrected rate holds only if they were drawn at random all the same."""
    diagnoses: list[Diagnosis]

    @property
    def title(self) -> str:
        return f"{self.artifact_name} › {self.eval_name}"


def eval_rows(groups: Mapping[EvalName, Sample], zones: Zones) -> list[EvalRow]:
    return [_row(name, sample, zones) for name, sample in groups.items()]


def _row(name: EvalName, sample: Sample, zones: Zones) -> EvalRow:
    outcomes = sample.outcomes
    graded = sum(outcomes[outcome] for outcome in GRADED)
    corrected = stratified(sample.strata(sample.decided, lambda pair: pair.label.expected == "pass"))
    if sample.pairs and not sample.decided:
        corrected = replace(corrected, reason="no graded verdict has a usable pass or fail label")
    return EvalRow(
        artifact_type=name.type,
        artifact_name=name.artifact,
        eval_name=name.id,
        outcomes={
            "pass": outcomes["pass"],
            "fail": outcomes["fail"],
            "needsReview": outcomes["needs-review"],
            "error": outcomes["error"],
            "skipped": outcomes["skipped"],
        },
        labels=len(sample.pairs),
        accuracy=accuracy(sample),
        judged_pass_rate=outcomes["pass"] / graded if graded else None,
        corrected_pass_rate=corrected,
        conditional=not sample.is_random,
        diagnoses=diagnose(sample, zones),
    )
