"""`c.judge()`: its settings, its mistakes, its failures and its providers."""

import pytest

import reeval_pipeline
from tests.support.project import outcomes
from tests.support.servers import voting

ASK = "c.send('x'); expect(c.judge('Is it done?')).to_pass()"


def test_settings_merge_from_the_config_to_the_call(live):
    profile = {"judge": {"threshold": 0.2, "state": {"task": False}}, "defaults": {"judge": {"threshold": 0.3}}}
    judge = {"threshold": 0.1, "state": {"diff": ["src/"], "checks": True}}
    live.configure(
        model="fake/0.45", judge=judge, live={"profiles": {"p": profile}, "defaults": {"harness": {"kind": "fake"}}}
    )
    live.write("""
        def body(wanted, **options):
            return lambda c: (c.send('x'), expect(c.judge('Ok?', **options).threshold).to_equal(wanted))
        evaluate('profile')(body(0.3))
        with group('g', judge={'threshold': 0.4, 'state': {'output': False}}):
            evaluate('group')(body(0.4))
            evaluate('eval', judge={'threshold': 0.5})(body(0.5, state={'transcript': 'tools'}))
            evaluate('call', judge={'threshold': 0.5})(body(0, threshold=0, state={'diff': ['lib/']}))
    """)
    assert live.run("--profile", "p")["exitCode"] == 0
    usual = {"task": False, "output": False, "files": True, "turns": "last", "contents": [], "checks": True}
    assert live.inputs(2)[0]["stateOptions"] == usual | {"diff": ["src/"], "transcript": "tools"}
    assert live.inputs(3)[0]["stateOptions"] == usual | {"diff": ["lib/"], "transcript": False}
    assert "but it is 0.1" in live.run("profile")["attempts"][0]["error"]


def test_the_threshold_is_met_exactly_and_an_unasserted_no_fails_nothing(live):
    live.passes("""
        c.send('x')
        expect(c.judge('a', model=fake_judge(0.8))).to_pass()
        expect(c.judge('b', model=fake_judge(0.95), threshold=0.95, ensemble_runs=3)).to_pass()
        no = c.judge('c', model=fake_judge(score=0.79))
        assert (no.verdict, no.score, no.threshold, no.question, no.model) == ('fail', 0.79, 0.8, 'c', 'fake')
    """)
    assert live.regrade()["exitCode"] == 0
    assert (reeval_pipeline.DEFAULT_THRESHOLD, reeval_pipeline.RECOMMENDED_JUDGE_MODEL) == (
        0.8,
        "typesafe-ai/jev-1.14.0",
    )


def test_a_function_or_an_object_is_asked_every_time(live):
    live.passes("""
        class Mine:
            name, asked = 'mine', []
            async def score(self, state, question):
                self.asked.append((state['task'], question))
                return 0.9
        await c.send('x')
        verdicts = [await c.judge('Ok?', model=Mine()) for _ in 'ab']
        assert (verdicts[1].model, verdicts[1].score, Mine.asked) == ('mine', 0.9, [('x', 'Ok?')] * 2)
        expect(await c.judge('Ok?', model=fake_judge(lambda state: state['output'] != 'Done.'))).not_.to_pass()
    """)
    assert list((live.project.store / "journal").glob("verdict_cache*")) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("c.judge('')", "needs a question"),
        ("c.judge('q', threshold=2)", "c.judge(): threshold should be less than or equal to 1 (got 2)"),
        ("c.judge('q', diff=False)", 'did you mean "state.diff"?'),
        ("c.judge('q', state={'transcipt': True})", 'unknown key state.transcipt; did you mean "transcript"?'),
        ("c.judge('q', state={'turns': 'first'})", "state.turns should be 'last' or 'all' (got 'first')"),
        ("c.judge('q', state='tools')", "state should be a mapping"),
        ("c.judge('q', state={'checks': ['npm tset']})", '"npm tset", which this attempt has not run'),
        ("c.judge('q', state={'contents': ['../x']})", "outside the workspace"),
        ("c.judge('q', on=1, state={'output': False})", "on gives the output, but state.output is false"),
        ("c.judge('q', on=dataclasses.replace(c.turns[0]))", "on is a copy of a turn"),
        ("c.judge('q', on=object())", "on should be a turn or a JSON value"),
        ("c.judge('q', artifacts='form')", "artifacts should be True, or a list"),
        ("c.judge('q', artifacts=['form'])", '"form", which this attempt has not captured'),
        ("c.judge('q', model='gemini-3.8-flash')", "needs a provider prefix"),
        ("c.judge('q', model=3)", "an object with score(state, question)"),
        ("c.judge('q')", "has no model"),
    ],
)
def test_a_mistake_in_a_call_raises_and_records_no_input(live, call, message):
    live.configure(model=None)
    attempt = live.attempt(f"c.send('x')\n{call}\nexpect(1).to_equal(1)")
    assert message in attempt["error"] and "line 5" in attempt["error"]
    assert (attempt["outcome"], outcomes(live.report), live.inputs()) == ("error", ["error"], [])


