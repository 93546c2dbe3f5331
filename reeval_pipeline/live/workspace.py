"""An attempt's folder. The agent controls what is in it, so no path is trusted to stay inside."""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from reeval_pipeline.attempts.diff import DEPENDENCIES
from reeval_pipeline.attempts.targets import MAX_FILE_BYTES
from reeval_pipeline.config.live import Environment
from reeval_pipeline.errors import EvalError

_NEVER_COPIED = shutil.ignore_patterns(".git", ".env.local", ".reeval-pipeline", ".DS_Store", *DEPENDENCIES)
_DELETIONS_AT_ONCE = 32


class Escape(PermissionError):
    """A path leads out of the workspace."""


class Workspace:
    def __init__(self, root: Path) -> None:
        """`root` is a real path, without links."""
        self.root, self.folder, self.home, self.tmp = root, root / "workspace", root / "home", root / "tmp"
        for folder in (self.folder, self.home, self.tmp):
            folder.mkdir()

    def furnish(self, environment: Environment, rules_file: str, skills_folder: str) -> None:
        if environment.workspace:
            self._place(".", environment.workspace)
        for path, content in environment.files.items():
            self._place(path, content)
        if environment.rules is not None:
            self._place(rules_file, environment.rules)
        for name, skill in environment.skills.items():
            is_folder = isinstance(skill, Path) and skill.is_dir()
            self._place(f"{skills_folder}/{name}{'' if is_folder else '/SKILL.md'}", skill)

    def resolve(self, path: str) -> str:
        """The path from the workspace, with its links followed."""
        real = Path(os.path.realpath(self.folder / path))
        if os.path.isabs(path) or not real.is_relative_to(self.folder):
            raise Escape(f"{path} leads out of the workspace")
        return real.relative_to(self.folder).as_posix()

    def read(self, path: str) -> bytes | None:
        """None unless it is a plain file."""
        try:
            with self._open(path, os.O_RDONLY) as file:
                data = file.read(MAX_FILE_BYTES + 1)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None
        if len(data) > MAX_FILE_BYTES:
            raise OSError(f"{path} is over {MAX_FILE_BYTES:,} bytes")
        return data

    def write(self, path: str, content: str | bytes) -> None:
        with self._open(path, os.O_WRONLY | os.O_CREAT) as file:
            # Only now, since a hard link is another name of a file that may lie anywhere.
            if os.fstat(file.fileno()).st_nlink > 1:
                raise Escape(f"{path} is a hard link, so writing it could change a file outside the workspace")
            file.truncate()
            file.write(content.encode() if isinstance(content, str) else content)

    def files(self) -> Iterator[str]:
        """Every file and link. Another repository's files count, and its `.git` does not."""
        waiting = [] if self.folder.is_symlink() else [""]
        while waiting:
            folder = waiting.pop()
            try:
                entries = list(os.scandir(self.folder / folder))
            except FileNotFoundError:
                continue
            for entry in (entry for entry in entries if entry.name.lower() != ".git"):
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{folder}{entry.name}/")
                elif entry.is_symlink() or entry.is_file():
                    yield folder + entry.name
                elif entry.name in (".gitignore", ".gitattributes"):
                    # Git would wait for ever to read a named pipe.
                    raise EvalError(f"cannot take the diff: {folder}{entry.name} is not a plain file")

    def remove_packages(self) -> None:
        """The folders two levels down, side by side, since some disks make each deletion wait. No link is followed."""
        with suppress(OSError), ThreadPoolExecutor(_DELETIONS_AT_ONCE) as threads:
            for outer in [] if self.folder.resolve() != self.folder else _folders_in(self.folder):
                for inner in _folders_in(outer):
                    threads.submit(shutil.rmtree, inner, ignore_errors=True)

    def _place(self, path: str, content: str | bytes | Path) -> None:
        if not isinstance(content, Path):
            return self.write(path, content)
        target = self.folder / self.resolve(path)
        if content.is_dir():
            shutil.copytree(content, target, symlinks=True, ignore=_NEVER_COPIED, dirs_exist_ok=True)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(content, target)
        return None

    def _open(self, path: str, flags: int) -> BinaryIO:
        """Follows no link once the path is checked, since a process of the agent's may be making one."""
        *folders, name = (self.folder.name, *self.resolve(path).split("/"))
        with ExitStack() as opened:
            parent = _descend(self.root, folders, bool(flags & os.O_CREAT), opened)
            # Opening a named pipe would wait for its other end.
            handle = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=parent)
        if not stat.S_ISREG(os.fstat(handle).st_mode):
            os.close(handle)
            raise IsADirectoryError(f"{path} is not a plain file")
        return os.fdopen(handle, "wb") if flags & os.O_WRONLY else os.fdopen(handle, "rb")


def _folders_in(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not path.is_symlink() and path.is_dir()]


def _descend(root: Path, names: Sequence[str], creating: bool, opened: ExitStack) -> int | None:
    parent = None
    for name in (str(root), *names):
        if creating and not os.access(name, os.F_OK, dir_fd=parent):
            os.mkdir(name, dir_fd=parent)
        parent = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        opened.callback(os.close, parent)
    return parent
