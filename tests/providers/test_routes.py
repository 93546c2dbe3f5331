"""Each route against the strict stand-in, which refuses what the real API is known to refuse."""

import base64
import json
import re
from dataclasses import replace

import pytest

from tests.providers import routes as r
from tests.providers.routes import ask, ask_all, every_route, language_routes, on, pool_on
from tests.support.project import outcomes
from tests.support.servers import StandIn
from tests.support.sessions import simple

FAULTS = ("refusal", "blocked", "quota", "error-in-200")
RULES = [
    {"contains": "went wrong", "answer": "fail", "confidence": 0.9},
    *({"contains": f"cause {fault}", "fault": fault} for fault in FAULTS),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    started = StandIn(tmp_path_factory.mktemp("routes") / "standin", RULES, context_chars=400_000)
    yield started
    started.stop()


@every_route
def test_a_route_answers_each_question(route, server):
    passed, failed = ask(route, server, questions=2), ask(route, server, {"task": "It went wrong."})
    assert [(run.vote, run.score) for run in passed + failed] == [("pass", 0.95), ("pass", 0.95), ("fail", 0.1)]
    assert server.requests[-1]["path"] == route.path
    assert route.model.endswith(passed[0].resolved_model)
    assert passed[0].usage.input_tokens > 0
    assert passed[1].usage is None
    through_gateway = route.service in ("vercel", "openrouter")
    assert (bool(passed[0].cost_usd), bool(passed[0].upstream)) == (through_gateway, through_gateway)


@every_route
def test_a_route_takes_captures(route, server):
    image = base64.b64encode(r.png()).decode()
    [run] = ask(route, server, r.STATE | {"captures": [image]})
    assert run.vote == "pass"
    sent = json.dumps(server.bodies[-1])
    assert sent.count(image) == 1
    assert "captures" not in sent


def test_a_language_model_asked_for_a_decision_points_at_judge_api(server):
    [run] = ask(r.VERCEL_CHAT, server, api="decisions")
    assert "not a decision model. (judge.api" in run.error


def test_a_capture_that_jev_cannot_take_is_not_sent(server):
    before = len(server.requests)
    [run] = ask(r.JEV, server, {"captures": [base64.b64encode(r.png(1280, 5000)).decode()]})
    assert "1280×5000" in run.error
    assert len(server.requests) == before


@every_route
@pytest.mark.parametrize("fault", ["refusal", "blocked"])
def test_a_refusal_or_safety_block_is_no_vote(route, fault, server):
    [run] = ask(route, server, {"task": f"cause {fault}"})
    assert (run.vote, run.permanent, run.retries) == (None, False, ())
    assert any(word in run.error for word in ("refused", "blocked", "stopped"))
    assert run.raw_reply
    assert run.usage.input_tokens


@every_route
def test_an_error_inside_a_200_is_retried_and_quotes_the_upstream(route, server):
    [run] = ask(route, server, {"task": "cause error-in-200"})
    assert (run.vote, len(run.retries)) == (None, 5)
    assert "Standin said: Worker died." in run.error


@every_route
@pytest.mark.parametrize(
    ("task", "key", "words"), [("cause quota", r.KEY, "Out of quota"), ("Work.", "invalid-key", "not valid")]
)
def test_a_wrong_key_or_an_exhausted_quota_stops_the_calls(route, task, key, words, server):
    before = len(server.requests)
    with pool_on(route, server, key, max_concurrent=1) as (pool, store):
        runs = ask_all(pool, store, [{"task": f"{task} {n}"} for n in range(4)])
    assert len(runs) == 4
    assert all(words in run.error and not run.permanent for run in runs)
    assert len(server.requests) - before == pool.spend.requests == 1


@every_route
def test_too_long_is_permanent_and_says_what_to_narrow(route, standin):
    diff = f"=== src/big.py (step 2)\n{'x' * 68_000}\n=== a.py (step 3)\n+1\n=== src/b.py (step 4)\n{'y' * 8000}"
    state = {"turns": [{"task": "Go.", "transcript": "z" * 12_000}], "diff": diff}
    [run] = ask(route, standin(context_chars=50_000), state)
    assert (run.permanent, run.retries) == (True, ())
    assert run.error.split("\n")[1] == (
        "The judge's input was about 22k tokens (estimated): diff 19k (src/big.py 17k, src/b.py 2k); transcript 3k. "
        "Narrow state.diff, state.transcript, state.task."
    )


def test_jev_gets_the_long_context_only_when_it_needs_it(server):
    def header(chars, **judge):
        [run] = ask(r.JEV, server, {"task": "x" * chars}, **judge)
        return run.vote, server.requests[-1]["headers"].get("typesafe-danger-zone-long-context")

    assert header(100_000) == ("pass", None)
    assert header(200_000) == ("pass", "true")
    assert header(10, provider_options={"typesafe": {"longContext": True}}) == ("pass", "true")
    assert header(200_000, provider_options={"typesafe-ai": {"longContext": False}}) == (None, None)


def test_jev_is_asked_again_with_the_long_context_when_the_estimate_was_low(scripted):
    server = scripted((400, {"detail": {"error_type": "max_tokens_exceeded"}}), (200, {"answers": {"q0": {"noul": 1}}}))
    [run] = ask(r.JEV, server, {"task": "字" * 40_000})
    assert run.vote == "pass"
    assert [each.headers["TypeSafe-Danger-Zone-Long-Context"] for each in server.requests] == [None, "true"]


@on(replace(r.ANTHROPIC, model="anthropic/claude-sonnet-5"), replace(r.CHAT, model="openai/gpt-5.5"))
def test_a_refused_temperature_is_left_out_from_then_on(route, server):
    before = len(server.requests)
    with pool_on(route, server) as (pool, store):
        runs = ask_all(pool, store, [r.STATE], runs=3)
    assert [(run.vote, run.temperature_refused) for run in runs] == [("pass", True)] * 3
    assert ["temperature" in body for body in server.bodies[before:]] == [True, False, False, False]


@language_routes
def test_a_reply_cut_off_by_thinking_gets_more_room_once(route, standin):
    [run] = ask(route, standin(thinking_tokens=8180))
    assert (run.vote, len(run.retries)) == ("pass", 1)
    endless = standin(thinking_tokens=10**6)
    [cut] = ask(route, endless)
    assert (cut.vote, cut.permanent, len(endless.requests)) == (None, False, 2)
    assert "cut off" in cut.error


@pytest.mark.parametrize(
    ("route", "options", "where", "expected"),
    [
        (r.ANTHROPIC, {"anthropic": {"output_config": {"effort": "low"}}}, ["output_config", "effort"], "low"),
        (r.GOOGLE, {"google": {"generationConfig": {"seed": 7}}, "openai": {"n": 2}}, ["generationConfig", "seed"], 7),
        (r.CHAT, {"openai": {"reasoning_effort": "none"}}, ["reasoning_effort"], "none"),
        (r.VERCEL_JEV, {"gateway": {"only": ["a"]}}, ["providerOptions", "gateway", "only"], ["a"]),
        (r.OPENROUTER_CHAT, {}, ["provider"], {"require_parameters": True, "allow_fallbacks": False}),
        (r.OPENROUTER_JEV, {"openrouter": {"provider": {"allow_fallbacks": None}}}, ["provider"], {}),
    ],
)
def test_provider_options_are_merged_into_the_request(route, options, where, expected, server):
    assert ask(route, server, provider_options=options)[0].vote == "pass"
    found = server.bodies[-1]
    for key in where:
        found = found[key]
    assert found == expected


def test_what_defines_an_answer_is_in_the_cache_key(server, scripted):
    def key(route, at=server, **judge):
        with pool_on(route, at, **judge) as (pool, _):
            return pool.judges()[0].key

    plain = key(r.JEV)
    assert key(r.JEV, key="another-key", provider_options={"google": {"seed": 1}}, threshold=0.5) == plain
    assert key(r.JEV, provider_options={"typesafe": {"longContext": True}}).model != plain.model
    assert len({plain.provider, key(r.VERCEL_JEV).provider, key(r.JEV, scripted()).provider}) == 3
    assert key(r.LUNA) != key(r.LUNA, api="chat")


@on(r.ANTHROPIC, r.VERCEL_CHAT, r.CHAT, r.GOOGLE)
def test_a_state_is_paid_for_once_across_runs_and_unequal_requests(route, standin):
    server = standin(latency_ms=5)
    with pool_on(route, server) as (pool, store):
        runs = ask_all(pool, store, [{"task": "word " * 20_000}], questions=11, runs=3)
    assert [run.vote for run in runs] == ["pass"] * 33
    assert (pool.spend.turns, pool.spend.requests) == (33, 6)
    assert 100_000 < server.stats["uncached_chars"] < 110_000
    assert pool.spend.usage.cached_tokens > 5 * 25_000


def test_a_run_reports_upstream_and_cost_and_needs_no_key_once_cached(project, server, monkeypatch):
    project.configure(model=r.OPENROUTER_JEV.model, **r.OPENROUTER_JEV.settings(server))
    project.trace()
    monkeypatch.setenv("OPENROUTER_API_KEY", r.KEY)
    first = project.json("run")
    run = first["evalResults"][0]["consensus"]["runs"][0]
    assert (run["upstream"], run["resolvedModel"]) == ("Standin", "typesafe/jev-1.14")
    assert run["costUsd"] == pytest.approx(run["usage"]["inputTokens"] / 1e7)
    monkeypatch.delenv("OPENROUTER_API_KEY")
    again = project.json("run")
    assert (outcomes(again), first["requests"], again["requests"]) == (["pass"], 3, 0)


def test_reports_total_cached_tokens_and_dollars(project, server, monkeypatch):
    project.configure(model=r.VERCEL_CHAT.model, judge={"cache": False}, **r.VERCEL_CHAT.settings(server))
    project.trace(session=simple("word " * 2000))
    monkeypatch.setenv("AI_GATEWAY_API_KEY", r.KEY)
    report = project.json("run")
    runs = report["evalResults"][0]["consensus"]["runs"]
    assert report["costUsd"] == pytest.approx(sum(run["costUsd"] for run in runs))
    assert re.search(r"tokens in \([\d,]+ cached\), \d+ out · \$0\.\d{4}", project.cli("run").out)


def test_the_fake_takes_captures():
    with r.pool_of({"model": "fake"}) as (pool, _):
        assert r.ask_once(pool, {"captures": [base64.b64encode(r.png()).decode()]})[0].vote == "pass"


def test_the_spend_totals_the_dollars_that_providers_state(server):
    with pool_on(r.VERCEL_JEV, server) as (pool, store):
        runs = ask_all(pool, store, r.states(2), runs=2)
    assert pool.spend.cost_usd == pytest.approx(sum(run.cost_usd for run in runs))
    with pool_on(r.JEV, server) as (pool, store):
        ask_all(pool, store, r.states(1))
    assert pool.spend.cost_usd is None
