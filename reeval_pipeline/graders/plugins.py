"""Loading users' own Python: modules or files that the config names, and installed packages' entry points."""

import hashlib
import importlib.util
import pkgutil
import sys
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from reeval_pipeline.config.fields import absolute
from reeval_pipeline.errors import UsageError

ENTRY_POINTS = "reeval_pipeline.plugins"


def load(specifier: str, base: Path) -> list[object]:
    """What `module`, `file.py`, or either with `:Name`, holds. Both are looked for from the config's folder."""
    if specifier.endswith((".js", ".mjs", ".cjs", ".ts")) or specifier.startswith(("@", "file:")):
        raise UsageError(
            f"the plugin {specifier} is JavaScript, and plugins here are Python; "
            "rewrite its grader as a subclass of reeval_pipeline.Grader (see docs/evals.md)"
        )
    file, is_file, name = specifier.partition(".py")
    try:
        if is_file and name[:1] in ("", ":"):
            module = _from_file(absolute(f"{file}.py", base))
            return _members(getattr(module, name[1:]) if name else module)
        if str(base) not in sys.path:
            sys.path.append(str(base))
        return _members(pkgutil.resolve_name(specifier))
    except Exception as error:
        hint = "a plugin is a Python module or .py file, and JavaScript ones cannot be loaded"
        raise UsageError(f"cannot load the plugin {specifier}: {type(error).__name__}: {error} ({hint})") from None


@cache
def installed(_search_path: tuple[str, ...]) -> list[str]:
    return [entry.value for entry in entry_points(group=ENTRY_POINTS)]


def _from_file(path: Path) -> ModuleType:
    name = f"plugin_{hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _members(found: object) -> list[object]:
    return list(vars(found).values()) if isinstance(found, ModuleType) else [found]
