"""Whether an artifact has changed since a session, which is then graded against words that it never saw."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from reeval_pipeline.artifacts.manifest import Manifest, file_hash, file_name, read_manifest
from reeval_pipeline.config.settings import Settings
from reeval_pipeline.errors import UsageError
from reeval_pipeline.records.coverage import ContentCheck, Coverage, ManifestUse
from reeval_pipeline.records.rows import StoredTrace
from reeval_pipeline.text import shown


class Staleness:
    def __init__(self, settings: Settings) -> None:
        self._named, self._folder = settings.manifest, settings.capture.dir
        self._changed_at = cache(lambda path: datetime.fromtimestamp(os.path.getmtime(path), UTC))
        self._hash, self._is_folder = cache(file_hash), cache(os.path.isdir)

    def find(self, trace: StoredTrace, project: Path | None, warnings: list[str]) -> tuple[Path, Manifest] | None:
        """The session's manifest: the one named, else beside the trace, else in a capture folder."""
        if self._named:
            manifest = read_manifest(self._named)
            if trace.session_id and manifest.session_id != trace.session_id:
                raise UsageError(f"{shown(self._named)} is of session {manifest.session_id}, not of {trace.session_id}")
            return self._named, manifest
        stem, base = os.path.splitext(trace.path)[0], os.path.dirname(trace.path)
        folders = [os.path.join(folder, self._folder) for folder in (base, project) if folder]
        name, refused = file_name(trace.session_id or ""), []
        candidates = [f"{stem}.manifest.json", *(f"{folder}/{name}" for folder in folders if self._is_folder(folder))]
        for path in map(Path, filter(os.path.exists, candidates)):
            try:
                if (manifest := read_manifest(path)).session_id == trace.session_id:
                    return path, manifest
                refused.append(f"the manifest {shown(path)} is of another session, so it was not used")
            except UsageError as error:
                refused.append(str(error))
        warnings += refused
        return None

    def check(
        self, row: Coverage, ended_at: str | None, manifest: Manifest | None, roots: Sequence[Path | None]
    ) -> Coverage:
        """A manifest's hashes decide where they can. Otherwise a later modification time is a suspicion."""
        if not row.files:
            return row
        changed_at = max(map(self._changed_at, row.files))
        content = manifest and self._compare(row.files, manifest, roots)
        stale = None
        if content and content.status != "skipped":
            stale = content.status == "mismatch"
        elif ended_at:
            with suppress(ValueError):
                ended = datetime.fromisoformat(ended_at)
                stale = changed_at > (ended if ended.tzinfo else ended.replace(tzinfo=UTC))
        modified = None if stale is None else changed_at.isoformat(timespec="seconds")
        return replace(row, stale=stale, modified_at=modified, content_check=content)

    def _compare(self, files: Sequence[str], manifest: Manifest, roots: Sequence[Path | None]) -> ContentCheck:
        recorded = {each.path: each.sha256 for each in manifest.artifacts}
        bases, unrecorded = [root for root in (*roots, Path(manifest.root)) if root], False
        for file in map(Path, files):
            names = [file.relative_to(base).as_posix() for base in bases if file.is_relative_to(base)]
            expected = next((recorded[name] for name in names if name in recorded), None)
            if expected and expected != self._hash(file):
                return ContentCheck("mismatch", expected=expected, actual=self._hash(file))
            unrecorded = unrecorded or not expected
        return ContentCheck("skipped", "the manifest does not record it") if unrecorded else ContentCheck("match")


def manifest_use(path: Path, manifest: Manifest, coverage: Sequence[Coverage]) -> ManifestUse:
    count = [row.content_check.status for row in coverage if row.content_check].count
    sha = (manifest.git or {}).get("sha")
    tallies = count("match"), count("mismatch"), count("skipped")
    return ManifestUse(
        str(path), manifest.session_id, manifest.captured_at, *tallies, git_sha=None if sha is None else str(sha)
    )


def stale_warnings(coverage: Sequence[Coverage]) -> list[str]:
    stale = [
        (row.ref, bool(row.content_check and row.content_check.status == "mismatch")) for row in coverage if row.stale
    ]
    return [
        f"{how} since the session, and graded as it is now: {', '.join(refs)}"
        for how, by_hash in (("changed", True), ("probably changed (by file time)", False))
        if (refs := [ref for ref, certain in stale if certain == by_hash])
    ]
