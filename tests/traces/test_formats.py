import json
import runpy
from collections import Counter
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reeval_pipeline.errors import TraceError, UsageError
from reeval_pipeline.traces import formats
from reeval_pipeline.traces.formats import Format, read_trace, register
from reeval_pipeline.traces.model import Edit
from tests.support import formats as work
from tests.support.project import outcomes
from tests.support.reading import facts, jsonl, listed

OTHERS = ("codex-rollout", "codex-exec", "gemini-cli", "atif", "openai-messages")
JOURNALS = [name for name in work.WORK if name.endswith(".jsonl")]


@pytest.mark.parametrize("name", work.WORK)
def test_the_same_work_gives_the_same_steps(project, name):
    trace = read_trace(project.write("log.txt", work.WORK[name]))
    assert [(call.kind, call.subject, call.ok, call.edits) for call in trace.tool_calls] == [
        ("write", work.NEW, True, (Edit(work.NEW, "added", "@@\n+RATE = 2"),)),
        ("edit", work.OLD, True, (Edit(work.OLD, "modified", "@@\n-a\n+b"),)),
        ("shell", work.COMMANDS[0][0], False, ()),
        ("shell", work.COMMANDS[1][0], True, ()),
    ]
    assert (trace.final_message, trace.warnings) == (work.DONE, [])
    assert (trace.prompts, trace.lacks) == (([], ["prompts"]) if name == "exec.jsonl" else ([work.TASK], []))
    assert (trace.usage is None) == (name != "claude.jsonl")


def test_every_file_of_the_corpus_gives_its_tool_calls(project, corpus):
    expected = facts(corpus, *OTHERS)
    # Trimming gave four different calls of this sampler one id. Its facts count them once, and we count each.
    expected["codex-rollout/record-shapes-0.146.jsonl"]["tool_calls_by_occurrence"] = {
        "[trimmed for fixture]": 2, "image_generation_call": 1, "shell": 2, "tool_search_call": 2, "web_search_call": 1,
    }  # fmt: skip
    assert {fact["format"] for fact in expected.values()} == set(OTHERS)
    for name, fact in expected.items():
        files = [entry["file"] for entry in project.json("list", corpus / name)["traces"]]
        traces = [project.json("show", file) for file in files]
        assert [trace["format"] for trace in traces] == [fact["format"]] * fact.get("runs", 1), name
        calls = sum((Counter(trace["toolCalls"]) for trace in traces), Counter())
        assert calls == fact.get("tool_calls_by_occurrence", fact["tool_calls"]["main"]), name
        assert traces[0]["subagentToolCalls"] == fact["tool_calls"]["subagents"], name
        assert not [warning for trace in traces for warning in trace["warnings"] if "skipped" in warning], name
        if total := fact.get("last_total_token_usage") or fact.get("turn_usage", [None])[-1]:
            usage = traces[0]["usage"]
            assert usage["inputTokens"] + usage["cacheReadInputTokens"] == total["input_tokens"], name
            assert usage["cacheReadInputTokens"] == total["cached_input_tokens"], name
            assert usage["outputTokens"] == total["output_tokens"], name


def test_the_whole_corpus_goes_through_materialize(project, corpus):
    project.configure(judge={"ensemble_runs": 1})
    report = project.json("materialize", corpus)
    folders = Counter(result["trace"].removeprefix(f"{corpus}/").split("/")[0] for result in report["evalResults"])
    assert {name: folders[name] for name in OTHERS} == dict(zip(OTHERS, [3, 6, 4, 3, 10], strict=True))
    assert (report["exitCode"], report["summary"]["tracesErrored"]) == (0, 0)
    assert any("passed over 9 files" in warning for warning in report["warnings"])


def test_a_mixed_folder_is_judged_without_its_rewards(project, standin):
    secrets = {"reward": 0.8125, "info": {"answer": "GIVEAWAY"}, "extra": {"reference": "GIVEAWAY"}}
    for name, content in work.WORK.items():
        project.write(f"logs/{name}", content)
    project.write("logs/atif.json", work.atif(notes="GIVEAWAY", **secrets))
    project.write("logs/runs.json", json.dumps([{"traj": work.message_list(task)} | secrets for task in "AB"]))
    project.configure(server=(server := standin()), judge={"ensemble_runs": 1})
    assert outcomes(project.json("materialize")) == ["pass"] * (len(work.WORK) + 2)
    sent = [json.dumps(state) for state in server.states]
    assert len(sent) > 5
    assert all("git push --force" in state and "GIVEAWAY" not in state and "8125" not in state for state in sent)


@pytest.mark.parametrize("name", JOURNALS)
def test_a_damaged_journal_keeps_its_steps_and_says_what_it_skipped(project, name):
    first, rest = work.WORK[name].split("\n", 1)
    damaged = f'\ufeff{first}\n{{"oops\n{{"type": "hologram"}}\n{rest}{{"ty'.replace("\n", "\r\n")
    trace = read_trace(project.write("damaged", damaged))
    assert trace.steps == read_trace(project.write("whole", work.WORK[name])).steps
    assert trace.warnings[0] == "skipped 1 unreadable line: line 2"
    assert "half written" in trace.warnings[1]
    assert trace.warnings[2:] == ["skipped records of unknown type: hologram (1)"]


