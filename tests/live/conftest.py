import json
import textwrap
from pathlib import Path

import pytest

IMPORTS = "import asyncio, dataclasses, re, time; from pathlib import Path; from reeval_pipeline import *\n"


class Live:
    """A project with one eval file, whose own text starts on line 2."""

    def __init__(self, project):
        self.project = project
        self.configure()

    def configure(self, **settings):
        self.project.configure(**{"evals": ()} | settings)

    def write(self, source, name="a"):
        return self.project.write(f"evals/{name}.eval.py", IMPORTS + textwrap.dedent(source).lstrip("\n"))

    def declare(self, body, options="", harness="fake_harness()"):
        """One eval, whose body starts on line 4."""
        lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
        self.write(f"@evaluate('e', harness={harness}, {options})\n{'async ' * ('await ' in body)}def _(c):\n{lines}\n")

    def attempt(self, body, options="", harness="fake_harness()"):
        """Runs one attempt, and gives its row in the report."""
        self.declare(body, options, harness)
        [attempt] = self.run()["attempts"]
        return attempt

    def passes(self, *arguments, **options):
        attempt = self.attempt(*arguments, **options)
        assert (attempt["outcome"], attempt["error"]) == ("pass", None), attempt["error"]
        return self.inputs()

    def run(self, *flags):
        self.report = self.project.json("eval", *flags)
        return self.report

    def inputs(self, attempt=0):
        file = Path(self.report["attempts"][attempt]["trace"]).with_suffix("") / "judge-input.json"
        return json.loads(file.read_text()) if file.exists() else []

    def regrade(self, *flags, command="run"):
        return self.project.json(command, self.project.store / "live" / self.report["invocation"], *flags)


@pytest.fixture
def live(project):
    return Live(project)
