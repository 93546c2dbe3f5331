"""Writing to a labels file that someone may be editing too."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from reeval_pipeline.calibration import label_text
from reeval_pipeline.calibration.labels import Label, Labels
from reeval_pipeline.config.document import Document
from reeval_pipeline.errors import UsageError
from reeval_pipeline.records.verdicts import EvalName
from reeval_pipeline.store.files import replacing, write_durably
from reeval_pipeline.store.lock import locked
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import read_text, shown

_MARK = "\ufeff"


@dataclass(frozen=True)
class Change:
    key: str
    name: EvalName
    before: Label | None
    after: Label
    patch: label_text.Patch
    file_before: bytes | None
    file_after: bytes


class LabelFile:
    """Each write starts from what is on disk, is read back before it lands, and replaces the file in one step."""

    def __init__(self, path: Path, store: Store) -> None:
        self.path, self._lock = path, str(store.home / "locks" / "labels")
        key_of = cache(lambda trace: store.source(trace).key)
        self._parse: Callable[[str], Labels] = lru_cache(4)(
            lambda text: Labels.of(Document.parse(text, path), key_of, required=False)
        )

    def read(self) -> Labels:
        return self._parse(self._text(self._bytes()))

    def put(self, key: str, name: EvalName, known: Label | None, fields: label_text.Fields) -> Change:
        """Adds a label, or sets these fields of it. `known` is the label that the writer saw, if any."""
        with locked(self._lock):
            data = self._bytes()
            text = self._text(data)
            text = label_text.with_list(text, self._parse(text).document)
            labels = self._parse(text)
            position, before = labels.find(key, name)
            if before != known:
                raise UsageError(f"this label was changed in {shown(self.path)} meanwhile; answer again to replace it")
            if position is None:
                patch = label_text.added(text, labels.document, fields)
            else:
                patch = label_text.changed(text, labels.document, position, fields)
            text = patch.applied_to(text)
            after = self._only_change(labels, text, key, name)
            if not after or after.expected != fields["expected"]:
                raise self._refusal()
            return Change(key, name, before, after, patch, data, self._write(text, data))

    def undo(self, change: Change) -> None:
        with locked(self._lock):
            data = self._bytes()
            if data == change.file_after:
                self._replace(change.file_before, data)
                return
            text, patch = self._text(data), change.patch
            labels = self._parse(text)
            if (current := labels.find(change.key, change.name)[1]) == change.before:
                return
            if current != change.after or text.count(patch.new) != 1:
                raise UsageError(f"that label has been edited in {shown(self.path)} since, so it stays as it is")
            text = text.replace(patch.new, patch.old)
            if self._only_change(labels, text, change.key, change.name) != change.before:
                raise self._refusal()
            self._write(text, data)

    def _only_change(self, labels: Labels, text: str, key: str, name: EvalName) -> Label | None:
        """The label as the new text has it, provided that every other label reads as it did."""
        try:
            new = self._parse(text)
        except UsageError:
            raise self._refusal() from None
        if _others(new, key, name) != _others(labels, key, name):
            raise self._refusal()
        return new.find(key, name)[1]

    def _refusal(self) -> UsageError:
        return UsageError(
            f"{shown(self.path)} was left as it is: this label cannot be written there without changing something "
            "else. Write the labels as a plain list with no anchors, and run again if the traces have moved"
        )

    def _bytes(self) -> bytes | None:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return None

    def _text(self, data: bytes | None) -> str:
        try:
            return (data or b"").decode(_encoding(data)).removeprefix(_MARK)
        except UnicodeDecodeError:
            # It names the line.
            read_text(self.path)
            raise

    def _write(self, text: str, old: bytes | None) -> bytes:
        mark = _MARK.encode(encoding := _encoding(old))
        data = mark * (old or b"").startswith(mark) + text.encode(encoding)
        self._replace(data, old)
        return data

    def _replace(self, data: bytes | None, old: bytes | None) -> None:
        target = self.path.resolve()
        if data is None:
            target.unlink()
            return
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(target, is_users=True) as partial:
                write_durably(partial, [data])
                if old is not None:
                    shutil.copymode(target, partial)
                # An editor takes no lock, so look again at the last moment.
                if self._bytes() != old:
                    raise UsageError(f"{shown(self.path)} was saved at the same moment, and that was kept; try again")
        except OSError as error:
            raise UsageError(f"cannot write {shown(self.path)}: {error.strerror}") from None


def _encoding(data: bytes | None) -> str:
    """One that neither takes nor adds a byte-order mark."""
    found = json.detect_encoding(data or b"").removesuffix("-sig")
    return found + ("-le" if data and data[0] == 0xFF else "-be") * (found in ("utf-16", "utf-32"))


def _others(labels: Labels, key: str, name: EvalName) -> list[Label]:
    own = labels.find(key, name)[1]
    return [label for each in labels.by_trace.values() for label in each.values() if label is not own]
