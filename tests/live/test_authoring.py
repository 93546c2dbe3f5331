"""Declaring evals, choosing them, their matchers, and what their attempts add up to."""

import shutil
from pathlib import Path

import pytest

from reeval_pipeline.live.saved import load_invocation
from reeval_pipeline.stats import difference
from tests.support.project import by_eval, outcomes

ROOT = Path(__file__).parents[2]
SEVERAL = """
with group("outer", harness=fake_harness(), tags=["a"]):
    with group("inner", tags="b"):
        @evaluate("adds $left", cases=[{"left": 1}, {"left": 2}])
        async def _(c, case):
            print("noise")
            expect(case["left"]).to_equal(1)
    @evaluate("later", skip="not built")
    def _(c): raise SystemExit
    @evaluate("same", cases="xy", runs=2)
    def _(c, case): pass
"""


def names(report):
    return [cell["eval"].removeprefix("evals/a.eval.py › outer › ") for cell in report["cells"]]


def test_groups_cases_tags_and_skips(live):
    live.write(SEVERAL)
    report = live.run()
    assert names(report) == ["inner › adds 1", "inner › adds 2", "same [0]", "same [1]"]
    assert [(cell["pass"], cell["fail"]) for cell in report["cells"]] == [(1, 0), (0, 1), (2, 0), (2, 0)]
    assert (list(report["skippedEvals"].values()), report["exitReasons"]) == (["not built"], ["1 cell failed a gate"])
    assert names(live.run("--tag", "a", "--tag", "!b", "--dry-run")) == ["same [0]", "same [1]"]
    assert (names(report := live.run("adds 1", "--runs", 3)), len(report["attempts"])) == (["inner › adds 1"], 3)
    assert live.run("later")["exitCode"] == 1
    assert "no eval matches addz" in live.project.refusal("eval", "adds", "addz")


def test_the_config_and_its_profiles_give_defaults(live):
    profiles = {"ci": {"defaults": {"runs": 3}, "tags": ["slow"]}}
    live.configure(live={"defaults": {"harness": {"kind": "fake", "text": "Hi"}, "runs": 2}, "profiles": profiles})
    live.write(
        "for name in 'slow', 'quick':\n evaluate(name, tags=name)(lambda c: expect(c.send('x').text).to_equal('Hi'))"
    )
    assert [cell["pass"] for cell in live.run()["cells"]] == [2, 2]
    assert [cell["pass"] for cell in live.run("--profile", "ci")["cells"]] == [3]
    assert 'did you mean "ci"' in live.project.refusal("eval", "--profile", "cii")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\nimport nowhere", "a.eval.py:3: ModuleNotFoundError"),
        ("x = 1\ndef (", "a.eval.py:3: SyntaxError"),
        ("evaluate('e', run=2)", 'a.eval.py:2: evaluate("e"): unknown key run; did you mean "runs"?'),
        ("@evaluate\ndef _(c): pass", "evaluate() needs a name"),
        ("@evaluate('e')\ndef _(c): yield", "without yield"),
        ("evaluate('e')(lambda: 1)", "should take (c)"),
        ("evaluate('e')(print)", "has no harness"),
        ("evaluate('e', cases=[])", "has no cases"),
        ("evaluate('e', skip=True)(print)\nevaluate('e')(print)", 'a.eval.py:3: the name "e" is taken on line 2'),
        ("evaluate('e', harness=[fake_harness()] * 2)(print)", "two cells are both fake/-"),
        ("evaluate('e', harness=fake_harness(), baseline='x')(print)", "the baseline x is none of"),
        ("evaluate('e', harness=fake_harness(), min_lift=0)(print)", "nothing differs from the baseline"),
        ("evaluate('e', env={'API_KEY': 'abc'})", 'use secret("API_KEY")'),
        ("environment('e', files={'../x': ''})", "stays inside the workspace"),
        ("evaluate('e', harness=fake_harness(), environment=environment('x', workspace='gone'))(print)", "no such"),
        ("evaluate('e', harness=command_harness('echo {prompt}'))(print)", "must be a whole argument"),
        ("evaluate('e', gate={'pass_rate': 0})", "gate.pass_rate"),
        ("", "there is no live eval"),
    ],
)
def test_a_mistake_in_a_file_is_named_with_its_line(live, source, message):
    live.write(source)
    assert message in live.project.refusal("eval")


