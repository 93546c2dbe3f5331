"""Stage 1: each log, read into the neutral form and stored."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from reeval_pipeline.errors import TraceError
from reeval_pipeline.records.rows import Source, StoredTrace
from reeval_pipeline.stages.scope import Scope
from reeval_pipeline.traces.formats import read_trace, stamp


def traces(sources: Iterable[Source], scope: Scope) -> Iterator[StoredTrace]:
    with scope.shelf(StoredTrace) as shelf:
        for source in sources:
            before = shelf.take(source.key)
            usable = before if before and before.blob and before.blob in scope.store.blobs else None
            trace = _read(source, usable, scope)
            yield trace if trace is before else shelf.put(trace)


def _read(source: Source, before: StoredTrace | None, scope: Scope) -> StoredTrace:
    path, failed = Path(source.path), StoredTrace(source.key, source.path)
    try:
        current = stamp(path)
        if before and before.stamp == current.value:
            return before
        trace = read_trace(path)
    except FileNotFoundError:
        return before or scope.failed(failed, TraceError("the file does not exist, and the store has no copy of it"))
    except OSError as error:
        return scope.failed(failed, TraceError(f"cannot read the file: {error.strerror}"))
    except TraceError as error:
        return scope.failed(failed, error)
    return StoredTrace(
        key=source.key,
        path=source.path,
        stamp=current.value,
        size=current.size,
        blob=scope.keep(trace),
        empty=trace.why_empty,
        format=trace.format,
        agent=trace.agent,
        session_id=trace.session_id,
        cwd=trace.cwd,
        model=trace.model,
        started_at=trace.started_at,
        turns=len(trace.prompts),
        tool_calls=len(trace.tool_calls),
        warnings=tuple(map(scope.redact, trace.warnings)),
    )
