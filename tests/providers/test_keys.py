"""Choosing a gateway, finding its key, and keeping the key to itself."""

import base64
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from reeval_pipeline.cli.doctor import doctor
from reeval_pipeline.cli.options import ConfigFlags, JudgeFlags
from reeval_pipeline.errors import UsageError
from tests.providers import routes as r
from tests.providers.routes import KEY, ask, every_route, pool_of
from tests.support.project import outcomes
from tests.support.servers import voting


def refusal(judge, **settings):
    with pytest.raises(UsageError) as raised, pool_of(judge, **settings) as (pool, _):
        pool.prepare(pool.judges())
    return str(raised.value)


@pytest.mark.parametrize(
    ("model", "gateways", "pin", "key"),
    [
        ("anthropic/claude-sonnet-5", ["direct", "vercel"], None, ("anthropic", "claude-sonnet-5")),
        ("anthropic/claude-sonnet-5", ["direct", "vercel"], "vercel", ("vercel", "anthropic/claude-sonnet-5")),
        ("mistral/large", ["direct", "openrouter", "vercel"], None, ("openrouter", "mistral/large")),
        ("claude-cli/sonnet", ["vercel"], None, ("claude-cli", "sonnet")),
    ],
)
def test_the_first_gateway_that_can_serve_the_model_does(model, gateways, pin, key):
    with pool_of({"model": model, "gateway": pin}, gateway=gateways) as (pool, _):
        assert (pool.judges()[0].key.provider, pool.judges()[0].key.model) == key


@pytest.mark.parametrize(
    ("judge", "settings", "words"),
    [
        ({"model": "mistral/large"}, {}, "Add vercel or openrouter"),
        ({"model": "mistral/large", "gateway": "direct"}, {"gateway": ["direct", "vercel"]}, "Pin vercel"),
        ({"model": "openai/gpt-5.5", "gateway": "vercel"}, {}, "not in the gateway list"),
        ({"model": "fake"}, {"gateway": ["vercel", "vercel"]}, "twice"),
        ({"model": "google/gemini-3.8-flash", "api": "decisions"}, {}, "judge.api is decisions"),
        ({"model": "fake"}, {"providers": {"openai": {"command": "x"}}}, "providers.openai takes no command"),
        ({"model": "openai/gpt-5.5"}, {"offline": True}, "--offline"),
        ({"model": "claude-cli/sonnet"}, {"offline": True}, "--offline"),
    ],
)
def test_a_route_that_cannot_work_is_a_usage_error(judge, settings, words):
    assert words in refusal(judge, **settings)


def test_judge_api_overrides_the_kind_that_the_name_suggests(scripted):
    server = scripted((200, {"answers": [{"name": "q0", "probability": 0.9}]}))
    assert ask(r.VERCEL_CHAT, server, api="decisions")[0].vote == "pass"
    assert server.requests[0].path == "/v1/decisions"