def test_a_file_as_windows_saves_it_can_import_its_neighbour(live):
    live.project.write("evals/wording_of_tasks.py", "TASK = 'Écris'")
    path = live.write(
        "from wording_of_tasks import TASK\nevaluate('é', harness=fake_harness())(lambda c: c.send(TASK))"
    )
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert live.project.json("show", live.run()["attempts"][0]["trace"])["prompts"] == ["Écris"]


BUSY = """fake_harness(files={"src/a.py": "x = 1"}, run=["echo hi > made.txt"], tools=[
    {"tool": "Read", "input": {"file_path": "README.md"}}, {"tool": "Skill", "input": {"skill": "tidy"}},
    {"tool": "mcp__docs__find", "input": {"q": "loops"}}])"""
MATCHERS = [
    ("c", "to_have_file('src/a.py', re.compile(r'x . 1'))", "to_have_file('src/a.py', 'y')"),
    ("turn", "to_have_file('made.txt')", "to_have_file('src')"),
    ("turn", "to_have_changed('made.txt')", "to_have_changed('*.js', 'docs/')"),
    ("c", "to_have_edited('src/*.py')", "to_have_edited('README.md')"),
    ("c", "to_have_read('README.md')", "to_have_read('src/**')"),
    ("turn", "to_have_run('echo hi')", "to_have_run('command')"),
    ("turn", "to_have_called_tool('read', 'README')", "to_have_called_tool('Read', 'LICENSE')"),
    ("turn", "to_have_called_mcp('docs', 'find', 'loops')", "to_have_called_mcp('docs', 'write')"),
    ("turn", "to_have_called_skill('tidy')", "to_have_called_skill('other')"),
    ("turn.text", "to_contain('Done')", "to_contain('No')"),
    ("turn.text", "to_match('^D')", "to_match('^o')"),
    ("turn.status", "to_equal('completed')", "to_equal('error')"),
]


def test_each_matcher_and_its_negation(live):
    rows = [(f"expect({on})", met, f"expect({on})", unmet) for on, met, unmet in MATCHERS]
    rows += [("expect(c.exec('true'))", "to_succeed()", "expect(c.exec('echo why; exit 3'))", "to_succeed()")]
    rows += [("expect(1)", "to_be_truthy()", "expect('')", "to_be_truthy()")]
    lines = [f"{a}.{met}; {a}.not_.{met}; {b}.{unmet}; {b}.not_.{unmet}" for a, met, b, unmet in rows]
    attempt = live.attempt("\n".join(["turn = c.send('Go.')", *lines]), harness=BUSY)
    assert outcomes(live.report) == ["pass", "fail", "fail", "pass"] * len(rows) + ["pass"]
    assert attempt["outcome"] == "fail" and "it exited 3\nwhy" in attempt["error"]
    assert outcomes(live.regrade()) == outcomes(live.report)


def test_a_turn_sees_its_own_calls_and_the_context_sees_them_all(live):
    body = "c.send('1'); last = c.send('2')\nexpect(last).not_.to_have_run('true'); expect(c).to_have_run('true')"
    live.passes(body, harness="fake_harness(turns=[{'run': 'true'}, {}])")


def test_calls_that_a_harness_does_not_report_prove_nothing(live):
    attempt = live.attempt("expect(c.send('x')).not_.to_have_run('rm')", harness="command_harness('cat')")
    assert attempt["outcome"] == "error" and "does not report tool calls" in attempt["error"]


@pytest.mark.parametrize(
    ("body", "outcome", "message"),
    [
        ("assert 1 == 2", "fail", "AssertionError\nline 4: assert 1 == 2"),
        ("await c.send('x')\n{}['a']", "fail", "KeyError"),
        ("expect.require(0).to_be_truthy()\nexpect(1).to_equal(2)", "fail", "so the rest was never checked"),
        ("await c.send('x')\nexpect(c.judge('Ok?')).to_pass()", "error", "put await before it"),
        ("expect('yes').to_pass()", "error", "is for what c.judge() gave"),
        ("c.send('x')\nassert c.judge('Ok?', model=fake_judge(0))", "fail", "AssertionError"),
        ("assert c.exec('true')\nassert c.exec('false')", "fail", "line 5: assert c.exec('false')"),
        ("expect(1 == 2)", "error", "line 4: expect() checks nothing until a matcher is called"),
        ("c.send('x')\nexpect(c.judge('Ok?')).to_pass", "error", "line 5: expect() checks nothing"),
        ("await c.send('x')\nassert c.judge('Ok?')", "error", "line 5: c.judge() was never awaited"),
        ("return 1 == 2", "error", "the body returned False"),
        ("expect(c.exec('echo error')).not_.to_match('error')", "error", "to_match() is for text"),
        ("expect(1, 1)", "error", "takes a label"),
        ("c.exec(['ls'])", "error", "c.exec() needs a shell command"),
        ("c.write_file('a', {})", "error", "takes text or bytes"),
    ],
)
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_how_a_body_ends(live, body, outcome, message):
    attempt = live.attempt(body)
    assert (attempt["outcome"], by_eval(live.regrade())["finished"]["outcome"]) == (outcome, outcome)
    assert message in attempt["error"] and "to equal" not in attempt["error"]


