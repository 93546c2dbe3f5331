#!/usr/bin/env python3
"""How fast each reader takes a trace, from the file's name to the neutral form, recognition included.

CORPUS has a folder of real traces for each format, named after it. One of each is lengthened by repeating its
records under new ids, since a file of a few kilobytes measures mostly the cost of opening it. That cost is given
too, as the time for the file at its own size. Exits 1 if a reader's median is below the target.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from reeval_pipeline.traces.formats import read_trace, traces_in

TARGET = 80
# The sample, and the key of the list that grows if the file is one JSON object.
SAMPLES = {
    "claude-code/src-deep-manifest/a7da6a22-facc-4fcd-8bab-f83c87862004.jsonl": None,
    "claude-stream-json/explore_count_files.jsonl": None,
    "codex-rollout/rollout-2025-09-25T09-49-46-01998190-fba6-7f40-9309-dc4e48c5844a.jsonl": None,
    "codex-exec/takopi.jsonl": None,
    "gemini-cli/session-2025-10-27T19-55-981c87cb.json": "messages",
    "atif/terminus-summarized/trajectory.json": "steps",
    "openai-messages/airline-results.json": None,
}
IDS = {"id", "uuid", "parentUuid", "call_id", "tool_call_id", "tool_use_id", "parent_tool_use_id", "thread_id"}


def renamed(value: Any, copy: int) -> Any:
    """Readers drop repeated records, which would flatter them."""
    if isinstance(value, dict):
        return {key: f"{each}-{copy}" if key in IDS and each else renamed(each, copy) for key, each in value.items()}
    return [renamed(each, copy) for each in value] if isinstance(value, list) else value


def lengthened(sample: Path, key: str | None, megabytes: float) -> bytes:
    content, is_lines = sample.read_bytes(), sample.suffix == ".jsonl"
    whole = list(map(json.loads, content.splitlines())) if is_lines else json.loads(content)
    copies = range(round(megabytes * 1e6 / len(content)) or 1)
    records = [record for copy in copies for record in renamed(whole[key] if key else whole, copy)]
    if is_lines:
        return "".join(json.dumps(each, ensure_ascii=False, separators=(",", ":")) + "\n" for each in records).encode()
    indent = len(second := content.split(b"\n", 2)[1]) - len(second.lstrip())
    return json.dumps(whole | {key: records} if key else records, ensure_ascii=False, indent=indent).encode()


def timed(content: bytes, passes: int) -> tuple[float, int]:
    """The median seconds, and the steps read. Each pass has a new file, so that nothing is remembered."""
    seconds = []
    for _ in range(passes):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "trace")).write_bytes(content)
            start = time.perf_counter()
            steps = sum(len(read_trace(each).steps) for each in traces_in(path))
            seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS")
    parser.add_argument("--megabytes", type=float, default=10)
    parser.add_argument("--passes", type=int, default=7)
    args = parser.parse_args()
    slow = []
    for name, key in SAMPLES.items():
        format, sample = name.partition("/")[0], args.corpus / name
        content = lengthened(sample, key, args.megabytes)
        (once, _), (seconds, steps) = timed(sample.read_bytes(), args.passes), timed(content, args.passes)
        speed = len(content) / 1e6 / seconds
        own = f"{sample.stat().st_size / 1000:.0f} kB in {once * 1000:.1f} ms"
        print(f"{format:20} {speed:4.0f} MB/s over {len(content) / 1e6:4.1f} MB and {steps:6,} steps; {own}")
        slow += [format] * (speed < TARGET)
    if slow:
        raise SystemExit(f"below {TARGET} MB/s: {', '.join(slow)}")


if __name__ == "__main__":
    main()
