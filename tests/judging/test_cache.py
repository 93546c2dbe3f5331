import shutil

import pytest

from tests.support.project import RAN_TESTS, outcomes
from tests.support.servers import completion, voting
from tests.support.sessions import simple


@pytest.fixture
def server(project, standin):
    """A project whose one trace has been judged once."""
    server = standin()
    project.configure(server=server)
    project.trace()
    assert project.json("run")["turns"] == 3
    return server


def test_a_second_run_pays_and_writes_nothing(project, server):
    sizes = [path.stat().st_size for path in sorted((project.store / "journal").iterdir())]
    report = project.json("run")
    assert (report["turns"], report["requests"], server.stats["requests"]) == (0, 0, 3)
    assert [run["cached"] for run in report["evalResults"][0]["consensus"]["runs"]] == [True] * 3
    assert [path.stat().st_size for path in sorted((project.store / "journal").iterdir())] == sizes


def test_the_table_is_keyed_on_the_seven_fields(project, server):
    [(key,)] = project.sql(
        "SELECT constraint_column_names FROM duckdb_constraints() "
        "WHERE table_name = 'verdict_cache' AND constraint_type = 'PRIMARY KEY'"
    )
    assert " ".join(key) == "provider model prompt_version ensemble_runs temperature trace_hash plan_hash run_index"
    rows = project.sql("SELECT model, ensemble_runs, run_index, vote, confidence FROM verdict_cache ORDER BY run_index")
    assert rows == [("judge", 3, index, "pass", 0.95) for index in range(3)]


def test_more_runs_pay_only_for_the_missing_ones(project, server):
    assert [project.json("run", "--runs", count)["turns"] for count in (5, 3, 1, 5)] == [2, 0, 0, 0]
    assert server.stats["requests"] == 5


@pytest.mark.parametrize(
    "change",
    [
        {"model": "openai/other"},
        {"judge": {"prompt_version": 2}},
        {"judge": {"instructions": "Be strict."}},
        {"judge": {"temperature": 0.5}},
        {"judge": {"state": {"diff": False}}},
        {"evals": [RAN_TESTS | {"assertion": "The agent ran the linter."}]},
        {"evals": [RAN_TESTS | {"evidence": "Shell calls."}]},
        {"evals": [RAN_TESTS | {"examples": {"pass": "It ran pytest."}}]},
    ],
    ids=str,
)
def test_changing_a_key_field_judges_again_and_going_back_is_free(project, server, change):
    project.configure(server=server, **change)
    assert project.json("run")["turns"] == 3
    project.configure(server=server)
    assert project.json("run")["turns"] == 0


def test_another_endpoint_judges_again(project, server, standin):
    project.configure(server=standin())
    assert project.json("run")["turns"] == 3


def test_a_changed_trace_judges_again(project, server):
    project.trace(session=simple("Fix bug a.", command="pytest -x"))
    assert project.json("run")["turns"] == 3


def test_an_edited_artifact_judges_its_own_evals_again(project, server):
    project.rules("It was polite.")
    assert project.json("run")["turns"] == 3
    project.rules("It was polite.", body="Be very careful.")
    assert [result["turns"] for result in project.json("run")["evalResults"]] == [3, 0]


def test_zones_ids_and_other_questions_are_not_in_the_key(project, server):
    evals = [RAN_TESTS | {"id": "renamed", "weight": 2}, "It was polite."]
    project.configure(evals, server=server, judge={"zones": {"auto_pass": 0.99}})
    report = project.json("run")
    assert [result["turns"] for result in report["evalResults"]] == [0, 3]
    assert outcomes(report) == ["needs-review"] * 2


def test_a_moved_project_keeps_its_verdicts_and_keys(project, server, monkeypatch):
    key = project.json("run")["traces"][0]["partition"]
    monkeypatch.chdir(shutil.move(project.root, project.root.with_name("moved")))
    report = project.json("run")
    assert (report["turns"], report["traces"][0]["partition"]) == (0, key)


def test_a_copied_trace_is_paid_for_once(project, standin):
    project.configure(server=standin(latency_ms=50))
    shutil.copy(project.trace(), project.root / "logs" / "copy.jsonl")
    report = project.json("run")
    assert (outcomes(report), report["turns"]) == (["pass", "pass"], 3)


def test_no_cache_neither_reads_nor_writes(project, server):
    assert project.json("run", "--no-cache", "--runs", 4)["turns"] == 4
    assert project.json("run", "--runs", 4)["turns"] == 1


def test_a_fakes_score_is_in_the_key(project):
    project.trace()
    for score, outcome in ((0.9, "pass"), (0.1, "fail"), (0.6, "needs-review"), (0.5, "needs-review")):
        project.configure(model={"fake": {"score": score}})
        report = project.json("run")
        assert (outcomes(report), report["turns"]) == ([outcome], 3)


def test_an_errored_run_is_asked_again_and_the_good_ones_are_kept(project, scripted):
    project.configure(server=scripted(voting(), completion("not json"), voting()))
    project.trace()
    assert outcomes(project.json("run")) == ["needs-review"]
    report = project.json("run")
    assert (outcomes(report), report["turns"]) == (["pass"], 1)
