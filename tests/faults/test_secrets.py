"""Secrets are planted wherever text comes in, and looked for wherever text goes out."""

import hashlib
import json
import re
import sqlite3
from contextlib import closing

import pytest

from tests.support.analyses import account, action, claim
from tests.support.pages import review  # noqa: F401
from tests.support.project import RAN_TESTS
from tests.support.servers import answer, completion
from tests.support.sessions import Session

FORMATS = ("pretty", "json", "markdown")
CI_FORMATS = (*FORMATS, "github", "sarif", "junit")
# Every secret is made of such pieces, so that one that was cut short is still found, and says where it was planted.
PIECE = re.compile(r"Zq[0-9a-f]{4}")
PLACES = {}


def secret(place, pieces=6):
    piece = f"Zq{hashlib.sha256(place.encode()).hexdigest()[:4]}"
    PLACES[piece] = place
    return piece * pieces


def private_key(place, lines=3):
    body = f"{secret(f'{place}, private key', 10)}\n" * lines
    return f"-----BEGIN RSA PRIVATE KEY-----\n{body}-----END RSA PRIVATE KEY-----\n"


def planted(place):
    """A secret of each kind that is masked, after a harmless word that must arrive."""
    return (
        f"near-{place} ghp_{secret(f'{place}, token')} vault/{secret(f'{place}, own pattern')} {secret('variable')}\n"
        f"\x1b[31mghp_\x1b[0m{secret(f'{place}, coloured')} DB_PASSWORD={secret(f'{place}, assignment')} \n"
        f"{private_key(place)}"
    )


def inspect(outlets):
    """Each outlet has its text, and the places whose harmless neighbours it must show."""
    leaks = {name: sorted({PLACES[each] for each in PIECE.findall(text)}) for name, (text, _) in outlets.items()}
    lost = {name: [at for at in places if f"near-{at}" not in text] for name, (text, places) in outlets.items()}
    problems = [f"{name} leaks {found}" for name, found in leaks.items() if found]
    problems += [f"{name} lacks {found}" for name, found in lost.items() if found]
    assert not problems, "\n".join(problems)


def printed(project, *command, formats=FORMATS, shows):
    """A command's two streams in each format, and its step summary."""
    outlets, summary = {}, project.write("summary.md", "")
    for format in formats:
        result = project.cli(*command, "--format", format, "--summary", summary)
        assert result.code in (0, 1), result.err
        outlets[f"{command[0]} {format}"] = result.out + result.err, shows
    return outlets | {f"{command[0]} summary": (summary.read_text(), shows)}


def written(project, *command):
    result = project.cli(*command, "written")
    assert result.code == 0, result.err
    return (project.root / "written").read_text()


def dagster_events(project):
    dumps = []
    for file in (project.store / "dagster").rglob("*.db"):
        with closing(sqlite3.connect(file)) as database:
            dumps += database.iterdump()
    return "".join(dumps)


def pages(server, queue="sample"):
    return "".join([server.http.get("").text, *(server.item(at, queue) for at in server.waiting(queue))])


@pytest.fixture
def judge(project, scripted, monkeypatch):
    """A judge that fails everything, cites every step, and says secrets of its own."""
    monkeypatch.setenv("DEPLOY_TOKEN", secret("variable"))
    run = answer("fail", reasoning=planted("reasoning")) | {"steps": [1, 2, 3, 4, 5]}
    server = scripted(lambda body: completion(writing(body) if body["model"] == "writer" else {"q0": run}))

    def configure(evals, redact=(r"vault/\w+",)):
        settings = {"redact": list(redact), "questions_per_call": 1, "tool_output_chars": 2000}
        analysis = {"model": "openai/writer", "instructions": planted("instructions")}
        project.configure(evals, server=server, judge=settings, analysis=analysis)

    server.configure = configure
    server.sent = lambda model="judge": json.dumps([one.body for one in server.requests if one.body["model"] == model])
    return server


