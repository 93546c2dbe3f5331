"""Finding the config file, and laying flags over it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from reeval_pipeline.config import manni
from reeval_pipeline.config.document import Closed, Document, Where, describe
from reeval_pipeline.config.evals import declared_evals
from reeval_pipeline.config.fields import absolute
from reeval_pipeline.config.settings import Settings
from reeval_pipeline.errors import UsageError
from reeval_pipeline.records.evals import Eval

CONFIG_VARIABLE = "REEVAL_PIPELINE_CONFIG"
NAMES = ("reeval-pipeline.yaml", "reeval-pipeline.yml")
MANNI_NAMES = ("manni.config.yaml", "manni.config.yml")


@dataclass(frozen=True)
class Config:
    settings: Settings
    base: Path
    """The config file's folder, else the working directory."""
    file: Path | None = None
    evals: tuple[Eval, ...] = ()
    notices: tuple[str, ...] = ()
    flags: frozenset[str] = frozenset()
    """The keys that flags set. A flag beats an eval's own setting, and the config does not."""

    @property
    def home(self) -> Path:
        """The store's folder."""
        moved = os.environ.get("REEVAL_PIPELINE_HOME")
        return absolute(moved) if moved else self.settings.judge.cache_dir or self.base / ".reeval-pipeline"

    @property
    def labels_file(self) -> Path | None:
        usual = (self.base / "labels.yaml", self.base / "tracevals" / "labels.yaml")
        return self.settings.calibrate.labels or next((path for path in usual if path.is_file()), None)

    def with_flags(self, flags: Mapping[str, Any]) -> "Config":
        """`flags` has dotted keys, and None for what was not given."""
        settings = self.settings
        given = {key: value for key, value in flags.items() if value is not None}
        for key, value in ({"judge.model": None} | given if "judge.panel" in given else given).items():
            settings = _overridden(settings, key.split("."), value)
        if settings.project and not settings.project.is_dir():
            raise UsageError(f"--project {settings.project} is not a folder")
        if (judge := settings.judge).ensemble_runs < len(judge.models):
            raise UsageError(f"a panel of {len(judge.models)} needs as many runs, not {judge.ensemble_runs}")
        return replace(self, settings=settings, flags=self.flags.union(given))


def find_config() -> Path | None:
    """The file that the environment names, else the nearest one up to the repository's root."""
    if named := os.environ.get(CONFIG_VARIABLE):
        return None if named == os.devnull else absolute(named)
    folders = []
    for folder in (Path.cwd(), *Path.cwd().parents):
        folders.append(folder)
        if (folder / ".git").exists():
            break
    candidates = (folder / name for names in (NAMES, MANNI_NAMES) for folder in folders for name in names)
    return next((path for path in candidates if path.is_file()), None)


def load_config(file: Path | None) -> Config:
    """The settings in `file`, or the defaults."""
    if file is None:
        return Config(Settings(), Path.cwd())
    file = absolute(file)
    document = Document.read(file)
    data, under, notices = document.data, tuple[str, ...](), list[str]()
    if file.name in MANNI_NAMES or (isinstance(data, dict) and manni.SECTION in data):
        (data, notices), under = manni.translate(document), (manni.SECTION,)
    settings = document.validate(Settings, {} if data is None else data, under)
    evals = declared_evals(document, settings.evals or [], (*under, "evals"))
    if errors := [declared.error for declared in evals if declared.error]:
        raise UsageError("\n".join(errors))
    if settings.project and not settings.project.is_dir():
        raise UsageError(f"{document.place([*under, 'project'])}: the project {settings.project} is not a folder")
    return Config(settings, file.parent, file, evals, tuple(notices))


def _overridden(section: Any, path: Where, value: Any, under: Where = ()) -> Any:
    key, *rest = map(str, path)
    if rest:
        value = _overridden(getattr(section, key), rest, value, (*under, key))
    else:
        model: type[Closed] = type(section)
        try:
            value = getattr(model.model_validate({key: value}), key)
        except ValidationError as error:
            raise UsageError(f"the flag for {describe(error.errors()[0], under)[1]}") from None
    return section.model_copy(update={key: value})
