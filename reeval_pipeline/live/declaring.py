"""`evaluate` and `group`, and loading the files that use them."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import Any, TypeVar

from reeval_pipeline.config.live import Options
from reeval_pipeline.errors import EvalError, UsageError
from reeval_pipeline.live.factories import validated
from reeval_pipeline.text import shown

Body = TypeVar("Body", bound=Callable[..., Any])


@dataclass(frozen=True)
class Declared:
    file: Path
    line: int
    names: tuple[str, ...]
    """Its groups', then its own."""
    options: Options
    body: Callable[..., Any]
    case: tuple[Any, ...] = ()
    """The body's arguments after the context."""


@dataclass
class _File:
    path: Path
    groups: tuple[str, ...] = ()
    options: Options = field(default_factory=Options)
    evals: list[Declared] = field(default_factory=list)


_loading: ContextVar[_File] = ContextVar("loading")


@contextmanager
def group(name: str, **options: Any) -> Iterator[None]:
    """Gives its name and options to the evals that are declared inside it."""
    file, merged = _enter("group", name, options)
    outer = file.groups, file.options
    file.groups, file.options = (*file.groups, name), merged
    try:
        yield
    finally:
        file.groups, file.options = outer


def evaluate(name: str, *, cases: Iterable[Any] | None = None, **options: Any) -> Callable[[Body], Body]:
    """Declares an eval. With `cases` it declares one for each, whose body also gets the case.

    Its name may then hold `$case`, `$index` or a field of the case.
    """
    (file, merged), line = _enter("evaluate", name, options), sys._getframe(1).f_lineno
    named = [(name, ())] if cases is None else _for_cases(name, list(cases))

    def declare(body: Body) -> Body:
        if not callable(body) or inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
            raise UsageError(f'evaluate("{name}") takes a def or an async def, without yield')
        try:
            inspect.signature(body).bind(None, *named[0][1])
        except TypeError:
            raise UsageError(f'the body of "{name}" should take {"(c)" if cases is None else "(c, case)"}') from None
        file.evals += [Declared(file.path, line, (*file.groups, own), merged, body, case) for own, case in named]
        return body

    return declare


def load(path: Path) -> list[Declared]:
    """Runs an eval file. It can import what lies beside it."""
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    token = _loading.set(file := _File(path))
    try:
        runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        is_syntax = isinstance(error, SyntaxError) and error.filename == str(path)
        line = error.lineno if isinstance(error, SyntaxError) and is_syntax else line_in(path, error)
        raise UsageError(f"{shown(path)}:{line or 1}: {explained(error)}") from None
    finally:
        _loading.reset(token)
    return file.evals


def line_in(path: Path, error: BaseException) -> int | None:
    """The last line of a file that an exception passed through."""
    frames = traceback.walk_tb(error.__traceback__)
    return [None, *(line for frame, line in frames if frame.f_code.co_filename == str(path))][-1]


def explained(error: BaseException) -> str:
    is_ours = isinstance(error, UsageError | EvalError)
    return str(error) if is_ours else f"{type(error).__name__}: {error}".removesuffix(": ")


def _enter(what: str, name: str, options: dict[str, Any]) -> tuple[_File, Options]:
    if not (isinstance(name, str) and name.strip()):
        raise UsageError(f'{what}() needs a name, as in {what}("adds a test") (got {name!r})')
    # A file that Python runs by itself is checked, and declares nothing.
    file = _loading.get(None) or _File(Path.cwd() / "_")
    return file, file.options.under(validated(Options, options, f'{what}("{name}")', file.path.parent))


def _for_cases(name: str, cases: list[Any]) -> list[tuple[str, tuple[Any, ...]]]:
    if not cases:
        raise UsageError(f'evaluate("{name}") has no cases, so it would check nothing')
    fields = [case if isinstance(case, Mapping) else getattr(case, "__dict__", {}) for case in cases]
    names = [
        Template(name).safe_substitute({"case": case, "index": index, **own})
        for index, (case, own) in enumerate(zip(cases, fields, strict=True))
    ]
    are_distinct = len(set(names)) == len(names)
    return [(own if are_distinct else f"{own} [{index}]", (cases[index],)) for index, own in enumerate(names)]
