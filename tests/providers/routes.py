"""Every route, and a judge on one of them without the stages around it."""

import json
import os
import struct
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from reeval_pipeline.config.load import Config
from reeval_pipeline.config.settings import Settings
from reeval_pipeline.judging.budget import Budget
from reeval_pipeline.judging.pool import Ask, JudgePool
from reeval_pipeline.providers.base import Receipt
from reeval_pipeline.records.evals import Question
from reeval_pipeline.store.store import Store

KEY = "plain/key-0123456789"
STATE = {"task": "Add greet().", "output": "Added greet.js."}


@dataclass(frozen=True)
class Route:
    model: str
    service: str
    variable: str
    path: str
    decides: bool = False

    def settings(self, server):
        gateway = self.service if self.service in ("vercel", "openrouter") else "direct"
        return {"gateway": [gateway], "providers": {self.service: {"base_url": server.origin}}}


ANTHROPIC = Route("anthropic/claude-sonnet-4-6", "anthropic", "ANTHROPIC_API_KEY", "/v1/messages")
GOOGLE = Route(
    "google/gemini-3.8-flash",
    "google",
    "GOOGLE_GENERATIVE_AI_API_KEY",
    "/v1beta/models/gemini-3.8-flash:generateContent",
)
CHAT = Route("openai/gpt-4.1", "openai", "OPENAI_API_KEY", "/v1/chat/completions")
LUNA = Route("openai/gpt-6-luna", "openai", "OPENAI_API_KEY", "/v1/decisions", True)
JEV = Route("typesafe-ai/jev-1.14.0", "typesafe-ai", "TYPESAFE_AI_API_KEY", "/v1/systemone", True)
VERCEL_CHAT = Route("anthropic/claude-sonnet-5", "vercel", "AI_GATEWAY_API_KEY", "/v1/chat/completions")
VERCEL_JEV = Route("typesafe-ai/jev-1.14.0", "vercel", "AI_GATEWAY_API_KEY", "/v1/decisions", True)
OPENROUTER_CHAT = Route("mistral/large", "openrouter", "OPENROUTER_API_KEY", "/api/v1/chat/completions")
OPENROUTER_JEV = Route("typesafe/jev-1.14", "openrouter", "OPENROUTER_API_KEY", "/api/alpha/decisions", True)
ROUTES = [ANTHROPIC, GOOGLE, CHAT, LUNA, JEV, VERCEL_CHAT, VERCEL_JEV, OPENROUTER_CHAT, OPENROUTER_JEV]


def on(*routes):
    return pytest.mark.parametrize("route", routes, ids=lambda route: f"{route.service}:{route.model}")


every_route = on(*ROUTES)
language_routes = on(*(route for route in ROUTES if not route.decides))


@contextmanager
def pool_of(judge=None, **settings):
    config = Config(Settings.model_validate({"judge": {"cache": False} | (judge or {})} | settings), Path.cwd())
    store = Store(config.home)
    with JudgePool(config, store, Budget(10**6)) as pool:
        yield pool, store


@contextmanager
def pool_on(route, server, key=KEY, **judge):
    with (
        mock.patch.dict(os.environ, {route.variable: key}),
        pool_of({"model": route.model} | judge, **route.settings(server)) as opened,
    ):
        yield opened


def ask_once(pool, state=STATE, questions=1):
    judge = pool.judges()[0]
    pool.prepare([judge])
    return judge.ask(json.dumps(state).encode(), [Question(f"Claim {n}.") for n in range(questions)], Receipt())


def ask(route, server, state=STATE, questions=1, **judge):
    """The runs of one call."""
    with pool_on(route, server, **judge) as (pool, _):
        return ask_once(pool, state, questions)


def ask_all(pool, store, states, questions=1, runs=1, models=()):
    """Every run of every question about every state, as the verdicts stage gets them."""
    plans = [store.blobs.put(Question(f"Claim {n}.")) for n in range(questions)]
    jobs = [
        [Ask(judge, blob, plan, runs) for judge in list(map(pool.judge, models)) or pool.judges() for plan in plans]
        for blob in map(store.blobs.put, states)
    ]
    return [run for asks in pool.answer((job, job) for job in jobs) for each in asks for run in each.runs]


def states(count):
    return [{"task": f"Task {n}."} for n in range(count)]


def png(width=400, height=300):
    """The start of a PNG file, which is all that a stand-in reads."""
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + b"\x08\x02\0\0\0"
