"""What Dagster adds to each trace, and how long a night with 50 new traces takes.

The judge is the fake one, so no figure holds model time. Each trace has five judged evals, and a tenth have a label.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import make_corpus, timed

NEW = 50
COMMAND = [sys.executable, "-m", "reeval_pipeline"]
CONFIG = "traces: [traces, new/traces]\nproject: project\njudge: {model: fake, max_turns: 1000000}\n"


def fill(folder: Path, traces: int) -> None:
    make_corpus(folder, traces, seed=1, kilobytes=20)
    (folder / "new" / "traces").mkdir(parents=True)
    (folder / "reeval-pipeline.yaml").write_text(CONFIG)
    print(f"the first grading {timed([*COMMAND, 'calibrate', '--sweep'], folder)}")


def overhead(folder: Path, traces: int) -> None:
    """The same stages and reports from the cache, without Dagster and then into an empty Dagster home."""
    plain = timed([*COMMAND, "calibrate", "--sweep"], folder)
    dagster = timed([*COMMAND, "materialize", "--report-only"], folder)
    wall, cpu = (1000 * (dagster[at] - plain[at]) / traces for at in (0, 1))
    print(f"calibrate --sweep {plain}\nmaterialize       {dagster}")
    print(f"Dagster adds {wall:.1f} ms wall and {cpu:.1f} ms CPU a trace at {traces:,} traces, start-up included")


def nights(folder: Path) -> None:
    """The whole process of the job that the schedule starts, on the store that `overhead` left."""
    job = [sys.executable, "-m", "dagster", "job", "execute", "-m", "reeval_pipeline.defs.definitions", "-j", "nightly"]
    (folder / "quiet.yaml").write_text("loggers: {console: {config: {log_level: ERROR}}}")
    job += ["--config", "quiet.yaml"]
    variables = {"DAGSTER_HOME": str(folder / ".reeval-pipeline" / "dagster"), "PYTHONWARNINGS": "ignore"}
    make_corpus(folder / "new", NEW, seed=2, kilobytes=20)
    print(f"a night with {NEW} new traces {timed(job, folder, **variables)}")
    print(f"a night with nothing new   {timed(job, folder, **variables)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, nargs="+", default=[20, 1000, 10_000])
    for count in parser.parse_args().traces:
        with tempfile.TemporaryDirectory() as scratch:
            fill(folder := Path(scratch), count)
            overhead(folder, count)
            nights(folder)
