from pathlib import Path

import dagster as dg
import pytest
import yaml

from reeval_pipeline.defs.internals import INSTANCE_SETTINGS, open_instance
from reeval_pipeline.defs.partitions import PARTITIONS
from tests.support.project import outcomes

ROOT = Path(__file__).parents[2]
PER_TRACE = ["traces", "attempts", "judge_inputs", "verdicts"]


@pytest.fixture
def server(project, standin):
    project.configure(server=(server := standin(rules=[{"contains": "bug b", "answer": "fail"}])))
    for name in "abc":
        project.trace(name)
    project.labels(("a", "pass"), ("b", "pass"))
    return server


def materializations(home, asset):
    with open_instance(home) as instance:
        records = instance.fetch_materializations(dg.AssetKey(asset), limit=100, ascending=True).records
    return sorted((record.asset_materialization for record in records), key=lambda each: each.partition or "")


def check_passed(home, asset, name):
    with open_instance(home) as instance:
        record = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(dg.AssetKey(asset), name))
    return record.evaluation.passed


def test_it_gives_the_commands_reports_and_records_each_partition(project, server):
    report, home = project.json("materialize"), project.store / "dagster"
    # The two labelled traces get the sweep's five runs.
    assert (report["turns"], report["requests"], report["exitCode"]) == (13, 13, 1)
    assert report["evals"] == project.json("run")["evals"]
    alone = project.json("calibrate", "--sweep")
    assert [report["calibration"][key] == alone[key] for key in ("counts", "disagreements", "sweep")] == [True] * 3
    keys = [trace["partition"] for trace in report["traces"]]
    assert [[each.partition for each in materializations(home, asset)] for asset in PER_TRACE] == [keys] * 4
    assert "| FAIL | config › ran-tests" in materializations(home, "verdicts")[1].metadata["verdicts"].value
    assert "pass (false-fail)" in materializations(home, "verdicts")[1].metadata["verdicts"].value
    assert materializations(home, "calibration_report")[0].metadata["falseFail"].value == 1
    assert project.cli("materialize", "--report-only").code == 0
    assert project.cli("materialize", "--report-only", "--max-false-fail", 0).code == 1
    assert not check_passed(home, "calibration_report", "gates")


def test_a_changed_zone_and_the_sweep_alone_make_no_request(project, server):
    before = project.json("materialize")["calibration"]
    project.configure(server=server, judge={"zones": {"auto_pass": 0.99}, "prompt_version": 2})
    after = project.json("materialize", "--select", "sweep")["calibration"]
    assert server.stats["requests"] == 13
    assert [each["sweep"][0]["counts"]["reviewVolume"] for each in (before, after)] == [0, 2]
    assert [len(materializations(project.store / "dagster", asset)) for asset in ("verdicts", "sweep")] == [3, 2]


def test_each_asset_runs_alone_from_what_its_upstream_stored(project, server):
    assert "judge_inputs has not run yet" in project.refusal("materialize", "--select", "verdicts")
    assert project.json("materialize", "--select", "sweep")["exitCode"] == 1
    assert project.json("materialize", "--select", "traces")["exitCode"] == 0
    for trace in (project.root / "logs").iterdir():
        trace.unlink()
    assert project.json("materialize", "--select", "attempts,judge_inputs")["requests"] == 0
    assert outcomes(project.json("materialize", "--select", "verdicts+")) == ["pass", "fail", "pass"]
    assert 'did you mean "sweep"' in project.refusal("materialize", "--select", "swep")


def test_one_run_covers_keys_with_gaps_and_a_clean_range_leaves_a_check_red(project, server, monkeypatch, tmp_path):
    monkeypatch.setenv("DAGSTER_HOME", str(home := tmp_path / "dagster"))
    project.write("logs/b.jsonl", "garbage\n")
    assert [each["status"] for each in project.json("materialize")["traces"]] == ["passed", "errored", "passed"]
    project.trace("d")
    project.json("materialize", "logs/a.jsonl", "logs/d.jsonl")
    assert [each.partition[0] for each in materializations(home, "verdicts")] == list("aabcd")
    assert not check_passed(home, "traces", "readable")
    with open_instance(home) as instance:
        assert (instance.get_runs_count(), instance.telemetry_enabled) == (2, False)
        keys = instance.get_dynamic_partitions("traces")
        statuses = instance.get_status_by_partition(dg.AssetKey("verdicts"), keys, PARTITIONS)
        assert [statuses[key].value for key in keys] == ["MATERIALIZED"] * 4


def test_it_works_on_a_stock_instance_without_labels(project, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(project.write("../stock/dagster.yaml", "{}").parent))
    project.configure()
    project.trace("a"), project.trace("sub/a"), project.trace("é [x]...|")
    report = project.json("materialize")
    assert (outcomes(report), "calibration" in report) == (["pass"] * 3, False)
    assert len({each.partition for each in materializations(project.root.parent / "stock", "verdicts")}) == 3


def test_a_usage_error_inside_an_asset_exits_2(project):
    project.configure(model=None)
    project.trace()
    error = project.refusal("materialize")
    assert ("no judge model" in error, "Traceback" in error) == (True, False)


def test_every_real_claude_trace_is_judged(project, corpus, standin):
    project.configure(server=(server := standin()))
    report = project.json("materialize", corpus / "claude-code", corpus / "claude-stream-json", "--runs", 1)
    assert (report["summary"]["tracesPassed"], report["summary"]["tracesSkipped"], report["exitCode"]) == (18, 3, 0)
    assert server.stats["requests"] == 18


def test_the_example_runs_with_the_fake_judge(project, monkeypatch):
    monkeypatch.setenv("REEVAL_PIPELINE_HOME", str(project.store))
    report = project.json("materialize", "-c", ROOT / "configs/example.yaml", "--model", "fake", "--report-only")
    assert (report["exitCode"], report["summary"]["traces"], len(report["calibration"]["sweep"])) == (0, 12, 16)
    assert {row["grader"] for row in report["calibration"]["disagreements"]} == {"ai"}


def test_the_shipped_dagster_yaml_has_the_default_settings():
    assert yaml.safe_load((ROOT / "dagster.yaml").read_text()) == INSTANCE_SETTINGS


@pytest.mark.parametrize("trial", [["--deterministic-only"], ["--model", "fake"]])
def test_a_trial_run_cannot_turn_a_gate_green(project, server, trial):
    gated = ["materialize", "--report-only", "--max-false-fail", 0]
    assert project.cli(*gated).code == 1
    project.cli("run", *trial)
    result = project.cli(*gated, "--select", "sweep")
    assert (result.code, "no verdicts" in result.out) == (1, True)


def test_verdicts_alone_never_sends_inputs_built_under_other_settings(project, server):
    project.cli("run", "--deterministic-only")
    assert outcomes(project.json("materialize", "--select", "verdicts")) == ["pass", "fail", "pass"]
    project.configure(server=server, judge={"redact": ["bug a"], "prompt_version": 2})
    assert project.json("materialize", "--select", "sweep", "--dry-run")["turns"] == 0
    project.json("materialize", "--select", "verdicts")
    assert ["bug a" in str(bodies) for bodies in (server.bodies[:13], server.bodies[13:])] == [True, False]


def test_deleting_an_unreadable_file_clears_it(project, server):
    garbage = project.write("logs/z.jsonl", "garbage\n")
    assert project.cli("materialize", "--report-only").code == 1
    garbage.unlink()
    assert project.cli("materialize", "--report-only").code == 0
