import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from tests.support.project import outcomes
from tests.support.servers import voting
from tests.support.sessions import Session, simple
from tests.support.stores import quoting

ROOT = Path(__file__).parents[2]
WORKFLOW = ROOT / "examples" / "github-actions.yml"


@pytest.fixture
def exported(project, scripted):
    project.configure(server=scripted(quoting))
    project.trace("a", simple("Fix canary-a, quietly.")), project.trace("b", simple("Fix canary-bad."))
    project.json("run")
    assert project.cli("cache", "export", "verdicts.jsonl").out == "Wrote 6 runs to verdicts.jsonl.\n"
    return project.root / "verdicts.jsonl"


@pytest.fixture
def hosted(project, standin, monkeypatch):
    """The shipped CI config, with its provider behind the stand-in, which wants a key."""
    server = standin(rules=[{"contains": "bug b", "answer": "fail"}])
    shutil.copy(ROOT / "configs/ci.yaml", project.root / "reeval-pipeline.yaml")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.origin)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-for-this-test")
    return server


def move_to_another_machine(project, monkeypatch):
    """A fresh checkout at another path, with another home, and with no key, store or original."""
    other = project.root.parent / "elsewhere" / "checkout é"
    shutil.copytree(project.root, other, ignore=shutil.ignore_patterns(".reeval-pipeline"), copy_function=shutil.copy)
    monkeypatch.chdir(other)
    shutil.rmtree(project.root)
    monkeypatch.setenv("HOME", str(other.parent))
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    project.root, project.store = other, other / ".reeval-pipeline"


def decided(report):
    runs = [each.get("consensus", {}).get("runs", []) for each in report["evalResults"]]
    return outcomes(report), [[(run["vote"], run["confidence"], run["reasoning"]) for run in each] for each in runs]


def test_the_workflow_replays_a_cache_with_no_key(project, hosted, monkeypatch):
    project.rules("It was polite.")
    for name in "ab":
        work = Session(name, cwd=str(project.root)).user(f"Fix bug {name}.").edit("app.py").bash("pytest")
        work.say("Done.").write(project.root / "traces" / f"{name}.jsonl")
    project.json("materialize"), project.cli("cache", "export", "verdicts.jsonl")
    committed, paid = (project.root / "verdicts.jsonl").read_bytes(), hosted.stats["requests"]
    move_to_another_machine(project, monkeypatch)
    assert "ANTHROPIC_API_KEY" in project.refusal("run")

    summary = project.write("../summary.md", "An earlier step.\n")
    environment = os.environ | {"GITHUB_STEP_SUMMARY": str(summary), "ANTHROPIC_API_KEY": ""}
    program = f'reeval-pipeline() {{ "{sys.executable}" -m reeval_pipeline "$@"; }}; '
    steps = [step.get("run", "") for step in yaml.safe_load(WORKFLOW.read_text())["jobs"]["grade"]["steps"]]
    ours = [step for step in steps if step.startswith("reeval-pipeline")]
    assert [subprocess.run(["bash", "-c", program + step], env=environment).returncode for step in ours] == [0, 1, 0]
    junit = ElementTree.parse("junit.xml")
    assert (len(junit.findall(".//testcase")), len(junit.findall(".//failure"))) == (6, 2)
    assert summary.read_text().startswith("An earlier step.\n")
    assert "| FAIL | config › ran-tests" in summary.read_text()
    assert (hosted.stats["requests"], (project.root / "verdicts.jsonl").read_bytes()) == (paid, committed)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflow_passes_actionlint():
    subprocess.run(["actionlint", WORKFLOW], check=True)


def test_real_traces_replay_on_another_machine(project, hosted, corpus, monkeypatch):
    shutil.copytree(corpus, project.root / "traces", copy_function=shutil.copy)
    first = project.json("run", "--runs", 1)
    assert first["turns"] > 30
    project.cli("cache", "export", "verdicts.jsonl")
    move_to_another_machine(project, monkeypatch)
    project.cli("cache", "import", "verdicts.jsonl")
    again = project.json("run", "--runs", 1, "--offline")
    assert (decided(again), again["turns"], hosted.stats["requests"]) == (decided(first), 0, first["requests"])


def test_a_refusal_replays_without_the_providers_words(project, scripted, monkeypatch):
    refusal = 400, {"error": {"message": "The maximum context length is exceeded at: canary-echo"}}
    project.configure(server=(server := scripted(lambda body: refusal if len(str(body)) > 12_000 else voting())))
    project.trace(session=Session().user("Fix it.").say("words " * 1000).say("others " * 1000))
    first = project.json("run")
    assert first["evalResults"][0]["consensus"]["parts"] > 1
    project.cli("cache", "export", "verdicts.jsonl")
    assert "canary-echo" not in (project.root / "verdicts.jsonl").read_text()
    move_to_another_machine(project, monkeypatch)
    project.cli("cache", "import", "verdicts.jsonl")
    assert (decided(project.json("run")), len(server.requests)) == (decided(first), first["requests"])


def test_the_file_is_sorted_and_holds_only_redacted_reasoning(project, exported):
    lines = [json.loads(line) for line in exported.read_text().splitlines()[1:]]
    places = [(line["trace_hash"], line["run_index"]) for line in lines]
    assert places == sorted(places)
    assert [word in exported.read_text() for word in ("canary-a", "quietly", "logs", "my project")] == [1, 0, 0, 0]
    project.configure(judge={"redact": ["canary-a"]})
    assert "3 runs" in project.cli("cache", "export", exported, "--only", "logs/a.jsonl").out
    assert "canary" not in exported.read_text()


def test_it_overwrites_nothing_but_an_export(project, exported):
    assert "is no exported cache" in project.refusal("cache", "export", "logs/a.jsonl")
    assert project.json("run")["turns"] == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_other_tools_saved_imports_once(project, exported, encoding):
    shutil.rmtree(project.store)
    lines = [json.dumps(dict(reversed(json.loads(line).items()))) for line in exported.read_text().splitlines()]
    exported.write_text("\n".join(lines) + "\n\n", encoding, newline="\r\n")
    said = [project.cli("cache", "import", exported).out for _ in range(2)]
    assert said == [f"Imported {new} runs; the store had {6 - new} already.\n" for new in (6, 0)]
    assert (project.json("run")["turns"], project.sql("FROM spend")) == (0, [])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda line: line[:-20], "truncated"),
        (lambda line: "<<<<<<< HEAD", "merge conflict"),
        (lambda line: line.replace('"confidence":0.9', '"confidence":9'), "confidence"),
        (lambda line: line.replace('"confidence":0.9,', ""), "a vote and a confidence"),
        (lambda line: line.replace('"run_index":2', '"run_index":99999999999'), "run_index"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_imported(project, exported, change, message):
    shutil.rmtree(project.store)
    *good, last = exported.read_text().splitlines()
    exported.write_text("\n".join([*good, change(last)]))
    error = project.refusal("cache", "import", exported)
    assert ("verdicts.jsonl:7: " in error, message in error) == (True, True)
    assert project.json("run")["turns"] == 6
