import pytest

from tests.support.project import by_eval, outcomes

BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{name}: &{name} [{', '.join([f'*{chr(ord(name) - 1)}'] * 9)}]\n" for name in "bcdefghij"
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("judge:\n  state:\n    transcipt: true", ':3: unknown key judge.state.transcipt; did you mean "transcript"?'),
        ("judge:\n  zones: {autoPass: 2}", ":2: judge.zones.auto_pass should be less than or equal to 1 (got 2)"),
        ("judge:\n  model: gemini-3.8-flash", ":2: judge.model: needs a provider prefix"),
        ("judge:\n  model: {fake: {score: 7}}", ":2: judge.model: a fake's score"),
        ("judge:\n  state: {transcript: some}", "should be true, false, tools or full"),
        ("judge:\n  redact: ['(']", ":2: judge.redact[0]: not an ECMAScript regular expression"),
        ("judge:\n  max_turns: 1\n  maxTurns: 2", "set twice"),
        ("judge: {}\njudge: {}", ":2: invalid YAML: judge is set twice"),
        ("judge:\n\tmodel: fake", ":2: invalid YAML: the line is indented with a tab"),
        ("evals:\n  - id: a\n  - id: b", ":2: evals[0]: the ai grader needs an assertion"),
        ("evals:\n  - {id: a, assertion: x}\n  - {id: a, assertion: y}", ":3: the id a is taken on line 2"),
        (
            "evals:\n  - {id: a, grader: tool-usage, options: {tol: Bash}}",
            ':2: unknown key options.tol; did you mean "tool"?',
        ),
        ("judge:\n  state: {diff: ['!']}", ":2: judge.state.diff: not a list of gitignore patterns"),
        ("judge:\n  state: {diff: ['[z-a]']}", ":2: judge.state.diff: not a list of gitignore patterns"),
        ("judge:\n  provider_options: {antropic: {}}", ":2: judge.provider_options.antropic"),
        ("project:\xa0.\n\njudge: {}", ":1: invalid YAML: the line has a no-break space"),
        ("judge:\n\xa0\xa0model: fake", ":2: invalid YAML: the line has a no-break space"),
        ("```yaml\njudge: {}\n```", ":1: invalid YAML: the line is a Markdown code fence"),
        ("providers: {openai: sk-0123456789abcdefghij}", "(got '[redacted:api-key]')"),
        ("providers: {openai: {base_url: 'htp://u:hunter2@127.0.0.1'}}", "u:[redacted:url-password]@127.0.0.1"),
        ("project: nowhere", ":1: the project"),
        ("- a list", "should be a mapping"),
        (b"evals: [caf\xe9]", ":1: this is not UTF-8"),
        pytest.param(BOMB, "it expands to over", id="bomb"),
    ],
)
def test_a_mistake_names_the_file_the_line_and_the_fix(project, text, message):
    project.write("reeval-pipeline.yaml", text)
    error = project.refusal("run", project.trace())
    assert "reeval-pipeline.yaml:" in error
    assert message in error


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them_give_the_same_verdicts(project, encoding):
    files = {
        "reeval-pipeline.yaml": "traces: logs\nproject: .\njudge:\n  model: fake\n  ensembleRuns: 2\n",
        "CLAUDE.md": "---\nmetadata:\n  evals:\n    - Le résumé est clair.\n---\nÉcris bien.\n",
    }
    project.trace()
    for name, text in files.items():
        project.write(name, text)
    assert project.json("run")["turns"] == 2
    for name, text in files.items():
        project.write(name, text.replace("\n", "  \r\n").encode(encoding))
    report = project.json("run")
    assert (outcomes(report), report["turns"]) == (["pass"], 0)


def test_the_config_is_found_upward_and_flags_beat_it(project, monkeypatch):
    project.configure(judge={"ensemble_runs": 2})
    monkeypatch.chdir(project.trace().parent)
    assert project.json("run")["turns"] == 2
    assert outcomes(project.json("run", "--provider", "fake", "--model", "0.1")) == ["fail"]
    assert project.json("run", ".", "--no-config")["evalResults"] == []
    assert "missing.yaml: No such file" in project.refusal("run", "-c", "missing.yaml")
    assert "needs a provider prefix" in project.refusal("run", "--model", "gpt-5.5")
    assert "two judges" in project.refusal("run", "--local", "--provider", "openai")


MANNI = """\
meta: {}
providers:
  openai: {baseUrl: "URL"}
tracevals:
  provider: openai
  model: judge
  failOnNeedsReview: false
  graders: {command: {enabled: false}}
  render: {maxBlockChars: 500, maxTotalChars: 90000}
  judge: {ensembleRuns: 2, cacheDir: .manni/cache, maxCostUsd: 3, zones: {autoPass: 0.99}}
  fill: {maxEvalsPerArtifact: 3}
  conformance: {include: []}
"""


def test_a_manni_config_works_as_it_is(project, standin):
    project.write("manni.config.yaml", MANNI.replace("URL", (server := standin()).url))
    project.rules(
        {"id": "judged", "grader": "llm", "assertion": "x"}, {"id": "ran", "grader": "command", "command": ["false"]}
    )
    report = project.json("run", project.trace(), "--project", ".")
    assert (outcomes(report), report["exitCode"], report["turns"]) == (["needs-review", "skipped"], 0, 2)
    assert all(key in report["warnings"][0] for key in ("fill", "conformance", "maxCostUsd"))
    assert (project.root / ".manni/cache/store.duckdb").exists()
    flagged = project.json("run", "logs", "--project", ".", "--model", "other", "--commands", "--fail-on-needs-review")
    assert (by_eval(flagged)["ran"]["outcome"], server.bodies[-1]["model"]) == ("fail", "other")
    assert project.cli("run", "logs", "--project", ".", "-f", "human").out.startswith("Verdicts")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tracevals: {provider: anthropic}", "--model"),
        (
            "collections:\n  - externalMetadata: [{file: e.yaml, keys: [metadata]}]",
            ":2: evals kept in externalMetadata",
        ),
        ("tracevals: {graders: {comand: {enabled: false}}}", 'did you mean "command"'),
        ("tracevals: {provider: antropic}", "'anthropic'"),
        ("TraceVals: {}", "a key spelled tracevals"),
        ("tracevals:\n  judge: {ensembleRun: 1}", ":2: unknown key tracevals.judge.ensembleRun"),
        ("tracevals: {plugins: [./graders.mjs]}", "is JavaScript"),
    ],
)
def test_what_a_manni_config_cannot_do_here_exits_2_with_the_fix(project, text, message):
    project.write("manni.config.yaml", text)
    project.rules("It was polite.")
    assert message in project.refusal("run", project.trace(), "--project", ".")
