"""Results that are read again later. Each lists the `traces` that it quotes, and is pruned with any of them."""

from typing import TypeVar

import msgspec

from reeval_pipeline.analysis.replies import Record
from reeval_pipeline.store.files import replace_file
from reeval_pipeline.store.lock import locked
from reeval_pipeline.store.store import Store

Result = TypeVar("Result", bound=Record)


def write(store: Store, name: str, result: Record) -> None:
    with locked(f"{store.home}/locks/analysis"):
        replace_file(store.analyses / f"{name}.json", [msgspec.json.format(msgspec.json.encode(result))])


def read(store: Store, name: str, kind: type[Result]) -> Result | None:
    """None if it is missing or damaged."""
    try:
        return msgspec.json.decode((store.analyses / f"{name}.json").read_bytes(), type=kind)
    except (FileNotFoundError, ValueError):
        return None
