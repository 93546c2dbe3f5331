"""The peer's job: one StructuredJudge call for each pre-rendered trace. It runs in the peer's own environment.

Usage: pydantic_evals_job.py QUESTIONS_AS_JSON RENDERED_FOLDER BASE_URL CONCURRENCY
"""

import json
import sys
from pathlib import Path

from pydantic_ai.models.concurrency import ConcurrencyLimitedModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import StructuredJudge


async def load(path: Path) -> str:
    return path.read_text()


asked, rendered, url, concurrency = sys.argv[1:]
questions = json.loads(asked)
chat = OpenAIChatModel("judge", provider=OpenAIProvider(base_url=url, api_key="stand-in"))
judge = StructuredJudge(questions, model=ConcurrencyLimitedModel(chat, limiter=int(concurrency)))
cases = [Case(name=path.stem, inputs=path) for path in sorted(Path(rendered).iterdir())]
report = Dataset(name="rules", cases=cases, evaluators=[judge]).evaluate_sync(
    load, max_concurrency=int(concurrency), progress=False
)
assert sum(len(case.assertions) for case in report.cases) == len(cases) * len(questions)
