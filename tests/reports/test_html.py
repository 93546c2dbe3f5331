import re
import shutil
from functools import partial
from pathlib import Path

import pytest
from playwright.sync_api import expect

from reeval_pipeline.reports.html import report as building
from tests.support.pages import HOSTILE, SECRET, by_name
from tests.support.project import RAN_TESTS
from tests.support.sessions import simple

NEVER = {"id": "never", "grader": "turn-count", "options": {"max": 1, "when": {"tool-used": "Deploy"}}}


def on_day(project, name, day):
    return project.write(f"logs/{name}.jsonl", simple(f"Fix bug {name}.").text.replace("12-01T", f"12-{day:02}T"))


def text_of(project, *flags):
    """What the report says, without a browser."""
    assert project.cli("report", *flags).code == 0
    body = (project.root / "report.html").read_text().split("<body>")[1].split("<script")[0]
    return " ".join(re.sub("<[^>]*>", "", body).split())


def test_the_report_works_offline_and_by_keyboard(project, scripted, page):
    server = scripted(by_name)
    project.configure([NEVER], server=server)
    project.rules(RAN_TESTS)
    project.cli("run", on_day(project, "good1", 1), on_day(project, "bad1", 2), on_day(project, "good2", 2))
    project.rules(RAN_TESTS, body="Be very careful.")
    project.cli("run", on_day(project, "bad2", 5), on_day(project, "odd", 5))
    project.labels(*[(name, "fail", {"artifact": "CLAUDE.md"}) for name in ("good1", "bad1")])
    calls, requests = len(server.requests), []
    assert project.cli("report", "-o", "out/my report.html").code == 0
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url := (project.root / "out/my report.html").as_uri())
    expect(page.locator("h1")).to_have_text("2 failures in 5 traces, 1 of them new")
    expect(page.locator("#freshness")).to_contain_text("over 2 traces")
    expect(page.locator("#late")).to_be_hidden()
    for _ in range(4):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    opened = page.locator(".row[open]")
    for part in ("bad2.jsonl", "Step two shows it.", "src/app.py"):
        expect(opened).to_contain_text(part)
    expect(opened.locator(".step .number")).to_have_text(["2"])
    expect(page.locator(".rate")).to_have_text("40% 5.3% to 85.3%")
    expect(page.locator("[data-trend] .point")).to_have_count(3)
    chart = page.locator("[data-trend]").evaluate("it => [it.data[0].y, it.layout.shapes.map(each => each.x0)]")
    assert chart == [[1, 0.5, 0], ["2026-12-05"]]
    expect(page.locator("#idle")).to_contain_text("config › never was skipped in 5 traces: trigger not met")
    expect(page.locator(".grid .false-pass b")).to_have_text("1")
    expect(page.locator("[data-sweep] .legend")).to_contain_text("as configured")
    sweep = page.locator("[data-sweep]").evaluate("it => it.data.find(each => each.name == 'autoPass')")
    assert (sweep["x"], sweep["y"]) == ([0, 1, 3], [1, 1, 0])
    page.set_viewport_size({"width": 360, "height": 700})
    page.clock.set_fixed_time(page.evaluate("Date.now()") / 1000 + 2 * 86400)
    page.reload()
    expect(page.locator("#late")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert (set(requests), len(server.requests)) == ({url}, calls)


def test_markup_stays_text_and_secrets_are_masked(project, scripted, page):
    server = scripted(partial(by_name, reasoning=HOSTILE))
    project.configure([RAN_TESTS | {"assertion": f"{HOSTILE} {SECRET}"}], server=server)
    project.trace("<b>&", simple(f"Fix bug bad. {HOSTILE} {'x' * 130} {SECRET} {'y' * 500}"))
    project.labels(("<b>&", "pass"))
    project.cli("run"), project.cli("report")
    page.goto((project.root / "report.html").as_uri())
    for place in (".group header", ".why", ".run", ".detail > div"):
        expect(page.locator(place).first).to_contain_text(HOSTILE)
    expect(page.locator(".name").first).to_have_text("<b>&.jsonl")
    assert page.locator("main img").count() == 0
    assert SECRET[:12] not in (project.root / "report.html").read_text()


@pytest.mark.parametrize("command", ["run", "calibrate", "materialize"])
def test_each_way_of_grading_is_on_record(project, command):
    project.configure()
    project.trace(), project.labels(("a", "pass"))
    project.cli(command)
    assert re.search(r"No failure in 1 trace Last complete run: \d{4}-.* over 1 trace", text_of(project))


def test_an_incomplete_run_is_not_a_quiet_night(project):
    project.configure()
    project.trace("a"), project.trace("b"), project.write("logs/c.jsonl", "garbage\n")
    project.cli("run", "--max-turns", 3)
    text = text_of(project)
    for part in ("not everything is decided", "No complete run", "1 trace could not be read; the turn budget left 1"):
        assert part in text


def test_a_refused_run_is_not_a_quiet_night(project):
    project.configure(model="openai/gpt-5.5")
    project.trace(), project.refusal("run")
    assert "was not complete: it was refused before it graded anything" in text_of(project)


def test_a_trial_with_another_judge_is_kept_out(project, scripted):
    project.configure(server=scripted(by_name))
    project.trace("bad")
    project.cli("run", "--model", "fake")
    text = text_of(project)
    for part in ("Nothing was graded", "No complete run", "Run again, or pass --model fake"):
        assert part in text
    assert "No failure in 1 trace" in text_of(project, "--model", "fake")


def test_left_out_detail_is_counted_and_spares_a_rare_failure(project, monkeypatch):
    monkeypatch.setattr(building, "_MOST_DETAILS", 3)
    rare = {"id": "rare", "grader": "regex", "options": {"pattern": "bug 0", "on": "user", "expect": "no-match"}}
    project.configure([RAN_TESTS, rare], {"fake": {"score": 0}})
    for day in range(5):
        on_day(project, day, day + 1)
    project.cli("run")
    text = text_of(project)
    assert "6 failures in 5 traces" in text
    assert "3 are shown in detail, the newest of each eval, and 3 are left out" in text
    assert re.findall(r"fail (\d)\.jsonl", text) == ["4", "3", "0"]


def test_bad_input(project):
    project.configure(model={"fake": {"score": 0}})
    assert "no verdicts are stored" in project.refusal("report")
    project.trace()
    project.cli("run")
    assert "cannot write the report to logs: it is a folder" in project.refusal("report", "-o", "logs")
    project.write("labels.yaml", "labels: [")
    shutil.rmtree(project.store / "blobs")
    text = text_of(project)
    for part in ("1 failure", "The labels cannot be read", "missing or damaged"):
        assert part in text


def test_real_traces(project, corpus):
    project.configure(model={"fake": {"score": 0}})
    failed = project.json("run", *filter(Path.is_dir, corpus.iterdir()))["summary"]["fail"]
    assert text_of(project).count("The last steps") == failed > 30
