"""What an attempt at a live eval costs, with the fake harness and judge: python -m benchmarks.live"""

import sys
import tempfile
from pathlib import Path

from benchmarks.timing import Timing, median, timed

ATTEMPTS, PACKAGES, FILES_EACH, REPEATS = 200, 1000, 20, 3
EVAL = """
from reeval_pipeline import environment, evaluate, expect, fake_harness

agent = fake_harness(files={{"greet.js": "export const greet = 1"}}, run={run!r})


@evaluate("greets", harness=agent, environment=environment("app", files={{"README.md": "An app."}}), runs={runs})
def greets(c):
    c.send(f"Write greet.js, take {{c.run}}.")
    expect(c.judge("Is it done?", model="fake")).to_pass()
"""


def evaluate(project: Path, runs: int, *flags: str, run: tuple[str, ...] = ()) -> Timing:
    (project / "evals").mkdir(exist_ok=True)
    (project / "evals/greet.eval.py").write_text(EVAL.format(runs=runs, run=run))
    command = [sys.executable, "-m", "reeval_pipeline", "eval", "--no-config", *flags]
    return timed(command, project, PYTHONPATH=str(Path(__file__).parents[1]))


def many(*flags: str) -> tuple[Timing, Timing]:
    """Every attempt has a state of its own. The second time, the cache has each answer."""
    with tempfile.TemporaryDirectory() as project:
        return evaluate(Path(project), ATTEMPTS, *flags), evaluate(Path(project), ATTEMPTS, *flags)


def one(packages: int) -> Timing:
    """The agent moves a finished folder in, so that writing its files is not counted."""
    with tempfile.TemporaryDirectory() as project:
        (modules := Path(project, "modules")).mkdir()
        for package in range(packages):
            (modules / str(package)).mkdir()
            for file in range(FILES_EACH):
                (modules / f"{package}/{file}.js").write_text(f"module.exports = [{package}, {file}]\n" * 20)
        return evaluate(Path(project), 1, run=(f"mv '{modules}' node_modules",))


if __name__ == "__main__":
    for name, flags in (("4 at once", ()), ("1 at once", ("--concurrency", "1"))):
        first, cached = map(median, zip(*(many(*flags) for _ in range(REPEATS)), strict=True))
        for store, timing in (("new store", first), ("cached", cached)):
            print(f"{ATTEMPTS} attempts, {name}, {store:9} {timing}  {timing.wall / ATTEMPTS * 1000:5.1f} ms each")
    # In turns, so that a busy spell on the machine falls on both.
    without, full = map(median, zip(*((one(0), one(PACKAGES)) for _ in range(REPEATS)), strict=True))
    added = f"{full.wall - without.wall:.2f} s wall, {full.cpu - without.cpu:.2f} s CPU"
    print(f"{PACKAGES * FILES_EACH:,} files under node_modules add {added}")
