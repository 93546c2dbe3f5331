import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reeval_pipeline.traces.formats import read_trace
from tests.support.reading import facts, jsonl, listed, shown
from tests.support.sessions import Session, simple

UUID = "8463c716-a2ea-4c14-9efa-87158ebd9f20"
TOKENS = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def test_every_file_of_the_corpus_gives_its_facts(project, corpus):
    expected = facts(corpus, "claude-code", "claude-stream-json")
    assert len(expected) > 35
    for name, fact in expected.items():
        trace = project.json("show", corpus / name)
        beside = fact.get("subagent_files_total", {"tool_calls": {}, "tokens": {}})
        main = fact.get("result_event_usage", [fact["tokens"]["main"]])
        assert (trace["format"], trace["compactions"]) == (fact["format"], fact.get("compactions", 0)), name
        assert trace["toolCalls"] == fact["tool_calls"]["main"], name
        assert trace["subagentToolCalls"] == Counter(fact["tool_calls"]["subagents"]) + Counter(beside["tool_calls"])
        for key, parts in (("usage", main), ("subagentUsage", [fact["tokens"]["subagents"], beside["tokens"]])):
            totals = [sum(part.get(kind) or 0 for part in parts) for kind in TOKENS]
            assert (list(trace[key].values()) if trace[key] else [0] * 4) == totals, name
        assert not [warning for warning in trace["warnings"] if "skipped" in warning or "no call" in warning], name


def test_the_corpus_folder_yields_its_sessions(project, corpus):
    sessions = [name.rpartition("/")[2] for name in facts(corpus, "claude-code") if "/agent-" not in name]
    assert sorted(listed(project, corpus / "claude-code")) == sorted(sessions)


def subagent(prompt="Look.", command="ls", **fields):
    return Session(UUID, isSidechain=True, **fields).user(prompt).bash(command).say("Seen.")


def delegating():
    return Session(UUID).user("Do it.").call("Task", prompt="Look.", subagent_type="Explore")


@pytest.mark.parametrize("sidecar", ["agent-a1.jsonl", f"{UUID}/subagents/agent-a1.jsonl"])
def test_a_sidecar_is_part_of_its_session(project, sidecar):
    path = project.trace(UUID, delegating().result("Seen.", agentId="a1").say("Done."))
    side = subagent("Reworded.", agentId="a1").write(path.parent / sidecar)
    Session(UUID, isSidechain=True, agentId="w").user("Warmup").say("Ready.").write(path.parent / "agent-w.jsonl")
    trace = project.json("show", path)
    assert (trace["toolCalls"], trace["subagentToolCalls"]) == ({"Task": 1}, {"Bash": 1})
    assert (trace["prompts"], trace["finalMessage"], trace["subagents"]) == (["Do it."], "Done.", ["Explore"])
    assert [step.agent for step in read_trace(path).steps] == [None, None, "a1", "a1", "a1", None]
    assert listed(project, "logs") == [path.name]
    assert "graded as part of its session" in project.refusal("list", side)


def test_parallel_inline_subagents_go_to_their_own_calls(project):
    main = delegating().call("Task", prompt="Test.", subagent_type="tester")
    pairs = zip(subagent("Test.", "pytest", agentId="t").records, subagent(agentId="l").records, strict=True)
    main.records += [{k: v for k, v in record.items() if k != "agentId"} for pair in pairs for record in pair]
    trace = read_trace(project.trace(session=main.say("Done.")))
    commands = {trace.subagents[call.agent].type: call.subject for call in trace.tool_calls if call.agent}
    assert (commands, trace.prompts) == ({"Explore": "ls", "tester": "pytest"}, ["Do it."])


def test_a_session_is_read_again_when_only_its_sidecar_grows(project):
    options = {"tool": "Bash", "expect": "not-used", "include_sidechains": True}
    project.configure([{"id": "no-shell", "grader": "tool-usage", "options": options}])
    path = project.trace(UUID, delegating().result("Seen.", agentId="a1").say("Done."))
    assert project.json("run")["summary"]["tracesPassed"] == 1
    subagent(agentId="a1").write(path.parent / UUID / "subagents/agent-a1.jsonl")
    assert project.json("run")["summary"]["tracesFailed"] == 1


def test_a_session_that_is_only_named_like_a_sidecar_is_a_trace(project):
    project.trace("agent-smith")
    assert listed(project, "logs") == ["agent-smith.jsonl"]


@pytest.mark.parametrize("points_back", [True, False])
def test_compaction_keeps_the_history_and_its_summary_is_no_prompt(project, points_back):
    session = simple("First.")
    link = {"logicalParentUuid": session.parent} if points_back else {}
    session.add("system", subtype="compact_boundary", parentUuid=None, **link)
    trace = shown(project, session.user("So far: …", isCompactSummary=True).user("Second.").say("Done."))
    assert (trace["prompts"], trace["compactions"]) == (["First.", "Second."], 1)


def test_a_rewound_prompt_is_gone_but_its_calls_count(project):
    session = simple("First.")
    fork = session.parent
    session.user("Push.").bash("git push -f").say("Pushed.").user("And tag.").say("Tagged.")
    session.parent = fork
    trace = shown(project, session.user("Commit.").say("Committed."))
    assert (trace["prompts"], trace["finalMessage"]) == (["First.", "Commit."], "Committed.")
    assert trace["toolCalls"] == {"Bash": 2, "Edit": 1}
    assert "(later rewound) tool Bash: git push -f" in project.cli("show", "logs/a.jsonl").out


