import json

import zstandard

from reeval_pipeline.traces.formats import read_trace
from tests.support import formats as work
from tests.support.formats import exec_of, item, rollout_of, said
from tests.support.reading import jsonl


def event(type, **fields):
    return {"type": "event_msg", "payload": {"type": type, **fields}}


def test_prompts_are_what_the_person_typed(project):
    content = rollout_of(
        said("developer", "Be careful."),
        said("user", "# AGENTS.md instructions for /shop\n\nRules.", "<environment_context></environment_context>"),
        said("user", "# Context from my IDE setup:\n\n## Open tabs:\n- a\n\n## My request for Codex:\nFix it.\n"),
        event("user_message", message="Fix it."),
        {"type": "compacted", "payload": {"replacement_history": [said("user", "Fix it.")["payload"]]}},
        said("assistant", "Looking."),
        said("assistant", "Fixed."),
        event("agent_message", message="Fixed."),
    )
    trace = project.json("show", project.write("log", content))
    assert (trace["prompts"], trace["finalMessage"], trace["compactions"]) == (["Fix it."], "Fixed.", 1)
    assert (trace["agent"], trace["cwd"], trace["warnings"]) == ("codex", work.CWD, [])


def test_usage_is_the_last_running_total(project):
    totals = [{"input_tokens": n, "cached_input_tokens": n // 4, "output_tokens": 5} for n in (100, 400)]
    counts = [event("token_count", info=total and {"total_token_usage": total}) for total in (*totals, None)]
    usage = project.json("show", project.write("log", rollout_of(*counts)))["usage"]
    assert (usage["inputTokens"], usage["cacheReadInputTokens"], usage["outputTokens"]) == (300, 100, 5)


def test_the_servers_own_tools_and_an_interrupted_call(project):
    content = rollout_of(
        item("web_search_call", status="completed", action={"type": "search", "query": "tax"}),
        item("web_search_call", status="completed", action={"type": "open_page", "url": "https://example.com"}),
        work.called("exec_command", {"cmd": "sleep 9"}, "")[0],
    )
    assert [(call.kind, call.subject, call.ok) for call in read_trace(project.write("log", content)).tool_calls] == [
        ("search", None, True),
        ("fetch", "https://example.com", True),
        ("shell", "sleep 9", None),
    ]


def test_compressed_and_early_rollouts(project):
    expected = read_trace(project.write("plain", work.rollout())).steps
    packed = project.write("rollout.jsonl.zst", zstandard.compress(work.rollout().encode()))
    items = [json.loads(line)["payload"] for line in work.rollout().splitlines()[1:]]
    early = jsonl([{"id": "t", "timestamp": "2025-05-01", "instructions": None}, {"record_type": "state"}, *items])
    for trace in (read_trace(packed), read_trace(project.write("early", early))):
        assert (trace.format, trace.steps, trace.warnings) == ("codex-rollout", expected, [])
    assert "cannot read the file" in project.refusal("show", project.write("bad.jsonl.zst", "not compressed"))


def test_joined_exec_outputs_reuse_ids_and_a_resumed_thread_counts_once(project):
    command = {"type": "command_execution", "command": "ls", "exit_code": 0}
    runs = [exec_of(command, thread=thread, output_tokens=n) for thread, n in (("a", 10), ("a", 30), ("b", 5))]
    trace = project.json("show", project.write("log", "".join(runs)))
    assert (trace["toolCalls"], trace["usage"]["outputTokens"]) == ({"command_execution": 3}, 35)


def test_exec_keeps_the_latest_state_of_an_item_and_only_changes_that_went_in(project):
    running = {"id": "same", "type": "command_execution", "command": "ls", "status": "in_progress"}
    refused = {"type": "file_change", "changes": [{"path": "a", "kind": "delete"}], "status": "failed"}
    content = exec_of(
        running,
        refused,
        {"type": "todo_list"},
        running | {"status": "completed", "exit_code": "0"},
        running | {"id": "x"},
    )
    trace = read_trace(project.write("log", content + jsonl([{"type": "turn.failed", "error": {"message": "Quota"}}])))
    assert [(call.subject, call.ok, call.edits) for call in trace.tool_calls] == [
        ("ls", True, ()),
        ("a", False, ()),
        ("ls", None, ()),
    ]
    assert (trace.steps[-1].text, trace.warnings) == ("Quota", [])
