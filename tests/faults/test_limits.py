"""Files over a limit are refused by a process whose memory is capped."""

import json
import os
import re

import pytest
import zstandard

from reeval_pipeline.store.transfer import HEADER
from reeval_pipeline.traces import limits
from tests.support import formats as work
from tests.support.forks import Forked
from tests.support.project import outcomes
from tests.support.sessions import Session, simple

# On top of what the imports took.
CAP = """
import resource
size = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize() + 600_000_000
resource.setrlimit(resource.RLIMIT_DATA, (size, size))
"""
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(30))
YAML = {
    "alias bomb": BOMB,
    "long alias bomb": f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 100_000}]\n",
    "alias of itself": "a: &a [*a]\n",
    "nested aliases": "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(1500)),
    "nesting": f"a: {'[' * 500}{']' * 500}\n",
    "nested blocks": f"a:\n{'- ' * 200_000}x\n",
}

pytestmark = pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="the cap is for Linux")


@pytest.fixture
def capped(project):
    """The exit code, and all that was printed."""
    project.configure()
    project.trace("good")

    def run(*arguments):
        redirect = "import os; out = os.open('../said', os.O_WRONLY); os.dup2(out, 1); os.dup2(out, 2)"
        said = project.write("../said", "")
        code = Forked(*arguments, first=CAP + redirect).wait()
        assert "Traceback" not in said.read_text(), said.read_text()[-2000:]
        return code, said.read_text()

    return run


def sparse(path, start, size):
    path.write_bytes(start.encode() if isinstance(start, str) else start)
    os.truncate(path, size)


def packed(path, line, count):
    path.with_suffix(".jsonl.zst").write_bytes(zstandard.compress(line) * count)


def nested(levels):
    return '{"a":' * levels + "1" + "}" * levels


def deep_call(levels):
    return Session().user("Go.").call("Tool", deep="HERE").result().say("Done.").text.replace('"HERE"', nested(levels))


TRACES = {
    "file": (lambda path: sparse(path, simple().text, 2_000_000_001), "limit of 2,000 MB"),
    "line": (lambda path: sparse(path, simple().text, 1_900_000_000), "line 7 is over the limit of 128 MB"),
    "document": (lambda path: sparse(path.with_suffix(".json"), "[\n", 10**9), "128 MB for one JSON document"),
    "utf-16": (lambda path: sparse(path, "{".encode("utf-16"), 10**9), "128 MB for a file in UTF-16"),
    "packed": (lambda path: packed(path, Session().user("x" * 10**6).text.encode(), 3000), "limit of 2,000 MB"),
    "lines": (lambda path: packed(path, b"\n" * 10**6, 1000), "limit of 1,000,000 lines"),
    **{
        f"{levels} levels": (lambda path, n=levels: path.write_text(deep_call(n)), "limit of 200 levels")
        for levels in (200, 800, 100_000)
    },
}


@pytest.mark.parametrize("name", TRACES)
def test_a_trace_over_a_limit_is_an_error_for_itself_alone(project, capped, name):
    write, message = TRACES[name]
    write(project.root / "logs" / "huge.jsonl")
    code, said = capped("run", "-f", "json")
    traces = json.loads(said)["traces"]
    assert (code, [trace["status"] for trace in traces]) == (1, ["passed", "errored"])
    assert message in traces[1]["error"]


def test_a_trace_at_the_limit_of_nesting_is_graded(project):
    project.configure()
    assert outcomes(project.json("run", project.write("a.jsonl", deep_call(limits.MAX_DEPTH - 1)))) == ["pass"]


@pytest.mark.parametrize("levels", [300, 600, 100_000])
def test_deep_arguments_in_any_format_end_in_no_traceback(project, capped, levels):
    project.write("logs/a.jsonl", deep_call(levels))
    project.write("logs/b.jsonl", work.rollout_of(work.item("function_call", name="f", arguments=nested(levels))))
    assert [capped("show", f"logs/{name}.jsonl")[0] in (0, 2) for name in "ab"] == [True] * 2
    assert [capped(command)[0] for command in ("list", "run")] == [0, 1]


@pytest.mark.parametrize("name", YAML)
def test_yaml_that_expands_too_far_is_refused_wherever_it_stands(project, capped, name):
    project.write("CLAUDE.md", f"---\nmetadata:\n{YAML[name]}---\nBe careful.\n")
    project.write("bad.yaml", YAML[name])
    results = [capped("run"), capped("run", "-c", "bad.yaml"), capped("calibrate", "--labels", "bad.yaml")]
    assert [code for code, _ in results] == [1, 2, 2]
    # Some builds of the YAML library have a limit on nesting too, and may reach it first.
    assert all(re.search("it expands to over|maximum nesting depth", said) for _, said in results)


@pytest.mark.parametrize(
    ("file", "command", "code", "limit"),
    [
        ("reeval-pipeline.yaml", ["run"], 2, 20),
        ("labels.yaml", ["calibrate"], 2, 20),
        ("CLAUDE.md", ["run"], 1, 20),
        ("manifest.json", ["run", "--manifest", "manifest.json"], 2, 20),
        ("verdicts.jsonl", ["cache", "import", "verdicts.jsonl"], 2, 100),
    ],
)
def test_a_huge_text_file_is_refused(project, capped, file, command, code, limit):
    sparse(project.root / file, "text", 5 * 10**9)
    result = capped(*command)
    assert (result[0], f"{file}: the file is over the limit of {limit} MB" in result[1]) == (code, True)


@pytest.mark.parametrize(
    ("file", "content", "command", "message"),
    [
        ("CLAUDE.md", f"+++\nmetadata = {'[' * 100_000}\n+++\n", ["run"], "nested too deeply"),
        ("m.json", nested(100_000), ["run", "--manifest", "m.json"], "is no session manifest"),
        ("v.jsonl", f"{HEADER}\n{nested(100_000)}", ["cache", "import", "v.jsonl"], "v.jsonl:2: Object contains"),
        ("v.jsonl", f"{HEADER}\n{'x' * 1_000_001}", ["cache", "import", "v.jsonl"], "v.jsonl:2: the line is over"),
    ],
    ids=["toml", "manifest", "cache", "cache line"],
)
def test_other_nesting_and_long_lines_are_refused(project, capped, file, content, command, message):
    project.write(file, content)
    code, said = capped(*command)
    assert (code > 0, message in said) == (True, True)
