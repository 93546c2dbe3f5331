import os
import re
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.project import Project
from tests.support.servers import Scripted, StandIn

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

CORPUS = Path(__file__).parents[2] / "shared" / "corpus" / "traces"
_OUTSIDE = re.compile(r"KEY|TOKEN|SECRET|BASE_URL|PROXY|^(REEVAL|DAGSTER|CLAUDE|ANTHROPIC|CODEX|GEMINI|HF|XDG)_", re.I)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees this machine's keys, history or config."""
    for name in filter(_OUTSIDE.search, list(os.environ)):
        monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def project(tmp_path, monkeypatch, capfd):
    """An empty project that is the working directory."""
    root = tmp_path / "my project"
    (root / ".git").mkdir(parents=True)
    monkeypatch.chdir(root)
    return Project(root, capfd)


@pytest.fixture
def standin(tmp_path):
    """Starts the strict provider stand-in: `standin(latency_ms=10, rules=[...])`."""
    started = []

    def start(**options):
        started.append(StandIn(tmp_path / f"standin-{len(started)}", **options))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def scripted():
    """Starts a server that gives the listed replies in turn, and then repeats the last."""
    started = []

    def start(*replies):
        started.append(Scripted(replies))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("the corpus of real traces is not beside this clone")
    return CORPUS
