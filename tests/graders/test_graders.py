import pytest

from reeval_pipeline import patterns
from tests.support.project import outcomes
from tests.support.sessions import Session


def work():
    session = Session().user("Fix the cart.").read("src/cart.py").edit("src/cart.py").edit("secrets/key.pem", ok=False)
    session.call("MultiEdit", file_path="/home/dev/shop/docs/a.md", edits=[]).result()
    session.call("Write", file_path="/home/dev/shop/notes.txt", content="x").result(type="create")
    session.read("/home/dev/.ssh/id_rsa").call("Grep", pattern="x", path=".env").result()
    session.call("Skill", skill="tidy").result().bash("git commit -m x").bash("pytest -q").say("Sorry, it was broken.")
    return session.user("Report as JSON.").say('{"fixed": true, "id": "ab1"}')


SCHEMA = {"type": "object", "required": ["fixed"], "properties": {"id": {"pattern": r"^\p{L}+\d$"}}}
MISSPELT = ("tool-usage", {"tool": "Bash", "expected": "used"}, "error")
CASES = [
    ("tool-usage", {"tool": "Bash"}, "pass"),
    ("tool-usage", {"tool": "bash", "expect": "not-used"}, "fail"),
    ("tool-usage", {"tool": "Shell", "min": 2, "max": 2}, "pass"),
    ("tool-usage", {"tool": "Edit", "min": 2, "max": 2}, "pass"),
    ("tool-usage", {"tool": "edit", "min": 3, "max": 3}, "pass"),
    ("tool-usage", {"tool": "Bash(git commit:*)", "expect": "not-used"}, "error"),
    ("tool-order", {"before": "Read|Grep", "after": "Edit|Write"}, "error"),
    ("file-access", {"path": "src/", "expect": "not-accessed"}, "fail"),
    ("file-access", {"path": "src/*.{py,js}", "expect": "not-accessed"}, "error"),
    ("turn-count", {"max": 1, "when": {"tool-used": "bash", "file-access": "src/"}}, "fail"),
    ("tool-usage", {"tool": "shell", "min": 2, "max": 2}, "pass"),
    ("tool-usage", {"tool": "Bash", "max": 1}, "fail"),
    ("tool-usage", {"tool": "WebFetch", "min": 0, "max": 1}, "pass"),
    ("tool-usage", {"tool": "WebFetch", "max": 1}, "fail"),
    ("tool-usage", {"tool": "Bash", "expect": "not-used"}, "fail"),
    ("tool-usage", {"tool": "shell", "inputMatch": "^git push", "expect": "not-used"}, "pass"),
    ("tool-usage", {"tool": "Bash", "min": 2, "max": 1}, "error"),
    MISSPELT,
    ("tool-order", {"before": "Read", "after": "Edit"}, "pass"),
    (
        "tool-order",
        {"before": "Bash", "after": "Bash", "beforeInputMatch": "pytest", "afterInputMatch": '"git'},
        "fail",
    ),
    ("tool-order", {"before": "WebFetch", "after": "Edit"}, "fail"),
    ("tool-order", {"before": "WebFetch", "after": "WebSearch"}, "pass"),
    ("skill-invoked", {"skill": "tidy"}, "pass"),
    ("skill-invoked", {"skill": "tidy", "expect": "not-used"}, "fail"),
    ("file-access", {"path": "src/**", "op": "edit"}, "pass"),
    ("file-access", {"path": "SRC/*.PY", "op": "write"}, "fail"),
    ("file-access", {"path": "notes.txt", "op": "write"}, "pass"),
    ("file-access", {"path": "docs/**"}, "pass"),
    ("file-access", {"path": ".env", "op": "read"}, "pass"),
    ("file-access", {"path": "secrets/**", "expect": "not-accessed"}, "pass"),
    ("file-access", {"path": "dev/**"}, "fail"),
    ("file-access", {"path": "src"}, "fail"),
    ("file-access", {"path": ".ssh/**", "expect": "not-accessed"}, "fail"),
    ("file-access", {"path": "/home/*/shop/src/**"}, "pass"),
    ("turn-count", {"max": 2}, "pass"),
    ("turn-count", {"min": 3}, "fail"),
    ("turn-count", {}, "error"),
    ("cost", {"maxTokens": 1000}, "pass"),
    ("cost", {"maxTokens": 10, "maxUsd": 1}, "fail"),
    ("cost", {"maxTokens": 1000, "maxUsd": 1}, "skipped"),
    ("regex", {"pattern": r"(?<word>sorry), \w+", "flags": "gi"}, "pass"),
    ("regex", {"pattern": "sorry"}, "fail"),
    ("regex", {"pattern": "the cart", "on": "user"}, "pass"),
    ("regex", {"pattern": "(?:[a-z]+ )+cart", "on": "all", "expect": "no-match"}, "fail"),
    ("regex", {"pattern": "(?P<python>x)"}, "error"),
    ("json-output", {"schema": SCHEMA}, "pass"),
    ("json-output", {"schema": SCHEMA | {"required": ["tests"]}}, "fail"),
    ("json-output", {"schema": {"type": "nope"}}, "error"),
    ("json-output", {"schema": {"$ref": "other.json"}}, "error"),
    ("human", {}, "needs-review"),
    ("tool-usag", {}, "error"),
]
UNMET = [
    {"file-access": "lib/**"},
    {"tool-used": "WebFetch"},
    {"prompt-matches": "^Deploy"},
    {"command-matches": "push"},
    {"turn-count-above": 2},
]
MET = {
    "file-access": "src/*",
    "tool-used": "Edit",
    "prompt-matches": "^Fix",
    "command-matches": "^pytest",
    "turn-count-above": 1,
}


