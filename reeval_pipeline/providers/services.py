"""The providers and gateways, and the wire formats that each one speaks."""

from collections.abc import Callable

from reeval_pipeline.providers.base import Model
from reeval_pipeline.providers.endpoints import Service
from reeval_pipeline.providers.hosted import Route
from reeval_pipeline.providers.wire.chat import ChatCompletions
from reeval_pipeline.providers.wire.decisions import Decisions
from reeval_pipeline.providers.wire.gemini import Gemini
from reeval_pipeline.providers.wire.messages import Messages
from reeval_pipeline.providers.wire.system_one import SystemOne

_GATEWAY_DECISION_MODELS = r"/jev\b|\bdecisions?\b|\bdecider\b"

SERVICES = {
    service.name: service
    for service in (
        Service(
            "anthropic",
            "https://api.anthropic.com/v1",
            ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
            ("ANTHROPIC_BASE_URL",),
            key_header="x-api-key",
        ),
        Service(
            "google",
            "https://generativelanguage.googleapis.com/v1beta",
            ("GOOGLE_GENERATIVE_AI_API_KEY", "GOOGLE_API_KEY", "GEMINI_API_KEY"),
            ("GOOGLE_GEMINI_BASE_URL",),
            key_header="x-goog-api-key",
        ),
        Service(
            "openai",
            "https://api.openai.com/v1",
            ("OPENAI_API_KEY",),
            ("OPENAI_BASE_URL",),
            decision_models=r"^gpt-6-luna$",
        ),
        Service(
            "typesafe-ai",
            "https://api.typesafe.ai/v1",
            ("TYPESAFE_AI_API_KEY", "TYPESAFE_API_KEY"),
            ("TYPESAFE_AI_BASE_URL", "TYPESAFE_BASE_URL"),
            decision_models=".",
        ),
        Service(
            "vercel",
            "https://ai-gateway.vercel.sh/v1",
            ("AI_GATEWAY_API_KEY", "VERCEL_OIDC_TOKEN"),
            ("AI_GATEWAY_BASE_URL",),
            decision_models=_GATEWAY_DECISION_MODELS,
            fields={"providerOptions": {"gateway": {"caching": "auto"}}},
        ),
        Service(
            "openrouter",
            "https://openrouter.ai/api/v1",
            ("OPENROUTER_API_KEY",),
            decision_models=_GATEWAY_DECISION_MODELS,
            # Another upstream would be another judge under the same name.
            fields={"provider": {"allow_fallbacks": False}},
        ),
    )
}
GATEWAYS = ("vercel", "openrouter")
DIRECT = tuple(name for name in SERVICES if name not in GATEWAYS)

FORMATS: dict[tuple[str, str], Callable[[Route], Model]] = {
    ("anthropic", "chat"): Messages,
    ("google", "chat"): Gemini,
    ("openai", "chat"): ChatCompletions,
    ("openai", "decisions"): Decisions,
    ("typesafe-ai", "decisions"): SystemOne,
    ("vercel", "chat"): ChatCompletions,
    ("vercel", "decisions"): Decisions,
    ("openrouter", "chat"): ChatCompletions,
    ("openrouter", "decisions"): SystemOne,
}
