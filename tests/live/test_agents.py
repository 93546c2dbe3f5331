"""Workspaces, harnesses, the sandbox, captures, and ending what an attempt started."""

import json
import os
import shutil
import signal
import struct
import sys
import time
from pathlib import Path

import pytest

from reeval_pipeline.live.readiness import why_no_sandbox
from reeval_pipeline.live.saved import load_invocation
from tests.support.servers import voting

sandboxed = pytest.mark.skipif(not shutil.which("bwrap") or bool(why_no_sandbox()), reason="needs bubblewrap")
browsing = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH")
STATE = "c.send('x'); c.judge('q')"


@pytest.fixture
def agent(live, monkeypatch):
    """The arguments that make a real harness run the stand-in."""
    source = Path(__file__).with_name("agent_standin.py").read_text()
    live.project.write("bin/agent", f"#!{os.path.realpath(sys.executable)}\n{source}").chmod(0o755)
    monkeypatch.setenv("AGENT_KEY", "agent-key-1")
    return "'m', program='bin/agent', key='AGENT_KEY'"


def is_running(marker):
    found = []
    for process in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found.append(process.read_bytes())
        except OSError:
            continue
    return f"sleep\0{marker}\0".encode() in found


def test_what_a_workspace_starts_with_is_in_no_diff(live):
    for name in ("app/a.txt", "app/gone.txt", "app/.env.local", "app/node_modules/x.js", "tidy/SKILL.md"):
        live.project.write(f"evals/{name}", "old\n")
    live.project.write("evals/run.sh", "#!/bin/sh\necho ran").chmod(0o755)
    options = """environment=environment('e', workspace='app', files={'bin/run': Path('run.sh'), 'dist/a': b'1'},
        rules='Be brief.', skills={'tidy': Path('tidy'), 'own': 'Text.'}, setup=['bin/run > set-up.txt'])"""
    body = """
        assert [c.read_file(at) for at in ('set-up.txt', 'AGENTS.md', '.env.local')] == ['ran\\n', 'Be brief.', None]
        assert [c.read_file(f'.agents/skills/{name}/SKILL.md') for name in ('tidy', 'own')] == ['old\\n', 'Text.']
        c.write_file('deep/given.txt', 'a\\n'); c.write_file('left.txt', b'b')
        c.send('x'); c.judge('q')
    """
    harness = "fake_harness(run='echo new > a.txt; rm gone.txt; echo b >> deep/given.txt; git init -q; git add -A')"
    [call] = live.passes(body, options, harness)
    assert call["state"]["files"] == ["modified a.txt", "modified deep/given.txt", "deleted gone.txt"]
    assert "-old\n+new\n" in call["state"]["diff"]


def test_odd_changes_are_diffed(live):
    script = """rm -r a b c; ln -s nowhere a; ln -s / b; mkdir c sub; echo 1 > c/d; mkfifo pipe; git init -q sub
        echo 1 > sub/in; echo 1 > ':é "x*'; echo 1 > "$(printf '\\\\377')"
        printf 'x.log\\\\nk\\\\n' > .gitignore; touch x.log
        echo 2 > k; rm dist/old"""
    options = "environment=environment('e', files=dict.fromkeys(['a', 'b/x', 'c', 'k', 'dist/old'], '1'))"
    [call] = live.passes(f"{STATE}; assert c.read_file('pipe') is None", options, f"fake_harness(run='''{script}''')")
    assert call["state"]["files"] == [
        *("added .gitignore", 'added :é "x*', "modified a", "added b", "deleted b/x", "deleted c", "added c/d"),
        *("modified k", "added sub/in", "added \ufffd", "changed dist/ (1 file)"),
    ]


def test_a_name_that_git_distrusts_hides_no_change(live):
    [call] = live.passes(STATE, harness="fake_harness(files={'git~1/a.py': 'x'})")
    assert call["state"]["files"] == ["added git~1/a.py"]
    attempt = live.attempt(STATE, "timeout=20", "fake_harness(run='mkfifo .gitattributes; echo 1 > a')")
    assert (attempt["outcome"], attempt["error"]) == (
        "error",
        "cannot take the diff: .gitattributes is not a plain file",
    )


