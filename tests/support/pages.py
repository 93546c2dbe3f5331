"""A browser, a review server, and a judge whose verdict follows from the task."""

import json
import re
import shutil
import signal

import httpx
import pytest
import yaml
from playwright.sync_api import sync_playwright

from tests.support.servers import voting

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
HOSTILE = "</script><img src=x onerror=alert(1)><b>bold</b>"
SECRET = "sk-ant-" + "a1B2" * 8


def by_name(request, reasoning="Step two shows it."):
    """Fails a task that says `bad`, is unsure of one that says `odd`, and passes the rest."""
    state = json.dumps(request["messages"][1])
    return voting("fail" if "bug bad" in state else "pass", 0.6 if "bug odd" in state else 0.9, reasoning=reasoning)


class Review:
    """`review` in a process of its own, and the requests that its page makes."""

    def __init__(self, project, *flags):
        self.file = project.root / "labels.yaml"
        self._process = project.spawn("review", *flags)
        line = self._process.stdout.readline()
        assert line, self._process.communicate()
        self.url = line.split()[-1]
        self.origin = "/".join(self.url.split("/")[:3])
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    @property
    def labels(self):
        return yaml.safe_load(self.file.read_bytes())["labels"]

    def waiting(self, queue="review"):
        return self.http.get("state").json()["queues"][queue]

    def item(self, at, queue="review"):
        return self.http.get(f"items/{queue}/{at}").text

    def post(self, action, **body):
        return self.http.post(action, json=body, headers={"origin": self.origin})

    def answer(self, expected, queue="review", note=""):
        """Of the queue's first item."""
        at = self.waiting(queue)[0]
        known = re.search('data-known="(.*?)"', self.item(at, queue))[1]
        self.post("answer", queue=queue, item=at, expected=expected, note=note, known=known).raise_for_status()

    def stop(self):
        self.http.close()
        self._process.send_signal(signal.SIGINT)
        assert (self._process.communicate()[1], self._process.returncode) == ("", 0)


@pytest.fixture
def review(project):
    started = []

    def start(*flags):
        started.append(Review(project, *flags))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def browser():
    """For one test only: while Playwright's event loop runs, Dagster cannot start its own."""
    if not CHROMIUM:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """A script error, a dialog or a breach of the content policy fails the test."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    yield page
    page.close()
    assert faults == []
