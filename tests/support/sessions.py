"""Writes Claude Code session files for tests."""

import itertools
import json


class Session:
    """Records chained by parentUuid, as the client writes them. Each method returns the session."""

    def __init__(self, id="session", cwd="/home/dev/shop", **common):
        self.records, self.parent = [], None
        self.common = {"sessionId": id, "cwd": cwd, "isSidechain": False, "version": "2.1.42"} | common
        self._ids = (f"{common.get('agentId', id)}-{n}" for n in itertools.count(1))

    def add(self, type, **fields):
        uuid = next(self._ids)
        stamp = f"2026-12-01T09:{len(self.records) // 60 % 60:02}:{len(self.records) % 60:02}.000Z"
        self.records.append({"type": type, "uuid": uuid, "parentUuid": self.parent, "timestamp": stamp})
        self.records[-1] |= self.common | fields
        self.parent = uuid
        return self

    def user(self, content, **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def respond(self, *blocks, output_tokens=5, model="claude-sonnet-5"):
        """One response, with a record for each block."""
        usage = {"input_tokens": 10, "output_tokens": output_tokens}
        head = {"id": f"msg-{next(self._ids)}", "role": "assistant", "model": model, "usage": usage}
        for block in blocks:
            self.add("assistant", message=head | {"content": [block]})
        return self

    def say(self, text, **options):
        return self.respond({"type": "text", "text": text}, **options)

    def call(self, name, **given):
        self.call_id = f"call-{next(self._ids)}"
        return self.respond({"type": "tool_use", "id": self.call_id, "name": name, "input": given})

    def result(self, output="ok", ok=True, call_id=None, **detail):
        block = {"type": "tool_result", "tool_use_id": call_id or self.call_id, "content": output, "is_error": not ok}
        return self.user([block], **({"toolUseResult": detail} if detail else {}))

    def bash(self, command, output="ok", ok=True):
        return self.call("Bash", command=command).result(output, ok)

    def read(self, path, output="text", ok=True):
        return self.call("Read", file_path=self._in_project(path)).result(output, ok)

    def edit(self, path, old="a", new="b", ok=True):
        return self.call("Edit", file_path=self._in_project(path), old_string=old, new_string=new).result(ok=ok)

    @property
    def text(self):
        return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in self.records)

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.text.encode())
        return path

    def _in_project(self, path):
        return path if path.startswith("/") or ":" in path else f"{self.common['cwd']}/{path}"


def simple(task="Fix the bug.", command="pytest", id="session"):
    return Session(id).user(task).edit("src/app.py").bash(command, "3 passed").say("Fixed it.")
