"""Long-running programs for tests, and Dagster's real webserver and daemon among them."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.project import COMMAND

PER_TRACE = ["traces", "attempts", "judge_inputs", "verdicts"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=240):
    """The first true value. The limit only ends a test that hangs."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.25)
    return value


@contextmanager
def running(*command, **options):
    """A program that ends with all its children."""
    process = subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL, start_new_session=True, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def serving(project):
    """`reeval-pipeline ui`, once it answers."""
    paths = os.pathsep.join([os.environ["PYTHONPATH"], str(Path(__file__).with_name("hurried"))])
    options = {"cwd": project.root, "env": os.environ | {"PYTHONPATH": paths}}
    with running(*COMMAND, "ui", "--port", port := free_port(), **options) as process:
        ui = Ui(f"http://127.0.0.1:{port}")

        def answers():
            assert process.poll() is None
            with suppress(httpx.TransportError):
                return httpx.get(f"{ui.origin}/server_info", timeout=60)

        until(answers)
        yield ui


class Ui:
    """The requests that Dagster's pages make."""

    def __init__(self, origin):
        self.origin = origin

    def ask(self, query, **variables):
        reply = httpx.post(f"{self.origin}/graphql", json={"query": query, "variables": variables}, timeout=120).json()
        assert "errors" not in reply, reply
        [value] = reply["data"].values()
        return value

    def staleness(self, keys, asset="verdicts"):
        query = (
            "query($keys: [String!], $asset: String!) { assetNodeOrError(assetKey: {path: [$asset]}) {"
            "... on AssetNode { staleStatusByPartition(partitions: $keys) }}}"
        )
        return self.ask(query, keys=keys, asset=asset)["staleStatusByPartition"]

    def runs(self):
        return self.ask("{ runsOrError { ... on Runs { results { id jobName status tags { key value } }}}}")["results"]

    def backfill(self, keys, assets=PER_TRACE):
        """Launches one, and gives its status once it has ended."""
        launched = self.ask(
            "mutation($what: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $what) {"
            "... on LaunchBackfillSuccess { backfillId } ... on Error { message }}}",
            what={"partitionNames": keys, "assetSelection": [{"path": [name]} for name in assets]},
        )
        assert "backfillId" in launched, launched
        return until(self.ended)

    def ended(self):
        """The status of the latest backfill, if it has ended."""
        found = self.ask("{ partitionBackfillsOrError { ... on PartitionBackfills { results { status }}}}")["results"]
        return found and found[0]["status"] != "REQUESTED" and found[0]["status"]
