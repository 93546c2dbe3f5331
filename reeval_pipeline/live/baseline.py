"""What changed in a workspace, by a git directory of our own. Nothing that the agent writes is config to it."""

import os
import re
import shutil
import subprocess
import threading
from collections.abc import Collection
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Literal

from reeval_pipeline.attempts.diff import noise_in, noisy_folder
from reeval_pipeline.errors import EvalError
from reeval_pipeline.live.workspace import Workspace
from reeval_pipeline.records.live import Change

Signature = tuple[int, int, int]

_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.quotePath=false", "core.excludesFile=/dev/null"),
    # Or git would pass over names such as git~1. Nothing is ever checked out from this index.
    *("core.protectNTFS=false", "core.protectHFS=false"),
)
# These beat the workspace's .gitattributes, which could otherwise run a filter, or pass a text file off as binary.
_ATTRIBUTES = "* !diff !filter -text !ident !working-tree-encoding\n"
_DIFF = ("diff-index", "--cached", "--raw", "-z", "--patch", "--no-renames", "--no-ext-diff", "--no-textconv")
_STATUSES: dict[bytes, Literal["added", "deleted"]] = {b"A": "added", b"D": "deleted"}
_GIT_SECONDS = 120


class Baseline:
    """Dependencies and build output are never shown, so they are compared by size and time, and not read."""

    def __init__(self, workspace: Workspace, folder: Path) -> None:
        self._workspace, self._folder, self._using = workspace, folder, threading.Lock()
        for name in ("objects", "refs", "info"):
            (folder / name).mkdir()
        (folder / "HEAD").write_text("ref: refs/heads/main\n")
        (folder / "info" / "attributes").write_text(_ATTRIBUTES)
        self._tree, self._paths, self._unread = _EMPTY_TREE, set[str](), dict[str, Signature | None]()
        self.include(self.visible())

    def include(self, paths: Collection[str]) -> None:
        """Makes files part of the baseline, as they are now."""
        with self._using:
            read = {path for path in paths if not noisy_folder(path)}
            self._unread |= {path: self._signature(path) for path in paths if path not in read}
            if read:
                self._paths |= read
                self._git("update-index", "--add", "--replace", "-z", "--stdin", paths=read, index="baseline")
                self._tree = self._git("write-tree", index="baseline").decode().strip()

    def visible(self) -> list[str]:
        """The files that git would see: those of the baseline, and the others that no .gitignore hides."""
        paths = sorted(self._workspace.files())
        if not any(path.endswith(".gitignore") for path in paths):
            return paths
        new = [f"./{path}" for path in paths if path not in self._paths and path not in self._unread]
        hidden = set(os.fsdecode(self._git("check-ignore", "--no-index", "-z", "--stdin", paths=new)).split("\0"))
        return [path for path in paths if f"./{path}" not in hidden]

    def changes(self) -> list[Change]:
        with self._using:
            visible = self.visible()
            unread = {path: self._signature(path) for path in visible if noisy_folder(path)}
            found = self._diff({path for path in visible if path not in unread})
            for path in unread.keys() | self._unread.keys():
                if (now := unread.get(path)) != (before := self._unread.get(path)):
                    status: Literal["added", "deleted", "modified"] = "modified" if before else "added"
                    found.append(Change(_text(os.fsencode(path)), status if now else "deleted"))
        return sorted(found, key=lambda change: change.path)

    def _diff(self, paths: set[str]) -> list[Change]:
        if not (paths or self._paths):
            return []
        (self._folder / "index").unlink(missing_ok=True)
        if self._paths:
            # With the baseline's sizes and times, git reads only what changed.
            shutil.copy2(self._folder / "baseline", self._folder / "index")
        if gone := self._paths - paths:
            self._git("update-index", "--force-remove", "-z", "--stdin", paths=gone)
        self._git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", paths=paths)
        listing, _, patch = self._git(*_DIFF, self._tree).partition(b"\0\0")
        fields = listing.split(b"\0")
        # A file that became a link has two sections, under one header.
        sections = groupby(re.split(rb"(?m)^(?=diff --git )", patch)[1:], lambda each: each.partition(b"\n")[0])
        patches = [_text(b"".join(parts)) for _, parts in sections]
        return [
            Change(path, _STATUSES.get(raw[-1:], "modified"), "" if (noise := noise_in(path, text)) else text, noise)
            for raw, path, text in zip(fields[:-1:2], map(_text, fields[1::2]), patches, strict=True)
        ]

    def _signature(self, path: str) -> Signature | None:
        with suppress(FileNotFoundError):
            found = os.lstat(f"{self._workspace.folder}/{path}")
            return found.st_size, found.st_mtime_ns, found.st_ino
        return None

    def _git(self, *arguments: str, paths: Collection[str] = (), index: str = "index") -> bytes:
        variables = {
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_DIR": str(self._folder),
            "GIT_INDEX_FILE": str(self._folder / index),
            "GIT_WORK_TREE": str(self._workspace.folder),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        try:
            done = subprocess.run(
                ["git", *(part for setting in _SETTINGS for part in ("-c", setting)), *arguments],
                input=os.fsencode("".join(f"{path}\0" for path in sorted(paths))),
                capture_output=True,
                cwd=self._workspace.folder,
                env=variables,
                timeout=_GIT_SECONDS,
                # Or Ctrl-C would reach it, and its attempt be saved with an error.
                start_new_session=True,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise EvalError(f"cannot take the diff: {error}") from None
        if done.returncode not in ((0, 1) if arguments[0] == "check-ignore" else (0,)):
            raise EvalError(f"cannot take the diff: git said: {_text(done.stderr).strip()}")
        return done.stdout


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