def writing(body):
    """An analysis model's reply to any call, with secrets in what the checks keep and in what they drop."""
    kept, cited = planted("analysis"), {"cites": ["E1"]}
    edit = {"rule": "E2", "old": "", "new": kept, "text": kept}
    said = account(
        tldr=kept,
        why=[claim(kept, "E1"), claim(planted("dropped"), planted("citation"))],
        actions=[action(planted("verify"))],
        causes=[{"text": kept} | cited],
        edits=[edit | cited],
    )
    sentence = {"text": f"near-insight ghp_{secret('insight')} vault/{secret('insight, own pattern')}", "cites": ["F1"]}
    replies = {
        "tldr": said,
        "winner": {"winner": "A", "reason": planted("vote")},
        "job": {"job": "finish", "question": kept, "name": "no-intent", "confidence": "high"},
        "findings": {"answer": sentence, "findings": [{"text": planted("dropped"), "cites": []}]},
        "headline": {"headline": sentence},
        "answer": {"answer": planted("answer")},
    }
    fields = body["response_format"]["json_schema"]["schema"]["properties"]
    return next(reply for field, reply in replies.items() if field in fields)


def stored_analyses(project):
    files = [*(project.store / "analysis").iterdir(), project.store / "journal/analysis_cache.jsonl"]
    return "".join(file.read_text() for file in files)


def test_a_traces_secrets_reach_nothing(project, judge, review):  # noqa: F811
    project.write("notes.txt", planted("file"))
    project.write("loud.txt", planted("stderr") + private_key("long stderr", 400))
    judge.configure(
        [
            RAN_TESTS | {"evidence": planted("evidence")},
            {"id": "notes", "assertion": planted("assertion"), "target": {"source": "file", "path": "notes.txt"}},
            {"id": "loud", "grader": "command", "command": ["sh", "-c", "cat loud.txt >&2; exit 3"]},
            {"id": "shape", "grader": "json-output", "options": {"schema": {"type": "object"}}},
        ]
    )
    invalid = {"id": "invalid", "assertion": "It is.", "weight": f"near-mistake {'.' * 25} ghp_{secret('mistake')}"}
    project.rules({"id": "near-name", "assertion": "It was polite."}, invalid, body=planted("artifact"))
    session = Session(cwd=f"/home/dev/vault/{secret('folder')}", gitBranch=f"near-branch/vault/{secret('branch')}")
    session.user(planted("prompt")).bash(planted("command"), planted("output"))
    session.edit(f"vault/{secret('path')}", old=planted("removed"), new=planted("added"))
    session.call("mcp__vault__put", note=planted("input")).result().say(json.dumps(planted("message")))
    trace = project.trace(session=session)
    project.labels(("a", "pass", {"note": planted("note")}))

    outlets = printed(project, "run", formats=CI_FORMATS, shows=["reasoning", "stderr", "message", "mistake"])
    steps = ["prompt", "command", "output", "input", "message"]
    outlets["requests"] = judge.sent(), [*steps, "removed", "added", "file", "artifact", "evidence", "assertion"]
    outlets |= printed(project, "calibrate", "--sweep", shows=["note"])
    outlets |= printed(project, "show", trace, shows=["prompt", "message", "branch"])
    outlets |= printed(project, "list", shows=["prompt"])
    tables = ("traces", "results", "runs", "verdict_cache")
    everything = " UNION ALL BY NAME ".join(f"(SELECT COLUMNS(*)::TEXT FROM {table})" for table in tables)
    outlets |= printed(project, "query", everything, shows=["reasoning", "stderr"])
    outlets |= printed(project, "materialize", formats=["json"], shows=["reasoning", "note"])
    outlets["Dagster"] = dagster_events(project), ["prompt", "assertion", "reasoning", "stderr", "note", "mistake"]
    outlets["export"] = written(project, "cache", "export"), ["reasoning"]
    outlets |= printed(project, "analyze", shows=["analysis", "dropped", "citation"])
    quoted = ["reasoning", "stderr", "prompt", "command", "assertion"]
    outlets["digest"] = project.cli("analyze", "--context").out, quoted
    outlets["analysis requests"] = judge.sent("writer"), [*quoted, "instructions"]
    outlets["stored analyses"] = stored_analyses(project), ["analysis", "verify"]
    outlets["HTML"] = written(project, "report", "-o"), [*steps, "added", "reasoning", "stderr", "analysis", "dropped"]
    outlets["review"] = pages(review()), [*steps, "added", "artifact"]
    project.cli("run", "--model", "fake")
    outlets |= printed(project, "compare", "model=fake", shows=["name"])
    inspect(outlets)