def test_a_failed_set_up_is_an_error(live):
    attempt = live.attempt("pass", "environment=environment('e', setup='echo no disk; exit 4')")
    assert attempt["outcome"] == "error" and "exited 4\nno disk" in attempt["error"]


def test_no_path_leaves_the_workspace(live):
    outside = live.project.write("outside/private.txt", "PRIVATE")
    script = f"ln -s '{outside}' file; ln -s '{outside.parent}' folder; ln '{outside}' hard; echo ok > a; ln -s a near"
    body = f"""
        c.send('x')
        for path in 'file', 'folder/private.txt', 'folder/new', '../home/x', {str(outside)!r}:
            for call in lambda: c.read_file(path), lambda: c.write_file(path, 'x'), lambda: c.write_file('hard', ''):
                try: call()
                except PermissionError: continue
                assert False, path
        c.judge('q', state={{'contents': ['file', 'folder/private.txt', 'f*', '**/*.txt', 'near'], 'diff': False}})
    """
    [call] = live.passes(body, harness=f"fake_harness(run={script!r})")
    assert "PRIVATE" not in str(call) and call["state"]["contents"]["near"] == "ok\n"
    assert [path.read_text() for path in outside.parent.iterdir()] == ["PRIVATE"]


def test_removing_a_workspace_follows_no_link(live):
    kept = live.project.write("outside/a/b/kept.txt", "kept")
    outside = kept.parents[2]
    live.passes(f"c.exec('mkdir -p m/own; ln -s {outside} top; ln -s {outside} m/inner')")
    live.passes(f"c.exec('cd ..; rmdir workspace; ln -s {outside} workspace')")
    assert kept.exists()


def test_the_agents_git_config_never_runs_and_hides_nothing(live):
    trap = live.project.write("trap.sh", f"#!/bin/sh\ntouch '{live.project.root}/sprung'\n")
    trap.chmod(0o755)
    settings = ("core.fsmonitor", "filter.x.clean", "diff.external", "diff.x.textconv")
    places = ("", "-C sub")
    lines = ["git init -q; git init -q sub; echo work | tee a.txt > sub/b.txt"]
    lines += [f"""git {at} config {key} "'{trap}'" """ for key in settings for at in places]
    lines += [f"""git config --global {key} "'{trap}'" """ for key in settings]
    lines += [f"cp '{trap}' .git/hooks/post-index-change; printf '* filter=x diff=x\\na.txt -diff\\n' > .gitattributes"]
    [call] = live.passes(f"{STATE}; c.write_file('z', '')", harness=f"fake_harness(run={lines!r})")
    assert call["state"]["diff"].count("+work") == 2 and not (live.project.root / "sprung").exists()


def test_agents_and_commands_see_only_what_is_declared(live, scripted, monkeypatch):
    live.configure(server=scripted())
    for name in ("OPENAI_API_KEY", "UNDECLARED", "FOR_BOTH", "FOR_CHECKS", "FOR_AGENT"):
        monkeypatch.setenv(name, f"value-of-{name}")
    body = """
        def names(text): return set(re.findall(r'(?m)^(\\w+)=(?:value-of|1$)', text)) - {'SHLVL'}
        assert names(c.send('x').text) == {'A', 'B', 'OWN'}
        assert names(c.exec('env').stdout) == {'A', 'B', 'C'}
        assert c.exec('echo $HOME').stdout.strip() != str(Path.home())
    """
    env = "env={'A': 1, 'B': secret('FOR_BOTH'), 'C': secret('FOR_CHECKS', to='checks')}"
    live.passes(body, env, "command_harness('env', env={'OWN': secret('FOR_AGENT')})")
    live.declare("pass", harness="codex('m', program='true')")
    assert 'OPENAI_API_KEY is the key of the judge "openai/judge"' in live.project.refusal("eval")


