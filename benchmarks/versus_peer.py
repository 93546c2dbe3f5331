"""`run` against pydantic-evals, on the same traces and the same loopback stand-in, in alternating rounds."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.timing import OURS, make_corpus, median, timed
from tests.support.servers import StandIn

PEER = ["pydantic-evals==2.85.0", "pydantic-ai-slim[openai]==2.85.0", "openai==3.77.0"]
PEER_HOME = Path(__file__).parents[1] / ".venv" / "peer"
CONCURRENCY = 64


def peer_python() -> Path:
    python = PEER_HOME / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", PEER_HOME], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PEER], check=True)
    return python


def render(trace: Path) -> str:
    """The peer cannot read a session file, so it gets every message, call and result as text, off the clock."""
    lines = []
    for record in map(json.loads, trace.read_text().splitlines()):
        content = record["message"]["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "tool_use":
                lines.append(f"tool call {block['name']}: {json.dumps(block['input'])}")
            elif block["type"] == "tool_result":
                lines.append(f"tool result: {block['content']}")
            else:
                lines.append(f"{record['type']}: {block['text']}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"traces": 200, "latency-ms": 200, "seed": 11, "rounds": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    job = [peer_python(), Path(__file__).with_name("pydantic_evals_job.py"), "project/CLAUDE.md", "rendered"]
    run = [*OURS, "run", "traces", "--project=project", "--model=openai/judge", "--runs=1", "--max-turns=1000000"]
    run.append(f"--max-concurrent={CONCURRENCY}")
    timings, sent = defaultdict(list), {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        make_corpus(folder, options.traces, options.seed)
        (folder / "rendered").mkdir()
        for trace in (folder / "traces").iterdir():
            (folder / "rendered" / f"{trace.stem}.txt").write_text(render(trace))
        server = StandIn(folder / "server", log=False, latency_ms=options.latency_ms)
        try:
            for number in range(options.rounds):
                ours = {"OPENAI_BASE_URL": server.url, "REEVAL_PIPELINE_HOME": str(folder / f"store-{number}")}
                quiet = {"PYDANTIC_AI_NO_BANNER": "1", "LOGFIRE_SEND_TO_LOGFIRE": "false", "HTTPS_PROXY": server.origin}
                for name, command, variables in (
                    ("pydantic-evals", [*job, server.url, CONCURRENCY], quiet),
                    ("run, cold", run, ours),
                    ("run, cached", run, ours),
                    (
                        "run, whole output",
                        [*run, "-c", "whole.yaml"],
                        ours | {"REEVAL_PIPELINE_HOME": f"whole-{number}"},
                    ),
                    ("--help", [*OURS, "--help"], {}),
                ):
                    (folder / "whole.yaml").write_text("judge: {state: {transcript: full}}")
                    before = server.stats
                    timings[name].append(timed(command, folder, **variables))
                    sent[name] = [server.stats[key] - before[key] for key in ("requests", "input_chars")]
        finally:
            server.stop()
    peer = median(timings["pydantic-evals"])
    for name, rounds in timings.items():
        ours, (requests, chars) = median(rounds), sent[name]
        ratios = f"{peer.wall / ours.wall:5.1f}x wall {peer.cpu / ours.cpu:5.1f}x CPU"
        print(f"{name:18} {ours} {ratios} {requests:6} requests {chars:12,} characters")


if __name__ == "__main__":
    main()
