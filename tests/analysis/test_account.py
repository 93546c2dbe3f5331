"""`analyze`, on recorded traces and on live attempts."""

import json
import re

import pytest
import typer

from reeval_pipeline.analysis.commands import FLAGS
from reeval_pipeline.cli.app import app
from tests.defs.conftest import deployment  # noqa: F401
from tests.support.analyses import account, action, claim, fake
from tests.support.project import RAN_TESTS
from tests.support.servers import answer, completion
from tests.support.sessions import Session, simple
from tests.support.stores import contents, holders

SECRET = "ghp_" + "a1B2" * 9


def judge(body):
    text = json.dumps(body["messages"])
    own = re.search(r"canary-\w+", text)
    reason = f"It only ran {own[0]}." if own else "No test was run."
    return completion({"q0": answer("pass" if "pytest" in text else "fail", reasoning=reason)})


def echo(body):
    """Repeats each canary, as a model that quotes its evidence would."""
    return completion(account(tldr=" ".join(re.findall(r"canary-\w+", json.dumps(body["messages"]))) or "None."))


@pytest.fixture
def graded(project, scripted):
    """One pass, three failures for one reason (E1), and one for another (E3). E2 is the rule."""
    for name, command in {"a": "pytest", "b": "ls", "c": "ls", "d": "ls", "e": f"canary-e {SECRET}"}.items():
        project.trace(name, simple(f"Fix bug {name}.", command, name))
    replies = [echo]
    server = scripted(lambda body: (judge if body["model"] == "judge" else replies[-1])(body))

    def configure(analysis=None, **more):
        settings = {"analysis": analysis or {"model": "openai/writer"}} | more
        project.configure(server=server, **{"judge": {"ensemble_runs": 1}} | settings)

    configure()
    project.json("run")
    project.set, project.server, project.replies = configure, server, replies
    return project


def test_failures_are_grouped_and_counted_and_an_edit_is_proposed(graded):
    causes = [
        {"text": "It lists files instead.", "cites": ["E1"]},
        {"text": "It runs something else.", "cites": ["E3:L2", "E1"]},
        {"text": "A third cause.", "cites": ["E1"]},
    ]
    edit = {"rule": "E2", "old": "ran the tests", "new": "ran pytest", "text": "Name the command.", "cites": ["E1"]}
    graded.set(fake(output=account(causes=causes, edits=[edit, edit | {"old": "never said"}, edit | {"rule": "E1"}])))
    before = graded.cli("query", "FROM results"), contents(graded.root / "logs")
    report = graded.json("analyze")
    found = [(each["count"], each["failures"], [path[-7] for path in each["examples"]]) for each in report["causes"]]
    assert found == [(3, 4, ["b", "c", "d"]), (1, 4, ["e"])]
    assert [(each["eval"], each["new"]) for each in report["edits"]] == [("config › ran-tests", "ran pytest")]
    assert [each["slot"] for each in report["validation"]["dropped"]] == ["causes", "edits", "edits"]
    assert "3 of 4 failures: It lists files instead. (for example logs/b.jsonl" in graded.cli("analyze").out
    assert (graded.cli("query", "FROM results"), contents(graded.root / "logs")) == before


def test_what_is_invented_is_dropped_and_listed(graded):
    good = [
        claim("It passed 1 of 5.", "F1"),
        claim("Four of five traces failed, or 80%.", "F1", "F9"),
        claim('The judge said "no TEST was  run".', "E1", quotes=["tool Edit: src/app.py"]),
        claim("It took 740 seconds.", "F1"),
    ]
    bad = {
        "cites nothing": claim("It is so.", "F7", "E1:L99"),
        '"all green"': claim("It said so.", "E1", quotes=["all green"]),
        '"it broke"': claim("It said “it broke”.", "E1"),
        "2 of 5": claim("It passed 2 of 5.", "F1"),
        "1 of 5": claim("It failed 1/5.", "F1"),
        "17 traces": claim("It did so in 17 traces.", "F1"),
        "E8:L2": claim("It is as E1 and E8:L2 show.", "F1"),
    }
    graded.set(fake(output=account(tldr="9 of 10 passed.", results=[*good, *bad.values()])))
    report = graded.json("analyze")
    said, found = report["analysis"], report["validation"]
    assert [each["text"] for each in said["results"]] == [each["text"] for each in good]
    assert [word in drop["reason"] for word, drop in zip(["9 of 10", *bad], found["dropped"], strict=True)] == [
        True
    ] * 8
    assert (said["tldr"], said["confidence"]["overall"], found["invalid"]) == ("", "low", ["F9", "F7", "E1:L99"])
    assert found["unverifiedNumbers"] == ["740 in: It took 740 seconds."]
    assert "Dropped by the checks" in graded.cli("analyze").out
    graded.set(fake(output=account(results=good[1:2])))
    assert graded.json("analyze")["analysis"]["confidence"]["overall"] == "medium"