def test_a_judge_that_only_a_call_names_cannot_use_a_key_that_is_handed_out(live, scripted, monkeypatch):
    live.configure(providers={"openai": {"base_url": (server := scripted(voting())).url}})
    monkeypatch.setenv("OPENAI_API_KEY", "one-key-for-both")
    body = "c.send('x'); c.judge('Ok?', model='openai/judge')"
    attempt = live.attempt(body, harness="command_harness('echo Done', env={'A': secret('OPENAI_API_KEY')})")
    assert (attempt["outcome"], server.requests) == ("error", [])
    assert 'OPENAI_API_KEY is the key of the judge "openai/judge"' in attempt["error"]
    live.passes(body, harness="command_harness('echo Done')")


@pytest.mark.parametrize("judge", [{"panel": ["fake", "anthropic/judge"]}, {"model": "claude-cli/judge"}])
def test_no_agent_gets_the_key_of_a_panels_judge_or_of_the_claude_command(live, monkeypatch, judge):
    providers = {"anthropic": {"base_url": "http://127.0.0.1:9"}, "claude-cli": {"command": "true"}}
    live.configure(model=None, judge=judge, providers=providers)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "one-key-for-both")
    live.declare("pass", harness="claude_code('m', program='true')")
    assert "ANTHROPIC_API_KEY is the key of the judge" in live.project.refusal("eval")


def test_a_commands_prompt_stays_text(live):
    body = """prompt = '$(touch x) "é'; assert c.send(prompt).text == prompt * 2 and c.read_file('x') is None"""
    live.passes(body, harness="""command_harness(['sh', '-c', 'cat; printf %s "$1"', '-', '{prompt}'])""")
    attempt = live.attempt("c.send('x')", harness="command_harness('echo out of credit >&2; exit 9')")
    assert attempt["outcome"] == "error" and "exited 9: out of credit" in attempt["error"]


def test_exec_retries(live):
    live.passes(
        "assert c.exec('echo >> n; test $(wc -l < n) = 3', retries=5, interval=0).ok and len(c.read_file('n')) == 3"
    )


@pytest.mark.parametrize("sandbox", ["none", pytest.param("bubblewrap", marks=sandboxed)])
@pytest.mark.parametrize(
    ("factory", "rules", "key", "safe", "resume"),
    [
        ("claude_code", "CLAUDE.md", "ANTHROPIC_API_KEY", "acceptEdits", "--resume s-1"),
        ("codex", "AGENTS.md", "CODEX_API_KEY", "workspace-write", "resume s-1"),
    ],
)
def test_a_real_harness_against_a_stand_in(live, agent, sandbox, factory, rules, key, safe, resume):
    body = f"""
        assert [c.send(prompt).text for prompt in ('One', '--two')] == ['Did: One', 'Did: --two']
        expect(c).to_have_run('make test'); expect(c).to_have_file({rules!r})
        expect(c).to_have_called_mcp('docs', 'find'); expect(c).not_.to_have_called_mcp('docs', 'other')
        assert 'agent-key' not in c.exec('env').stdout
        for turn in 1, 2: Path(f'{{turn}}.json').write_text(c.read_file(f'call-{{turn}}.json'))
    """
    python = os.path.realpath(sys.base_prefix)
    live.passes(
        body, f"sandbox={sandbox!r}, mounts={python!r}, environment=environment('e', rules='R')", f"{factory}({agent})"
    )
    first, second = (json.loads(Path(f"{turn}.json").read_text()) for turn in (1, 2))
    line = " ".join(second["arguments"])
    assert resume in line and "s-1" not in first["arguments"] and first["variables"][key] == "agent-key-1"
    assert (safe in line, "--dangerously" in line) == (sandbox == "none", sandbox != "none")
    shown = live.project.json("show", live.report["attempts"][0]["trace"])
    assert (shown["prompts"], shown["usage"]["inputTokens"], sum(shown["toolCalls"].values())) == (
        ["One", "--two"],
        20,
        4,
    )


@pytest.mark.parametrize("factory", ["claude_code", "codex"])
@pytest.mark.parametrize(
    ("prompt", "message"), [("refuse", "Invalid key"), ("break off", "before the end of its turn")]
)
def test_a_real_harness_that_fails_is_an_error(live, agent, factory, prompt, message):
    attempt = live.attempt(f"c.send({prompt!r})", harness=f"{factory}({agent})")
    assert attempt["outcome"] == "error" and message in attempt["error"]


