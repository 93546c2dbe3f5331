"""The labels file: the answers that someone decided on, to measure verdicts against."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from reeval_pipeline.artifacts.frontmatter import INVALID
from reeval_pipeline.config.document import Closed, Document, Text
from reeval_pipeline.config.fields import FilePath
from reeval_pipeline.errors import UsageError
from reeval_pipeline.records.evals import ArtifactType, Plan
from reeval_pipeline.records.verdicts import EvalName
from reeval_pipeline.text import shown, some
from reeval_pipeline.traces.files import file_of

Expected = Literal["pass", "fail", "needs-review"]


class Fingerprints(Closed):
    """Of the trace and the eval that a person looked at."""

    trace: Text
    eval: Text


class Label(Closed):
    trace: FilePath
    artifact: Text
    type: ArtifactType | None = None
    eval: Text
    expected: Expected
    note: str | None = None
    sampled: bool | None = None
    """True if drawn at random within its outcome; false if picked, as an answer from the review queue is."""
    fingerprints: Fingerprints | None = None

    def positions(self, evals: Sequence[EvalName]) -> list[int]:
        """Which of a trace's evals this is about. Unreadable front matter stands for every eval that it hides."""
        return [
            position
            for position, (type, artifact, id) in enumerate(evals)
            if artifact == self.artifact and self.type in (None, type) and id in (self.eval, INVALID)
        ]


class _File(Closed):
    version: Literal[1, "1"]
    labels: list[Label] = []


class _FilledFile(_File):
    labels: Annotated[list[Label], Field(min_length=1)]


@dataclass(frozen=True)
class Labels:
    document: Document
    by_trace: dict[str, dict[int, Label]]
    """By the trace's key, then by the label's position in the file."""

    @classmethod
    def load(cls, path: Path, key_of: Callable[[Path], str], required: bool = True) -> "Labels":
        if not path.is_file():
            raise UsageError(f"{shown(path)}: no such labels file; write it, or name another with --labels")
        return cls.of(Document.read(path), key_of, required)

    @classmethod
    def of(cls, document: Document, key_of: Callable[[Path], str], required: bool = True) -> "Labels":
        """`required` refuses a file without a label."""
        labels = cls(document, defaultdict(dict))
        if document.data is None:
            if not required:
                return cls(document, {})
            raise UsageError(f"{document.place([])}: the file is empty; it needs `version: 1` and a list of labels")
        for position, label in enumerate(document.validate(_FilledFile if required else _File, document.data).labels):
            siblings = labels.by_trace[key_of(label.trace)]
            for first, other in siblings.items():
                same_type = None in (label.type, other.type) or label.type == other.type
                if same_type and (label.artifact, label.eval) == (other.artifact, other.eval):
                    line = document.line(["labels", first])
                    raise labels._refusal(position, f"this trace and eval have a label on line {line} too; keep one")
            siblings[position] = label
        return cls(document, dict(labels.by_trace))

    @property
    def are_sampled(self) -> bool:
        return any(label.sampled for own in self.by_trace.values() for label in own.values())

    def find(self, key: str, name: EvalName) -> tuple[int, Label] | tuple[None, None]:
        """The label of one trace and eval, after its position in the file."""
        own = self.by_trace.get(key, {})
        return next(((position, label) for position, label in own.items() if label.positions([name])), (None, None))

    def require_corpus(self, keys: Collection[str]) -> None:
        for key, labels in self.by_trace.items():
            if key not in keys:
                position, label = next(iter(labels.items()))
                fix = (
                    "add it to the traces"
                    if file_of(label.trace).exists()
                    else "paths start at the labels file's folder"
                )
                problem = (
                    "is outside the corpus"
                    if file_of(label.trace).exists()
                    else "does not exist, so is outside the corpus"
                )
                raise self._refusal(position, f"the trace {shown(label.trace)} {problem}; {fix}", "trace")

    def require_evals(self, key: str, plans: Sequence[Plan]) -> None:
        evals = [EvalName(plan.artifact.type, plan.artifact.name, each.id) for plan in plans for each in plan.evals]
        for position, label in self.by_trace[key].items():
            matches = label.positions(evals)
            if not matches:
                produced = some([f"{each.artifact} › {each.id}" for each in evals], 30) or "none"
                problem = f"{label.artifact} › {label.eval} matches no eval of {label.trace.name}"
                raise self._refusal(position, f"{problem}; its evals are: {produced}", "eval")
            if len(matches) > 1:
                types = " and ".join(evals[match].type for match in matches)
                raise self._refusal(position, f"{label.artifact} is both {types}; add a type to the label", "artifact")

    def _refusal(self, position: int, problem: str, *field: str) -> UsageError:
        return UsageError(f"{self.document.place(['labels', position, *field])}: {problem}")
