"""The shipped cluster configs, on real PostgreSQL, Redis and Celery. All the parts run on this one machine."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from reeval_pipeline.defs.internals import open_instance
from tests.support.daemon import free_port, running, serving, until
from tests.support.deployment import Deployment
from tests.support.servers import voting
from tests.support.sessions import simple
from tests.support.stores import holders, quoting

CONFIGS = Path(__file__).parents[2] / "configs" / "cluster"
POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)

pytestmark = pytest.mark.skipif(
    not (POSTGRES and shutil.which("redis-server") and importlib.util.find_spec("dagster_celery")),
    reason="needs Debian's PostgreSQL and Redis, and the cluster extra",
)


@pytest.fixture
def services(tmp_path, monkeypatch):
    """Servers of the test's own, on loopback."""
    # PostgreSQL refuses to run as root.
    user = "postgres" if os.getuid() == 0 else None
    with ExitStack() as stack:
        data, database, broker = stack.enter_context(tempfile.TemporaryDirectory()), free_port(), free_port()
        shutil.chown(data, user or os.getuid())
        options = {"user": user, "cwd": data}
        subprocess.run([POSTGRES / "initdb", data, "-NU", "dagster", "-Atrust", "-EUTF8"], check=True, **options)
        where = ["-h", "127.0.0.1", "-p", str(database)]
        postgres = stack.enter_context(running(POSTGRES / "postgres", "-FD", data, "-k", "", *where, **options))
        # Its children have sessions of their own, so it must end them itself.
        stack.callback(lambda: (postgres.send_signal(3), postgres.wait()))
        stack.enter_context(running("redis-server", "--bind", "127.0.0.1", "--port", broker, "--save", ""))
        until(lambda: subprocess.run([POSTGRES / "pg_isready", "-qU", "dagster", *where]).returncode == 0)
        (home := tmp_path / "dagster").mkdir()
        shutil.copy(CONFIGS / "dagster.yaml", home)
        monkeypatch.setenv("DAGSTER_HOME", str(home))
        monkeypatch.setenv("DAGSTER_POSTGRES_URL", f"postgresql+psycopg2://dagster@127.0.0.1:{database}/postgres")
        monkeypatch.setenv("DAGSTER_REDIS_URL", f"redis://127.0.0.1:{broker}/0")
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield stack


def test_two_workers_finish_a_backfill_on_one_budget_and_pay_for_nothing_twice(project, services, scripted, tmp_path):
    files = [tmp_path / name / "store.duckdb" for name in ("one", "two")]
    both_are_working = threading.Event()
    project.configure(server=(server := scripted(lambda _: both_are_working.wait() and voting())))
    # Each range has the same three logs, so the workers race for their verdicts, and one log of its own.
    names = ["a1", "a2", "a3", "a4", "gap", "b1", "b2", "b3", "b5"]
    for at, name in enumerate(names):
        os.utime(project.trace(name[-1]).rename(project.root / "logs" / f"{name}.jsonl"), (at + 1, at + 1))
    keys = {each["partition"] for each in project.json("materialize", "--deterministic-only")["traces"]}
    chosen = sorted(key for key in keys if not key.startswith("gap"))
    project.configure(server=server, judge={"max_turns": 13})
    for file in files:
        command = ["dagster-celery", "worker", "start", "-A", "dagster_celery.app", "-y", CONFIGS / "celery.yaml"]
        environment = os.environ | {"REEVAL_PIPELINE_DATABASE": str(file)}
        services.enter_context(running(*command, "-n", file.parent.name, env=environment))
    threading.Thread(
        target=lambda: until(lambda: all(file.exists() for file in files)) and both_are_working.set(), daemon=True
    ).start()
    with serving(project) as ui:

        def paid():
            bodies = [json.dumps(request.body) for request in server.requests]
            return sorted(sum(f"Fix bug {name}." in body for body in bodies) for name in "12345")

        assert ui.backfill(chosen) == "COMPLETED_SUCCESS"
        assert [file.exists() for file in files] == [True, True]
        # Five logs want three turns each, and thirteen turns fund four of them.
        assert paid() == [0, 3, 3, 3, 3]
    assert (project.json("materialize", *project.root.glob("logs/[ab]*"))["requests"], paid()) == (3, [3] * 5)


def test_prune_cleans_postgresql_and_each_workers_file(project, services, scripted, tmp_path, monkeypatch):
    def on(worker):
        monkeypatch.setenv("REEVAL_PIPELINE_DATABASE", str(tmp_path / worker / "store.duckdb"))

    def dump():
        url = os.environ["DAGSTER_POSTGRES_URL"].replace("+psycopg2", "")
        return subprocess.run([POSTGRES / "pg_dump", url], capture_output=True, text=True, check=True).stdout

    project.configure(server=(server := scripted(quoting)))
    project.trace("kept", simple("Fix canary-kept.")), project.trace("old", simple("Fix canary-bad."))
    with open_instance(tmp_path / "dagster") as instance:
        deployment = Deployment(instance)
        on("one")
        assert (deployment.night(), "canary-bad" in dump(), holders(tmp_path / "one", "canary-bad")) == (
            ["kept", "old"],
            True,
            {"store.duckdb"},
        )
        on("two")
        project.json("prune", "logs/old.jsonl")
        assert ["canary-bad" in dump(), "canary-kept" in dump()] == [False, True]
        on("one")
        assert (deployment.night(), deployment.graded(), len(server.requests)) == ([], ["kept"], 6)
    assert ("canary-bad" in dump(), holders(tmp_path, "canary-bad")) == (False, {"my project"})
    assert holders(project.root, "canary-bad") == {"logs"}