@sandboxed
def test_the_sandbox_hides_the_project_and_keeps_writes_inside(live):
    keys, mounted = live.project.write(".env.local", "A=PRIVATE"), live.project.write("data.txt", "open")
    body = f"""
        look = c.exec("cat '{mounted}' '{keys}'; ls -A '{live.project.store}'; touch '{mounted}.new' inside").stdout
        assert (look, c.read_file('inside')) == ('%s', '')
        assert c.exec('test -e /proc/self').ok and not c.exec('test -e /proc/{os.getpid()}').ok
    """
    live.passes(body % "", "sandbox='bubblewrap'")
    live.passes(body % "open", "sandbox='bubblewrap', mounts='..'")
    assert not Path(f"{mounted}.new").exists()


@pytest.mark.parametrize(
    "body", ["c.send('x')", "await c.send('x')", "c.serve('sleep {0}'); time.sleep(4)", "await asyncio.sleep(60)"]
)
def test_a_timeout_fails_the_attempt_and_ends_its_processes(live, body):
    marker = f"60.{os.getpid()}"
    harness = f"command_harness('echo begun | tee a; setsid sleep {marker} & sleep {marker}')"
    attempt = live.attempt(body.format(marker), "timeout='500ms'", harness)
    assert (attempt["outcome"], attempt["error"], is_running(marker)) == ("fail", "timed out after 0.5 s", False)
    assert live.regrade()["exitReasons"] == ["1 eval failed"]
    [saved] = load_invocation(live.project.store).attempts
    assert [change.path for change in saved.live.changes] == ["a"] * ("send" in body)


def test_a_timeout_while_the_judge_is_silent_is_an_error(live, standin):
    live.configure(server=standin(latency_ms=2000))
    attempt = live.attempt(STATE, "timeout=1")
    assert attempt["outcome"] == "error" and "had not answered" in attempt["error"]


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_every_process_and_keeps_finished_attempts(live, sign):
    marker = f"61.{os.getpid()}"
    live.declare(f"c.send('x'); c.run > 1 and c.exec('setsid sleep {marker} & sleep {marker}')", "runs=4")
    running = live.project.spawn("eval", "--concurrency", 1)
    while not is_running(marker):
        assert running.poll() is None
        time.sleep(0.05)
    running.send_signal(sign)
    _, said = running.communicate(timeout=30)
    assert (running.returncode, is_running(marker)) == (130, False) and "1 finished attempt saved" in said
    invocation = load_invocation(live.project.store)
    assert ([each.live.run for each in invocation.attempts], invocation.cells[0].outcome) == ([1], "error")


@browsing
def test_a_screenshot_reaches_the_judge_and_is_saved(live, standin):
    live.configure(server=(server := standin()))
    body = f"""
        await c.send('x')
        app = await c.serve("'{sys.executable}' -m http.server --bind 127.0.0.1 $PORT")
        shot = await c.capture(app, path='/login.html', viewport={{'width': 320, 'height': 200}})
        for artifacts in True, [shot], ['login-html'], []:
            expect(await c.judge('Is there a form?', artifacts=artifacts)).to_pass()
    """
    calls = live.passes(body, harness="fake_harness(files={'login.html': '<h1>Sign in</h1>'})")
    png = (Path(live.report["attempts"][0]["trace"]).with_suffix("") / calls[0]["artifacts"][0]["path"]).read_bytes()
    assert struct.unpack(">II", png[16:24]) == (320, 200) and "artifacts" not in calls[3]
    assert ["data:image/png;base64,iVBOR" in str(each) for each in server.bodies] == [True, False]
    assert live.regrade()["turns"] == 0


@browsing
def test_a_server_that_dies_fails_the_attempt(live):
    attempt = live.attempt("c.capture(c.serve('echo no module >&2; exit 1'))")
    assert attempt["outcome"] == "fail" and "exited 1 before it answered\nno module" in attempt["error"]