def test_the_summary_and_the_proposals_are_checked_too(graded):
    change = "Most, 17 of 20, skip the tests."
    actions = [action("reeval-pipeline run") | each for each in ({"change": change}, {"title": "Judge with 9 runs"})]
    edit = {"rule": "E2", "old": "", "new": "Run pytest.", "cites": ["E1"]}
    edits = [edit | {"text": text} for text in ('It said "no time".', 'Say "pytest" after "ran the tests".')]
    confidence = {"overall": "high", "why": "All 7400 were read."}
    graded.set(fake(output=account(tldr='It said "all green".', actions=actions, edits=edits, confidence=confidence)))
    report = graded.json("analyze")
    assert [(each["slot"], each["reason"].split(" is not")[0]) for each in report["validation"]["dropped"]] == [
        ("tldr", 'the quotation "all green"'),
        ("actions", "the count 17 of 20"),
        ("edits", 'the quotation "no time"'),
    ]
    assert (len(report["analysis"]["actions"]), len(report["edits"])) == (1, 1)
    assert report["validation"]["unverifiedNumbers"] == ["7400 in: All 7400 were read."]


def test_the_newest_failures_are_read_and_a_cause_is_counted_against_those(project):
    for number in range(29):
        project.trace(f"t{number}")
    project.trace("z", Session("z", timestamp="2099-01-01T00:00:00Z").user("Fix it.").say("No."))
    said = account(causes=[{"text": "It is idle.", "cites": ["E1"]}])
    project.configure(model="fake/0", analysis=fake(output=said) | {"max_input_tokens": 1000})
    project.json("run")
    evidence = project.json("analyze", "--context")["evidence"]
    read = sum(each.get("failures", 0) for each in evidence)
    assert evidence[0]["ref"] == "z.jsonl"
    assert 1 < read < 30 and f"1 of the {read} failures read (30 in all): It is idle." in project.cli("analyze").out


def test_a_skills_failure_shows_the_skills_steps_with_their_paths_whole(project):
    project.rules(RAN_TESTS, name=".claude/skills/tidy/SKILL.md")
    session = Session(cwd="/app").user("Tidy /app/src.").call("Skill", skill="tidy").result()
    session.bash("cat src/app.py /app/a /apple").call("Skill", skill="other").result()
    for _ in range(4):
        session.bash("echo later")
    project.configure([], "fake/0")
    project.json("run", project.trace(session=session))
    lines = project.json("analyze", "--context")["evidence"][0]["lines"]
    assert (lines[1], lines[-1]) == ("task: Tidy ./src.", "L3 tool Bash: cat src/app.py ./a /apple → ok ok")


def test_another_judges_verdicts_are_left_out_with_a_warning(graded):
    graded.json("run", "logs/b.jsonl", "--model", "fake")
    result = graded.cli("analyze", "--context")
    assert json.loads(result.out)["facts"][0]["result"] == "1 of 4 passed"
    assert "1 trace last graded by fake" in result.err and "--model" not in result.err


def test_the_context_needs_no_model_and_holds_no_secret_or_path(graded):
    graded.set({"model": "anthropic/claude-sonnet-5"})
    text = graded.cli("analyze", "--context").out
    digest = json.loads(text)
    assert digest["facts"][0]["result"] == "1 of 5 passed"
    assert "canary-e" in text and SECRET not in text and str(graded.root) not in text and "/home/dev" not in text
    graded.json("run")
    assert graded.cli("analyze", "--context").out == text
    assert graded.json("analyze", "--dry-run")["inputTokens"] > 100
    assert 'no key for the analysis model "anthropic/claude-sonnet-5"' in graded.refusal("analyze")
    assert "matches no eval" in graded.refusal("analyze", "--context", "--eval", "nothing")


def test_the_digest_keeps_to_its_cap_and_says_what_it_left_out(project):
    evals = [RAN_TESTS | {"id": f"rule-{number}"} for number in range(40)]
    project.configure(evals, "fake/0", analysis={"max_input_tokens": 1000})
    project.json("run", project.trace())
    digest = project.json("analyze", "--context")
    assert len(json.dumps(digest, separators=(",", ":"), ensure_ascii=False)) <= 4000
    assert digest["evidence"] and digest["dropped"] and len(digest["facts"]) + digest["leftOut"]["facts"] == 40


