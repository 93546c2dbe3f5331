"""Installing each peer, and the command that gives it the job."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
HOME = HERE.parents[1] / ".venv" / "peers"
CONCURRENCY = 64
_PACKAGES = {
    "pydantic-evals": ["pydantic-evals==2.85.0", "pydantic-ai-slim[openai]==2.85.0", "openai==3.77.0"],
    "scout": ["inspect-scout==0.7.1", "inspect-ai==0.3.299", "inspect-swe==0.2.72", "openai==3.77.0"],
}
_PROMPTFOO_OFF = "TELEMETRY UPDATE SHARING REMOTE_GENERATION REDTEAM_REMOTE_GENERATION SHARE_EMAIL_REQUEST DEBUG_LOG"


class Job(NamedTuple):
    command: list[object]
    variables: dict[str, str]


def install(name: str) -> None:
    """promptfoo needs a newer Node.js than most systems have, which micromamba fetches."""
    folder = HOME / name
    if (done := folder / "installed").exists():
        return
    if name == "promptfoo":
        subprocess.run(["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", "nodejs=24.16.0"], check=True)
        # Its optional dependencies' scripts would download browsers.
        npm = ["npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", "promptfoo@0.126.0"]
        subprocess.run(npm, check=True, env=os.environ | {"PATH": f"{folder}/bin:{os.environ['PATH']}"})
    else:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *_PACKAGES[name]], check=True)
    done.touch()


def pydantic_evals(corpus: Path, url: str) -> Job:
    python, questions = HOME / "pydantic-evals/bin/python", json.dumps(_questions(corpus))
    quiet = {"PYDANTIC_AI_NO_BANNER": "1", "LOGFIRE_SEND_TO_LOGFIRE": "false"}
    return Job([python, HERE / "pydantic_evals_job.py", questions, _rendered(corpus), url, CONCURRENCY], quiet)


def scout(corpus: Path, url: str) -> Job:
    """It reads session files itself, so its import is on the clock, as our reading is."""
    program = HOME / "scout/bin/scout"
    shutil.copy(HERE / "scout_job.py", corpus)
    limits = f"--max-transcripts {CONCURRENCY} --max-connections {CONCURRENCY} --max-processes 1"
    script = f"""mkdir "$WORK" && "$0" import claude_code -P path=traces -T "$WORK/db" &&
        exec "$0" scan scout_job.py -T "$WORK/db" --scans "$WORK/scans" --model openai-api/mock/judge {limits}"""
    work = corpus / f"scout-{os.urandom(4).hex()}"
    variables = {"MOCK_API_KEY": "stand-in", "MOCK_BASE_URL": url, "SCOUT_DISPLAY": "plain", "WORK": str(work)}
    variables |= {"QUESTIONS": json.dumps(_questions(corpus)), "XDG_CACHE_HOME": str(work)}
    return Job(["sh", "-c", script, program], variables)


def promptfoo(corpus: Path, url: str) -> Job:
    """It has no batched rubric, so it asks once for each question. Its second run is from its cache."""
    judge = {"id": "openai:chat:judge", "config": {"apiBaseUrl": url}}
    checks = [{"type": "llm-rubric", "metric": key, "value": text} for key, text in _questions(corpus).items()]
    config = {
        "prompts": ["{{trace}}"],
        "providers": ["echo"],
        "sharing": False,
        "defaultTest": {"options": {"provider": judge}, "assert": checks},
        "tests": [{"vars": {"trace": f"file://{path}"}} for path in sorted(_rendered(corpus).iterdir())],
    }
    (corpus / "promptfoo.json").write_text(json.dumps(config))
    variables = {f"PROMPTFOO_DISABLE_{name}": "1" for name in _PROMPTFOO_OFF.split()}
    variables |= {"PROMPTFOO_ASSERTIONS_MAX_CONCURRENCY": "1", "OPENAI_API_KEY": "stand-in"}
    program = [HOME / "promptfoo/bin/node", HOME / "promptfoo/node_modules/.bin/promptfoo"]
    flags = ["--no-share", "--no-table", "--no-progress-bar", "--no-write"]
    return Job([*program, "eval", "-c", "promptfoo.json", "-j", CONCURRENCY, *flags], variables)


def _questions(corpus: Path) -> dict[str, str]:
    return dict(re.findall(r"- id: (\S+)\n\s+assertion: (.+)", (corpus / "project/CLAUDE.md").read_text()))


def _rendered(corpus: Path) -> Path:
    """For a peer that cannot read a session file: every message, call and result as text, made off the clock."""
    if not (folder := corpus / "rendered").exists():
        folder.mkdir()
        for trace in (corpus / "traces").iterdir():
            (folder / f"{trace.stem}.txt").write_text("\n".join(_lines(trace)))
    return folder


def _lines(trace: Path) -> list[str]:
    lines = []
    for record in map(json.loads, trace.read_text().splitlines()):
        content = record["message"]["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "tool_use":
                lines.append(f"tool call {block['name']}: {json.dumps(block['input'])}")
            elif block["type"] == "tool_result":
                lines.append(f"tool result: {block['content']}")
            else:
                lines.append(f"{record['type']}: {block['text']}")
    return lines
