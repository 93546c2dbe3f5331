import pytest
import tenacity

from reeval_pipeline.providers import retries


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retries, "BACKOFF", tenacity.wait_fixed(0.001))
