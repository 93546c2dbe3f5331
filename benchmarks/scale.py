"""Each command at 20, 1,000 and 10,000 traces, with five judged evals, against the stand-in at 0 ms."""

import argparse
import shutil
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


def measure(folder: Path, traces: int | Path) -> None:
    """`traces` is a number to generate, or a folder of real ones, which get the same evals and have no labels."""
    is_real = isinstance(traces, Path)
    make_corpus(folder, 1 if is_real else traces, seed=47)
    if is_real:
        shutil.rmtree(folder / "traces")
        shutil.copytree(traces, folder / "traces")
    (folder / "reeval-pipeline.yaml").write_text(CONFIG)
    server = StandIn(folder / "server", log=False)
    try:
        for name, arguments in STEPS.items():
            if is_real and arguments[0] in ("calibrate", "compare"):
                continue
            before = server.stats["requests"]
            timing = timed([*OURS, *arguments], folder, [0, 1] if is_real else [0], OPENAI_BASE_URL=server.url)
            size = "real" if is_real else f"{traces:,}"
            print(f"{size:>6} traces, {name:26}{timing} {server.stats['requests'] - before:7,} requests", flush=True)
    finally:
        server.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, nargs="+", default=[20, 1000, 10_000])
    parser.add_argument("--real", type=Path, nargs="*", default=[], help="Folders of real traces to time as well.")
    options = parser.parse_args()
    for traces in (*options.real, *options.traces):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), traces)