def test_a_live_evals_secrets_reach_nothing(project, judge, review):  # noqa: F811
    judge.configure([])
    source = f"""
from reeval_pipeline import command_harness, environment, evaluate, expect, fake_harness

files = {{"given.txt": {planted("workspace")!r}, "loud.txt": {planted("exec")!r}}}
agent = fake_harness(files={{"made.txt": {planted("diff")!r}}}, text={planted("message")!r})

state = {{"checks": True, "transcript": "full", "output": True}}
questions = [{{"question": {planted("inquiry")!r}, "state": state}}]

@evaluate("is compared", harness=agent, environment=[environment("e"), environment("f")], questions=[
    {{"question": "Which?", "across": "environment", "state": state}},
    {{"question": "Which?", "choices": [{planted("choice")!r}, "no"]}},
])
def is_compared(c):
    c.send({planted("pair")!r})

@evaluate("works", harness=agent, environment=environment("e", files=files), questions=questions)
def works(c):
    turn = c.send({planted("prompt")!r})
    expect(c.exec("cat loud.txt; exit 1")).to_succeed()
    expect(turn.text).to_equal("Done.")
    state = {{"contents": ["given.txt"], "checks": True, "transcript": "full"}}
    expect(c.judge({planted("question")!r}, state=state)).to_pass()
    raise ValueError({planted("exception")!r})

# Only the end of a long output is shown, and there a key has lost its first line.
keyed, noisy = {{"key": {private_key("tail", 40)!r}}}, "cat key >&2; echo near-%s >&2; exit 1"

@evaluate("is not set up", harness=agent, environment=environment("e", files=keyed, setup=[noisy % "setup"]))
def is_not_set_up(c):
    c.send("Go.")

@evaluate("crashes", harness=command_harness(noisy % "crash"), environment=environment("e", files=keyed))
def crashes(c):
    c.send("Go.")

@evaluate("serves nothing", harness=agent, environment=environment("e", files=keyed))
def serves_nothing(c):
    c.capture(c.serve(noisy % "server"))
"""
    project.write("evals/a.eval.py", source)
    outlets = printed(project, "eval", formats=CI_FORMATS, shows=["exec", "message", "exception", "setup", "crash"])
    given = ["prompt", "workspace", "diff", "exec", "message", "question"]
    outlets["requests"] = judge.sent(), given
    outlets |= printed(project, "analyze", shows=["analysis", "dropped"])
    outlets["digest"] = project.cli("analyze", "--context").out, ["prompt", "message", "exec", "inquiry", "answer"]
    insights = printed(project, "analyze", "--insights", shows=["insight", "dropped"])
    outlets |= {f"insights, {name}": outlet for name, outlet in insights.items()}
    asked = ["prompt", "diff", "exec", "message", "question", "inquiry", "choice", "pair", "instructions"]
    outlets["analysis requests"] = judge.sent("writer"), asked
    outlets["stored analyses"] = stored_analyses(project), ["analysis", "answer", "vote", "insight", "inquiry"]
    saved = project.store / "live"
    outlets["saved"] = "".join(file.read_text() for file in saved.rglob("*.*") if file.is_file()), given
    outlets |= printed(project, "materialize", saved, formats=["json"], shows=["exec", "reasoning"])
    outlets["Dagster"] = dagster_events(project), ["exec", "reasoning"]
    outlets["export"] = written(project, "cache", "export"), ["reasoning"]
    outlets["HTML"] = written(project, "report", "-o"), ["exec", "reasoning"]
    outlets["review"] = pages(review()), ["question", "diff"]
    inspect(outlets)


def test_a_new_pattern_covers_what_was_stored_before_it(project, judge):
    judge.configure([RAN_TESTS], redact=[])
    project.trace()
    project.labels(("a", "pass"))
    assert secret("reasoning, own pattern") in project.cli("run").out
    assert secret("analysis, own pattern") in project.cli("analyze").out
    judge.configure([RAN_TESTS])
    outlets = {"export": (written(project, "cache", "export"), ["reasoning"])}
    outlets["HTML"] = written(project, "report", "-o"), ["reasoning", "analysis"]
    judge.requests.clear()
    outlets |= printed(project, "analyze", shows=["analysis"])
    outlets["analysis requests"] = judge.sent("writer"), ["reasoning"]
    outlets |= printed(project, "query", "FROM runs", shows=["reasoning"])
    outlets |= printed(project, "run", formats=CI_FORMATS, shows=["reasoning"])
    outlets |= printed(project, "calibrate", formats=["pretty"], shows=["reasoning"])
    outlets |= printed(project, "materialize", formats=["json"], shows=["reasoning"])
    outlets["Dagster"] = dagster_events(project), ["reasoning"]
    inspect(outlets)