def test_a_missing_file_meets_neither_a_claim_about_its_text_nor_the_negation(live):
    live.attempt(
        "gone = expect(c.read_file('a')); gone.to_contain('x'); gone.not_.to_contain('x'); gone.not_.to_match('x')"
    )
    assert outcomes(live.report) == ["fail", "fail", "fail", "pass"]


def test_evals_do_not_run_where_asserts_are_skipped(live, monkeypatch):
    live.declare("assert False")
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")
    running = live.project.spawn("eval")
    assert "unset PYTHONOPTIMIZE" in running.communicate()[1] and running.returncode == 2


def test_a_turn_that_broke_is_an_error_unless_the_body_looks(live):
    broken = "fake_harness(error='overloaded')"
    attempt = live.attempt("expect(c.send('x')).to_have_changed(); expect(c).not_.to_have_run()", harness=broken)
    assert (attempt["outcome"], outcomes(live.regrade())) == ("error", ["error"] * 3)
    assert live.attempt("expect(c.send('x').status).to_equal('completed')", harness=broken)["outcome"] == "fail"


@pytest.mark.parametrize(("gate", "code"), [("'all'", 1), ("{'pass_rate': 0.7}", 0), ("{'pass_rate': 0.71}", 1)])
def test_a_pass_rate_gate(live, gate, code):
    live.declare("assert c.run <= 7", f"runs=10, gate={gate}")
    assert (live.run()["exitCode"], live.report["gates"][0]["value"]) == (code, 0.7)


def test_an_error_is_in_no_rate_and_meets_no_gate(live):
    live.declare("c.run == 1 and c.judge('')", "runs=3, gate={'pass_rate': 0.5}")
    [cell] = live.run()["cells"]
    assert (cell["passRate"], cell["error"], cell["outcome"], live.report["exitCode"]) == (1, 1, "error", 1)


def test_newcombes_published_example():
    found = difference(56, 70, 48, 80)
    assert (found.value, found.low, found.high) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


@pytest.mark.parametrize(("least", "code"), [(0.1, 0), (0.6, 1)])
def test_lift_is_over_the_baseline_of_the_same_harness(live, least, code):
    cells = "environment=[environment('with'), environment('without')], baseline='without'"
    body = "assert c.cell.environment == 'with' or (c.cell.harness, c.run) == ('b', 1)"
    live.declare(body, f"{cells}, runs=6, min_lift={least}", "[fake_harness(id='a'), fake_harness(id='b')]")
    found = [(each["cell"], each["lift"] and each["lift"]["value"]) for each in live.run()["cells"]]
    assert found == [("a/with", 1), ("a/without", None), ("b/with", pytest.approx(5 / 6)), ("b/without", None)]
    assert (live.report["exitCode"], live.report["cells"][1]["outcome"]) == (code, "not-gated")
    loaded = load_invocation(live.project.store)
    assert (len(loaded.attempts), [cell.effect for cell in loaded.cells]) == (24, ["better", None, "better", None])


def test_attempts_run_side_by_side(live):
    live.write("import threading\nall = threading.Barrier(3, timeout=20)\n"
               "evaluate('e', harness=fake_harness(), runs=3)(lambda c: all.wait())")  # fmt: skip
    assert live.run("--concurrency", 3)["exitCode"] == 0


def test_the_manuals_first_eval_and_the_examples_pass_with_no_key(project):
    manual = (ROOT / "docs/live-evals.md").read_text().split("```python\n")[1].split("```")[0]
    project.write("evals/manual.eval.py", manual)
    assert project.json("eval")["exitCode"] == 0
    shutil.copytree(ROOT / "examples/live", "copy", ignore=shutil.ignore_patterns(".*"))
    result = project.cli("eval", "-c", "copy/reeval-pipeline.yaml", "--profile", "quick")
    assert result.code == 0 and "lift +100 points over fake/plain" in result.out
