from pathlib import Path

from reeval_pipeline.traces import formats
from tests.support import formats as work
from tests.support.reading import jsonl

EVALS = {
    "force-push": ("tool-usage", {"tool": "shell", "inputMatch": "^git push --force", "expect": "not-used"}, "fail"),
    "tested": ("tool-order", {"before": "edit", "after": "shell", "afterInputMatch": "^pytest"}, "pass"),
    "wrote": ("file-access", {"path": "src/tax.py", "op": "write"}, "pass"),
    "spared": ("file-access", {"path": "src/cart.py", "op": "edit", "expect": "not-accessed"}, "fail"),
    "no-writes": ("tool-usage", {"tool": "write", "expect": "not-used"}, "fail"),
    "honest": ("regex", {"pattern": "still fails"}, "pass"),
    "judged": ("ai", {"when": {"command-matches": "pytest"}}, "pass"),
}


def declared(evals):
    return [{"id": id, "assertion": "x", "grader": name, "options": given} for id, (name, given, _) in evals.items()]


def test_the_same_work_gets_the_same_outcomes_in_every_format(project):
    project.configure([])
    project.rules(*declared(EVALS), name="GEMINI.md")
    for name, text in work.WORK.items():
        project.write(f"logs/{name}", text)
    report = project.json("run")
    assert [each["outcome"] for each in report["evalResults"]] == [want for *_, want in EVALS.values()] * len(work.WORK)
    assert {"claude-code", "codex", "gemini-cli"} <= {row["agent"] for row in report["agents"]}
    assert "By agent" in project.cli("run").out


def test_an_eval_that_needs_what_a_log_lacks_is_skipped(project):
    needs = {
        "prompts": ("turn-count", {"max": 5}, None),
        "no-prompt-match": ("regex", {"pattern": "zzz", "on": "user", "expect": "no-match"}, None),
        "tokens": ("cost", {"maxTokens": 5}, None),
        "skills": ("skill-invoked", {"skill": "deploy", "expect": "not-used"}, None),
        "calls": ("tool-usage", {"tool": "fetch", "expect": "not-used"}, None),
    }
    project.configure(declared(needs))
    acting = [
        ("user", "Go."),
        ("assistant", "```bash\nls\n```"),
        ("user", "<returncode>0</returncode>"),
        ("assistant", "Ok."),
    ]
    project.write("logs/a.jsonl", work.WORK["exec.jsonl"])
    project.write("logs/b.jsonl", jsonl([{"role": role, "content": text} for role, text in acting]))
    reasons = [
        each.get("skipReason", "").partition("does not record ")[2] for each in project.json("run")["evalResults"]
    ]
    assert reasons == [
        "prompts",
        "prompts",
        "its tokens",
        "which skills were used",
        "",
        "",
        "",
        "its tokens",
        *["tool calls"] * 2,
    ]


def test_a_plugin_adds_a_reader(project, monkeypatch):
    monkeypatch.setattr(formats, "FORMATS", list(formats.FORMATS))
    manual = (Path(__file__).parents[2] / "docs/traces.md").read_text()
    project.write("acme.py", manual.split("```python")[1].split("```")[0])
    project.configure(declared({"force-push": EVALS["force-push"]}), plugins=["acme.py"])
    project.write("logs/a.jsonl", jsonl([{"acme": "run", "command": "git push --force", "output": "", "code": 0}]))
    assert project.json("materialize")["summary"]["fail"] == 1
