"""The store's tables. Each has a journal of its own, whose lines are one kind of entry."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from reeval_pipeline.records.rows import Attempt, Graded, HistoryEntry, JudgeInputs, Row, Source, StoredTrace
from reeval_pipeline.records.runs import Run

# The bound of an INTEGER column. A larger number would stop every fold.
Count = Annotated[int, Meta(ge=0, lt=2**31)]


class CacheEntry(Struct):
    provider: str
    model: str
    prompt_version: str
    ensemble_runs: Count
    """The size of the ensemble that paid for the run. Any ensemble that reaches its index may use it."""
    temperature: float
    trace_hash: str
    plan_hash: str
    run_index: Count
    created_at: str
    run: Run


class RowEntry(Struct):
    key: str
    digest: str
    updated_at: str
    body: msgspec.Raw


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    entry: "msgspec.json.Decoder[Any]"
    columns: dict[str, str]
    extra: str = ""
    latest_by: str | None = None
    """A later entry replaces the row with the same value in this column. Without it, the first entry stays."""

    @property
    def definition(self) -> str:
        columns = ", ".join(f"{name} {kind}" for name, kind in self.columns.items())
        return f"CREATE TABLE {self.name} ({columns}{self.extra})"


VERDICT_CACHE = Table(
    "verdict_cache",
    msgspec.json.Decoder(CacheEntry),
    {
        "provider": "VARCHAR",
        "model": "VARCHAR",
        "prompt_version": "VARCHAR",
        "ensemble_runs": "INTEGER",
        "temperature": "DOUBLE",
        "trace_hash": "VARCHAR",
        "plan_hash": "VARCHAR",
        "run_index": "INTEGER",
        "created_at": "TIMESTAMP",
        "run": "JSON",
    },
    """, vote VARCHAR AS (run ->> 'vote'), confidence DOUBLE AS (run ->> 'confidence'),
    score DOUBLE AS (run ->> 'score'), reasoning VARCHAR AS (run ->> 'reasoning'), error VARCHAR AS (run ->> 'error'),
    PRIMARY KEY (provider, model, prompt_version, ensemble_runs, temperature, trace_hash, plan_hash, run_index)""",
)
ANALYSIS_CACHE = replace(VERDICT_CACHE, name="analysis_cache")
"""Apart, since its replies quote traces and judge nothing: they are not exported, compared or in a view."""

_ROW_NAMES: dict[type[Row], str] = {
    Source: "sources",
    StoredTrace: "stored_traces",
    Attempt: "attempts",
    JudgeInputs: "judge_inputs",
    Graded: "verdicts",
    HistoryEntry: "history",
}
_ROW_COLUMNS = {"key": "VARCHAR", "digest": "VARCHAR", "updated_at": "TIMESTAMP", "body": "JSON"}
ROW_ENTRY = msgspec.json.Decoder(RowEntry)
ROW_TABLES = {kind: Table(name, ROW_ENTRY, _ROW_COLUMNS, latest_by="key") for kind, name in _ROW_NAMES.items()}
FOLDED = [VERDICT_CACHE, ANALYSIS_CACHE, ROW_TABLES[StoredTrace], ROW_TABLES[Graded]]
"""Those that DuckDB has: the caches, and what the views show."""
