"""Timing whole commands, away from this machine's keys and history."""

import os
import re
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

OURS = [str(Path(sys.executable).with_name("reeval-pipeline"))]


class Timing(NamedTuple):
    wall: float
    cpu: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.wall:6.2f} s wall {self.cpu:6.2f} s CPU {self.megabytes:5.0f} MB"


def timed(command: Sequence[object], folder: Path, exit_codes: Sequence[int] = (0,), **variables: str) -> Timing:
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), **variables}
    start = time.monotonic()
    child = subprocess.Popen([*map(str, command)], cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    with ThreadPoolExecutor(1) as sampler:
        together = sampler.submit(_peak_kilobytes, child.pid, ended := threading.Event())
        try:
            _, status, usage = os.wait4(child.pid, 0)
        finally:
            ended.set()
        wall, child.returncode = time.monotonic() - start, os.waitstatus_to_exitcode(status)
    if child.returncode not in exit_codes:
        raise SystemExit(f"{command} exited {child.returncode}")
    return Timing(wall, usage.ru_utime + usage.ru_stime, max(usage.ru_maxrss, together.result()) / 1024)


def _peak_kilobytes(pid: int, ended: threading.Event) -> int:
    """Of a process and its children together, with shared pages counted once. `wait4` knows only the largest."""
    peak = 0
    while not ended.wait(0.25):
        with suppress(OSError):
            stats = {
                stat.parent: stat.read_text().rpartition(")")[2].split() for stat in Path("/proc").glob("*[0-9]/stat")
            }
            family = [Path(f"/proc/{pid}"), *(each for each, fields in stats.items() if fields[1] == str(pid))]
            rollups = "".join((each / "smaps_rollup").read_text() for each in family)
            peak = max(peak, sum(map(int, re.findall(r"^Pss: +(\d+)", rollups, re.MULTILINE))))
    return peak


def median(timings: Sequence[Timing]) -> Timing:
    return Timing(*map(statistics.median, zip(*timings, strict=True)))


def make_corpus(folder: Path, traces: int, seed: int, kilobytes: int = 200) -> None:
    script = Path(__file__).with_name("make_corpus.py")
    options = [f"--traces={traces}", f"--seed={seed}", f"--kb={kilobytes}"]
    subprocess.run([sys.executable, script, folder, *options], check=True)
