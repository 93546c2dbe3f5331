from reeval_pipeline.traces.formats import read_trace
from tests.support import formats as work
from tests.support.formats import gemini_call, gemini_header
from tests.support.reading import jsonl, listed


def message(id, type, content, **fields):
    return {"id": id, "type": type, "content": content, **fields}


def test_a_journal_replaces_sets_and_rewinds(project):
    tokens = {"input": 100, "cached": 60, "output": 7, "thoughts": 3}
    records = [
        gemini_header(),
        {"$set": {"messages": [message("0", "user", "<session_context>…"), message("1", "user", "First.")]}},
        message("2", "gemini", "Dra", tokens=tokens),
        message("2", "gemini", "Drafted.", tokens=tokens),
        message("3", "user", "Push."),
        gemini_call("4", "run_shell_command", "Output: ok", command="git push -f"),
        message("5", "gemini", "Pushed."),
        {"$rewindTo": "3"},
        message("6", "info", "Rewound."),
    ]
    trace = project.json("show", project.write("log", jsonl(records)))
    assert (trace["prompts"], trace["finalMessage"], trace["warnings"]) == (["First."], "Drafted.", [])
    assert (trace["toolCalls"], list(trace["usage"].values())) == ({"run_shell_command": 1}, [40, 10, 0, 60])


def test_the_project_is_recovered_from_its_hash(project):
    trace = project.json("show", project.write("log", work.gemini_json()))
    assert (trace["cwd"], trace["changedFiles"]) == (work.CWD, ["modified src/cart.py", "added src/tax.py"])
    path = project.write("short/chats/session.json", work.gemini_json("/elsewhere"))
    assert read_trace(path).cwd is None
    project.write("short/.project_root", "/elsewhere\n")
    assert read_trace(path).cwd == "/elsewhere"


def test_a_subagents_chat_is_part_of_its_session(project):
    path = project.write("chats/session.jsonl", work.gemini_jsonl())
    child = [gemini_header() | {"sessionId": "child"}, gemini_call("1", "glob", "a.py", pattern="*")]
    project.write("chats/chat/child.jsonl", jsonl([*child, message("2", "gemini", "Found.")]))
    trace = project.json("show", path)
    assert (trace["subagentToolCalls"], trace["finalMessage"]) == ({"glob": 1}, work.DONE)
    assert listed(project, "chats") == ["session.jsonl"]


def test_a_session_id_is_not_followed_out_of_the_folder(project):
    project.write("outside/child.jsonl", work.gemini_jsonl())
    path = project.write("chats/session.jsonl", jsonl([gemini_header() | {"sessionId": "../outside"}]))
    assert read_trace(path).steps == []


def test_real_failures_and_cancellations(corpus):
    calls = read_trace(corpus / "gemini-cli/session-2025-10-27T19-55-981c87cb.json").tool_calls
    assert [call.ok for call in calls if call.kind == "shell"] == [False, False, False, True, True]