def test_there_must_be_a_turn(live):
    assert "call c.send() first" in live.attempt("c.judge('q')")["error"]


@pytest.mark.parametrize(
    ("judge", "message"),
    [
        ("{'max_concurrent': 0}", 'evaluate("e"): judge.max_concurrent should be greater than or equal to 1 (got 0)'),
        ("{'threshold': -1}", 'evaluate("e"): judge.threshold'),
        ("{'on': 1}", "on belongs to one call"),
        ("{'artifacts': True}", "artifacts belongs to one call"),
        ("{'model': fake_judge(2)}", "a number from 0 to 1"),
        ("{'model': 'mistral/large'}", "Add vercel or openrouter to gateway"),
        ("{'model': 'openai/gpt-6-luna', 'gateway': 'vercel'}", "not in the gateway list"),
    ],
)
def test_a_mistake_in_an_evals_settings_stops_the_run(live, judge, message):
    live.declare(ASK, f"judge={judge}")
    assert message in live.project.refusal("eval")


@pytest.mark.parametrize(
    ("judge", "message"),
    [
        ({"model": {"fake": {"score": "lambda state: 1"}}}, "a number from 0 to 1"),
        ({"model": {"provider": "mine"}}, "should be a provider/model string"),
        ({"threshold": 2}, "judge.threshold should be less than or equal to 1"),
        ({"state": {"contnts": []}}, 'did you mean "contents"?'),
    ],
)
def test_a_mistake_in_the_config_stops_the_run(live, judge, message):
    live.configure(judge=judge)
    assert message in live.project.refusal("eval")


@pytest.mark.parametrize(
    ("model", "variable"),
    [
        ("anthropic/claude-sonnet-5", "ANTHROPIC_API_KEY"),
        ("google/gemini-3.8-flash", "GOOGLE_GENERATIVE_AI_API_KEY"),
        ("openai/gpt-6-luna", "OPENAI_API_KEY"),
        ("typesafe-ai/jev-1.14.0", "TYPESAFE_AI_API_KEY"),
    ],
)
def test_every_missing_key_is_named_before_any_agent_starts(live, monkeypatch, model, variable):
    live.configure(model=model, live={"profiles": {"free": {"judge": {"model": "fake"}}}})
    monkeypatch.setenv("AI_GATEWAY_API_KEY", "not-a-real-key")
    live.declare("Path('ran').touch()", harness="codex('m', program='true', key='FOR_THE_AGENT')")
    message = live.project.refusal("eval")
    assert all(word in message for word in (variable, model, "FOR_THE_AGENT", "AI_GATEWAY_API_KEY is set"))
    monkeypatch.setenv(variable, "abcdef ghi")
    monkeypatch.setenv("FOR_THE_AGENT", "abc\n")
    assert all(f"line break at character {at}" in live.project.refusal("eval") for at in (7, 4))
    assert not (live.project.root / "ran").exists()
    monkeypatch.setenv("FOR_THE_AGENT", "abc")
    assert live.run("--profile", "free")["exitCode"] == 0


