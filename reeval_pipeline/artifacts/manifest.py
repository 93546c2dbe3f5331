"""A session manifest: the hashes of a project's artifacts when a session began, to tell later whether they changed."""

import hashlib
import re
import subprocess
import sys
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from reeval_pipeline.artifacts.library import AGENT_FOLDERS, COMMAND_FOLDER, SKILL_FOLDERS
from reeval_pipeline.artifacts.rules import repository_root, rules_files
from reeval_pipeline.errors import UsageError
from reeval_pipeline.records.evals import ArtifactType
from reeval_pipeline.text import read_text, shown

VERSION = 1


class Recorded(Struct):
    name: str
    type: str
    path: str
    sha256: str
    bytes: int


class Manifest(Struct, rename="camel", omit_defaults=True):
    version: int
    session_id: str
    captured_at: str
    root: str
    artifacts: list[Recorded]
    hook_event: str | None = None
    reason: str | None = None
    transcript_path: str | None = None
    git: dict[str, Any] | None = None
    device: dict[str, Any] | None = None
    tool: dict[str, Any] | None = None
    config: dict[str, Any] | None = None


def file_name(session_id: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]", "-", session_id).lstrip(".")[:128] + ".json"


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def capture(project: Path, session_id: str) -> Manifest:
    root = repository_root(project)
    artifacts = [
        Recorded(name, kind, path.relative_to(root).as_posix(), file_hash(path), path.stat().st_size)
        for name, kind, path in _artifacts(project, root)
        if path.is_file()
    ]
    return Manifest(
        version=VERSION,
        session_id=session_id,
        captured_at=datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        root=str(root),
        artifacts=sorted(artifacts, key=lambda each: each.path),
        git=_git(root),
        device={"id": hashlib.sha256(str(uuid.getnode()).encode()).hexdigest()[:16], "platform": sys.platform},
        tool={"name": "reeval-pipeline", "version": version("reeval-pipeline")},
    )


def read_manifest(path: Path) -> Manifest:
    try:
        manifest = msgspec.json.decode(read_text(path), type=Manifest)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{shown(path)} is no session manifest: {error}") from None
    if manifest.version > VERSION:
        raise UsageError(f"{shown(path)} has version {manifest.version}, and this release reads version {VERSION}")
    return manifest


def _artifacts(project: Path, root: Path) -> Iterator[tuple[str, ArtifactType, Path]]:
    yield from ((name, "project-rules", path) for name, path in rules_files(project, root).items())
    for base in dict.fromkeys((project, root)):
        for folder in SKILL_FOLDERS:
            yield from ((path.parent.name, "skill", path) for path in (base / folder).glob("*/SKILL.md"))
        for folder in AGENT_FOLDERS:
            yield from ((path.stem, "agent", path) for path in (base / folder).glob("*.md"))
        yield from ((path.stem, "slash-command", path) for path in (base / COMMAND_FOLDER).rglob("*.md"))


def _git(root: Path) -> dict[str, Any] | None:
    command = ["git", "-c", "core.fsmonitor=false", "--no-optional-locks", "status", "--porcelain=v2", "--branch"]
    try:
        status = subprocess.run(command, cwd=root, capture_output=True, timeout=5, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    lines = status.decode(errors="replace").splitlines()
    head = dict(line.split(" ", 2)[1:] for line in lines if line.startswith("# "))
    return {"sha": head["branch.oid"], "branch": head["branch.head"], "dirty": len(lines) > len(head)}