@pytest.mark.parametrize(
    ("model", "variable", "given", "path"),
    [
        ("anthropic/m", "ANTHROPIC_BASE_URL", "", "/v1/messages"),
        ("anthropic/m", "ANTHROPIC_BASE_URL", "/proxy/v1/", "/proxy/v1/messages"),
        ("google/m", "GOOGLE_GEMINI_BASE_URL", "/proxy", "/proxy/v1beta/models/m:generateContent"),
        ("typesafe-ai/m", "TYPESAFE_BASE_URL", "/", "/v1/systemone"),
        ("openai/m", "OPENAI_BASE_URL", "/v1/chat/completions", "/v1/chat/completions"),
        ("mistral/m", "AI_GATEWAY_BASE_URL", "/v4/ai", "/v1/chat/completions"),
    ],
)
def test_a_base_url_works_in_every_sdks_form(model, variable, given, path, scripted, monkeypatch):
    server = scripted((400, "No."))
    for name in ("ANTHROPIC_API_KEY", "GEMINI_API_KEY", "TYPESAFE_API_KEY", "AI_GATEWAY_API_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv(variable, server.origin + given)
    with pool_of({"model": model}, gateway=["direct", "vercel"], offline=True) as (pool, _):
        r.ask_once(pool)
    assert server.requests[0].path == path


@pytest.mark.parametrize("url", ["localhost:11434", "http://localhost:port", "http://[::1"])
def test_a_bad_base_url_names_its_variable(url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    assert "OPENAI_BASE_URL should be a URL" in refusal({"model": "openai/m"})


def test_a_missing_key_names_the_model_the_variable_and_an_unused_gateway_key(project, scripted, monkeypatch):
    project.configure(model="anthropic/claude-sonnet-5", **r.ANTHROPIC.settings(scripted(voting())))
    project.trace()
    message = project.refusal("run")
    assert all(word in message for word in ('"anthropic/claude-sonnet-5"', "ANTHROPIC_API_KEY", ".env.local"))
    assert "AI_GATEWAY_API_KEY" not in message
    monkeypatch.setenv("AI_GATEWAY_API_KEY", KEY)
    assert "AI_GATEWAY_API_KEY is set, but no gateway in the config uses it" in project.refusal("run")
    assert "pin judge.gateway to vercel" in refusal({"model": "google/m"}, gateway=["direct", "vercel"])


def test_keys_are_checked_together_before_any_call(scripted, monkeypatch):
    server = scripted(voting())
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.origin)
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.origin)
    with pytest.raises(UsageError) as raised, r.pool_on(r.CHAT, server) as (pool, store):
        r.ask_all(pool, store, r.states(1), models=["openai/m", "anthropic/m", "google/m"])
    assert "ANTHROPIC_API_KEY" in str(raised.value)
    assert "GOOGLE_GENERATIVE_AI_API_KEY" in str(raised.value)
    assert not server.requests


@pytest.mark.parametrize(
    ("key", "words"), [("secret value", "whitespace"), ("secret\n", "line break"), ("secreté", "")]
)
def test_a_malformed_key_is_located_and_not_shown(key, words, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    message = refusal({"model": "anthropic/m"})
    assert all(word in message for word in ("ANTHROPIC_API_KEY", '"anthropic/m"', "at character 7", words))
    assert "secret" not in message


def test_the_environment_wins_over_env_local_and_manni_spellings_work(project, scripted, monkeypatch):
    server = scripted(voting())
    providers = {
        "openai": {"baseUrl": server.url, "apiKeyEnv": "MY_KEY"},
        "anthropic": {"apiKeyEnv": "OTHER"},
        "claude-cli": {"command": "absent"},
    }
    project.configure(model="openai/m", judge={"ensemble_runs": 1, "cache": False}, providers=providers)
    project.trace()
    project.json("run")
    project.write(".env.local", "\ufeffexport MY_KEY='from-file'\r\n")
    project.json("run")
    monkeypatch.setenv("MY_KEY", "from-environment")
    project.json("run")
    sent = [each.headers["authorization"] for each in server.requests]
    assert sent == [None, "Bearer from-file", "Bearer from-environment"]


def token(expires):
    return f"e30.{base64.urlsafe_b64encode(json.dumps({'exp': expires}).encode()).decode().rstrip('=')}.c2ln"


def test_only_the_chosen_gateways_key_is_used_and_it_may_be_an_oidc_token(scripted, monkeypatch):
    server = scripted(voting())
    monkeypatch.setenv("ANTHROPIC_API_KEY", "malformed and unused")
    monkeypatch.setenv("VERCEL_OIDC_TOKEN", token(10**11))
    assert ask(r.VERCEL_CHAT, server, key="")[0].vote == "pass"
    monkeypatch.setenv("VERCEL_OIDC_TOKEN", token(1))
    ask(r.VERCEL_CHAT, server)
    assert [each.headers["authorization"] for each in server.requests] == [f"Bearer {token(10**11)}", f"Bearer {KEY}"]
    assert "unused" not in str(server.requests[0].headers)
    assert "has expired" in refusal({"model": "anthropic/m"}, gateway=["vercel"])


def test_an_anthropic_token_goes_as_a_bearer(scripted, monkeypatch):
    server = scripted((400, "No."))
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEY)
    ask(r.ANTHROPIC, server, key="")
    assert [server.requests[0].headers[name] for name in ("authorization", "x-api-key")] == [f"Bearer {KEY}", None]