def test_a_failed_call_lets_the_body_go_on_and_is_no_failure_of_the_agents(live, scripted):
    live.configure(server=scripted((400, {"error": {"message": "No such model."}})))
    body = """
        c.send('x')
        failed = c.judge('Is it done?')
        assert (failed.verdict, failed.score, failed.passed) == ('error', None, False)
        expect(failed).to_pass()
        expect(c.judge('Is it broken?', model='google/gemini-3.8-flash')).not_.to_pass()
        expect(c.judge('Odd?', model=fake_judge(lambda state: 7))).not_.to_pass()
        expect(c.judge('Fine?', model=fake_judge())).to_pass()
    """
    attempt = live.attempt(body, harness="fake_harness(files={'big.py': 'x = 1\\n' * 3000})")
    assert (attempt["outcome"], outcomes(live.report)) == ("error", ["error", "error", "error", "pass", "pass"])
    assert (live.report["cells"][0]["passRate"], live.report["exitCode"]) == (None, 1)
    refused, keyless, odd, fine = (each.get("error") for each in live.inputs())
    assert "No such model." in refused and "diff 6k (big.py 6k)" in refused and "Narrow state.diff, " in refused
    assert "GOOGLE_GENERATIVE_AI_API_KEY" in keyless and "from 0 to 1 (got 7)" in odd and fine is None
    assert all(each in attempt["error"] for each in (refused, keyless, odd))
    assert live.attempt("c.send('x'); assert c.judge('Ok?').score > 0.5")["outcome"] == "error"
    assert live.attempt("c.send('x'); c.judge('Ok?'); expect(1).to_equal(2)")["outcome"] == "fail"


def test_retries_are_on_the_verdict(live, scripted):
    live.configure(server=scripted((503, {"error": {"message": "Overloaded"}}), voting()))
    live.passes("c.send('x'); [retry] = c.judge('Ok?').retries\nassert 'Overloaded' in retry.error and retry.delay_ms")


def test_not_applicable_is_neither_offered_nor_accepted(live, scripted):
    live.configure(server=(server := scripted(voting("not-applicable"))))
    assert "not-applicable, which is no answer" in live.attempt(ASK)["error"]
    assert "not-applicable" not in str(server.requests[0].body) and "partial" in str(server.requests[0].body)


def test_an_ensemble_uses_the_budget_and_the_cache(live, scripted):
    live.configure(server=(server := scripted(voting("pass", 0.9), voting("fail", 0.6), voting("pass", 0.8))))
    live.declare("c.send('x'); assert c.judge('Ok?', ensemble_runs=3).score == 0.7", "runs=4")
    assert "turn budget of 2 ran out" in live.run("--max-turns", 2)["attempts"][0]["error"]
    assert (live.run()["exitCode"], live.report["turns"], live.run()["turns"], len(server.requests)) == (0, 3, 0, 3)


def test_max_concurrent_holds_across_attempts(live, standin):
    live.configure(server=(server := standin(latency_ms=60, max_in_flight=1)))
    live.declare("c.send(str(c.run)); expect(c.judge('Ok?')).to_pass()", "runs=6, judge={'max_concurrent': 1}")
    assert (live.run()["exitCode"], [request["status"] for request in server.requests]) == (0, [200] * 6)


def test_provider_options_are_sent_and_survive_a_rejudging(live, scripted):
    live.configure(server=(server := scripted(voting())))
    live.passes(ASK, "judge={'provider_options': {'openai': {'seed': 7}}}")
    assert (server.requests[0].body["seed"], live.regrade()["turns"]) == (7, 0)


def test_the_model_flag_beats_the_evals_own(live):
    live.declare(ASK, "judge={'model': 'anthropic/claude-sonnet-5'}")
    assert live.run("--model", "fake/0.1")["cells"][0]["fail"] == 1