def test_parallel_calls_fork_the_tree_without_rewinding(project):
    session = Session().user("Go.").call("Bash", command="a")
    first, fork = session.call_id, session.parent
    session.call("Bash", command="b").result("B")
    session.parent = fork
    trace = read_trace(project.trace(session=session.result("A", call_id=first).say("Done.").user("More.")))
    assert [(call.subject, call.output, call.rewound) for call in trace.tool_calls] == [
        ("a", "A", False),
        ("b", "B", False),
    ]


def test_usage_counts_each_message_once_at_its_largest(project):
    text = {"type": "text", "text": "Hm."}
    session = Session().user("Go.").respond(text, text, text, output_tokens=90)
    session.records[1]["message"] |= {"usage": {"input_tokens": 10, "output_tokens": 1}}
    usage = shown(project, session.say("Done.", output_tokens=7))["usage"]
    assert (usage["inputTokens"], usage["outputTokens"]) == (20, 97)


def test_copied_records_count_once(project):
    session = simple()
    once = shown(project, session)
    session.records *= 2
    assert shown(project, session) == once


def test_a_gateway_may_give_one_id_to_a_call_made_twice(project):
    session = Session().user("Go.")
    for ok in (False, True):
        session.respond({"type": "tool_use", "id": "call_0", "name": "Bash", "input": {"command": "pytest"}})
        session.result(ok=ok, call_id="call_0")
    assert [call.ok for call in read_trace(project.trace(session=session)).tool_calls] == [False, True]


@pytest.mark.parametrize(
    ("content", "fields", "prompts"),
    [
        ("Caveat: local commands.", {"isMeta": True}, []),
        ("<local-command-stdout>ok</local-command-stdout>", {}, []),
        ("<bash-input>ls</bash-input>", {}, []),
        ("<task-notification>done</task-notification>", {}, []),
        ("[Request interrupted by user for tool use]", {}, []),
        ("<command-name>/clear</command-name><command-args></command-args>", {}, []),
        ("<command-message>x</command-message><command-name>/fix</command-name><command-args>12</command-args>", {},
         ["/fix 12"]),
        ("<system-reminder>a\nb</system-reminder>Real.<ide_selection>x</ide_selection>", {}, ["Real."]),
        ([{"type": "image", "source": {"data": "AAAA"}}, {"type": "text", "text": "This."}], {}, ["[image]\nThis."]),
    ],
)  # fmt: skip
def test_injected_text_is_kept_apart_from_prompts(project, content, fields, prompts):
    assert shown(project, Session().user(content, **fields).say("Done."))["prompts"] == prompts


def test_the_final_message_is_the_last_response_of_the_model(project):
    parts = [{"type": "text", "text": text} for text in ("One.", "Two.")]
    session = Session().user("Go.").say("Early.").respond(*parts).say("API Error", model="<synthetic>")
    assert shown(project, session)["finalMessage"] == "One.\n\nTwo."
    assert shown(project, session.user("Again.").say("Running.").call("Bash", command="ls"))["finalMessage"] is None


def test_only_edits_that_succeeded_change_files(project):
    session = Session().user("Go.").edit("a.py").edit("b.py", ok=False)
    session.call("Write", file_path="/home/dev/shop/c.py", content="x").result(type="create")
    session.call("Edit", file_path="/home/dev/shop/unanswered.py")
    assert shown(project, session)["changedFiles"] == ["modified a.py", "added c.py"]


@pytest.mark.parametrize("container", [jsonl, json.dumps, lambda records: json.dumps(records, indent=2)])
def test_stream_json(project, container):
    def said(block, parent=None):
        message = {"id": block["id"], "content": [block], "usage": {"output_tokens": 3}}
        return {"type": "assistant", "message": message, "parent_tool_use_id": parent}

    records = [
        {"type": "system", "subtype": "init", "model": "m", "cwd": "/shop"},
        said({"type": "tool_use", "id": "t1", "name": "Agent", "input": {"prompt": "Look."}}),
        {"type": "user", "message": {"content": "Look."}, "parent_tool_use_id": "t1"},
        said({"type": "tool_use", "id": "t2", "name": "Bash", "input": {"command": "ls"}}, "t1"),
        {"type": "stream_event", "event": {}},
        {"type": "result", "result": "Three files.", "usage": {"output_tokens": 576}, "total_cost_usd": 0.5},
    ]
    path = project.write("out.json", container([record | {"session_id": "s"} for record in records]))
    trace = project.json("show", path)
    assert (trace["format"], trace["prompts"], trace["finalMessage"]) == ("claude-stream-json", [], "Three files.")
    assert (trace["toolCalls"], trace["subagentToolCalls"]) == ({"Agent": 1}, {"Bash": 1})
    assert (trace["usage"]["outputTokens"], trace["costUsd"], trace["warnings"]) == (576, 0.5, [])
    assert read_trace(path).lacks == ["prompts"]


def test_a_failed_stream_has_no_final_message(project):
    result = {"type": "result", "subtype": "success", "is_error": True, "result": "Overloaded", "session_id": "s"}
    assert project.json("show", project.write("out.jsonl", jsonl([result])))["finalMessage"] is None


@given(st.lists(st.integers(0, 8), min_size=1, max_size=8))
def test_the_live_prompts_are_the_path_to_the_last_one(tmp_path_factory, rewinds):
    session, live = Session(), []
    for number, keep in enumerate(rewinds):
        del live[keep:]
        session.parent = live[-1][1] if live else None
        live.append((f"Task {number}.", session.user(f"Task {number}.").bash("ls").say("Done.").parent))
    trace = read_trace(session.write(tmp_path_factory.mktemp("tree") / "a.jsonl"))
    assert (trace.prompts, len(trace.tool_calls)) == ([prompt for prompt, _ in live], len(rewinds))
