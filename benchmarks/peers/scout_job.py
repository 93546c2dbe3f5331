"""Inspect Scout's job: one structured scanner that asks all the questions. It runs in the peer's own environment."""

import json
import os

from inspect_scout import AnswerStructured, ScanJob, Scanner, Transcript, llm_scanner, scanjob, scanner
from pydantic import Field, create_model

QUESTIONS = json.loads(os.environ["QUESTIONS"])
# Large enough that no trace is split, as with the other tools.
WINDOW = 1_000_000


@scanner(messages="all")
def all_rules() -> Scanner[Transcript]:
    fields = {key.replace("-", "_"): (bool, Field(description=text)) for key, text in QUESTIONS.items()}
    answer = AnswerStructured(type=create_model("Rules", **fields))
    return llm_scanner(question="Which statements are true?", answer=answer, cache=True, context_window=WINDOW)


@scanjob
def job() -> ScanJob:
    return ScanJob(scanners=[all_rules()])
