"""Retries, concurrency and giving up."""

import socket
import threading
import time
from dataclasses import replace
from email.utils import formatdate
from types import SimpleNamespace

import pytest
import tenacity

from reeval_pipeline.providers import gate, retries
from tests.providers import routes as r
from tests.providers.routes import ask, ask_all, on, pool_on
from tests.support.servers import voting

REAL_BACKOFF = retries.BACKOFF
BUSY = (429, {"error": {"message": "Slow down."}})


@pytest.fixture
def slept(monkeypatch):
    """The real waits, noted and not taken."""
    waits = []
    monkeypatch.setattr(retries, "BACKOFF", REAL_BACKOFF)
    monkeypatch.setattr(tenacity, "sleep_using_event", lambda _: waits.append)
    return waits


def test_six_tries_with_the_waits_doubling_to_a_cap(scripted, slept):
    server = scripted((503, {"error": {"message": "Down."}}))
    [run] = ask(r.CHAT, server)
    assert (len(server.requests), slept) == (6, [2, 4, 8, 16, 30])
    assert [(each.error, each.delay_ms) for each in run.retries] == [("HTTP 503: Down.", s * 1000) for s in slept]
    assert run.error.startswith("HTTP 503: Down.\nThe judge's input was")


@pytest.mark.parametrize(
    ("status", "words", "retried"),
    [
        *((status, "No.", True) for status in (408, 409, 425, 429, 500, 529)),
        *(
            (400, words, True)
            for words in ("High demand.", "Overloaded", "You hit your rate limit", "Connection reset")
        ),
        *((status, "No.", False) for status in (400, 401, 402, 403, 404, 413, 422)),
    ],
)
def test_what_is_retried(status, words, retried, scripted):
    [run] = ask(r.CHAT, scripted((status, {"error": {"message": words}}), voting()))
    assert (run.vote, len(run.retries)) == (("pass", 1) if retried else (None, 0))


@pytest.mark.parametrize(
    ("headers", "details", "wait"),
    [
        ({"retry-after": "45"}, [], 45),
        ({"retry-after": "2.5"}, [], 2.5),
        ({"retry-after-ms": "7500", "retry-after": "8"}, [], 7.5),
        ({}, [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "26s"}], 26),
        *(({"retry-after": value}, [], 2) for value in ("1", "-9", "soon", "Wed, 21 Oct 2015 07:28:00 GMT")),
    ],
)
def test_no_retry_is_sooner_than_asked(headers, details, wait, scripted, slept):
    [run] = ask(r.CHAT, scripted((429, {"error": {"message": "Wait.", "details": details}}, headers), voting()))
    assert (run.vote, slept, run.retries[0].delay_ms) == ("pass", [wait], wait * 1000)


def test_retry_after_may_be_a_date(scripted, slept):
    until = int(time.time()) + 500
    ask(r.CHAT, scripted((*BUSY, {"retry-after": formatdate(until, usegmt=True)}), voting()))
    assert until - time.time() <= slept[0] <= 500


@pytest.mark.parametrize(
    ("reply", "requests"),
    [
        ((*BUSY, {"retry-after": 86400}), 1),
        ((404, {"error": {"message": "No such model."}}), 1),
        ((500, "Down."), retries.OUTAGE_CALLS * retries.TRIES),
        ((403, {"error": {"message": "Flagged by moderation."}}), 20),
    ],
)
def test_calls_stop_when_all_would_fail_and_only_then(reply, requests, scripted):
    server = scripted(reply)
    with pool_on(r.CHAT, server, max_concurrent=1) as (pool, store):
        runs = ask_all(pool, store, r.states(20))
    assert [run.vote for run in runs] == [None] * 20
    assert len(server.requests) == requests


