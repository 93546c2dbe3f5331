import json
import textwrap

import pytest

from tests.live.conftest import Live

VOICES = """
environments = [environment("plain"), environment("pirate", skills={"talk": "Talk like one."})]
agent = fake_harness(
    id="scripted",
    files={"greet.js": "Hello"},
    text="Said hello with curl.",
    with_skill={"files": {"greet.js": "Ahoy"}, "text": "Said ahoy."},
)

@evaluate("greets in style", harness=agent, environment=environments, OPTIONS)
def _(c):
    c.send("Write a greeting.")
    BODY
"""


class Voices(Live):
    """One eval in two environments, of which only `pirate` says Ahoy."""

    def declare(self, options="", body="pass", prelude=""):
        source = VOICES.replace("OPTIONS", options).replace("BODY", body)
        return self.write(textwrap.dedent(prelude) + source)

    def gated(self, runs=4, options=""):
        return self.declare(
            f"runs={runs}, {options}", "expect(c.read_file('greet.js'), 'says ahoy').to_contain('Ahoy')"
        )

    def fake(self, replies, **settings):
        """A fake that is Python. Its functions may call `seen` to keep their input."""
        keep = "def seen(given):\n    open('seen.jsonl', 'a').write(json.dumps(given) + '\\n')\n    return given\n"
        head = "import json\nfrom reeval_pipeline import fake_analysis\nfrom tests.support.analyses import *\n"
        self.project.write("fakes.py", f"{head}{keep}MODEL = fake_analysis({replies})\n")
        self.configure(analysis={"model": "fakes.py:MODEL", "insights": "insights" in replies} | settings)

    @property
    def seen(self):
        return list(map(json.loads, (self.project.root / "seen.jsonl").read_text().splitlines()))


@pytest.fixture
def voices(project):
    return Voices(project)
