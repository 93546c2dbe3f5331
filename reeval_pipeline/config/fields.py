"""Field types that several of the users' files share."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from reeval_pipeline import patterns
from reeval_pipeline.config.document import Text

Item = TypeVar("Item")


def absolute(path: Path | str, base: Path | None = None) -> Path:
    """Without `~` and `..`, but with its links, so that users see the paths they know."""
    return Path(os.path.normpath((base or Path.cwd()) / Path(path).expanduser()))


def _from_file(value: Any, info: ValidationInfo) -> Any:
    """A path in a file starts at that file's folder, and may have been typed on Windows."""
    if isinstance(value, Path):
        return absolute(value)
    if not isinstance(value, str | int) or not str(value).strip():
        raise ValueError(f"should be a path (got {value!r})")
    return absolute(str(value).strip().replace("\\", "/"), info.context)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _compiles(pattern: str) -> str:
    patterns.Pattern(pattern)
    return pattern


def _is_a_name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", value):
        raise ValueError("should be the name of an environment variable, not the key itself")
    return value


VariableName = Annotated[Text, AfterValidator(_is_a_name)]
FilePath = Annotated[Path, BeforeValidator(_from_file)]
OneOrMore = Annotated[tuple[Item, ...], BeforeValidator(_listed)]
Share = Annotated[float, Field(ge=0, le=1)]
Pattern = Annotated[str, Field(min_length=1), AfterValidator(_compiles)]
Texts = OneOrMore[Text]
