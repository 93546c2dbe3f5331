import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.daemon import serving, until
from tests.support.servers import voting

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
PATIENCE_MS = 120_000


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_clicking_through_a_partition_the_checks_the_graph_and_a_backfill(project, scripted):
    project.configure(server=(server := scripted(voting(reasoning="Step 2 ran pytest."))))
    project.trace("a"), project.trace("b")
    key = project.json("materialize")["traces"][0]["partition"]
    project.configure(server=server, judge={"prompt_version": 2})
    with serving(project) as ui, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(viewport={"width": 1600, "height": 900})
        page.route(lambda url: not url.startswith(ui.origin), lambda route: route.abort())
        page.set_default_timeout(PATIENCE_MS)

        def shows(*texts):
            for text in texts:
                expect(page.get_by_text(text).first).to_be_visible(timeout=PATIENCE_MS)

        page.goto(f"{ui.origin}/assets/verdicts?view=partitions")
        page.get_by_text(key).first.click()
        shows("Step 2 ran pytest.", "Unsynced")
        page.get_by_role("tab", name="Checks").click()
        page.get_by_text("up_to_date").first.click()
        shows("older_prompt")
        page.get_by_role("tab", name="Lineage").click()
        shows("judge_inputs", "calibration_report")

        page.goto(f"{ui.origin}/locations/reeval_pipeline.defs.definitions/jobs/grade")
        page.get_by_role("button", name="Materialize all").click()
        shows("have not been materialized yet", "live_evals")
        page.get_by_role("button", name="Confirm").click()
        page.get_by_role("button", name="All", exact=True).click()
        page.get_by_role("button", name="Launch backfill").click()
        assert (until(ui.ended), len(server.requests)) == ("COMPLETED_SUCCESS", 12)
