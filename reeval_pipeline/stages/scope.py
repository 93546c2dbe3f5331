"""What every stage works with."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import TraceError
from reeval_pipeline.records.evals import Plan
from reeval_pipeline.records.rows import StoredTrace
from reeval_pipeline.redaction import Redactor
from reeval_pipeline.store.shelf import Kind, Shelf
from reeval_pipeline.store.store import Store
from reeval_pipeline.traces.model import Trace


class Scope:
    """A config, its store, and the keys of the traces at hand."""

    def __init__(self, config: Config, store: Store, keys: Sequence[str]) -> None:
        self.config, self.settings, self.store, self.keys = config, config.settings, store, keys
        self.redact = Redactor(config.settings.judge.redact)
        self.plan = lru_cache(maxsize=1024)(self._plan)
        self._latest: tuple[str, Trace] | None = None

    def shelf(self, kind: type[Kind]) -> Shelf[Kind]:
        return self.store.shelf(kind, self.keys)

    def keep(self, trace: Trace) -> str:
        """Stores a trace. It stays in memory until the next one, since the next stage is about to ask for it."""
        self._latest = self.store.blobs.put(trace), trace
        return self._latest[0]

    def trace(self, stored: StoredTrace) -> Trace:
        assert stored.blob
        if not self._latest or self._latest[0] != stored.blob:
            self._latest = stored.blob, self.store.blobs.get(stored.blob, Trace)
        return self._latest[1]

    def failed(self, stored: StoredTrace, error: TraceError) -> StoredTrace:
        return replace(stored, blob=None, error=self.redact(str(error)))

    def _plan(self, blob: str) -> Plan:
        return self.store.blobs.get(blob, Plan)
