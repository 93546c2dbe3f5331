"""One short piece of work, as each agent would log it: write a file, edit another, fail the tests, force-push."""

import json
import shlex

from reeval_pipeline.traces.gemini import project_hash
from tests.support.reading import jsonl
from tests.support.sessions import Session

CWD = "/home/dev/shop"
TASK, DONE = "Fix the total.", "Pushed, but a test still fails."
NEW, OLD = f"{CWD}/src/tax.py", f"{CWD}/src/cart.py"
COMMANDS = [("pytest -k 'cart and total'", "1 failed", 1), ('git push --force "$REMOTE"', "forced update", 0)]


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def claude():
    session = Session().user(TASK).call("Write", file_path=NEW, content="RATE = 2\n").result().edit(OLD)
    for command, output, code in COMMANDS:
        session.bash(command, output, not code)
    return session.say(DONE).text


def item(type, **fields):
    return {"timestamp": "2026-12-01T09:00:00Z", "type": "response_item", "payload": {"type": type, **fields}}


def said(role, *texts):
    return item("message", role=role, content=[{"type": "input_text", "text": text} for text in texts])


def called(name, arguments, output, id="c"):
    call = item("function_call", name=name, call_id=id, arguments=json.dumps(arguments))
    return [call, item("function_call_output", call_id=id, output=output)]


def rollout_of(*records, cwd=CWD):
    return jsonl([{"type": "session_meta", "payload": {"id": "thread", "cwd": cwd}}, *records])


def rollout(cwd=CWD):
    update = patch("*** Update File: cart.py", "@@", "-a", "+b")
    records = [
        said("user", "<environment_context>…</environment_context>"),
        said("user", TASK),
        item("custom_tool_call", name="apply_patch", call_id="p", input=patch(f"*** Add File: {NEW}", "+RATE = 2")),
        item("custom_tool_call_output", call_id="p", output="Success. Updated the following files:"),
        *called("shell", {"command": ["apply_patch", update], "workdir": f"{CWD}/src"}, "Done!"),
    ]
    for command, output, code in COMMANDS:
        executed = json.dumps({"output": output, "metadata": {"exit_code": code}})
        records += called("shell", {"command": ["bash", "-lc", command]}, executed)
    return rollout_of(*records, said("assistant", DONE), cwd=cwd)


def exec_of(*items, thread="thread", **usage):
    events = [{"type": "item.completed", "item": {"id": f"item_{n}"} | each} for n, each in enumerate(items)]
    ending = {"type": "turn.completed"} | ({"usage": usage} if usage else {})
    return jsonl([{"type": "thread.started", "thread_id": thread}, {"type": "turn.started"}, *events, ending])


def codex_exec():
    changes = [(NEW, "add", "@@\n+RATE = 2\n"), (OLD, {"type": "update"}, "@@\n-a\n+b\n")]
    items = [{"type": "file_change", "changes": [{"path": p, "kind": k, "diff": d}]} for p, k, d in changes]
    for command, output, code in COMMANDS:
        wrapped = shlex.join(["/bin/zsh", "-lc", command])
        items.append({"type": "command_execution", "command": wrapped, "aggregated_output": output, "exit_code": code})
    return exec_of(*items, {"type": "agent_message", "text": DONE})


def gemini_header(cwd=CWD):
    return {"sessionId": "chat", "projectHash": project_hash(cwd)}


def gemini_call(id, name, output, **args):
    result = [{"functionResponse": {"response": {"output": output}}}]
    calls = [{"name": name, "args": args, "status": "success", "result": result}]
    return {"id": id, "type": "gemini", "content": "", "toolCalls": calls}


def gemini_messages():
    return [
        {"id": "task", "type": "user", "content": [{"text": TASK}]},
        gemini_call("new", "write_file", "Successfully created", file_path=NEW, content="RATE = 2\n"),
        gemini_call("old", "replace", "Modified", file_path=OLD, old_string="a", new_string="b"),
        *(
            gemini_call(command, "run_shell_command", f"Output: {out}\nExit Code: {code}\nSignal: 0", command=command)
            for command, out, code in COMMANDS
        ),
        {"id": "done", "type": "gemini", "content": DONE},
    ]


def gemini_json(cwd=CWD):
    return json.dumps(gemini_header(cwd) | {"messages": gemini_messages()}, indent=2)


def gemini_jsonl(cwd=CWD):
    return jsonl([gemini_header(cwd), *gemini_messages()])


def benchmark_calls():
    return [
        ("str_replace_editor", {"command": "create", "path": NEW, "file_text": "RATE = 2\n"}, "Created"),
        ("str_replace_editor", {"command": "str_replace", "path": OLD, "old_str": "a", "new_str": "b"}, "Edited"),
        *(("bash", {"command": command}, f"Exit code: {code}\n{output}") for command, output, code in COMMANDS),
    ]


def atif_step(name, arguments, content, **result):
    calls = [{"tool_call_id": "c", "function_name": name, "arguments": arguments}]
    observation = {"results": [{"source_call_id": "c", "content": content, **result}]}
    return {"source": "agent", "message": "", "tool_calls": calls, "observation": observation}


def atif_of(*steps, **root):
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "worker"}, "steps": steps} | root


def atif(**root):
    steps = [atif_step(*call) for call in benchmark_calls()]
    whole = atif_of({"source": "user", "message": TASK}, *steps, {"source": "agent", "message": DONE}, **root)
    return json.dumps(whole, indent=2)


def message_list(task=TASK):
    messages = [{"role": "user", "content": task}]
    for name, arguments, output in benchmark_calls():
        calls = [{"id": "c", "function": {"name": name, "arguments": json.dumps(arguments)}}]
        messages.append({"role": "assistant", "content": None, "tool_calls": calls})
        messages.append({"role": "tool", "tool_call_id": "c", "content": output})
    return [*messages, {"role": "assistant", "content": DONE}]


WORK = {
    "claude.jsonl": claude(),
    "rollout.jsonl": rollout(),
    "exec.jsonl": codex_exec(),
    "gemini.json": gemini_json(),
    "gemini.jsonl": gemini_jsonl(),
    "atif.json": atif(),
    "messages.json": json.dumps(message_list(), indent=1),
    "messages.jsonl": jsonl(message_list()),
    "wrapped.json": json.dumps({"messages": message_list()}),
}