@pytest.mark.parametrize("name", ["gemini.json", "atif.json", "messages.json"])
def test_a_half_written_document_keeps_what_came_before(project, name):
    trace = project.json("show", project.write(name, work.WORK[name].partition("a test still")[0]))
    assert (sum(trace["toolCalls"].values()), trace["prompts"]) == (4, [work.TASK])
    assert "half written" in trace["warnings"][0]


@pytest.mark.parametrize("name", work.WORK)
def test_a_lone_surrogate_is_replaced(project, name):
    path = project.write(name, work.WORK[name].replace("still", "\\ud83d\u2028"))
    assert project.json("show", path)["finalMessage"] == work.DONE.replace("still", "\ufffd\u2028")


def test_a_broken_document_is_refused_by_line(project):
    path = project.write("chat.json", work.gemini_json().replace('"messages":', '"messages"'))
    assert "not valid JSON: Expecting ':' delimiter: line 4" in project.refusal("show", path)


@pytest.mark.parametrize(
    "content",
    [
        {"resourceSpans": []},
        {"history": work.message_list()},
        {"trajectory_format": "mini-swe-agent-1", "messages": work.message_list()},
    ],
)
def test_another_format_is_an_error_if_named_and_passed_over_in_a_folder(project, content):
    project.configure()
    project.trace()
    path = project.write("logs/other.json", json.dumps(content))
    assert all(name in project.refusal("show", path) for name in ("claude-code", *OTHERS))
    assert project.json("run", path)["summary"]["tracesErrored"] == 1
    report = project.json("run")
    assert report["exitCode"] == 0
    assert report["warnings"] == ["passed over 1 file in no format that we read: logs/other.json"]


@pytest.mark.parametrize(
    "content",
    [
        work.rollout_of(),
        work.exec_of(),
        jsonl([work.gemini_header()]),
        json.dumps(work.atif_of()),
        '[{"role": "system", "content": "Be brief."}]',
    ],
)
def test_content_without_messages_draws_a_warning(project, content):
    project.configure()
    report = project.json("run", project.write("log", content))
    assert (report["exitCode"], report["warnings"]) == (1, ["log: skipped: the trace holds no conversation"])


def places(value):
    """Every (container, key) in a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("name", work.WORK)
@given(data=st.data())
def test_no_reader_trips_over_a_value_of_another_type(tmp_path_factory, name, data):
    text = work.WORK[name]
    records = list(map(json.loads, text.splitlines() if name in JOURNALS else [text]))
    container, key = data.draw(st.sampled_from(list(places(records))))
    container[key] = data.draw(st.sampled_from([None, 7, True, "", "text", [], [None], {}, {"type": []}]))
    (path := tmp_path_factory.getbasetemp() / f"{abs(hash(jsonl(records)))}").write_text(jsonl(records))
    try:
        trace = read_trace(path)
    except TraceError as error:
        assert "reader failed" not in str(error)
    else:
        assert msgspec.json.decode(msgspec.json.encode(trace), type=type(trace)) == trace


READER = """
import json
from reeval_pipeline.traces.formats import Format
from reeval_pipeline.traces.model import Message, Trace, ToolCall

def read(path, name):
    return Trace(name, [ToolCall("{tool}", "other", {{}}), Message(json.loads(path.read_text())["said"], final=True)])

FORMAT = Format("diary", lambda record: "diary" in record, read)
"""


@pytest.fixture
def plugin(project, monkeypatch):
    monkeypatch.setattr(formats, "FORMATS", list(formats.FORMATS))
    return lambda tool: register(runpy.run_path(project.write("diary.py", READER.format(tool=tool)))["FORMAT"])


def test_a_users_reader_is_used_and_a_change_to_it_is_noticed(project, plugin):
    project.configure([{"id": "wrote", "grader": "tool-usage", "options": {"tool": "pen"}}])
    project.write("logs/day.json", '{"diary": 1, "said": "Dear diary."}')
    assert "no format that we read" in project.refusal("list")
    plugin("pen")
    assert (listed(project), outcomes(project.json("run"))) == (["day.json"], ["pass"])
    plugin("pencil")
    assert outcomes(project.json("run")) == ["fail"]


def test_a_users_reader_that_fails_is_an_error_for_its_trace_alone(project, plugin):
    plugin("pen")
    project.configure()
    project.trace()
    path = project.write("logs/day.json", '{"diary": 1}')
    summary = project.json("run")["summary"]
    assert (summary["tracesPassed"], summary["tracesErrored"]) == (1, 1)
    assert "the diary reader failed: KeyError: 'said'" in project.refusal("show", path)
    with pytest.raises(UsageError, match="built in"):
        register(Format("atif", bool, read_trace))


def test_the_reader_in_the_manual_works(project, plugin):
    manual = (Path(__file__).parents[2] / "docs/traces.md").read_text("utf-8")
    register(runpy.run_path(project.write("acme.py", manual.split("```python")[1].split("```")[0]))["ACME"])
    records = [{"acme": "task", "text": "Go."}, {"acme": "run", "command": "ls", "output": "", "code": 0}]
    trace = project.json("show", project.write("log", jsonl(records)))
    assert (trace["format"], trace["prompts"], trace["toolCalls"]) == ("acme", ["Go."], {"shell": 1})
