"""Each command at 20, 1,000 and 10,000 traces, with five judged evals, against the stand-in at 0 ms."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.timing import OURS, make_corpus, timed
from tests.support.servers import StandIn

CONFIG = """
traces: [traces]
project: project
judge: {model: openai/judge, ensemble_runs: 1, max_turns: 1000000, max_concurrent: 64}
"""
STEPS = {
    "run, cold": ["run"],
    "run, cached": ["run"],
    "calibrate --sweep, first": ["calibrate", "--sweep"],
    "calibrate --sweep, cached": ["calibrate", "--sweep"],
    "compare": ["compare", "runs=3"],
    "query": ["query", "SELECT eval, outcome, count(*) FROM results GROUP BY ALL"],
    "report": ["report", "-o", "report.html"],
    "cache export": ["cache", "export", "cache.jsonl"],
}


def measure(folder: Path, traces: int) -> None:
    make_corpus(folder, traces, seed=47)
    (folder / "reeval-pipeline.yaml").write_text(CONFIG)
    server = StandIn(folder / "server", log=False)
    try:
        for name, arguments in STEPS.items():
            before = server.stats["requests"]
            timing = timed([*OURS, *arguments], folder, OPENAI_BASE_URL=server.url)
            print(f"{traces:6,} traces, {name:26}{timing} {server.stats['requests'] - before:7,} requests", flush=True)
    finally:
        server.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, nargs="+", default=[20, 1000, 10_000])
    for count in parser.parse_args().traces:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), count)
