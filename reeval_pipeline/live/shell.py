"""Where an attempt's commands run, and which variables they see."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO

from reeval_pipeline.config.live import Options, Secret
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import EvalError, UsageError
from reeval_pipeline.live.workspace import Workspace
from reeval_pipeline.process import Child, Family
from reeval_pipeline.providers.keys import Variables
from reeval_pipeline.records.live import Executed

_INHERITED = re.compile(r"PATH|LANG|LANGUAGE|LC_\w+|TZ|TERM")
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix", "/run/systemd/resolve")
# The network stays, since an agent must reach its model.
_APART = ("--unshare-all", "--share-net", "--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev")
_KEPT_BYTES = 1 << 20


def values(declared: Mapping[str, str | Secret], variables: Variables, for_agent: bool = False) -> dict[str, str]:
    found = {}
    for name, value in declared.items():
        if isinstance(value, str):
            found[name] = value
        elif not (setting := variables.first([value.secret])):
            raise UsageError(f"{value.secret} is not set; set it in the environment or in .env.local")
        elif not (for_agent and value.to == "checks"):
            found[name] = setting[1]
    return found


class Shell:
    def __init__(self, workspace: Workspace, family: Family, options: Options, config: Config) -> None:
        self.workspace, self.family, self.is_sandboxed = workspace, family, options.sandbox == "bubblewrap"
        self._mounts, self._private = options.mounts, (Path.home(), config.base, config.home)
        self._key_file = config.base / ".env.local"

    def start(self, command: Sequence[str], variables: Mapping[str, str], given: str = "") -> Child:
        workspace = self.workspace
        inherited = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
        own = {"HOME": str(workspace.home), "TMPDIR": str(workspace.tmp)}
        whole = [*self._sandbox(command[0]), *command] if self.is_sandboxed else command
        try:
            return self.family.start(whole, workspace.folder, {**inherited, **own, **variables}, given.encode())
        except OSError as error:
            raise EvalError(f"cannot start {whole[0]}: {error.strerror}") from None

    def run(self, line: str, variables: Mapping[str, str]) -> Executed:
        with closing(self.start(["sh", "-c", line], variables)) as child:
            done = Executed(line, child.wait() or 0, read_output(child.stdout), read_output(child.stderr))
        self.family.require_running()
        return done

    def _sandbox(self, program: str) -> list[str]:
        """Only the system, the programs on PATH and the named mounts can be read, and only the attempt written."""
        on_path = [Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]
        beside = [each.with_name(name) for each in on_path if each.name == "bin" for name in ("lib", "pyvenv.cfg")]
        found = shutil.which(program)
        own = [Path(found).absolute(), Path(found).resolve()] if found else []
        tools = [
            each
            for each in (*on_path, *beside, *own)
            if not any(private.resolve().is_relative_to(each.resolve()) for private in self._private)
            and not (_within(each, _SYSTEM) and not _within(each, self._hidden(_SYSTEM)))
        ]
        root = str(self.workspace.root)
        return [
            *("bwrap", *_APART, "--tmpfs", "/tmp"),
            *_read_only(_SYSTEM),
            *(part for private in self._hidden(_SYSTEM) for part in ("--tmpfs", str(private))),
            *_read_only([*(each for each in tools if not _within(each.parent, tools)), *self._mounts]),
            *(["--tmpfs", str(self._private[-1])] if _within(self._private[-1], self._mounts) else []),
            *(["--ro-bind", os.devnull, str(self._key_file)] if self._shows_keys else []),
            *("--bind", root, root, "--chdir", str(self.workspace.folder), "--"),
        ]

    @property
    def _shows_keys(self) -> bool:
        return self._key_file.exists() and _within(self._key_file, self._mounts)

    def _hidden(self, shown: Sequence[str]) -> list[Path]:
        """A home, a project or a store may lie under /usr or /opt."""
        return [each.resolve() for each in self._private if _within(each.resolve(), shown)]


def read_output(stream: IO[bytes]) -> str:
    """All of a stream, or the two ends of a huge one. It is cut between lines, since half a secret is not masked."""
    head = stream.read(2 * _KEPT_BYTES)
    if (size := stream.seek(0, os.SEEK_END)) > len(head):
        stream.seek(size - _KEPT_BYTES)
        head, tail = head[:_KEPT_BYTES].rpartition(b"\n")[0], stream.read(_KEPT_BYTES).partition(b"\n")[2]
        head += f"\n[… {size - len(head) - len(tail):,} bytes left out …]\n".encode() + tail
    return head.decode(errors="replace")


def _within(path: Path, folders: Iterable[Path | str]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _read_only(paths: Iterable[Path | str]) -> list[str]:
    return [part for path in dict.fromkeys(map(str, paths)) for part in ("--ro-bind-try", path, path)]
