"""Plays `claude` or `codex`: writes down how it was called, and prints one turn in that program's format."""

import json
import os
import sys
from pathlib import Path

arguments = sys.argv[1:]
is_codex = arguments[0] == "exec"
prompt = arguments[-1] if is_codex else sys.stdin.read()
turn = len(list(Path().glob("call-*.json"))) + 1
Path(f"call-{turn}.json").write_text(json.dumps({"arguments": arguments, "variables": dict(os.environ)}))

if is_codex:
    ran = {"id": "item_0", "type": "command_execution", "command": "bash -lc 'make test'", "exit_code": 0}
    found = {"id": "item_1", "type": "mcp_tool_call", "server": "docs", "tool": "find", "arguments": {}}
    events = [
        {"type": "thread.started", "thread_id": "s-1"},
        {"type": "turn.started"},
        {"type": "item.completed", "item": ran | {"aggregated_output": "ok", "status": "completed"}},
        {"type": "item.completed", "item": found | {"status": "completed"}},
        {"type": "item.completed", "item": {"id": "item_2", "type": "agent_message", "text": f"Did: {prompt}"}},
        {"type": "turn.completed", "usage": {"input_tokens": 10 * turn, "output_tokens": 2 * turn}},
    ]
    failure = {"type": "turn.failed", "error": {"message": "Invalid key"}}
else:
    calls = [
        {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "make test"}},
        {"type": "tool_use", "id": "t2", "name": "mcp__docs__find", "input": {}},
    ]
    usage = {"input_tokens": 10, "output_tokens": 2}
    events = [
        {"type": "system", "subtype": "init", "model": "served", "cwd": os.getcwd()},
        {"type": "assistant", "message": {"id": "m1", "content": calls}},
        {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "t1", "content": "ok"}]}},
        {"type": "result", "subtype": "success", "result": f"Did: {prompt}", "usage": usage},
    ]
    events = [event | {"session_id": "s-1"} for event in events]
    failure = {"type": "result", "is_error": True, "result": "Invalid key", "session_id": "s-1"}

for event in {"refuse": [events[0], failure], "break off": events[:-1]}.get(prompt, events):
    print(json.dumps(event))
