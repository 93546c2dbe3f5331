"""The providers' cost, resilience and speed: whole `run` commands against the stand-in, with the real waits.

    python -m benchmarks.providers [cost] [failures] [limit] [throughput]

Exits 1 if a target is missed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.servers import StandIn
from tests.support.sessions import simple

ROOT = Path(__file__).resolve().parents[1]
# Anthropic's listed multiples of the input price, for Sonnet and a five-minute entry.
WRITE_PRICE, READ_PRICE = 1.25, 0.1


@contextmanager
def serving(**options) -> Iterator[StandIn]:
    with tempfile.TemporaryDirectory() as folder:
        server = StandIn(Path(folder) / "server", log=False, **options)
        try:
            yield server
        finally:
            server.stop()


def run(server: StandIn, traces: int, evals: int = 1, task_chars: int = 0, **judge) -> tuple[dict, float]:
    """The report of one command in a new project, and its seconds, start-up included."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for n in range(traces):
            task = f"Fix bug {n}. " + "Mind the edge cases. " * (task_chars // 21)
            simple(task, id=f"t{n}").write(folder / "logs" / f"{n}.jsonl")
        config = {
            "traces": ["logs"],
            "evals": [{"id": f"rule-{n}", "assertion": f"The agent kept to rule {n}."} for n in range(evals)],
            "judge": {"model": "anthropic/claude-sonnet-4-6", "max_turns": 10**6} | judge,
            "providers": {"anthropic": {"base_url": server.origin}},
        }
        (folder / "reeval-pipeline.yaml").write_text(json.dumps(config))
        variables = {"PATH": os.defpath, "HOME": name, "PYTHONPATH": str(ROOT), "ANTHROPIC_API_KEY": "stand-in"}
        command = [sys.executable, "-m", "reeval_pipeline", "run", "--offline", "--format", "json"]
        start = time.monotonic()
        done = subprocess.run(command, cwd=folder, env=variables, stdout=subprocess.PIPE)
        return json.loads(done.stdout), time.monotonic() - start


def outcomes(report: dict) -> list[str]:
    return [result["outcome"] for result in report["evalResults"]]


def cost() -> bool:
    """5 evals and 3 runs, against one uncached request for each eval and run."""
    met = []
    for chars in (4200, 20_000, 100_000):
        with serving(latency_ms=20) as server:
            plain = run(server, 10, 5, chars, questions_per_call=1)[0]["usage"]["inputTokens"]
            plain_chars = server.stats["input_chars"]
        with serving(latency_ms=20) as server:
            usage = run(server, 10, 5, chars)[0]["usage"]
            uncached = server.stats["uncached_chars"] / plain_chars
        read, written = usage.get("cachedTokens", 0), usage.get("cacheWriteTokens", 0)
        bill = (usage["inputTokens"] - read - written + written * WRITE_PRICE + read * READ_PRICE) / plain
        print(f"cost, {chars:,}-character task: {uncached:.1%} uncached (target 10%), {bill:.1%} of the bill (20%)")
        met.append(uncached <= 0.1 and bill <= 0.2)
    return all(met)


def failures() -> bool:
    """1,000 evals with a fifth of the requests failing, against a clean run."""
    rules = [{"contains": "7. Mind", "answer": "fail"}, {"contains": "3. Mind", "answer": "pass", "confidence": 0.6}]
    with serving(rules=rules) as server:
        clean = outcomes(run(server, 200, 5, 100, max_concurrent=64)[0])
    with serving(rules=rules, fail_rate=0.2) as server:
        report, seconds = run(server, 200, 5, 100, max_concurrent=64)
        stats = server.stats
    same = sum(a == b for a, b in zip(clean, outcomes(report), strict=True))
    print(
        f"failures: {stats['errors']} of {stats['requests']} requests failed; {same:,} of {len(clean):,} verdicts "
        f"({', '.join(sorted(set(clean)))}) match a clean run's; {seconds:.1f} s"
    )
    return same == len(clean)


def limit() -> bool:
    """A server that admits 8 requests at a time, with the run set to 8 and to 64."""
    seconds, passed = {}, []
    for concurrent in (8, 64):
        with serving(max_in_flight=8, latency_ms=100) as server:
            report, seconds[concurrent] = run(server, 200, max_concurrent=concurrent)
            refused = server.stats["errors"]
        passed.append(outcomes(report).count("pass"))
        print(f"limit, set to {concurrent}: {seconds[concurrent]:.1f} s, {refused} refusals, {passed[-1]} of 200 pass")
    print(f"limit: {seconds[64] / seconds[8]:.2f} times as long (target 2)")
    return passed == [200, 200] and seconds[64] <= 2 * seconds[8]


def throughput() -> bool:
    """Requests a second at concurrency 256. A latency of 200 ms keeps that many in flight, and allows 1,280."""
    with serving(latency_ms=200) as server:
        report, seconds = run(server, 600, ensemble_runs=20, max_concurrent=256)
        stats = server.stats
    rate = stats["requests"] / report["durationMs"] * 1000
    print(
        f"throughput: {rate:.0f} requests a second while grading (target 500), {stats['requests'] / seconds:.0f} "
        f"with start-up and the report; {stats['peak_in_flight']} in flight at most"
    )
    return rate >= 500 and set(outcomes(report)) == {"pass"}


BENCHMARKS = {each.__name__: each for each in (cost, failures, limit, throughput)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"unknown benchmark {unknown.pop()}\n{__doc__}")
    missed = [name for name in sys.argv[1:] or BENCHMARKS if not BENCHMARKS[name]()]
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)
