"""Reading an artifact, and planning the evals that its front matter declares."""

import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from reeval_pipeline.config.document import Document, snake
from reeval_pipeline.config.evals import declared_evals
from reeval_pipeline.errors import UsageError, suggest
from reeval_pipeline.records.evals import Artifact, Eval, Plan
from reeval_pipeline.text import read_text, shown

INVALID = "evals-block-valid"
_OPENING = re.compile(r"\s*(---|\+\+\+|;;;)[ \t]*\n")
_DECLARES = re.compile(r"""^[\s\[{"']*(metadata|evals)\b["']?\s*[:=.\]]|"metadata"\s*:""", re.MULTILINE)
# An example in a code fence declares nothing, unless the fence opens the file, and so was copied along.
_EXAMPLE_OR_STRAY = re.compile(
    r"(?<=\n)(`{3,}|~{3,})(?s:.*?)(?:\n\1|\Z)|^(metadata):\n(?: .*\n)*? +evals:", re.MULTILINE
)


def plan_artifact(artifact: Artifact) -> Plan:
    try:
        content = "\n".join(line.rstrip() for line in read_text(Path(artifact.path)).split("\n"))
        artifact = replace(artifact, content=content, body=content.strip())
        document, body = _split(content, Path(artifact.path))
        artifact = replace(artifact, body=body.strip())
        _refuse_stray_evals(content, body, document.path)
        return Plan(artifact, _evals(document, artifact))
    except UsageError as error:
        line = re.match(rf"{re.escape(shown(artifact.path))}:(\d+)", str(error))
        return Plan(artifact, (Eval(INVALID, line=int(line[1]) if line else None, error=str(error)),))


def skipped_plan(artifact: Artifact, reason: str) -> Plan:
    """For an artifact that cannot be read, so that the report shows the gap."""
    return Plan(artifact, (replace(_implicit(artifact), skip_reason=reason),))


def _split(content: str, path: Path) -> tuple[Document, str]:
    """The front matter, in YAML, TOML or JSON, and the body."""
    if not (opening := _OPENING.match(content)):
        return Document(path, None), content
    fence, lines_before = opening[1], opening[0].count("\n")
    closing = re.compile(rf"^{re.escape(fence)}[ \t]*$", re.MULTILINE).search(content, opening.end())
    block = content[opening.end() : closing.start() if closing else None]
    body = content[closing.end() :] if closing else content
    if not _DECLARES.search(block):
        # Agents accept front matter that is not quite YAML. It matters here only if it declares evals.
        return Document(path, None), body
    if not closing:
        raise UsageError(f"{shown(path)}:1: the front matter is never closed; end it with a line of {fence}")
    if fence != "+++":
        return Document.parse(block, path, lines_before), body
    try:
        return Document(path, tomllib.loads(block), lines_before=lines_before), body
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{shown(path)}:1: the front matter is not valid TOML: {error}") from None
    except RecursionError:
        raise UsageError(f"{shown(path)}:1: the front matter is nested too deeply") from None


def _refuse_stray_evals(content: str, body: str, path: Path) -> None:
    """They would be passed over, and the implicit eval could pass in their place."""
    for found in _EXAMPLE_OR_STRAY.finditer(content, len(content) - len(body)):
        if found[2]:
            line = content.count("\n", 0, found.start()) + 1
            raise UsageError(
                f"{shown(path)}:{line}: these evals are outside the front matter; move them between two lines of --- "
                "at the very top of the file, or put them in a code fence if they are an example"
            )


def _evals(document: Document, artifact: Artifact) -> tuple[Eval, ...]:
    front = document.data if isinstance(document.data, dict) else {}
    if "evals" in front:
        raise UsageError(f"{document.place(['evals'])}: evals should be indented under a metadata: line")
    for key, value in front.items():
        holds_evals = key != "metadata" and isinstance(value, dict) and "evals" in value
        if holds_evals and get_close_matches(key.lower(), ["metadata"]):
            raise UsageError(f'{document.place([key])}: unknown key {key}; did you mean "metadata"?')
    metadata = front.get("metadata") or {}
    if not isinstance(metadata, dict):
        raise UsageError(f"{document.place(['metadata'])}: metadata should be a mapping, with evals under it")
    metadata = {snake(key).replace("_", "-"): value for key, value in metadata.items()}
    for key, value in metadata.items():
        is_near = isinstance(value, list) and get_close_matches(key, ["evals"], cutoff=0.8)
        if (is_near or re.match(r"evals?(-|$)", key)) and key not in ("evals", "eval-skip", "eval-provenance"):
            hint = suggest(key, ["evals", "eval-skip"])
            raise UsageError(f"{document.place(['metadata', key])}: unknown key metadata.{key}; {hint}")
    if not isinstance(skip := metadata.get("eval-skip", False), bool):
        raise UsageError(f"{document.place(['metadata', 'eval-skip'])}: eval-skip should be true or false")
    if "evals" in metadata and not metadata["evals"]:
        raise UsageError(f"{document.place(['metadata', 'evals'])}: evals is empty; add one, or remove the key")
    under = ("metadata", "evals")
    evals = declared_evals(document, metadata["evals"], under) if "evals" in metadata else (_implicit(artifact),)
    provenance = metadata.get("meta-provenance") or metadata.get("eval-provenance")
    evals = tuple(replace(each, generated_by=_authors(each.id, provenance)) for each in evals)
    return tuple(replace(each, skip_reason="the artifact sets eval-skip") for each in evals) if skip else evals


def _authors(id: str, provenance: Any) -> tuple[str, ...]:
    """The models that are recorded as having written an eval."""
    entries = [each for each in provenance if isinstance(each, dict)] if isinstance(provenance, list) else []
    return tuple(
        str(each.get("generated-by")) for each in entries if isinstance(each.get("evals"), list) and id in each["evals"]
    )


def _implicit(artifact: Artifact) -> Eval:
    return Eval(
        "adheres-to-artifact",
        assertion=f"The agent kept to the instructions in {artifact.name}.",
        evidence="Say which instructions applied to this work, and which of them were kept or broken.",
        implicit=True,
        skip_reason=None if artifact.body else "the artifact holds no instructions",
    )
