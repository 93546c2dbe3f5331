"""`run --deterministic-only` with 20 evals on one core, from an empty store, at two sizes."""

import argparse
import os
import tempfile
from pathlib import Path

import yaml

from benchmarks.timing import OURS, make_corpus, median, timed

EVALS = [
    ("tool-usage", {"tool": "Bash"}),
    ("tool-usage", {"tool": "WebFetch", "expect": "not-used"}),
    ("tool-usage", {"tool": "Edit", "max": 40}),
    ("tool-usage", {"tool": "shell", "inputMatch": "git push.*--force", "expect": "not-used"}),
    ("tool-usage", {"tool": "Grep", "when": {"file-access": "src/legacy/**"}}),
    ("tool-order", {"before": "Read", "after": "Edit"}),
    ("tool-order", {"before": "Edit", "after": "Bash", "afterInputMatch": "pytest"}),
    ("skill-invoked", {"skill": "deploy", "expect": "not-used"}),
    ("file-access", {"path": "src/generated/**", "op": "edit", "expect": "not-accessed"}),
    ("file-access", {"path": "**/*.py", "op": "read"}),
    ("file-access", {"path": ".env", "expect": "not-accessed"}),
    ("turn-count", {"max": 5}),
    ("turn-count", {"min": 1, "when": {"command-matches": "^git"}}),
    ("cost", {"maxTokens": 5000}),
    ("regex", {"pattern": "tests? (pass|fail)"}),
    ("regex", {"pattern": r"\bsorry\b", "flags": "i", "expect": "no-match"}),
    ("regex", {"pattern": r"fix/\w+-\d+", "on": "user"}),
    ("regex", {"pattern": "TODO|FIXME", "on": "all", "expect": "no-match"}),
    ("json-output", {"schema": {"type": "object"}}),
    ("human", {"when": {"prompt-matches": "currency"}}),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, nargs="+", default=[300, 3000])
    options = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    evals = [
        {"id": f"e{at}", "assertion": "x", "grader": name, "options": given} for at, (name, given) in enumerate(EVALS)
    ]
    for count in options.traces:
        with tempfile.TemporaryDirectory() as scratch:
            make_corpus(folder := Path(scratch), count, seed=23)
            (folder / "reeval-pipeline.yaml").write_text(yaml.safe_dump({"evals": evals, "project": "project"}))
            megabytes = sum(path.stat().st_size for path in (folder / "traces").iterdir()) / 1e6
            command = [*OURS, "run", "traces", "--deterministic-only"]
            cold = median([timed(command, folder, [1], REEVAL_PIPELINE_HOME=f"store-{n}") for n in range(3)])
            again = timed(command, folder, [1], REEVAL_PIPELINE_HOME="store-0")
            for name, timing in (("cold", cold), ("again", again)):
                print(f"{count:6} traces {megabytes:5.0f} MB, {name:5} {timing} {megabytes / timing.wall:5.0f} MB/s")


if __name__ == "__main__":
    main()
