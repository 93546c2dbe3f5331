"""A language model for tests, whose replies are given. They are read and validated as any model's are."""

import asyncio
import hashlib
import inspect
import json
import runpy
from typing import Any

from reeval_pipeline.analysis.replies import Json
from reeval_pipeline.config.analysis import FakeAnalysis, InFile
from reeval_pipeline.errors import UsageError
from reeval_pipeline.live.declaring import explained, line_in
from reeval_pipeline.live.factories import validated
from reeval_pipeline.providers.base import CallError, Chat, LanguageModel, Receipt
from reeval_pipeline.text import shown


def fake_analysis(**replies: Any) -> FakeAnalysis:
    """Takes `output`, `vote`, `answer` and `insights`: each a reply, a function of the call's input, or an error."""
    return validated(FakeAnalysis, replies, "fake_analysis()")


def loaded(named: InFile) -> FakeAnalysis:
    if not named.file.is_file():
        raise UsageError(f"the analysis model is in {shown(named.file)}, which is not a file")
    try:
        found = runpy.run_path(str(named.file)).get(named.name)
    except (Exception, SystemExit) as error:
        raise UsageError(f"{shown(named.file)}:{line_in(named.file, error) or 1}: {explained(error)}") from None
    if not isinstance(found, FakeAnalysis):
        raise UsageError(f"{shown(named.file)} should set {named.name} = fake_analysis(…)")
    return found


class FakeWriter(LanguageModel):
    provider = name = "fake"

    def __init__(self, replies: FakeAnalysis) -> None:
        self.replies = replies
        self.is_code = any(callable(reply) for _, reply in replies)
        self.wording = hashlib.sha256(ascii(replies).encode()).hexdigest()

    def complete(self, chat: Chat, receipt: Receipt) -> str:
        receipt.requests += 1
        given, fields = json.loads(chat.context), chat.schema["properties"]
        asked = {key: value for key, value in given.items() if key != "task"} | {"prompt": chat.context}
        if "tldr" in fields:
            reply = self._reply("output", given)
        elif "winner" in fields:
            reply = {"winner": vote} if isinstance(vote := self._reply("vote", asked), str) else vote
        elif "attempt" in given:
            reply = _answer(self._reply("answer", asked), given)
        else:
            reply = _insights(self._reply("insights", given), given)
        return reply if isinstance(reply, str) else json.dumps(reply, default=repr)

    def _reply(self, name: str, given: Json) -> Any:
        reply = getattr(self.replies, name)
        try:
            reply = reply(given) if callable(reply) else reply
            reply = asyncio.run(reply) if inspect.iscoroutine(reply) else reply
        except Exception as error:
            raise CallError(f"the fake's {name} raised {explained(error)}") from None
        if isinstance(reply, Exception):
            raise CallError(explained(reply))
        if isinstance(reply, dict) and "error" in reply:
            raise CallError(str(reply["error"]))
        return reply


def _answer(reply: Any, given: Json) -> Any:
    reply = {"text": reply} if isinstance(reply, str) else {} if reply is None else reply
    if not isinstance(reply, dict):
        return reply
    return {"choice": reply.get("choice", given.get("choices", [None])[0]), "answer": reply.get("text", "fake answer")}


def _insights(reply: Any, given: Json) -> Any:
    """One fixed reply serves all three calls."""
    if not isinstance(reply, dict):
        return reply
    if given["call"] != "classify":
        return {"answer": None, "headline": None} | reply
    usual = {"job": "other", "question": given["eval"]["name"], "name": "states-intent", "confidence": "high"}
    return usual | intent if isinstance(intent := reply.get("intent") or {}, dict) else intent
