import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reeval_pipeline.traces.formats import read_trace
from tests.support.project import outcomes
from tests.support.sessions import Session, simple

LINES = simple().text.encode().splitlines(keepends=True)


def show(project, content):
    return project.json("show", project.write("logs/a.jsonl", content))


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + b"".join(LINES),
        b"".join(LINES).replace(b"\n", b"\r\n"),
        b"\n" + b"\n".join(LINES),
        b"".join(LINES).rstrip(),
        b"".join([*LINES[:3], b"\0" * 50, *LINES[3:]]),
        b"".join(LINES).replace(b"3 passed", b"3 pass\xe9"),
        b"".join(LINES).replace(b'"version"', b'"cost": NaN, "version"'),
        b"".join(LINES).replace(b'"input_tokens": 10', b'"input_tokens": 10.0').replace(b": 5}", b': "5"}'),
        b"".join(LINES).replace(b"\n", b",\n"),
        b"".join(LINES).decode().encode("utf-16"),
    ],
    ids=[
        "bom",
        "crlf",
        "blank lines",
        "no last newline",
        "nuls",
        "invalid utf-8",
        "nan",
        "numbers",
        "commas",
        "utf-16",
    ],
)
def test_harmless_differences_change_nothing(project, content):
    assert show(project, content) == show(project, b"".join(LINES))


def test_skipped_lines_are_reported_by_number(project):
    project.configure()
    trace = show(project, b"".join([b"warning: no tty\n", *LINES[:2], b'{"ty\n', b"42\n", *LINES[2:], LINES[0][:30]]))
    assert (trace["toolCalls"], trace["finalMessage"]) == ({"Bash": 1, "Edit": 1}, "Fixed it.")
    assert trace["warnings"] == [
        "skipped 3 unreadable lines: line 1, 4, 5",
        "skipped line 10, the last, which is only half written",
    ]
    report = project.json("run")
    assert outcomes(report) == ["pass"]
    assert "line 1, 4, 5" in json.dumps(report["warnings"])


def test_unknown_records_are_counted(project):
    session = simple().add("hologram").add("hologram", message=[1], model={"of": "another shape"})
    assert show(project, session.text)["warnings"] == ["skipped records of unknown type: hologram (2)"]


def test_odd_characters_and_a_huge_line_reach_the_judge_safely(project, standin):
    image = {"type": "image", "source": {"data": "A" * 12_000_000}}
    session = Session().user([image, {"type": "text", "text": "a\u2028b\x85c LONE"}]).say("Done.")
    project.configure(server=(server := standin()), judge={"ensemble_runs": 1})
    trace = show(project, session.text.replace("LONE", r"\ud83d"))
    assert (trace["prompts"], trace["warnings"]) == (["[image]\na\u2028b\x85c \ufffd"], [])
    assert outcomes(project.json("run")) == ["pass"]
    assert [state["turns"][0]["task"] for state in server.states] == trace["prompts"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "holds no conversation"),
        ('{"type": "summary", "summary": "A title"}\n', "holds no conversation"),
        (Session().user("Hello?").text, "never replied"),
    ],
)
def test_an_empty_trace_is_skipped_and_is_no_pass(project, content, reason):
    project.configure()
    assert reason in show(project, content)["warnings"][0]
    report = project.json("run")
    assert (report["exitCode"], report["summary"]["tracesSkipped"], report["summary"]["tracesPassed"]) == (1, 1, 0)


def test_an_unreadable_trace_is_an_error_for_that_trace_alone(project):
    project.configure()
    project.trace("good")
    project.write("logs/noise.jsonl", bytes(range(256)))
    (project.root / "logs/link.jsonl").symlink_to("nowhere")
    summary = (report := project.json("run"))["summary"]
    assert (report["exitCode"], summary["tracesPassed"], summary["tracesErrored"]) == (1, 1, 2)
    assert "no line of the file is a JSON record" in project.refusal("show", "logs/noise.jsonl")


@given(st.integers(len(LINES[0]), len(b"".join(LINES))))
def test_a_file_cut_anywhere_keeps_its_whole_lines(tmp_path_factory, size):
    folder, kept = tmp_path_factory.mktemp("cut"), b"".join(LINES)[:size]
    whole = kept if kept + b"\n" in {b"".join(LINES[:n]) for n in range(7)} else kept[: kept.rindex(b"\n") + 1]
    (folder / "cut.jsonl").write_bytes(kept)
    (folder / "whole.jsonl").write_bytes(whole)
    trace = read_trace(folder / "cut.jsonl")
    assert (trace.steps, bool(trace.warnings)) == (read_trace(folder / "whole.jsonl").steps, kept != whole)


@given(st.integers(0, len(LINES)), st.binary(max_size=40))
def test_a_line_of_noise_anywhere_loses_nothing(tmp_path_factory, position, noise):
    path = tmp_path_factory.mktemp("noise") / "a.jsonl"
    path.write_bytes(b"".join([*LINES[:position], noise + b"\n", *LINES[position:]]))
    assert read_trace(path).steps == read_trace(simple().write(path.with_name("b.jsonl"))).steps
