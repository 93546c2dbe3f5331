"""The `claude-cli/` judge, against a stand-in for the command. No test can reach a real one."""

import base64
import json
import sys
from pathlib import Path

import pytest

from reeval_pipeline.errors import UsageError
from tests.providers import routes as r
from tests.providers.routes import pool_of
from tests.support.project import outcomes
from tests.support.servers import answer

MODEL = {"model": "claude-cli/claude-sonnet-5"}
GOOD = {
    "structured_output": {"q0": answer()},
    "total_cost_usd": 0.003,
    "usage": {"input_tokens": 100, "cache_read_input_tokens": 20, "output_tokens": 9},
}


class Claude:
    def __init__(self, folder):
        self.folder, self.path = folder, folder / "claude"

    def install(self, *replies, version="2.1.358 (Claude Code)"):
        self.path.write_text(f"#!{sys.executable} -IS\n{Path(__file__).with_name('claude_standin.py').read_text()}")
        self.path.chmod(0o755)
        (self.folder / "replies").write_text(json.dumps(replies))
        (self.folder / "version").write_text(version)

    @property
    def calls(self):
        return [json.loads(line) for line in (self.folder / "calls").read_text().splitlines()]


@pytest.fixture(autouse=True)
def claude(tmp_path, monkeypatch):
    (tmp_path / "my bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "my bin"))
    return Claude(tmp_path / "my bin")


def ask(state=r.STATE, **judge):
    with pool_of(MODEL | judge) as (pool, _):
        return r.ask_once(pool, state)[0]


def test_the_judge_is_cut_off_from_the_project_and_leaves_no_session(project, claude, monkeypatch):
    claude.install(GOOD)
    monkeypatch.setenv("CLAUDECODE", "1")
    monkeypatch.setenv("PATH", "")
    providers = {"claude-cli": {"command": str(claude.path)}}
    project.configure(**MODEL, judge={"ensemble_runs": 1}, providers=providers)
    project.trace()
    assert outcomes(project.json("run")) == ["pass"]
    [call] = claude.calls
    flags = call["flags"]
    assert [flags[flags.index(flag) + 1] for flag in ("--tools", "--setting-sources")] == ["", ""]
    assert {"--safe-mode", "--strict-mcp-config", "--disable-slash-commands", "--no-session-persistence"} <= set(flags)
    assert (call["files"], Path(call["cwd"]).exists()) == ([], False)
    assert call["variables"] == {"CLAUDE_CODE_MAX_RETRIES": "0"}
    assert "Fix bug a." in call["input"]
    assert "Fix bug a." not in " ".join(flags)


@pytest.mark.parametrize(
    ("version", "sent"), [("2.1.358", "@notes"), ("2.1.99", "\\u0040notes"), ("?", "\\u0040notes")]
)
def test_no_version_is_given_a_path_that_it_would_read(version, sent, claude):
    claude.install(GOOD, version=version)
    ask({"task": "See @notes"})
    line = json.loads(claude.calls[0]["input"])
    assert line["client_composed"] is True
    assert f"See {sent}" in line["message"]["content"][0]["text"]


def test_it_takes_captures_and_options_and_reports_its_cost(claude):
    claude.install(GOOD)
    image = base64.b64encode(r.png()).decode()
    run = ask({"captures": [image]}, provider_options={"claude-cli": {"effort": "low"}})
    assert (run.vote, run.cost_usd, run.usage.input_tokens, run.usage.cached_tokens) == ("pass", 0.003, 120, 20)
    assert json.loads(claude.calls[0]["input"])["message"]["content"][1]["source"]["data"] == image
    assert "--effort low" in " ".join(claude.calls[0]["flags"])


def test_an_option_cannot_give_it_tools():
    with pytest.raises(UsageError, match=r"provider_options\.claude-cli\.tools"):
        ask(provider_options={"claude-cli": {"tools": "Bash"}})


def test_a_missing_command_is_a_usage_error():
    with pytest.raises(UsageError, match=r"providers\.claude-cli\.command"):
        ask()


def test_a_failure_that_it_calls_success_is_retried(claude):
    claude.install({"is_error": True, "api_error_status": 529, "result": "Overloaded"}, GOOD)
    run = ask()
    assert (run.vote, [each.error for each in run.retries]) == ("pass", ["HTTP 529: Overloaded"])


@pytest.mark.parametrize(
    ("reply", "words", "calls", "permanent"),
    [
        ({"is_error": True, "terminal_reason": "prompt_too_long", "result": "Too long"}, "Narrow", 2, True),
        ({"is_error": True, "result": "Not logged in · Please run /login"}, "claude said: Not logged in", 1, False),
        ({"is_error": True, "api_error_status": 401, "result": f"Bad {r.KEY}"}, "Bad [redacted]", 1, False),
        ({"result": "I would rather not."}, "not a JSON object", 2, False),
        ("error: unknown option '--safe-mode'", "unknown option", 1, False),
        ("Segmentation fault", "Segmentation fault", 2, False),
    ],
)
def test_its_failures_are_errored_runs(reply, words, calls, permanent, claude, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", r.KEY)
    claude.install(reply)
    with pool_of(MODEL | {"max_concurrent": 1}) as (pool, store):
        runs = r.ask_all(pool, store, r.states(2))
    assert [(words in run.error, run.permanent) for run in runs] == [(True, permanent)] * 2
    assert len(claude.calls) == calls
