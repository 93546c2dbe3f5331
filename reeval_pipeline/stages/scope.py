"""What every stage works with."""

from collections.abc import Callable, Sequence
from dataclasses import replace as changed
from functools import cache, lru_cache
from pathlib import Path

from msgspec.structs import replace

from reeval_pipeline.attempts.scopes import BUILT_IN_COMMANDS, window_for
from reeval_pipeline.attempts.window import Window
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import TraceError, UsageError
from reeval_pipeline.graders.registry import Check, Graders
from reeval_pipeline.providers.keys import redactor_for
from reeval_pipeline.records.evals import Artifact, Plan
from reeval_pipeline.records.rows import Attempt, StoredTrace
from reeval_pipeline.store.shelf import Kind, Shelf
from reeval_pipeline.store.store import Store
from reeval_pipeline.traces.files import file_of
from reeval_pipeline.traces.model import Trace


class Scope:
    """A config, its store, and the keys of the traces at hand."""

    def __init__(self, config: Config, store: Store, keys: Sequence[str]) -> None:
        self.config, self.settings, self.store, self.keys = config, config.settings, store, keys
        self.redact, self.graders = redactor_for(config), Graders(config)
        self.plan, self.checks = lru_cache(maxsize=1024)(self._plan), lru_cache(maxsize=1024)(self._checks)
        self._latest: tuple[str, Window] | None = None

    def shelf(self, kind: type[Kind]) -> Shelf[Kind]:
        return self.store.shelf(kind, self.keys)

    def keep(self, trace: Trace) -> str:
        """Stores a trace. It stays in memory until the next one, since the next stage is about to ask for it."""
        self._latest = self.store.blobs.put(trace), Window.whole(trace)
        return self._latest[0]

    def window(self, stored: StoredTrace) -> Window:
        """The whole trace."""
        assert stored.blob
        if not self._latest or self._latest[0] != stored.blob:
            self._latest = stored.blob, Window.whole(self.store.blobs.get(stored.blob, Trace))
        return self._latest[1]

    def windows(self, attempt: Attempt) -> Callable[[Artifact], Window]:
        """Gives each artifact's window. The trace is loaded only if one is asked for."""

        @cache
        def whole() -> Window:
            project = Path(attempt.project) if attempt.project else None
            return changed(
                self.window(attempt.trace),
                file=str(file_of(attempt.trace.path)),
                project=project,
                repository=attempt.repository,
            )

        own = {row.ref for row in attempt.survey.coverage if row.resolved}
        return cache(lambda artifact: window_for(artifact, whole(), BUILT_IN_COMMANDS - own))

    def failed(self, stored: StoredTrace, error: TraceError) -> StoredTrace:
        return replace(stored, blob=None, error=self.redact(str(error)))

    def _plan(self, blob: str) -> Plan:
        return self.store.blobs.get(blob, Plan)

    def _checks(self, blob: str) -> list[Check]:
        plan, checks = self.plan(blob), []
        for declared in plan.evals:
            try:
                checks.append(
                    Check(declared, plan.artifact) if declared.error else self.graders.build(declared, plan.artifact)
                )
            except UsageError as error:
                # It was planned with a plugin that has changed since.
                checks.append(Check(replace(declared, error=str(error)), plan.artifact))
        return checks
