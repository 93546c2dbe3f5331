"""The report's time and size for 10,000 traces x 5 judged evals, and how soon the review page shows the next item.

    python -m benchmarks.pages [--traces N] [--folder KEPT]

The store is filled first, by a scripted judge on loopback; with --folder, only once. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.timing import median, timed
from tests.support.servers import Scripted, completion

ROOT = Path(__file__).resolve().parents[1]
COMMAND = [sys.executable, "-m", "reeval_pipeline"]
ANSWERS = 40
# From the key going down until the frame after the one in which the next item was drawn.
WATCH = """() => {
  window.waits = [];
  addEventListener("keydown", (event) => (window.pressed = event.timeStamp), true);
  const drawn = () => requestAnimationFrame(() => setTimeout(() => waits.push(performance.now() - pressed)));
  new MutationObserver(drawn).observe(document.querySelector("main"), { childList: true });
}"""


def scripted_judge(request: dict) -> tuple:
    """Fails 15% and is unsure of 10%, the same in each run, with reasoning of a usual length that differs by run."""
    text = json.dumps(request["messages"])
    same, steps = random.Random(text), [int(number) for number in re.findall(r"\[(\d+)\] ", text)] or [1]

    def answer() -> dict:
        vote, confidence = "fail" if same.random() < 0.15 else "pass", 0.6 if same.random() < 0.1 else 0.95
        cited = sorted(same.sample(steps, min(3, len(steps))))
        reasoning = f"Scripted reasoning {random.random():.6f}. " + "It stands where a model's account would. " * 7
        return {"reasoning": reasoning, "steps": cited, "vote": vote, "confidence": confidence}

    return completion({name: answer() for name in request["response_format"]["json_schema"]["schema"]["properties"]})


def fill(folder: Path, traces: int, kilobytes: int) -> None:
    corpus = [sys.executable, ROOT / "benchmarks/make_corpus.py", folder, f"--traces={traces}", f"--kb={kilobytes}"]
    subprocess.run(corpus, check=True)
    # Requests that were kept would swell this process, and a child's peak memory starts from its parent's.
    server = Scripted([lambda request: server.requests.clear() or scripted_judge(request)])
    config = {"traces": ["traces"], "project": "project", "judge": {"model": "openai/judge", "max_turns": 10**7}}
    config["providers"] = {"openai": {"base_url": server.url}}
    (folder / "reeval-pipeline.yaml").write_text(json.dumps(config))
    try:
        timed([*COMMAND, "run"], folder, [1], PYTHONPATH=str(ROOT))
    finally:
        server.stop()


def next_item_waits(folder: Path, queue: str, pause_ms: int) -> list[float]:
    labels = shutil.copy(folder / "labels.yaml", folder / "scratch-labels.yaml")
    variables = {"PATH": os.defpath, "HOME": str(folder), "PYTHONPATH": str(ROOT)}
    command = [*COMMAND, "review", "--labels", labels]
    with subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True) as server:
        try:
            with sync_playwright() as playwright:
                page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
                page.goto(f"{server.stdout.readline().split()[-1]}#{queue}")
                page.wait_for_selector("aside")
                page.evaluate(WATCH)
                for count in range(1, ANSWERS + 1):
                    page.wait_for_timeout(pause_ms)
                    page.keyboard.press("p")
                    while len(waits := page.evaluate("waits")) < count:
                        page.wait_for_timeout(20)
                page.evaluate("requests")
        finally:
            server.terminate()
    assert labels.read_text().count("fingerprints") == ANSWERS
    return waits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=10_000)
    parser.add_argument("--kb", type=int, default=50, help="the mean size of a trace")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--pause-ms", type=int, default=500, help="between an item's appearing and its answer")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)).resolve()
        if not (folder / "reeval-pipeline.yaml").exists():
            fill(folder, options.traces, options.kb)
        timing = median([timed([*COMMAND, "report"], folder, PYTHONPATH=str(ROOT)) for _ in range(3)])
        report = (folder / "report.html").read_bytes()
        print(f"report: {timing}; the file has {len(report) / 1e6:.1f} MB")
        print(*re.findall(r"Every verdict is counted.*? left out", report.decode()))
        missed = timing.wall >= 5 or len(report) >= 10e6
        for queue in ("review", "sample"):
            waits = next_item_waits(folder, queue, options.pause_ms)
            print(f"next item, {queue}: median {statistics.median(waits):.0f} ms, slowest {max(waits):.0f} ms")
            missed |= max(waits) >= 150
    sys.exit(missed)


if __name__ == "__main__":
    main()