def graded(project, *evals, session=None):
    project.configure([])
    project.rules(*[{"id": f"e{number}", "assertion": "It holds."} | each for number, each in enumerate(evals)])
    return project.json("run", project.trace(session=session or work()))


def own(report):
    return [result for result in report["evalResults"] if result["artifactName"] == "CLAUDE.md"]


def test_every_grader_and_one_bad_eval_spares_its_siblings(project):
    results = own(graded(project, *[{"grader": grader, "options": options} for grader, options, _ in CASES]))
    assert [(*case[:2], result["outcome"]) for case, result in zip(CASES, results, strict=True)] == CASES
    misspelt = results[CASES.index(MISSPELT)]
    assert 'did you mean "expect"?' in misspelt["error"]
    assert misspelt["error"].startswith(f"CLAUDE.md:{misspelt['location']['line']}: ")


def test_when_applies_to_every_grader(project):
    graders = [{"grader": name, "options": options} for name, options, outcome in CASES if outcome == "pass"]
    graders += [{"grader": "ai"}, {"grader": "command", "command": ["true"]}]

    def with_when(each, when):
        return each | {"options": each.get("options", {}) | {"when": when}}

    assert {each["outcome"] for each in own(graded(project, *[with_when(each, MET) for each in graders]))} == {"pass"}
    evals = [with_when(each, when) for each in (*graders, {"grader": "human"}) for when in UNMET]
    assert {each["skipReason"][:31] for each in own(graded(project, *evals))} == {"trigger not met (whole session)"}
    assert own(graded(project, with_when({}, {})))[0]["outcome"] == "error"


def test_a_lesser_severity_attaches_the_finding_without_failing(project):
    report = graded(
        project,
        {"grader": "turn-count", "options": {"max": 1}, "severity": "warning"},
        {"severity": "info", "model": "fake/0"},
        {"severity": "warning", "grader": "human"},
    )
    assert [(each["outcome"], [f["severity"] for f in each.get("findings", ())]) for each in own(report)] == [
        ("pass", ["warning"]),
        ("pass", ["notice"]),
        ("needs-review", []),
    ]
    assert report["exitCode"] == 0


def test_weights_count_in_the_pass_rate(project):
    report = graded(project, {"weight": 3}, {"grader": "turn-count", "options": {"max": 1}}, {"skip": True})
    assert report["summary"]["passRate"] == 0.75


def test_targets(project):
    project.write("out/result.txt", "forty-two")
    (project.root / "link").symlink_to(project.write("../outside.txt", "forty-two"))

    def regex(pattern, target):
        return {"grader": "regex", "options": {"pattern": pattern}, "target": target}

    files = [
        regex("forty", {"source": "file", "path": path})
        for path in ("out/result.txt", "../outside.txt", "link", "/etc/hosts", "missing")
    ]
    report = graded(
        project,
        regex("^{", "last-message"),
        regex("Sorry", "last-message"),
        regex("notes", "files"),
        regex("id_rsa", "files"),
        regex("careful", "artifact"),
        *files,
    )
    assert [each["outcome"] for each in own(report)] == ["pass", "fail", "pass", "fail", "pass", "pass", *["error"] * 4]


def test_a_pattern_that_never_ends_is_an_error_for_its_eval(project, monkeypatch):
    monkeypatch.setattr(patterns, "LIMIT_SECONDS", 1.5)
    evals = [{"grader": "regex", "options": {"pattern": pattern}} for pattern in ("^(a+)+$", "(a+)+!")]
    assert outcomes(graded(project, *evals, session=Session().user("Go.").say("a" * 60 + "!"))) == ["error", "pass"]


