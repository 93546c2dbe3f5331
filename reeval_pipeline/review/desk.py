"""One sitting at the review page: the queues, the answers given so far, and the file that they go to."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from reeval_pipeline.calibration.label_file import Change, LabelFile
from reeval_pipeline.calibration.labels import Expected, Label, Labels
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.judging.consensus import unwaived
from reeval_pipeline.reports.data import Json
from reeval_pipeline.reports.html.evidence import evidence
from reeval_pipeline.reports.html.templating import environment
from reeval_pipeline.review.queues import Item, Queue, Queues
from reeval_pipeline.stages.answers import labelled
from reeval_pipeline.stages.stored import Stored
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import shown


class Answer(Struct, forbid_unknown_fields=True):
    queue: Queue
    item: int
    expected: Expected
    known: str
    """Stands for the label that the item had when the page showed it."""
    note: str = ""
    """If empty, a note that the label has already stays."""


@dataclass
class _Given:
    answer: Answer
    change: Change


class Desk:
    def __init__(self, config: Config, store: Store, sample_size: int) -> None:
        self._stored = stored = Stored(config, store)
        if not stored.graded:
            raise stored.emptiness
        self.file = LabelFile(config.labels_file or config.base / "labels.yaml", store)
        self.redact = stored.scope.redact
        self._templates = environment(self.redact, __package__)
        self._graded = list(map(unwaived, stored.graded))
        self._queues = Queues(self._graded, stored.answers, sample_size)
        self._positions = {id(item.verdict): at for at, item in enumerate(self._queues.items)}
        self._given: list[_Given] = []
        # A fault in the file is told in the terminal, before there is a page.
        self.state()

    def state(self) -> Json:
        labels = self._by_item(self.file.read())
        last = self._given[-1].answer if self._given else None
        return {
            "queues": {"review": self._queues.review(labels), "sample": self._queues.sample(labels)},
            "given": {queue: sum(each.answer.queue == queue for each in self._given) for queue in ("review", "sample")},
            "lost": len(self._lost(labels)),
            "last": last and self._render("last.html", answer=last, item=self._item(last.item)),
        }

    def page(self, nonce: str) -> str:
        return self._render("review.html", nonce=nonce, file=str(self.file.path), notices=self._stored.notices)

    def item(self, queue: Queue, at: int) -> str:
        """In the sample, nothing that the judge or an earlier label said leaves the server."""
        item, label = self._item(at), self._label(at)
        changes = self._stored.answers.changes(label, *item) if label else []
        found = evidence(*item, self._stored)
        return self._render(
            "item.html", it=found, blind=queue == "sample", label=label, changes=changes, known=_token(label)
        )

    def answer(self, answer: Answer) -> None:
        label = self._label(answer.item)
        if _token(label) != answer.known:
            raise UsageError(f"this label changed in {shown(self.file.path)} meanwhile; answer again to replace it")
        self._given.append(_Given(answer, self._write(answer, label)))

    def undo(self) -> Answer:
        """An answer that cannot be taken back is passed over, so that it does not bar those before it."""
        if not self._given:
            raise UsageError("there is nothing to undo")
        self.file.read()
        given = self._given.pop()
        self.file.undo(given.change)
        return given.answer

    def restore(self) -> None:
        for given in self._lost(self._by_item(self.file.read())):
            given.change = self._write(given.answer, self._label(given.answer.item))

    def _lost(self, labels: dict[int, Label]) -> list[_Given]:
        """An editor that saves an old copy takes answers out of the file. So may a person, so the page asks."""
        latest = {given.answer.item: given for given in self._given}
        return [
            given
            for at, given in latest.items()
            if labels.get(at) in (None, given.change.before) and labels.get(at) != given.change.after
        ]

    def _write(self, answer: Answer, label: Label | None) -> Change:
        item = self._item(answer.item)
        fields: Json = {} if label else self._identity(item)
        fields["expected"] = answer.expected
        # A label keeps the record of how it was chosen, unless the sample draws it.
        if answer.queue == "sample" or not label:
            fields["sampled"] = answer.queue == "sample"
        if note := answer.note.strip():
            fields["note"] = note
        fields["fingerprints"] = self._stored.answers.fingerprints(*item).model_dump()
        return self.file.put(item.graded.key, item.name, label, fields)

    def _identity(self, item: Item) -> Json:
        trace, name = Path(os.path.relpath(item.graded.trace.path, self.file.path.parent)).as_posix(), item.name
        types = {one.artifact_type for one in item.graded.verdicts if one.artifact_name == name.artifact}
        return {
            "trace": "./" * trace.startswith(("~", " ")) + trace,
            "artifact": name.artifact,
            **({"type": name.type} if len(types) > 1 else {}),
            "eval": name.id,
        }

    def _item(self, at: int) -> Item:
        if not 0 <= at < len(self._queues.items):
            raise UsageError(f"there is no item {at}")
        return self._queues.items[at]

    def _label(self, at: int) -> Label | None:
        item = self._item(at)
        return self.file.read().find(item.graded.key, item.name)[1]

    def _by_item(self, labels: Labels) -> dict[int, Label]:
        found = labelled(self._graded, labels)
        return {self._positions[id(verdict)]: label for _, label, _, verdict in found if id(verdict) in self._positions}

    def _render(self, template: str, **values: object) -> str:
        return self._templates.get_template(template).render(values)


def _token(label: Label | None) -> str:
    return hashlib.sha256(label.model_dump_json().encode()).hexdigest()[:16] if label else ""
