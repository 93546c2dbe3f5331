import json
from unittest import mock

import pytest

from reeval_pipeline.traces import messages
from reeval_pipeline.traces.formats import read_trace
from tests.support import formats as work
from tests.support.formats import message_list
from tests.support.project import outcomes
from tests.support.reading import jsonl, listed

RUNS = [{"task_id": task, "messages": message_list(f"Task {task}.")} for task in "ABC"]
BARE = [run["messages"] for run in RUNS]


@pytest.mark.parametrize("content", [json.dumps(RUNS, indent=1), jsonl(RUNS), json.dumps(BARE), jsonl(BARE)])
def test_each_run_of_a_file_is_a_trace(project, content):
    project.write("logs/runs.json", content)
    assert listed(project, "logs") == listed(project, "logs/runs.json") == [f"runs.json#{n}" for n in (1, 2, 3)]
    assert listed(project, "logs/runs.json#2") == ["runs.json#2"]
    assert project.json("show", "logs/runs.json#2")["prompts"] == ["Task B."]
    for name in ("logs/runs.json", "logs/runs.json#4"):
        assert "holds 3 runs; name one of runs.json#1 to #3" in project.refusal("show", name)


def test_a_damaged_run_is_an_error_and_renumbers_no_other(project):
    project.configure()
    project.write("logs/runs.jsonl", jsonl(RUNS[:1]) + '{"messages": [\n\n' + jsonl(RUNS[2:]))
    summary = project.json("run")["summary"]
    assert (summary["tracesPassed"], summary["tracesErrored"]) == (2, 1)
    assert project.json("show", "logs/runs.jsonl#3")["prompts"] == ["Task C."]


def test_a_file_is_parsed_once_for_all_its_runs(project):
    project.configure()
    project.write("logs/runs.json", json.dumps(RUNS * 10))
    with mock.patch.object(messages, "Records", wraps=messages.Records) as parsed:
        assert len(outcomes(project.json("run"))) == 30
    assert parsed.call_count == 1


def test_a_run_is_a_partition_and_a_label_target_even_when_its_file_is_gone(project):
    project.configure()
    path = project.write("logs/runs.json", json.dumps(RUNS))
    label = {"trace": "logs/runs.json#2", "artifact": "config", "eval": "ran-tests", "expected": "fail"}
    project.write("labels.yaml", json.dumps({"version": 1, "labels": [label]}))
    before = project.json("materialize")
    assert [result["trace"] for result in before["evalResults"]] == [f"{path}#{n}" for n in (1, 2, 3)]
    assert before["calibration"]["counts"]["falsePass"] == 1
    path.unlink()
    after = project.json("materialize", path)
    assert (outcomes(after), after["calibration"]["counts"]) == (["pass"] * 3, before["calibration"]["counts"])
    assert project.json("calibrate", f"{path}#2")["corpus"] == [f"{path}#2"]


def test_a_file_whose_name_ends_like_a_run_is_taken_whole(project):
    assert project.json("show", project.write("bug#12", json.dumps(message_list())))["prompts"] == [work.TASK]


def test_a_result_goes_to_the_latest_unanswered_call_of_its_id(project):
    first, second = message_list()[5], message_list()[7]
    results = [{"role": "tool", "tool_call_id": "c", "content": text} for text in ("for the second", "Error: first")]
    calls = read_trace(project.write("log", json.dumps([first, second, *results]))).tool_calls
    assert [(call.output, call.ok) for call in calls] == [("Error: first", False), ("for the second", True)]


def test_the_final_message_is_the_last_text_of_the_assistant(project):
    ending = [{"role": "user", "content": "Transfer me."}, *message_list()[1:3]]
    assert project.json("show", project.write("log", json.dumps(message_list() + ending)))["finalMessage"] == work.DONE


@pytest.mark.parametrize(
    ("action", "reply", "lacks", "prompts"),
    [
        ("```bash\nls\n```", "<returncode>0</returncode>", ["tool calls"], 1),
        ([{"type": "tool_use", "name": "ls"}], [{"type": "tool_result"}], ["tool calls"], 1),
        ("Which file?", "The first.", [], 2),
    ],
)
def test_actions_that_are_only_text_are_not_taken_for_idleness(project, action, reply, lacks, prompts):
    said = [("user", "Go."), ("assistant", action), ("user", reply)]
    trace = project.json("show", project.write("log", jsonl({"role": role, "content": text} for role, text in said)))
    assert (trace["lacks"], len(trace["prompts"])) == (lacks, prompts)


def test_items_of_the_responses_api_keep_their_calls(project):
    items = [each["payload"] for each in work.called("shell", {"command": "ls"}, "a.py")]
    (call,) = read_trace(project.write("log", json.dumps([{"role": "user", "content": "Go."}, *items]))).tool_calls
    assert (call.subject, call.output) == ("ls", "a.py")
