"""Loopback servers that play a model provider."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx


class StandIn:
    """standin.py in a process of its own. `url` is its route for a server that needs no key."""

    def __init__(self, folder, rules=(), log=True, **options):
        folder.mkdir(parents=True)
        self._log = folder / "requests.jsonl"
        (folder / "rules.json").write_text(json.dumps(list(rules)))
        options |= {"rules": folder / "rules.json", "log": self._log if log else ""}
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        script = Path(__file__).with_name("standin.py")
        self._process = subprocess.Popen([sys.executable, script, *flags], stdout=subprocess.PIPE, text=True)
        self.origin = f"http://127.0.0.1:{int(self._process.stdout.readline())}"
        self.url = f"{self.origin}/local/v1"

    @property
    def stats(self):
        return httpx.get(f"{self.origin}/stats", trust_env=False).json()

    @property
    def requests(self):
        """Each has its path, status, headers (without keys) and body."""
        return [json.loads(line) for line in self._log.read_text().splitlines()]

    @property
    def bodies(self):
        return [request["body"] for request in self.requests]

    @property
    def states(self):
        """The state of each chat request."""
        return [json.loads(body["messages"][1]["content"].split("\n")[1]) for body in self.bodies]

    def stop(self):
        self._process.terminate()
        self._process.communicate()


class Scripted:
    """A reply is (status, body) or (status, body, headers), or a function of the request's body that gives one."""

    def __init__(self, replies):
        self.requests = requests = []
        lock = threading.Lock()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                with lock:
                    reply = replies[min(len(requests), len(replies) - 1)]
                    requests.append(self)
                status, body, *headers = reply(self.body) if callable(reply) else reply
                data = (body if isinstance(body, str) else json.dumps(body)).encode()
                self.send_response(status)
                for name, value in {"content-length": len(data), **dict(*headers)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, *connection):
                # A client that timed out has hung up.
                if not isinstance(sys.exception(), ConnectionError):
                    super().handle_error(*connection)

        self._server = Server(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


def completion(content, finish_reason="stop", **message):
    text = content if isinstance(content, str | None) else json.dumps(content)
    return 200, {"choices": [{"message": {"content": text, **message}, "finish_reason": finish_reason}]}


def answer(vote="pass", confidence=0.9, reasoning="It shows."):
    return {"reasoning": reasoning, "steps": [2], "vote": vote, "confidence": confidence}


def voting(vote="pass", confidence=0.9, **more):
    """A chat completion that answers one question."""
    return completion({"q0": answer(vote, confidence, **more)})
