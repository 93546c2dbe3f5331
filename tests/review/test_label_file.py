import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from reeval_pipeline.calibration.label_file import LabelFile
from reeval_pipeline.errors import UsageError
from reeval_pipeline.records.verdicts import EvalName
from reeval_pipeline.store.store import Store

NAME = EvalName("config", "config", "e")
ROW = {"trace": "a", "artifact": "config", "eval": "e", "expected": "pass"}
USUAL = """\
# Café 🙂
version: 1
labels:
  # The first.
  - trace: a   # why
    artifact: config
    eval: e
    expected: 'pass'   # sure
    note: |
      Two
      lines.

  - {trace: z, artifact: config, eval: e, expected: fail}
# The end.
"""
FILES = {
    "usual": USUAL.encode(),
    "bom and crlf": USUAL.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": USUAL.encode("utf-16"),
    "no last newline": b"version: 1\nlabels:\n- trace: a\n  artifact: config\n  eval: e\n  note:\n  expected: pass",
    "version last": f"---\nlabels:\n    - {json.dumps(ROW)}\n\n# Format.\nversion: 1\n...\n".encode(),
    "json": json.dumps({"version": 1, "labels": [ROW]}, indent=2).encode(),
    "anchors": f"version: 1\nlabels:\n- &a {json.dumps(ROW | {'trace': 'z'})}\n- <<: *a\n  trace: a\n".encode(),
    "empty": b"",
    "only a comment": b"# Soon.",
    "no list": b"version: 1\n",
    "bare key": b"labels:  # none\nversion: 1\n",
    "empty list": b"version: 1\nlabels: []  # none\n",
}


class Writer:
    def __init__(self, project):
        self.path, self._store = project.root / "labels.yaml", Store(project.store)
        self.file = LabelFile(self.path, self._store)

    def label(self, trace):
        return self.file.read().find(self._key(trace), NAME)[1]

    def put(self, trace, **fields):
        known = self.label(trace)
        fields = ({} if known else ROW | {"trace": trace}) | {"expected": "fail"} | fields
        return self.file.put(self._key(trace), NAME, known, fields)

    def _key(self, trace):
        return self._store.source(self.path.parent / trace).key


@pytest.fixture
def writer(project):
    return Writer(project)


@pytest.mark.parametrize("name", FILES)
def test_any_layout_takes_labels_and_gives_them_back(writer, name):
    writer.path.write_bytes(FILES[name])
    prints = {"trace": "0123", "eval": "1e10"}
    changes = [writer.put(trace, note="a: #b\nc", sampled=True, fingerprints=prints) for trace in ("b", "a", "1")]
    for trace in ("a", "b", "1"):
        label = writer.label(trace)
        assert (label.expected, label.note, dict(label.fingerprints)) == ("fail", "a: #b\nc", prints)
    written = writer.path.read_bytes()
    assert written[:3] == FILES[name][:3] or not FILES[name]
    assert written.count(b"\r\n") == (written.count(b"\n") if "crlf" in name else 0)
    for change in reversed(changes):
        writer.file.undo(change)
    assert writer.path.read_bytes() == FILES[name]


def test_only_the_label_changes(writer):
    writer.path.write_text(USUAL)
    writer.put("a", sampled=True), writer.put("b")
    changed = USUAL.replace("'pass'   # sure\n", "fail   # sure\n    sampled: true\n")
    assert writer.path.read_text() == f"{changed}  - trace: b\n    artifact: config\n    eval: e\n    expected: fail\n"


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(note=st.text(min_size=1) | st.sampled_from(["null", "No", "1.0", "\x85\u2028\ufeff\x7f", "'\"\\", "*a"]))
def test_any_note_reads_back(writer, note):
    writer.path.write_text(USUAL)
    for trace in "azb":
        writer.put(trace, note=note)
    assert [writer.label(trace).note for trace in "azb"] == [note] * 3


def test_undo_keeps_what_was_typed_since(writer):
    writer.path.write_text(USUAL)
    changes = [writer.put("a", note="New."), writer.put("b"), writer.put("c")]
    writer.path.write_text(f"# Mine.\n{writer.path.read_text()}    note: Mine too.\n")
    with pytest.raises(UsageError, match="has been edited"):
        writer.file.undo(changes.pop())
    for change in changes:
        writer.file.undo(change)
    kept = "  - trace: c\n    artifact: config\n    eval: e\n    expected: fail\n    note: Mine too.\n"
    assert writer.path.read_text() == f"# Mine.\n{USUAL}{kept}"


def test_a_change_that_would_reach_another_label_is_refused(writer):
    writer.path.write_bytes(FILES["anchors"])
    with pytest.raises(UsageError, match="left as it is"):
        writer.put("z", note="The other label would inherit this.")
    assert writer.path.read_bytes() == FILES["anchors"]


def test_a_link_and_its_mode_stay(writer, project):
    target = project.write("elsewhere/real.yaml", USUAL)
    target.chmod(0o640)
    writer.path.symlink_to(target)
    writer.put("b")
    assert "trace: b" in target.read_text()
    assert (writer.path.is_symlink(), target.stat().st_mode & 0o777, [*target.parent.iterdir()]) == (
        True,
        0o640,
        [target],
    )
