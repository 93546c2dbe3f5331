"""Seeded properties of the sweep, cache keys and the diff filter. Consensus and the readers have theirs elsewhere."""

import itertools
import os
import random
import subprocess
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reeval_pipeline.config.judge import file_filter
from tests.support.project import RAN_TESTS, outcomes
from tests.support.servers import voting
from tests.support.sessions import simple


def test_each_cell_of_the_sweep_is_what_a_run_at_that_setting_gives(project, scripted):
    chance, names = random.Random(1), "abcdefghijkl"

    def reply(body):
        usual = "pass" if any(f"bug {name}" in str(body) for name in names[::2]) else "fail"
        return voting(chance.choice([usual] * 9 + ["partial", "not-applicable"]), chance.randrange(10, 21) / 20)

    grid = {"sweep": {"auto_pass": [0.6, 0.75, 0.9], "auto_fail": [0.6, 0.75, 0.9]}}
    project.configure(server=(server := scripted(reply)), judge={"max_concurrent": 1}, calibrate=grid)
    expected = [chance.choice(["pass", "fail"]) for name in names if project.trace(name)]
    project.labels(*zip(names, expected, strict=True))
    cells = project.json("calibrate", "--sweep")["sweep"]
    assert len({str(cell["counts"]) for cell in cells}) > 3
    for cell in cells:
        project.configure(server=server, judge=cell["setting"])
        pairs = Counter(zip(expected, outcomes(project.json("run")), strict=True))
        assert [cell["counts"][name] for name in ("agree", "falsePass", "falseFail", "review")] == [
            pairs["pass", "pass"] + pairs["fail", "fail"],
            pairs["fail", "pass"],
            pairs["pass", "fail"],
            pairs["pass", "needs-review"] + pairs["fail", "needs-review"],
        ]
    assert len(server.requests) == len(names) * 5


def test_a_run_is_paid_for_exactly_when_something_that_defines_it_is_new(project):
    chance, had = random.Random(5), Counter()
    # Values that would collide if fields were joined into one text.
    axes = [["fake/0.9", "fake/0.91"], ["1", "11"], [0, 1], ["a", "a b"], ["b c", "c"]]
    keys = chance.sample(list(itertools.product(*axes)), 10)
    for step in range(20):
        model, version, temperature, task, assertion = key = chance.choice(keys)
        runs, zones = chance.randint(1, 4), {"auto_pass": chance.random()}
        judge = {"prompt_version": version, "temperature": temperature, "ensemble_runs": runs, "zones": zones}
        project.configure([RAN_TESTS | {"id": f"eval-{step}", "assertion": assertion}], model, judge=judge)
        trace = project.trace(f"t{step}", simple(task, id=f"session-{step}"))
        assert project.json("run", trace)["turns"] == max(runs - had[key], 0)
        had[key] = max(had[key], runs)


FILES = ["a.js", "b.py", "é f.js", "src/a.js", "src/b.py", "src/lib/a.js", "dist/a.js", "dist/src/b.py"]
patterns = st.sampled_from(["*.js", "/a.js", "src/", "/src", "src/*.js", "src/**", "**/lib", "?.py", "dist", "é*"])


@pytest.fixture(scope="module")
def git_matches(tmp_path_factory):
    folder = tmp_path_factory.mktemp("git")
    clean = {"cwd": folder, "env": {"PATH": os.environ["PATH"], "HOME": str(folder)}, "capture_output": True}
    subprocess.run(["git", "init"], check=True, **clean)

    def matches(lines):
        (folder / ".gitignore").write_text("\n".join(lines), "utf-8")
        said = subprocess.run(["git", "check-ignore", "-z", "--stdin"], input="\0".join(FILES).encode(), **clean)
        return set(said.stdout.decode().split("\0")) - {""}

    return matches


@given(st.lists(patterns, max_size=3), st.lists(patterns, max_size=3))
def test_the_diff_keeps_what_git_matches_less_what_is_excluded(git_matches, wanted, excluded):
    keeps = file_filter([*wanted, *(f"!{pattern}" for pattern in excluded)])
    assert set(filter(keeps, FILES)) == (git_matches(wanted) if wanted else set(FILES)) - git_matches(excluded)