@every_route
def test_a_redirect_is_not_followed(route, scripted):
    elsewhere = scripted(voting())
    [run] = ask(route, scripted((307, "", {"location": elsewhere.origin + route.path})))
    assert "redirects are not followed" in run.error
    assert not elsewhere.requests


@pytest.mark.parametrize("command", ["run", "materialize"])
def test_a_key_that_the_server_echoes_is_stored_and_shown_nowhere(command, project, scripted, monkeypatch):
    escaped = json.dumps({"error": {"message": f"Busy, {KEY}."}}).replace("/", "\\/")
    server = scripted((500, escaped), voting(reasoning=f"By {KEY}."), (200, f"Hi {KEY}"), (401, f"Wrong: {KEY}"))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    project.configure(server=server, judge={"max_concurrent": 1})
    project.trace()
    result = project.cli(command, "--format", "json")
    assert outcomes(json.loads(result.out)) == ["needs-review"]
    assert all(f"{words} [redacted]" in result.out for words in ("Busy,", "By", "Hi", "Wrong:"))
    stored = b"".join(path.read_bytes() for path in project.store.rglob("*") if path.is_file())
    assert b"0123456789" not in stored + (result.out + result.err).encode()


def test_a_cached_run_does_not_import_the_http_client(project, scripted):
    project.configure(server=scripted(voting()))
    project.trace()
    project.json("run")
    command = [sys.executable, "-X", "importtime", "-m", "reeval_pipeline", "run"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "providers.routing" in done.stderr
    assert "httpx" not in done.stderr
    assert "tenacity" not in done.stderr


def test_doctor_lists_every_problem_and_calls_no_model(project, scripted, capfd, monkeypatch):
    server = scripted(voting())
    project.configure(model=r.JEV.model, **r.JEV.settings(server))
    assert doctor(ConfigFlags(), JudgeFlags()) == 1
    failed = [line for line in capfd.readouterr().out.splitlines() if line.startswith("FAIL")]
    assert [line.split()[1] for line in failed] == ["traces", "judge"]
    assert "TYPESAFE_AI_API_KEY" in failed[1]
    project.trace()
    monkeypatch.setenv("TYPESAFE_API_KEY", KEY)
    assert doctor(ConfigFlags(), JudgeFlags()) == 0
    out = capfd.readouterr().out
    assert "with the key in TYPESAFE_API_KEY" in out
    assert KEY not in out
    assert not server.requests


def test_doctor_wants_a_judge_unless_none_is_needed(project):
    project.configure(model=None)
    project.trace()
    flags = [JudgeFlags(), JudgeFlags(deterministic_only=True), JudgeFlags(model="fake")]
    assert [doctor(ConfigFlags(), each) for each in flags] == [1, 0, 0]


def test_a_proxy_carries_all_but_loopback_requests(scripted, monkeypatch):
    proxy, near = scripted(voting()), scripted(voting())
    monkeypatch.setenv("HTTP_PROXY", proxy.origin)
    ask(r.CHAT, near)
    # The same server, under a spelling that is not recognised as loopback.
    far = near.origin.replace("127.0.0.1", "127.1")
    ask(r.CHAT, SimpleNamespace(origin=far))
    assert [each.path for each in proxy.requests] == [f"{far}/v1/chat/completions"]
    assert len(near.requests) == 1


def test_a_login_in_the_base_url_is_sent_and_not_recorded(scripted):
    server = scripted(voting())
    with r.pool_on(r.CHAT, SimpleNamespace(origin=server.origin.replace("//", "//me:word@")), key="") as (pool, _):
        r.ask_once(pool)
    assert server.requests[0].headers["authorization"] == f"Basic {base64.b64encode(b'me:word').decode()}"
    assert pool.judges()[0].key.provider == f"openai@{server.url}"
