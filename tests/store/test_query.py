import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from reeval_pipeline.store.views import VIEWS
from tests.support.project import RAN_TESTS
from tests.support.servers import voting
from tests.support.sessions import Session
from tests.support.stores import contents

MANUAL = (Path(__file__).parents[2] / "docs" / "store.md").read_text()
NO_SHELL = {"id": "no-shell", "grader": "tool-usage", "options": {"tool": "shell", "expect": "not-used"}}


@pytest.fixture
def graded(project, scripted):
    server = scripted(lambda body: voting("fail" if "bug b" in str(body) else "pass", reasoning="It | shows."))
    project.configure([RAN_TESTS, NO_SHELL], server=server)
    project.trace("a"), project.trace("b"), project.write("logs/c.jsonl", "garbage\n")
    project.report = project.json("run")
    return project


def rows(project, sql):
    result = project.cli("query", sql, "-f", "json")
    assert result.code == 0, result.err
    return [tuple(row.values()) for row in json.loads(result.out)]


def test_the_views_say_what_the_report_does(graded):
    results = [(each["trace"], each["evalName"], each["outcome"]) for each in graded.report["evalResults"]]
    assert sorted(rows(graded, "SELECT path, eval, outcome FROM results")) == sorted(results)
    assert rows(graded, "SELECT format, turns, tool_calls, started_at, error IS NULL FROM traces ORDER BY path") == [
        *[("claude-code", 1, 2, "2026-12-01T09:00:00", True)] * 2,
        (None, 0, 0, None, False),
    ]
    assert rows(graded, "SELECT trace[1], run_index, in_ensemble, vote, confidence FROM runs ORDER BY ALL") == [
        (name, index, True, vote, 0.9) for name, vote in (("a", "pass"), ("b", "fail")) for index in range(3)
    ]
    assert rows(graded, "SELECT DISTINCT grader FROM results WHERE detail > ''") == [("tool-usage",)]
    assert rows(graded, "SELECT judge, sum(turns) FROM spend GROUP BY ALL") == [("judge", 6)]


def test_the_manual_has_every_column_and_its_queries_work(graded):
    for view in VIEWS:
        [row] = re.findall(rf"(?m)^\| `{view}` \|.*", MANUAL)
        assert [name for name, *_ in rows(graded, f"DESCRIBE {view}") if f"`{name}`" not in row] == []
    examples = re.findall(r'reeval-pipeline query "([^"]+)"', MANUAL)
    assert len(examples) > 1
    assert all(rows(graded, sql) for sql in examples)


def test_any_value_is_printed_as_redacted_text(graded):
    sql = "SELECT 1.5 a, 'nan'::DOUBLE a, [DATE '2026-01-02'] b, 'ghp_' || repeat('aB3d', 9) c, now() > now() d"
    assert rows(graded, sql) == [(1.5, None, ["2026-01-02"], "[redacted:github-token]", False)]
    table = graded.cli("query", 'SELECT DISTINCT reasoning AS "a|b", NULL c FROM runs', "-f", "markdown").out
    assert table.splitlines()[:3] == [r"| a\|b | c |", "| --- | --- |", r"| It \| shows. |  |"]
    assert graded.cli("query", "SELECT 2026 AS year, chr(27) x;").out.split() == ["year", "x", "2026", "1", "row"]
    assert graded.cli("query", "FROM runs LIMIT 0").out.endswith("0 rows\n")


@pytest.mark.parametrize("has_shell", [False, True])
def test_nothing_but_the_tables_can_be_read_and_nothing_written(graded, has_shell):
    script = "import duckdb, sys; c = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", script, graded.store / "store.duckdb" if has_shell else ":memory:"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        shell.stdout.readline()
        before = contents(graded.root.parent)
        for sql in [
            "DELETE FROM verdict_cache",
            "SELECT 1; DROP VIEW runs",
            "COPY results TO 'out.csv'",
            "EXPLAIN ANALYZE COPY results TO 'out.csv'",
            "ATTACH 'other.duckdb'",
            "EXPORT DATABASE 'out'",
            "INSTALL './mine.duckdb_extension'",
            "SET enable_external_access = true",
            "FROM read_text('reeval-pipeline.yaml')",
            "FROM 'logs/a.jsonl'",
            "FROM glob('*')",
            "FROM enable_logging(storage = 'file', storage_path = 'out')",
            "FROM query('DELETE FROM verdict_cache')",
            "",
        ]:
            assert graded.refusal("query", sql)
        assert rows(graded, "SELECT count(*) FROM verdict_cache") == [(6,)]
        assert contents(graded.root.parent) == before


def test_mistakes_are_explained(project):
    assert ("no store" in project.refusal("query", "FROM runs"), project.store.exists()) == (True, False)
    project.configure()
    project.json("run", project.trace(session=Session().user("Hi").say("Hello")))
    assert "The views are traces, results" in project.refusal("query", "FROM nothing")
    assert "syntax error" in project.refusal("query", "SELECT FROM WHERE")
