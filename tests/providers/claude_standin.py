"""Plays the `claude` command. It notes each call beside itself, and prints the next of the replies that lie there."""

import json
import os
import sys
from pathlib import Path

folder = Path(sys.argv[0]).parent
if sys.argv[1:] == ["--version"]:
    print((folder / "version").read_text())
    sys.exit()
call = {"flags": sys.argv[1:], "input": sys.stdin.read(), "cwd": str(Path.cwd()), "files": os.listdir()}
call["variables"] = {name: value for name, value in os.environ.items() if name.startswith("CLAUDE")}
with (folder / "calls").open("a") as log:
    print(json.dumps(call), file=log)
replies = json.loads((folder / "replies").read_text())
reply = replies[min(len((folder / "calls").read_text().splitlines()), len(replies)) - 1]
if isinstance(reply, str):
    sys.exit(reply)
print(json.dumps({"type": "system", "subtype": "init"}))
print(json.dumps({"type": "result", "subtype": "success", "is_error": False} | reply))
sys.exit(reply.get("is_error", 0))
