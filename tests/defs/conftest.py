import pytest

from reeval_pipeline.defs.internals import open_instance
from reeval_pipeline.defs.launch import dagster_home
from reeval_pipeline.store.store import Store
from tests.support.deployment import Deployment


@pytest.fixture
def deployment(project):
    with Store(project.store) as store:
        home = dagster_home(store)
    with open_instance(home) as instance:
        yield Deployment(instance)
