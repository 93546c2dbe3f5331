"""Finding a project's rules files."""

from pathlib import Path

NAMES = ("CLAUDE.md", "AGENTS.md", "GEMINI.md")


def repository_root(folder: Path) -> Path:
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)


def rules_files(project: Path, root: Path) -> dict[str, Path]:
    """Those from the project up to its root, and in the root's `.claude`, by the name that reports show.

    That is the bare file name. Where two share it, the nested one goes by its path from the root.
    """
    folders = [folder for folder in (project, *project.parents) if folder.is_relative_to(root)]
    found = [folder / name for folder in (*folders, root / ".claude") for name in NAMES if (folder / name).is_file()]
    # AGENTS.md is often a link to CLAUDE.md.
    paths = [path for path in found if path is next(first for first in found if first.samefile(path))]
    outermost = {path.name: path for path in sorted(paths, key=lambda path: -len(path.parts))}
    return {path.name if outermost[path.name] is path else path.relative_to(root).as_posix(): path for path in paths}
