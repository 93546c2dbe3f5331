"""Compressed JSON, named by the hash of its content."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import TypeVar

import msgspec
import zstandard

from reeval_pipeline.errors import TraceError

Value = TypeVar("Value")


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, value: object) -> str:
        data = msgspec.json.encode(value)
        name = hashlib.sha256(data).hexdigest()
        if name not in self:
            path = self._path(name)
            path.parent.mkdir(exist_ok=True)
            handle, partial = tempfile.mkstemp(dir=path.parent, suffix=".part")
            with os.fdopen(handle, "wb") as file:
                file.write(zstandard.compress(data, 1))
            Path(partial).replace(path)
        return name

    def get(self, name: str, kind: type[Value]) -> Value:
        return msgspec.json.decode(self.read(name), type=kind)

    def read(self, name: str) -> bytes:
        path = self._path(name)
        try:
            data = zstandard.decompress(path.read_bytes())
        except (FileNotFoundError, zstandard.ZstdError):
            data = b""
        if hashlib.sha256(data).hexdigest() != name:
            # Once it is gone, the stage that wrote it sees that and writes it again.
            path.unlink(missing_ok=True)
            raise TraceError(f"the stored blob {name[:12]} is missing or damaged; run again to rebuild it")
        return data

    def __contains__(self, name: str) -> bool:
        return self._path(name).exists()

    def _path(self, name: str) -> Path:
        return self._folder.joinpath(name[0], f"{name}.json.zst")
