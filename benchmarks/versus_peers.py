"""`run` against each peer, on the same traces and the same loopback stand-in, in alternating rounds.

Two of the peers try to call out whatever their settings say, so the timing runs with no network but loopback.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.peers import tools
from benchmarks.peers.tools import Job
from benchmarks.timing import OURS, make_corpus, median, timed
from tests.support.servers import StandIn

PEERS = {"pydantic-evals": tools.pydantic_evals, "scout": tools.scout, "promptfoo": tools.promptfoo}
RUN = [*OURS, "run", "traces", "--project=project", "--model=openai/judge", "--runs=1", "--max-turns=1000000"]
RUBRIC = json.dumps({"reason": "It holds.", "pass": True, "score": 1})


def jobs(peers: list[str], folder: Path, url: str, number: int) -> Iterator[tuple[str, Job]]:
    """One round. promptfoo is cold only in the first, and Scout takes so long that it runs only then."""
    for name in peers:
        if name == "pydantic-evals" or not number:
            yield f"{name}, cold", PEERS[name](folder, url)
        if name == "promptfoo":
            yield f"{name}, cached", PEERS[name](folder, url)
    run = [*RUN, f"--max-concurrent={tools.CONCURRENCY}"]
    (folder / "whole.yaml").write_text("judge: {state: {transcript: full}}")
    for name, flags, store in (("cold", [], "a"), ("cached", [], "a"), ("unclipped", ["-c", "whole.yaml"], "b")):
        yield f"run, {name}", Job([*run, *flags], {"OPENAI_BASE_URL": url, "REEVAL_PIPELINE_HOME": f"{store}{number}"})
    yield "--help", Job([*OURS, "--help"], {})


def measure(options: argparse.Namespace, folder: Path) -> None:
    timings, sent = defaultdict(list), {}
    make_corpus(folder, options.traces, options.seed)
    server = StandIn(folder / "server", log=False, latency_ms=options.latency_ms, text=RUBRIC)
    try:
        for number in range(options.rounds):
            for name, (command, variables) in jobs(options.peers, folder, server.url, number):
                before = server.stats
                timings[name].append(timed(command, folder, **variables))
                sent[name] = [server.stats[key] - before[key] for key in ("requests", "input_chars")]
    finally:
        server.stop()
    medians = {name: median(rounds) for name, rounds in timings.items()}
    print(f"{options.traces:,} traces at {options.latency_ms} ms")
    for name, timing in medians.items():
        ours = medians["run, cached" if "cached" in name else "run, cold"]
        ratios = f"{timing.wall / ours.wall:5.1f}x wall {timing.cpu / ours.cpu:5.1f}x CPU"
        counts = f"{sent[name][0]:6} requests {sent[name][1]:12,} characters"
        print(f"{name:22} {timing} {counts} {ratios if name.partition(',')[0] in PEERS else ''}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"traces": 200, "latency-ms": 200, "seed": 31, "rounds": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.isolated:
        for name in options.peers:
            tools.install(name)
        again = [sys.executable, "-m", "benchmarks.versus_peers", "--isolated", *sys.argv[1:]]
        os.execvp("unshare", ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *again])
    with tempfile.TemporaryDirectory() as scratch:
        measure(options, Path(scratch))


if __name__ == "__main__":
    main()
