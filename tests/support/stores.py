"""Looking inside a store, and a judge that quotes what it reads."""

import json
import re
from contextlib import suppress

import zstandard

from tests.support.servers import answer, completion


def quoting(body):
    """A reply whose reasoning repeats every `canary-…` word in the request."""
    words = " ".join(sorted(set(re.findall(r"canary-[a-z]+", json.dumps(body["messages"])))))
    return completion({"q0": answer("fail" if "canary-bad" in words else "pass", reasoning=f"It says {words}.")})


def holders(folder, text):
    """The top folders and files whose bytes hold the text, with blobs unpacked."""
    found = set()
    for path in (path for path in folder.rglob("*") if path.is_file()):
        data = path.read_bytes()
        with suppress(zstandard.ZstdError):
            data = zstandard.decompress(data) if path.suffix == ".zst" else data
        if text.encode() in data:
            found.add(path.relative_to(folder).parts[0])
    return found


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
