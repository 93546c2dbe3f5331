"""The text that an eval grades when its `target` is not the transcript."""

from pathlib import Path

from reeval_pipeline.attempts.window import Window
from reeval_pipeline.errors import EvalError, UsageError
from reeval_pipeline.records.evals import Artifact, Eval
from reeval_pipeline.text import read_text

# Far beyond what any judge reads in one call, and small enough to hold in memory for each eval.
MAX_FILE_BYTES = 20_000_000


def target_text(declared: Eval, artifact: Artifact, window: Window) -> str:
    if declared.target == "last-message":
        return window.trace.final_message or ""
    if declared.target == "files":
        edited = dict.fromkeys(edit.path for _, edit in window.session.edits)
        return "\n".join(window.changed_files if window.trace.live else edited)
    if declared.target == "artifact":
        return artifact.content
    return _project_file(declared.target_path or "", window.project)


def _project_file(name: str, project: Path | None) -> str:
    if not project:
        raise EvalError(f"the target {name} cannot be read: the project is not on this machine; name it with --project")
    path = (project / name.replace("\\", "/")).resolve()
    if Path(name).is_absolute() or not path.is_relative_to(project.resolve()):
        raise EvalError(f"the target {name} is outside the project; give a relative path that stays inside it")
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise EvalError(f"the target {name} should be a file in the project, of at most {MAX_FILE_BYTES:,} bytes")
    try:
        return read_text(path)
    except UsageError as error:
        raise EvalError(str(error)) from None
