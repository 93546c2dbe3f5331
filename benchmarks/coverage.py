"""Whether the intervals and the certified thresholds keep their promises, on real judges' votes and people's labels.

Each trial hides all but a random few of the labels, and checks the answer against all of them.
"""

import argparse
import csv
import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

from reeval_pipeline.calibration.labels import Labels
from reeval_pipeline.config.judge import Zones
from reeval_pipeline.config.load import Config
from reeval_pipeline.config.settings import Settings
from reeval_pipeline.judging.consensus import Consensus, scored
from reeval_pipeline.records.rows import Graded, StoredTrace
from reeval_pipeline.records.runs import JudgeKey, Run, Vote
from reeval_pipeline.records.verdicts import Judged, Verdict
from reeval_pipeline.stages.calibration import calibration_report
from reeval_pipeline.stats import certify_threshold, corrected_pass_rate

VOTES = Path(__file__).parents[2] / "shared" / "corpus" / "labelled" / "votes"
SIZES = (20, 50, 100)
CONFIDENCE = 0.9


class Votes(NamedTuple):
    passed: list[bool]
    by_judge: dict[str, list[str]]

    @classmethod
    def read(cls, file: Path) -> "Votes":
        """Without the items that people were unsure of."""
        with file.open(newline="") as lines:
            rows = [row for row in csv.DictReader(lines) if row["human"] != "unsure"]
        judges = list(rows[0])[4:]
        return cls([row["human"] == "pass" for row in rows], {name: [row[name] for row in rows] for name in judges})

    def accuracy(self, judge: str) -> float:
        pairs = zip(self.by_judge[judge], self.passed, strict=True)
        return statistics.fmean((vote == "pass") == truth for vote, truth in pairs if vote in ("pass", "fail"))


class Coverage(NamedTuple):
    held: float
    width: float
    width_alone: float
    """Of the Wilson interval from the same labels, without the judge."""


class Certified(NamedTuple):
    found: float
    broken: float


def coverage(votes: Votes, size: int, trials: int, seed: int = 0) -> dict[str, Coverage]:
    """By judge, the most accurate first."""
    draw, truth = random.Random(seed), statistics.fmean(votes.passed)
    samples = [{i: votes.passed[i] for i in draw.sample(range(len(votes.passed)), size)} for _ in range(trials)]
    wilson = [binomtest(passes, size).proportion_ci(method="wilson") for passes in range(size + 1)]
    alone = statistics.fmean(np.ptp(wilson[sum(labels.values())]) for labels in samples)
    results = {}
    for judge in sorted(votes.by_judge, key=votes.accuracy, reverse=True):
        rates = [corrected_pass_rate(votes.by_judge[judge], labels) for labels in samples]
        held = statistics.fmean(rate.low <= truth <= rate.high for rate in rates)
        results[judge] = Coverage(held, statistics.fmean(rate.high - rate.low for rate in rates), alone)
    return results


def panel(votes: Votes, size: int) -> tuple[float, float]:
    """The share of true failures that the most accurate judges pass together, and of all items that go to review."""
    best = sorted(votes.by_judge, key=votes.accuracy, reverse=True)[:size]
    runs = {"pass": Run("pass", 1), "fail": Run("fail", 1)}
    ensembles = zip(*(votes.by_judge[judge] for judge in best), strict=True)
    outcomes = [Consensus.of([runs.get(vote, Run()) for vote in each]).outcome(Zones()) for each in ensembles]
    on_failures = [outcome for outcome, passed in zip(outcomes, votes.passed, strict=True) if not passed]
    return on_failures.count("pass") / len(on_failures), outcomes.count("needs-review") / len(outcomes)


def scorers(folder: Path) -> Iterator[tuple[str, list[float], list[bool]]]:
    """The scores and labels of the 20 judges' share of pass votes, and of each 0-9 rating."""
    agents, ratings = Votes.read(folder / "agentprocessbench.csv"), Votes.read(folder / "llmbar-scores.csv")
    shares = [votes.count("pass") / len(votes) for votes in zip(*agents.by_judge.values(), strict=True)]
    yield "share of pass votes", shares, agents.passed
    for judge, scores in ratings.by_judge.items():
        rated = [index for index, score in enumerate(scores) if score]
        yield judge, [float(scores[i]) for i in rated], [ratings.passed[i] for i in rated]


