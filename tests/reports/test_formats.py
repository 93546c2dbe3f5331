import json
from xml.etree import ElementTree

import pytest

from tests.support.servers import voting
from tests.support.sessions import simple

HOSTILE = "<script>x</script> | [a](http://x) \x1b[31m\x00 100%\n::error::forged\n# Title"
NO_SHELL = {"id": "no-shell", "grader": "tool-usage", "options": {"tool": "Bash", "expect": "not-used"}}


@pytest.fixture
def mixed(project, scripted):
    """A failed check on line 4, a review on line 9, a judged fail on line 12, a skip, and an unreadable trace."""
    project.configure([], server=scripted(voting("fail", reasoning=HOSTILE)))
    evals = [{"id": "read", "grader": "human", "assertion": "x"}, {"id": "judged", "assertion": "y"}]
    project.rules(NO_SHELL, *evals, {"id": "off", "assertion": "z", "skip": True})
    project.trace(), project.write("logs/b.jsonl", "garbage\n")
    return project


def test_github_annotates_the_declaring_line(mixed):
    lines = [line for line in mixed.cli("run", "-f", "github").out.splitlines() if line.startswith("::error")]
    assert [line.split(",title")[0] for line in lines] == [
        *(f"::error file=CLAUDE.md,line={n}" for n in (4, 9, 12)),
        "::error file=logs/b.jsonl",
    ]
    assert lines[0].endswith("::1 call to Bash; expected none (logs/a.jsonl)")
    assert "100%25" in lines[2]


def test_sarif(mixed):
    [run] = json.loads(mixed.cli("run", "-f", "sarif").out)["runs"]
    places = [
        (each["ruleId"], each["locations"][0]["physicalLocation"]["region"]["startLine"]) for each in run["results"]
    ]
    assert places == [("tracevals/tool-usage", 4), ("tracevals/human", 9), ("tracevals/ai", 12), ("tracevals/trace", 1)]
    assert {rule["id"] for rule in run["tool"]["driver"]["rules"]} == {rule for rule, _ in places}


def test_junit_fails_exactly_when_the_run_does(mixed):
    def totals(*flags):
        root = ElementTree.fromstring(mixed.cli("run", "-f", "junit", *flags).out)
        return [int(root.get(name)) for name in ("tests", "failures", "errors", "skipped")]

    assert totals() == [5, 3, 1, 1]
    assert totals("--no-fail-on-review") == [5, 2, 1, 2]
    mixed.rules("It holds.")
    assert totals("logs/a.jsonl", "--deterministic-only") == [2, 0, 1, 1]


def test_markup_stays_text(mixed):
    markdown, pretty = (mixed.cli("run", "-f", format).out for format in ("markdown", "pretty"))
    assert r"&lt;script\>x&lt;/script\> \| \[a\](http\://x)" in markdown
    assert "<script>" in pretty
    assert not any(mark in markdown + pretty for mark in ("\x1b", "\x00", "\n::error", "\n# Title"))


def test_json_has_one_shape_and_goes_to_a_file_too(mixed):
    one, many = mixed.json("run", "logs/a.jsonl"), mixed.json("run", "-o", "out/report.json")
    assert one.keys() == many.keys()
    assert json.loads((mixed.root / "out/report.json").read_text()) == many
    assert many["summary"] == {
        "total": 4,
        "pass": 0,
        "fail": 2,
        "error": 0,
        "needsReview": 1,
        "skipped": 1,
        "passRate": 0,
        "traces": 2,
        "tracesPassed": 0,
        "tracesFailed": 1,
        "tracesErrored": 1,
        "tracesSkipped": 0,
    }
    assert many["evals"][0]["key"] == "project-rules:CLAUDE.md::judged"


def test_history_shows_regressions(project):
    project.configure([NO_SHELL | {"options": NO_SHELL["options"] | {"inputMatch": "push"}}])
    project.trace()
    assert project.json("run", "--history")["history"] == []
    project.trace(session=simple(command="git push"))
    project.cli("run")
    [moved] = project.json("run", "--history")["history"]
    assert moved["regressions"] == [{"eval": "config › no-shell (config)", "from": "pass", "to": "fail"}]
    project.trace()
    assert "improvement: config › no-shell (config), fail → pass" in project.cli("run", "--history").out
