import os
import shutil
import signal
import socket
import subprocess
import time

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture
def ui(project):
    """The real webserver and daemon, over one materialised trace."""
    project.configure()
    project.trace()
    key = project.json("materialize")["traces"][0]["partition"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = project.spawn("ui", "--port", port, stdout=subprocess.DEVNULL, stderr=None, start_new_session=True)
    try:
        for _ in range(600):
            try:
                httpx.get(f"http://127.0.0.1:{port}/server_info", timeout=30)
                break
            except httpx.TransportError:
                assert server.poll() is None
                time.sleep(0.2)
        yield f"http://127.0.0.1:{port}", key
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_the_graph_and_a_partition_show_in_the_browser(ui):
    origin, key = ui
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(viewport={"width": 1600, "height": 900})
        page.route(lambda url: not url.startswith(origin), lambda route: route.abort())
        page.goto(f"{origin}/assets/verdicts?view=partitions&partition={key}")
        expect(page.get_by_text("fake, prompt 1+").first).to_be_visible(timeout=90_000)
        page.goto(f"{origin}/assets/verdicts?view=lineage")
        for neighbour in ("judge_inputs", "calibration_report"):
            expect(page.get_by_text(neighbour, exact=True).first).to_be_visible(timeout=90_000)
