"""The command line in a process that has made its imports already, for tests that start and kill very many."""

import multiprocessing
import os
import sys

_CONTEXT = multiprocessing.get_context("forkserver")
_COMMANDS = [f"reeval_pipeline.cli.{name}" for name in ("app", "grading", "upkeep")]
_CONTEXT.set_forkserver_preload([*_COMMANDS, "duckdb", "httpx", "pytest"])


class Forked:
    def __init__(self, *arguments, first=""):
        """`first` is Python to run before the command."""
        self._process = _CONTEXT.Process(target=_main, args=(arguments, first, dict(os.environ)))
        self._process.start()

    def kill(self):
        self._process.kill()

    def wait(self, seconds=None):
        """The exit code, or None if it is still running."""
        self._process.join(seconds)
        return self._process.exitcode


def _main(arguments, first, environment):
    from reeval_pipeline.cli.app import main

    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["reeval-pipeline", *map(str, arguments)]
    exec(first, {})
    main()