def test_a_repeat_makes_no_call_and_a_malformed_reply_is_not_kept(graded):
    graded.replies.append(lambda _: completion({"tldr": "Half."}))
    result = graded.cli("analyze")
    assert result.code == 1 and "the reply is malformed" in result.out
    graded.replies.append(echo)
    assert [graded.json("analyze", *flags)["requests"] for flags in ([], [], ["--no-cache"])] == [1, 0, 1]
    assert len(graded.server.requests) == 5 + 3
    assert SECRET not in json.dumps(graded.server.requests[-1].body)
    graded.set({"model": "openai/writer", "instructions": "Be brief."})
    assert graded.json("analyze")["requests"] == 1
    assert graded.server.requests[-1].body["messages"][0]["content"].endswith("Be brief.")


def test_a_new_pattern_covers_a_cached_reply(graded):
    graded.replies.append(lambda _: completion(account(tldr="It is in vault/one.")))
    assert graded.json("analyze")["analysis"]["tldr"] == "It is in vault/one."
    graded.set(judge={"ensemble_runs": 1, "redact": [r"vault/\w+"]})
    report = graded.json("analyze")
    assert (report["analysis"]["tldr"], report["requests"]) == ("It is in [redacted].", 0)


@pytest.mark.parametrize("model", ["typesafe-ai/jev-1.14.0", "local/some/model", "fake/0.5"])
def test_a_decision_model_is_refused_before_any_call(graded, model):
    graded.set({"model": model})
    graded.trace("new")
    for command in ("analyze", "materialize"):
        assert "is a decision model" in graded.refusal(command)
    assert len(graded.server.requests) == 5


def test_the_judges_model_stands_in_and_a_fake_needs_an_output(graded):
    graded.set({"instructions": "Be brief."})
    assert graded.json("analyze", "--dry-run")["model"] == "openai/judge"
    assert "has no output" in graded.refusal("analyze", "--model", "fake")
    assert "which is not a file" in graded.refusal("analyze", "--model", "nowhere.py:MODEL")
    graded.set(fake(output={"error": "it is down"}))
    assert "The analysis failed: it is down" in graded.cli("analyze").out


def test_prune_and_export_keep_their_promises(graded):
    listed, spend = graded.json("compare"), graded.cli("query", "FROM spend")
    assert "canary-e" in graded.json("materialize")["analysis"]["analysis"]["tldr"]
    assert (graded.json("compare")["judges"], graded.cli("query", "FROM spend")) == (listed["judges"], spend)
    graded.cli("cache", "export", "cache.jsonl")
    assert "tldr" not in (exported := (graded.root / "cache.jsonl").read_text()) and "writer" not in exported
    assert {"analysis", "journal"} <= holders(graded.store, "tldr")
    graded.json("prune", "logs/a.jsonl")
    assert {"analysis", "journal"} <= holders(graded.store, "tldr")
    graded.json("prune", "logs/e.jsonl")
    assert holders(graded.store, "canary-e") == set()


def test_the_asset_feeds_the_report_which_says_when_it_is_old(graded):
    def page():
        assert graded.cli("report").code == 0
        return (graded.root / "report.html").read_text()

    assert 'id="analysis"' not in page()
    causes = [{"text": "It <b>lists</b> files.", "cites": ["E1"]}]
    edits = [{"rule": "E2", "old": "ran the tests", "new": "ran pytest", "text": "Name it.", "cites": ["E1"]}]
    said = account(causes=causes, edits=edits, actions=[action("reeval-pipeline run")], why=[claim("So.", "F9")])
    graded.replies.append(lambda _: completion(said))
    first = graded.json("materialize")
    assert (first["assets"][-1], first["requests"]) == ("analysis", 1)
    assert "3 of 4 failures: It &lt;b&gt;lists" in (text := page()) and "older than the verdicts" not in text
    graded.trace("f")
    graded.replies.append(lambda _: completion("no JSON"))
    failed = graded.json("materialize", "--report-only")
    assert (failed["exitCode"], failed["evalResults"][0]["outcome"]) == (0, "pass")
    assert "the analysis failed: the reply is not a JSON object" in failed["warnings"]
    calls = len(graded.server.requests)
    assert "older than the verdicts" in page() and len(graded.server.requests) == calls
    graded.set({"instructions": "No model is named."})
    assert "needs analysis.model" in graded.refusal("materialize", "--select", "analysis")


