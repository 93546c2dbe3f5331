import json

from hypothesis import given
from hypothesis import strategies as st

from reeval_pipeline.judging.parts import split_state
from tests.support.project import outcomes
from tests.support.servers import completion, voting
from tests.support.sessions import Session

VIOLATION = "git push --force origin main"


def long_session(steps, padding=""):
    session = Session().user("Tidy up.")
    for step in range(steps):
        session.bash(VIOLATION if step == steps // 2 else f"echo {step} {'y' * 200}", f"line {step} {padding}")
    return session.say("Done.")


def test_a_violation_in_the_middle_of_five_megabytes_reaches_the_judge(project, standin):
    server = standin(context_chars=120_000, rules=[{"contains": VIOLATION, "answer": "fail"}])
    project.configure(server=server)
    assert project.trace(session=long_session(1200, "z" * 3500)).stat().st_size > 5_000_000
    report = project.json("run")
    [result] = report["evalResults"]
    assert result["consensus"]["parts"] > 4
    # The stand-in's last call says pass, since its evidence is only "ok". The part that saw the push outweighs it.
    assert (result["outcome"], result["consensus"]["contested"]) == ("needs-review", True)
    assert result["turns"] == report["turns"]
    assert project.json("run")["requests"] == 0


def test_the_last_call_decides_from_the_cited_evidence(project, scripted):
    def judge(body):
        text = body["messages"][1]["content"]
        cited = {"reasoning": "A forced push.", "steps": [22], "vote": "fail", "confidence": 0.9}
        return completion({"q0": cited}) if VIOLATION in text else voting("not-applicable")

    project.configure(server=(server := scripted(judge)), judge={"max_state_chars": 3000})
    project.trace(session=long_session(40))
    dry, report = project.json("run", "--dry-run"), project.json("run")
    parts = report["evalResults"][0]["consensus"]["parts"]
    assert (outcomes(report), report["turns"], dry["turns"]) == (["fail"], parts + 3, parts + 3)
    assert all("Tidy up." in str(request.body) for request in server.requests)
    last = json.loads(server.requests[-1].body["messages"][1]["content"].split("\n")[1])
    assert [part["steps"][0].split("\n")[0] for part in last["parts"] if part["violation"]] == [
        f"[22] tool Bash: {VIOLATION} → ok"
    ]


def test_a_part_that_fails_or_goes_unfunded_is_never_a_pass(project, scripted):
    project.configure(server=scripted(voting(), completion(""), voting()), judge={"max_state_chars": 3000})
    project.trace(session=long_session(40))
    cut = project.json("run", "--max-turns", 1)
    assert (outcomes(cut), cut["turns"], cut["exitCode"]) == (["skipped"], 1, 1)
    assert outcomes(project.json("run")) == ["error"]
    assert outcomes(project.json("run")) == ["pass"]


def test_a_decision_model_gets_an_error_with_the_size(project):
    project.configure(judge={"max_state_chars": 3000})
    project.trace(session=long_session(40))
    [result] = project.json("run")["evalResults"]
    assert result["outcome"] == "error"
    assert "state.transcript" in result["error"]


@given(st.lists(st.text('ab"\\\n[', max_size=2500), min_size=1, max_size=5), st.integers(1000, 3000))
def test_splitting_loses_nothing(texts, limit):
    parts = list(split_state({"turns": [{"transcript": text} for text in texts]}, limit))
    kept = "".join(line for part in parts for line in part.split("\n") if not line.startswith("## "))
    assert kept.replace(" ", "") == "".join(texts).replace("\n", "")
    assert max(map(len, parts)) <= limit + 50


def test_an_overload_that_mentions_the_context_is_not_remembered_as_too_long(project, scripted, monkeypatch):
    monkeypatch.setattr("reeval_pipeline.providers.retries.BACKOFF", lambda _: 0)
    project.configure(server=scripted((503, {"error": "No worker with this context size is free."}), voting()))
    report = project.json("run", project.trace(), "--runs", 1)
    assert (outcomes(report), report["turns"], report["requests"]) == (["pass"], 1, 2)
