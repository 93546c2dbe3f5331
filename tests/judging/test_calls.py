"""The budget, and how questions become requests."""

from tests.support.project import outcomes

QUESTIONS = [f"Rule {number} was kept." for number in range(10)]


def test_one_budget_admits_whole_ensembles_in_order(project, standin):
    project.configure(QUESTIONS[:2], server=standin())
    project.trace("a"), project.trace("b")
    report = project.json("run", "--max-turns", 10)
    assert (outcomes(report), report["turns"], report["exitCode"]) == (["pass"] * 3 + ["skipped"], 9, 1)
    assert report["budget"]["skippedEvals"] == 1
    assert "--max-turns" in report["evalResults"][3]["skipReason"]
    again = project.json("run", "--max-turns", 3)
    assert (again["turns"], again["exitCode"]) == (3, 0)


def test_a_single_trace_cut_short_is_no_pass(project):
    project.configure(QUESTIONS[:2])
    result = project.cli("run", project.trace(), "--max-turns", 3)
    assert result.code == 1
    assert "turn budget left 1 eval unjudged" in result.out


def test_questions_that_share_a_state_share_a_request(project, standin):
    project.configure(QUESTIONS, server=(server := standin()))
    project.trace()
    report = project.json("run", "--runs", 2)
    assert (report["turns"], report["requests"], server.stats["questions"]) == (20, 4, 20)
    text = max((body["messages"][1]["content"] for body in server.bodies), key=len)
    assert text.index("Fix bug a.") < text.index("q0: Rule") < text.index("q4: Rule")


def test_calls_overlap_up_to_the_limit(project, standin):
    project.configure(server=(server := standin(latency_ms=150)), judge={"max_concurrent": 4})
    for name in "abcdefgh":
        project.trace(name)
    assert outcomes(project.json("run", "--runs", 1)) == ["pass"] * 8
    assert 1 < server.stats["peak_in_flight"] <= 4


def test_a_temperature_warns_once(project):
    project.configure(QUESTIONS[:2], judge={"temperature": 0.7})
    project.trace("a"), project.trace("b")
    assert project.cli("run").err.count("temperature") == 1


def test_there_is_no_default_model(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-to-be-used")
    project.configure(model=None)
    project.trace()
    assert "--model" in project.refusal("run")


def test_a_run_that_graded_nothing_exits_1(project):
    project.configure()
    project.trace()
    for evals in ([], QUESTIONS[:1]):
        project.configure(evals)
        result = project.cli("run", "--deterministic-only")
        assert result.code == 1
        assert "nothing was graded" in result.out


def test_a_dry_run_predicts_the_real_one_without_a_key_or_a_call(project, standin):
    project.configure(QUESTIONS, server=(server := standin()))
    project.json("run", project.trace("a"))
    project.trace("b")
    before, dry = server.stats, project.json("run", "--dry-run")
    assert server.stats == before
    assert dry["uncachedTraces"] == [str(project.root / "logs/b.jsonl")]
    assert "The cache lacks verdicts on logs/b.jsonl." in project.cli("run", "--dry-run").out
    real = project.json("run")
    assert (dry["evals"], dry["cacheHits"], dry["turns"], dry["requests"]) == (20, 10, real["turns"], real["requests"])
    assert 0.8 < dry["estimatedTokens"] / real["usage"]["inputTokens"] < 1.25
    assert project.json("run", "--dry-run", "--model", "anthropic/claude-sonnet-5")["turns"] == 60
