"""How a judge model is named."""

import re
from typing import Any

from reeval_pipeline.errors import UsageError

# Apache-2.0, answers without thinking first, and its context of 262,144 tokens holds real traces.
DEFAULT_LOCAL_MODEL = "local/Qwen/Qwen3-4B-Instruct-2507"
_MANNI_PROVIDERS = {"llama-cpp": "local", "mock": "fake"}


def model_name(value: Any) -> str:
    """`provider/model`. A fake becomes `fake` or `fake/SCORE`, so that every model is one string."""
    if isinstance(value, dict) and list(value) == ["fake"]:
        options = value["fake"] or {}
        if not isinstance(options, dict) or set(options) - {"score"}:
            raise ValueError("a fake takes only a score, as in {fake: {score: 0.95}}")
        value = f"fake/{options.get('score', 1)}"
    if not isinstance(value, str):
        raise ValueError(f"should be a provider/model string, fake, or {{fake: {{score: 0.95}}}} (got {value!r})")
    provider, _, name = value.strip().partition("/")
    if provider == "fake":
        if name and not (re.fullmatch(r"\d*\.?\d+(e-\d+)?", name) and float(name) <= 1):
            raise ValueError(f"a fake's score should be a number from 0 to 1 (got {name})")
    elif not (provider and name):
        raise ValueError(f"needs a provider prefix, as in typesafe-ai/jev-1.14.0 or openai/gpt-5.5 (got {value!r})")
    return value.strip()


def chosen_model(configured: str | None, provider: str | None, model: str | None, *, local: bool = False) -> str | None:
    """The model that a provider and a model name, given apart or together, make of the configured one."""
    provider = None if provider == "auto" else _MANNI_PROVIDERS.get(provider or "", provider)
    if local and provider not in (None, "local"):
        raise UsageError(f"--local and --provider {provider} name two judges; drop one")
    provider = "local" if local else provider
    if not provider:
        return model or configured
    if model:
        return model if model.partition("/")[0] == provider else f"{provider}/{model}"
    if configured and configured.partition("/")[0] == provider:
        return configured
    if provider not in ("local", "fake"):
        raise UsageError(f"there is no default model for {provider}; name one with --model")
    return DEFAULT_LOCAL_MODEL if provider == "local" else "fake"