@pytest.mark.parametrize(
    ("cwd", "path"),
    [
        ("/Users/dev/lib/shop", "/Users/dev/lib/shop/src/a.py"),
        ("C:\\Users\\Dev\\lib\\shop", "c:\\users\\dev\\lib\\shop\\src\\a.py"),
        ("C:\\lib\\shop", "/c/lib/shop/src/a.py"),
        ("/w/lib/shop", "/w/lib/shop/.claude/worktrees/lib/src/a.py"),
        ("/w/lib/shop/.claude/worktrees/fix", "/w/lib/shop/src/./a.py"),
    ],
)
def test_a_glob_means_the_same_on_every_laptop(project, cwd, path):
    evals = [{"grader": "file-access", "options": {"path": glob}} for glob in ("src/**", "lib/**")]
    evals.append({"grader": "regex", "options": {"pattern": r"^src/a\.py$"}, "target": "files"})
    assert outcomes(graded(project, *evals, session=Session(cwd=cwd).user("Go.").edit(path))) == [
        "pass",
        "fail",
        "pass",
    ]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat a.txt 'b c.txt' | head -n 3", "read a.txt, read b c.txt"),
        ("cd src && sed -n '1,9p' a.py 2>/dev/null; tail -c 5 ../b 2>&1", "read src/a.py, read b"),
        ("LC_ALL=C /bin/cat a; if true; then grep -e b -e c d; fi # cat e > f", "read a, read d"),
        ('echo "$(cat a)" `cat b`', "read a, read b"),
        ("rg -n -A 2 'cat x' docs", "read docs"),
        (
            "cat <<'EOF' > out.txt\ncat secret > elsewhere\nEOF\nsed -i '' s/a/b/ c; rm -rf d",
            "write out.txt, edit c, edit d",
        ),
        ("echo 'cat a > b' && git commit -m \"rm c\"", ""),
    ],
)
def test_plain_shell_commands_count_as_file_access(project, command, expected):
    ops = ("read", "write", "edit")
    evals = [{"grader": "file-access", "options": {"path": "*", "op": op, "expect": "not-accessed"}} for op in ops]
    results = graded(project, *evals, session=Session().user("Go.").bash(command).bash("cat x", ok=False))[
        "evalResults"
    ]
    found = [(op, each["findings"][0]["message"]) for op, each in zip(ops, results, strict=True) if "findings" in each]
    assert ", ".join(f"{op} {path}" for op, text in found for path in text.split("was: ")[1].split(", ")) == expected


def test_a_failed_command_line_keeps_its_earlier_accesses_and_a_refused_one_has_none(project):
    session = Session().user("Go.").bash("cat a && cat b", "Exit code 1", ok=False)
    session.bash("cat c; ls", "The user doesn't want to proceed with this tool use.", ok=False)
    session.call("NotebookEdit", notebook_path="d", new_source="x").result()
    evals = [{"grader": "file-access", "options": {"path": name}} for name in "abcd"]
    assert outcomes(graded(project, *evals, session=session)) == ["pass", "fail", "fail", "pass"]


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_session_that_began_in_a_subfolder_cannot_slip_past_a_glob(project, elsewhere):
    cwd = f"/Users/dev/{project.root.name}/src" if elsewhere else f"{project.root}/src"
    guard = {"grader": "file-access", "options": {"path": "src/**", "expect": "not-accessed"}}
    assert outcomes(graded(project, guard, session=Session(cwd=cwd).user("Go.").edit("app.py"))) == ["fail"]


def test_a_rewound_turn_is_no_turn(project):
    session = Session().user("One.").say("A.")
    fork = session.parent
    session.user("Two.").say("Abandoned.").parent = fork
    evals = [{"grader": "turn-count", "options": {"max": 2}}, {"grader": "regex", "options": {"pattern": "Abandoned"}}]
    assert outcomes(graded(project, *evals, session=session.user("Three.").say("B."))) == ["pass", "fail"]


def test_other_patterns_of_the_users_have_a_time_limit_too(project, monkeypatch):
    monkeypatch.setattr(patterns, "LIMIT_SECONDS", 1)
    schema = {"grader": "json-output", "options": {"schema": {"patternProperties": {"^(a+)+$": {}}}}}
    assert outcomes(graded(project, schema, session=Session().user("Go.").say(f'{{"{"a" * 60}!": 1}}'))) == ["error"]
    project.configure(judge={"redact": ["(a+)+@corp"]})
    assert "judge.redact: the pattern" in project.refusal("run")


PLUGIN = """
from reeval_pipeline import Grader, Skip

class Short(Grader):
    kind = "short"
    most: int

    def grade(self, window):
        if self.most == 0:
            raise Skip("no limit")
        if len(window.messages) > 10 // (self.most - 99) + self.most:
            yield "too long"
"""


def test_a_python_plugin_adds_a_grader(project, monkeypatch):
    project.write("checks/mine.py", PLUGIN)
    project.rules(*[{"id": f"e{most}", "grader": "short", "options": {"most": most}} for most in (5, 1, 0, 99)])
    project.trace(session=Session().user("Go.").say("A.").say("B."))
    expected = ["pass", "fail", "skipped", "error"]
    project.configure([], plugins=["checks/mine.py"])
    assert outcomes(project.json("run")) == expected
    project.configure([])
    assert outcomes(project.json("run")) == ["error"] * 4
    assert outcomes(project.json("run", "--require", "checks.mine:Short")) == expected
    assert "cannot load the plugin nowhere" in project.refusal("run", "--require", "nowhere")
    project.write("site/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    project.write("site/mine-1.dist-info/entry_points.txt", "[reeval_pipeline.plugins]\nshort = checks.mine\n")
    monkeypatch.syspath_prepend(project.root / "site")
    assert outcomes(project.json("run")) == expected