def certified(scores: list[float], passed: list[bool], size: int, max_error: float, trials: int) -> Certified:
    """Labels are drawn with replacement, so that the whole table is the population."""
    every, truths = np.array(scores), np.array(passed)
    samples = np.random.default_rng(0).integers(len(scores), size=(trials, size))
    thresholds = [certify_threshold(every[i].tolist(), truths[i].tolist(), max_error, CONFIDENCE) for i in samples]
    errors = [1 - truths[every >= threshold].mean() for threshold in thresholds if threshold is not None]
    return Certified(len(errors) / trials, sum(error > max_error for error in errors) / trials)


def seconds(traces: int = 10_000, evals: int = 10, labelled: int = 100) -> float:
    """The whole report with certified zones, on made-up verdicts of three runs each, with scipy already loaded."""
    draw, judge, zones = random.Random(0), JudgeKey("fake", "fake", "1", 0), Zones()

    def verdict(name: str) -> Verdict:
        vote: Vote = draw.choice(["pass", "pass", "fail"])
        runs = tuple(Run(vote, round(draw.uniform(0.65, 1), 2)) for _ in range(3))
        return scored(
            Verdict(name, "", "config", "config", "ai", "error", judged=Judged(judge, "", "", runs, 3)), 3, zones
        )

    names = [f"e{number}" for number in range(evals)]
    graded = [Graded(str(key), StoredTrace(str(key), ""), tuple(map(verdict, names))) for key in range(traces)]
    rows = [
        {"trace": each.key, "artifact": "config", "eval": one.eval_name, "expected": one.runs[0].vote, "sampled": True}
        for each in graded[:labelled]
        for one in each.verdicts
    ]
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "labels.yaml")).write_text(json.dumps({"version": 1, "labels": rows}))
        labels = Labels.load(file, lambda path: path.name)
    start = time.perf_counter()
    calibration_report(graded, labels, Config(Settings.model_validate({"calibrate": {"certify": 0.1}}), Path(folder)))
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--votes", type=Path, default=VOTES, help="the folder of recorded votes")
    parser.add_argument("--trials", type=int, default=2000)
    options = parser.parse_args()
    votes, met = Votes.read(options.votes / "agentprocessbench.csv"), True
    for size in SIZES:
        judges = list(coverage(votes, size, options.trials).values())
        mean, worst = statistics.fmean(each.held for each in judges), min(each.held for each in judges)
        widths, alone = [each.width for each in judges[:3]], judges[0].width_alone
        met &= mean >= 0.94 and worst >= 0.91 and max(widths) < alone
        best = ", ".join(f"{width:.3f}" for width in widths)
        print(
            f"{size:3} labels: held {mean:.1%}, worst judge {worst:.1%}; best three's width {best}, alone {alone:.3f}"
        )
    for size in (1, 3):
        print("panel of {}: passes {:.1%} of true failures, sends {:.1%} to review".format(size, *panel(votes, size)))
    tables = list(scorers(options.votes))
    for max_error in (0.1, 0.2, 0.3):
        for size in (*SIZES, 400):
            results = [certified(scores, passed, size, max_error, options.trials // 4) for _, scores, passed in tables]
            broken, found = max(each.broken for each in results), [each.found for each in results]
            met &= broken <= 1 - CONFIDENCE
            rates = f"{statistics.fmean(found):.1%} (best scorer {max(found):.1%})"
            print(f"{size:3} labels, error {max_error}: found {rates}, broken at worst {broken:.1%}")
    took = statistics.median(seconds() for _ in range(3))
    met &= took < 1
    print(f"100,000 verdicts and 1,000 labels: {took:.2f} s")
    print("Every target was met." if met else "A target was missed.")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
