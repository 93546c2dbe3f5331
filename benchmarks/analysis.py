"""The time to build the digest of 10,000 traces x 5 judged evals, and its size against the cap.

    python -m benchmarks.analysis [--traces N] [--folder KEPT]

The store is filled as for benchmarks.pages; with --folder, only once. Exits 1 if a target is missed.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.pages import COMMAND, ROOT, fill
from benchmarks.timing import median, timed
from reeval_pipeline.analysis.digest import size
from reeval_pipeline.config.analysis import AnalysisSettings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=10_000)
    parser.add_argument("--kb", type=int, default=50, help="the mean size of a trace")
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, file = (options.folder or Path(scratch)).resolve(), Path(scratch, "digest.json")
        if not (folder / "reeval-pipeline.yaml").exists():
            fill(folder, options.traces, options.kb)
        command = [*COMMAND, "analyze", "traces", "--context", "-o", file]
        timing = median([timed(command, folder, PYTHONPATH=str(ROOT)) for _ in range(5)])
        digest, cap = json.loads(file.read_text()), AnalysisSettings().max_chars
    print(f"analyze --context, on {digest['scope']['traces']:,} traces: {timing}")
    print(f"{size(digest):,} characters of {cap:,}, with {len(digest['evidence'])} pieces of evidence")
    sys.exit(timing.wall >= 2 or size(digest) > cap)


if __name__ == "__main__":
    main()
