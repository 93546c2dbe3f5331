"""Compressed JSON, named by the hash of its content."""

import hashlib
import os
import threading
from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
import zstandard

from reeval_pipeline.errors import TraceError

Value = TypeVar("Value")


class _Codecs(threading.local):
    """Setting one up costs as much as using it, and they cannot be shared between threads."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(-1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


class Blobs:
    def __init__(self, folder: Path, on_put: Callable[[str], None] = lambda _: None) -> None:
        self._folder, self._codecs, self._on_put = str(folder), _Codecs(), on_put

    def put(self, value: object) -> str:
        data = msgspec.json.encode(value)
        name = hashlib.sha256(data).hexdigest()
        self._on_put(name)
        if name not in self:
            partial = f"{self._folder}/{os.urandom(8).hex()}.part"
            with open(partial, "wb") as file:
                file.write(self._codecs.compress(data))
            os.replace(partial, self._path(name))
        return name

    def get(self, name: str, kind: type[Value]) -> Value:
        return msgspec.json.decode(self.read(name), type=kind)

    def read(self, name: str) -> bytes:
        data = b""
        with suppress(FileNotFoundError, zstandard.ZstdError), open(self._path(name), "rb") as file:
            data = self._codecs.decompress(file.read())
        if hashlib.sha256(data).hexdigest() != name:
            # Once it is gone, the stage that wrote it sees that and writes it again.
            Path(self._path(name)).unlink(missing_ok=True)
            raise TraceError(f"the stored blob {name[:12]} is missing or damaged; run again to rebuild it")
        return data

    def others(self, kept: Container[str]) -> list[Path]:
        """The files of all other blobs, and those that a crash left half written."""
        files = (path for pattern in ("*.json.zst", "*.part") for path in Path(self._folder).glob(pattern))
        return [path for path in files if path.name.partition(".")[0] not in kept]

    def __contains__(self, name: str) -> bool:
        return os.access(self._path(name), os.F_OK)

    def _path(self, name: str) -> str:
        return f"{self._folder}/{name}.json.zst"