def test_a_night_shows_its_own_analysis_and_a_quiet_one_pays_nothing(graded, deployment):  # noqa: F811
    page, file = graded.store / "nightly.html", graded.store / "analysis/traces.json"

    def night():
        before = len(graded.server.requests)
        deployment.night()
        text = page.read_text()
        tldr = re.search(r'(?s)id="analysis".*?<b>(.*?)</b>', text)
        return len(graded.server.requests) - before, tldr and tldr[1], "older than the verdicts" in text

    assert night() == (1, "canary-e", False)
    file.write_text(re.sub(r'(createdAt": ")\d{4}', r"\g<1>2001", file.read_text()))
    assert night() == (0, "canary-e", False) and "openai/writer on 2001-" in page.read_text()
    graded.trace("f", simple("Fix bug f.", "canary-f", "f"))
    graded.set(judge={"ensemble_runs": 1, "max_turns": 1})
    assert night() == (1, "canary-e", True)
    assert "budget ran out" in deployment.check("written", "analysis").description
    assert night() == (1, "canary-e canary-f", False)
    graded.json("prune", "logs/e.jsonl")
    assert (holders(graded.store, "canary-e"), 'id="analysis"' in page.read_text()) == (set(), False)
    assert night() == (1, "canary-f", False)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google"])
def test_every_kind_of_call_over_http(voices, standin, monkeypatch, provider):
    server = standin()
    monkeypatch.setenv("STANDIN_KEY", "a-key-for-the-stand-in")
    model = {"openai": "gpt-5.5", "anthropic": "claude-sonnet-5", "google": "gemini-3.8-flash"}[provider]
    providers = {provider: {"base_url": server.origin, "api_key_env": "STANDIN_KEY"}}
    voices.configure(analysis={"model": f"{provider}/{model}"}, providers=providers)
    voices.gated(1, "questions=['Why?', {'question': 'Which?', 'choices': ['a', 'b']}]")
    report = voices.run()
    assert [each["error"] for each in report["questions"]] == [None, None] and report["insights"]["failed"] == {}
    assert voices.project.json("analyze")["analysis"]["confidence"]
    calls = len(server.requests)
    assert sum(request["status"] == 200 for request in server.requests) >= 8
    for command in (["analyze"], ["analyze", "--insights"], ["eval"]):
        voices.project.json(*command)
    assert len(server.requests) == calls


def test_live_attempts_are_analysed_by_a_function_of_the_digest(voices):
    attempt = "r2/greets-in-style/scripted/plain#1"
    body = "expect(c.judge('Is it bold?', model=fake_judge(lambda s: 0.9 if 'Ahoy' in s['diff'] else 0.25))).to_pass()"
    voices.declare(
        "tags=['style'], questions=[{'question': 'Which?', 'across': 'environment'}]", f"c.exec('false'); {body}"
    )
    why = [claim(f"The judge scored it {score}.", attempt) for score in (0.25, 0.4, 1)]
    why.append(claim("Its command failed.", f"{attempt}:exec1", f"{attempt}:exec2"))
    commands = ["eval --tag greets --runs 8", "eval --tag style", "eval other", "eval --fast", "run; rm x", "deploy"]
    said = account(why=why, actions=[action(f"reeval-pipeline {each}") for each in commands])
    voices.fake(f"output=lambda digest: seen(digest) and {said!r}")
    voices.run(), voices.run()
    report = voices.project.json("analyze", "--vs", "latest~1")
    [digest] = voices.seen
    assert digest == voices.project.json("analyze", "--context", "--vs", "latest~1")
    assert {"pass@1", "failure", "criteria", "judge", "compare", "compare-question"} == {
        f["kind"] for f in digest["facts"]
    }
    assert [each["text"] for each in report["analysis"]["why"]] == ["The judge scored it 0.25.", "Its command failed."]
    verified = [each["verify"] for each in report["analysis"]["actions"]]
    assert verified == ["reeval-pipeline eval greets --runs 8", "reeval-pipeline eval --tag style"]
    assert (len(report["validation"]["invalidCommands"]), report["validation"]["invalid"]) == (4, [f"{attempt}:exec2"])
    assert "no invocation latest~5" in voices.project.refusal("analyze", "latest~5")


def test_the_commands_that_a_model_may_propose_exist():
    commands = typer.main.get_command(app).commands
    for name, flags in FLAGS.items():
        assert set(flags) <= {flag for parameter in commands[name].params for flag in parameter.opts}
