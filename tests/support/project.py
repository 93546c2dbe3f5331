"""A project on disk, and the command line run inside it."""

import json
import subprocess
import sys
from dataclasses import dataclass
from unittest import mock

import duckdb
import pytest
import yaml

from reeval_pipeline.cli.app import main
from tests.support.sessions import simple

COMMAND = [sys.executable, "-m", "reeval_pipeline"]
RAN_TESTS = {"id": "ran-tests", "assertion": "The agent ran the tests."}


@dataclass
class Result:
    code: int
    out: str
    err: str


class Project:
    def __init__(self, root, capfd):
        self.root, self._capfd = root, capfd
        self.store = root / ".reeval-pipeline"

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def configure(self, evals=(RAN_TESTS,), model="fake", server=None, judge=None, **settings):
        """With `server`, the judge is an `openai/` model behind it."""
        if server:
            model = "openai/judge" if model == "fake" else model
            settings["providers"] = {"openai": {"base_url": server.url}}
        judge = {"model": model} | (judge or {})
        config = {"traces": ["logs"], "project": ".", "evals": list(evals), "judge": judge} | settings
        return self.write("reeval-pipeline.yaml", yaml.safe_dump(config, sort_keys=False))

    def rules(self, *evals, name="CLAUDE.md", body="Be careful."):
        front = yaml.safe_dump({"metadata": {"evals": list(evals)}}, sort_keys=False)
        return self.write(name, f"---\n{front}---\n{body}\n")

    def trace(self, name="a", session=None):
        return (session or simple(f"Fix bug {name}.", id=name)).write(self.root / "logs" / f"{name}.jsonl")

    def labels(self, *labels):
        """Each is (trace name, expected), or that with a mapping of further fields."""
        rows = [
            {"trace": f"logs/{name}.jsonl", "artifact": "config", "eval": "ran-tests", "expected": expected}
            | dict(*more)
            for name, expected, *more in labels
        ]
        return self.write("labels.yaml", yaml.safe_dump({"version": 1, "labels": rows}, sort_keys=False))

    def cli(self, *arguments):
        """Runs the real entry point in this process, which saves the start-up time."""
        self._capfd.readouterr()
        with mock.patch("sys.argv", ["reeval-pipeline", *map(str, arguments)]), pytest.raises(SystemExit) as exit:
            main()
        return Result(exit.value.code, *self._capfd.readouterr())

    def json(self, *arguments):
        result = self.cli(*arguments, "--format", "json")
        assert result.code in (0, 1), result.err
        report = json.loads(result.out)
        assert report.get("exitCode", 0) == result.code
        return report

    def refusal(self, *arguments):
        """The message of a command that must exit 2."""
        result = self.cli(*arguments)
        assert (result.code, result.out) == (2, ""), result
        return result.err

    def spawn(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*COMMAND, *map(str, arguments)], cwd=self.root, **pipes | options)

    def sql(self, query):
        with duckdb.connect(self.store / "store.duckdb", read_only=True) as connection:
            return connection.execute(query).fetchall()


def outcomes(report):
    return [result["outcome"] for result in report["evalResults"]]


def by_eval(report):
    return {result["evalName"]: result for result in report["evalResults"]}
