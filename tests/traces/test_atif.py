import json

import pytest

from reeval_pipeline.traces.formats import read_trace, stamp
from tests.support.formats import atif_of, atif_step
from tests.support.reading import listed

CHILD = atif_of({"source": "user", "message": "Look."}, atif_step("bash", {"command": "ls"}, "a.py"))


def delegating(root=(), **reference):
    step = atif_step("ask", {}, "Seen.", subagent_trajectory_ref=[reference])
    return json.dumps(atif_of({"source": "user", "message": "Go."}, step, **dict(root)))


def test_a_summarised_run_counts_its_tokens_once(project, corpus):
    trace = project.json("show", corpus / "atif/terminus-summarized/trajectory.json")
    assert (trace["usage"]["inputTokens"], trace["subagentUsage"]["inputTokens"]) == (6502, 1300)
    assert (len(trace["prompts"]), trace["compactions"], trace["agent"], trace["lacks"]) == (1, 1, "terminus-2", [])


def test_a_continued_run_is_one_trace_and_its_actions_are_only_text(project, corpus):
    assert listed(project, corpus / "atif/terminus-continued") == ["trajectory.json"]
    trace = read_trace(corpus / "atif/terminus-continued/trajectory.json")
    assert (trace.lacks, trace.usage.input_tokens, len(trace.prompts)) == (["tool calls"], 6502, 1)
    assert '"task_complete": true' in trace.final_message
    assert sum("is missing" in warning for warning in trace.warnings) == 3


def test_a_subagent_is_embedded_or_in_a_file(project):
    embedded = {"subagent_trajectories": [CHILD | {"trajectory_id": "t"}]}
    inline = read_trace(project.write("inline.json", delegating(embedded, trajectory_id="t")))
    path = project.write("logs/main.json", delegating(trajectory_path="child.json"))
    before = stamp(path)
    project.write("logs/child.json", json.dumps(CHILD))
    assert [(call.kind, bool(call.agent)) for call in inline.tool_calls] == [("subagent", False), ("shell", True)]
    assert (read_trace(path), listed(project, "logs")) == (inline, ["main.json"])
    assert stamp(path) != before


@pytest.mark.parametrize("name", ["../outside.json", "..\\outside.json", "{root}/outside.json", "link.json"])
def test_no_path_is_followed_out_of_the_folder(project, name):
    outside, name = project.write("outside.json", json.dumps(CHILD)), name.format(root=project.root)
    path = project.write("logs/main.json", delegating({"continued_trajectory_ref": name}, trajectory_path=name))
    (path.parent / "link.json").symlink_to(outside)
    trace = project.json("show", path)
    assert (trace["toolCalls"], trace["subagentToolCalls"]) == ({"ask": 1}, {})
    assert ["outside the trace's folder" in warning for warning in trace["warnings"]] == [True, True]


def test_files_that_continue_each_other_are_read_once(project):
    for name, other in ("ab", "ba"):
        project.write(f"logs/{name}.json", json.dumps(CHILD | {"continued_trajectory_ref": f"{other}.json"}))
    assert listed(project, "logs") == ["a.json"]
    assert project.json("show", "logs/a.json")["toolCalls"] == {"bash": 2}


def test_results_without_ids_and_an_answer_in_the_finishing_tool(project):
    calls = [{"function_name": "bash_command", "arguments": {"keystrokes": f"{keys}\n"}} for keys in ("cd a", "ls")]
    typing = {"source": "agent", "tool_calls": calls, "observation": {"results": [{"content": "screen"}]}}
    whole = atif_of(typing, atif_step("finish", {"message": "All done."}, ""), final_metrics={"total_prompt_tokens": 9})
    trace = read_trace(project.write("log", json.dumps(whole)))
    assert [(call.subject, call.output, call.ok) for call in trace.tool_calls[:2]] == [
        ("cd a", "", True),
        ("ls", "screen", True),
    ]
    assert (trace.final_message, trace.usage.input_tokens, trace.lacks) == ("All done.", 9, ["prompts"])


def test_an_invalid_trajectory_says_where(project):
    assert "`$.steps[0].source`" in project.refusal("show", project.write("log", json.dumps(atif_of({"source": 1}))))
