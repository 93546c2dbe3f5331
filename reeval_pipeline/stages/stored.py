"""What the store holds, read as the configured judge's work under today's zones. Nothing here calls a model."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from reeval_pipeline.calibration.labels import Labels
from reeval_pipeline.config.judge import PANEL_JOINER
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.stages.answers import Answers
from reeval_pipeline.stages.calibration import Calibration, calibration_report, rescored
from reeval_pipeline.stages.outdated import trials
from reeval_pipeline.stages.runs import RunRecord, recorded_runs
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import plural, shown
from reeval_pipeline.traces import attempt


class Stored:
    """The verdicts of some traces, or of all."""

    def __init__(self, config: Config, store: Store, keys: Sequence[str] | None = None) -> None:
        self.config, self.store = config, store
        rows = sorted(rescored(store.shelf(Graded, keys), config.settings), key=lambda each: each.trace.path)
        self.scope = Scope(config, store, [each.key for each in rows] if keys is None else keys)
        self.answers = Answers(self.scope)
        self.rows = rows
        self._trials = {each.key: each.judge for each in trials(rows, self.scope)}
        self.graded = [
            replace(each, verdicts=tuple(one for one in each.verdicts if one.grader != "ai"))
            if each.key in self._trials
            else each
            for each in rows
        ]
        """Of a trial with another model, or with none, only the checks are kept."""

    @property
    def notices(self) -> list[str]:
        trials = [
            f"{plural(count, 'trace')} last graded {f'by {judge}' if judge else 'without a judge'}: their judged evals "
            f"are left out. Run again, or {_way_to_show(judge)}."
            for judge, count in Counter(self._trials.values()).items()
        ]
        return trials + self._ungraded_attempts()

    @property
    def emptiness(self) -> UsageError:
        ways = " ".join(self._ungraded_attempts()) or "`reeval-pipeline run` makes them"
        return UsageError(f"no verdicts are stored in {shown(self.store.home)}; {ways}")

    @property
    def runs(self) -> list[RunRecord]:
        """Oldest first, without the trials."""
        records = recorded_runs(self.store)
        return [run for run in records if not (run.judge or run.unjudged) or self._is_ours(run.judge, run.unjudged)]

    def calibration(self, labels: Labels) -> Calibration:
        """A trial says nothing about the configured judge, and counts as missing."""
        graded = [each for each in self.graded if each.key not in self._trials]
        ungraded = len({*self.scope.keys, *labels.by_trace}) - len(graded)
        return calibrated(graded, labels, self.answers, self.config, ungraded)

    def _ungraded_attempts(self) -> list[str]:
        """`eval` saves attempts, and stores no verdict on them."""
        keys, folder = set(self.scope.keys), shown(self.store.home / attempt.FOLDER)
        count = sum(self.store.source(path).key not in keys for path in attempt.saved_in(self.store.home))
        way = f"`reeval-pipeline run {folder}`"
        return [f"{plural(count, 'saved live attempt')} left out, until graded by {way}."] * bool(count)

    def _is_ours(self, judge: str | None, unjudged: int) -> bool:
        """Where the config names no judge, any will do, and so will the evals' own."""
        settings = self.config.settings
        return settings.deterministic_only or (judge == settings.judge.name if settings.judge.name else not unjudged)


def _way_to_show(judge: str | None) -> str:
    if judge and PANEL_JOINER in judge:
        return "make that the config's judge.panel"
    return f"pass --model {judge}" if judge else "pass --deterministic-only"


def calibrated(
    graded: Sequence[Graded], labels: Labels, answers: Answers, config: Config, ungraded: int = 0
) -> Calibration:
    """The calibration of what the judge said, with a warning for each label whose trace or eval has changed."""
    report = calibration_report(graded, labels, config, ungraded)
    report.warnings.extend(answers.warnings(graded, labels))
    return report