def test_an_unknown_model_does_not_stop_its_neighbours(scripted):
    server = scripted(lambda body: voting() if body["model"] == "good" else (404, "No such model."))
    with pool_on(r.CHAT, server, max_concurrent=1) as (pool, store):
        runs = ask_all(pool, store, r.states(2), models=["openai/typo", "openai/good"])
    assert [run.vote for run in runs] == [None, "pass", None, "pass"]


def test_a_server_that_is_not_there_is_given_up_on():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = SimpleNamespace(origin=f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pool_on(r.CHAT, server, max_concurrent=1) as (pool, store):
            runs = ask_all(pool, store, r.states(3))
    assert all("cannot connect" in run.error for run in runs)
    assert pool.spend.requests == retries.TRIES


@on(r.ANTHROPIC, r.GOOGLE, r.OPENROUTER_JEV)
def test_failing_requests_change_no_verdict(route, standin, monkeypatch):
    # With twelve tries, a call that fails them all is too rare to make this test flaky.
    monkeypatch.setattr(retries, "TRIES", 12)
    server = standin(fail_rate=0.2, retry_after=0, rules=[{"contains": "7.", "answer": "fail"}])
    with pool_on(route, server) as (pool, store):
        runs = ask_all(pool, store, r.states(100))
    assert [run.vote for run in runs] == ["fail" if n % 10 == 7 else "pass" for n in range(100)]
    assert sum(len(run.retries) for run in runs) == server.stats["errors"] > 0


def test_max_concurrent_is_shared_by_a_providers_models(standin):
    server = standin(latency_ms=20)
    with pool_on(r.CHAT, server, max_concurrent=3) as (pool, store):
        runs = ask_all(pool, store, r.states(4), runs=3, models=["openai/a", "openai/b"])
    assert [run.vote for run in runs] == ["pass"] * 24
    assert server.stats["peak_in_flight"] <= 3


def test_each_provider_has_its_own_max_concurrent(scripted):
    both = threading.Barrier(2, timeout=10)

    def when_both_are_in_flight(_):
        both.wait()
        return voting()

    with pool_on(r.OPENROUTER_CHAT, scripted(when_both_are_in_flight), max_concurrent=1) as (pool, store):
        runs = ask_all(pool, store, r.states(1), models=["mistral/a", "meta/b"])
    assert [(run.vote, run.retries) for run in runs] == [("pass", ())] * 2


def test_concurrency_backs_off_to_what_the_server_admits(standin, monkeypatch):
    monkeypatch.setattr(gate, "CALM_SECONDS", 600)
    server = standin(max_in_flight=4, latency_ms=20, retry_after=0)
    with pool_on(replace(r.CHAT, model="openai/judge"), server, max_concurrent=32) as (pool, store):
        runs = ask_all(pool, store, r.states(120))
    assert [run.vote for run in runs] == ["pass"] * 120
    assert 0 < server.stats["errors"] < 120


def test_concurrency_recovers(scripted, monkeypatch):
    monkeypatch.setattr(gate, "CALM_SECONDS", 0)
    all_four = threading.Barrier(4, timeout=10)

    def when_all_are_in_flight(_):
        all_four.wait()
        return voting()

    server = scripted(*[BUSY] * 4, *[voting()] * 4, when_all_are_in_flight)
    with pool_on(r.CHAT, server, max_concurrent=4) as (pool, store):
        assert [r.ask_once(pool)[0].vote for _ in range(4)] == ["pass"] * 4
        runs = ask_all(pool, store, r.states(4))
    assert [(run.vote, run.retries) for run in runs] == [("pass", ())] * 4


def test_a_server_that_never_answers_times_out(scripted):
    over = threading.Event()
    server = scripted(lambda _: over.wait(10) and voting())
    providers = {"openai": {"base_url": server.url, "timeout_seconds": 0.02}}
    with r.pool_of({"model": "openai/m"}, providers=providers) as (pool, _):
        [run] = r.ask_once(pool)
    over.set()
    assert (run.vote, len(run.retries)) == (None, 5)
    assert "timed out" in run.error
