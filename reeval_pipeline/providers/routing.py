"""From a model's name, through the list of gateways, to the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from reeval_pipeline.config.judge import EndpointSettings
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.providers.base import Model
from reeval_pipeline.providers.chat import ChatCompletions
from reeval_pipeline.providers.endpoints import SERVICES, Endpoint
from reeval_pipeline.providers.fake import Fake
from reeval_pipeline.providers.local import Local

_DIRECT = ("openai",)


@dataclass(frozen=True)
class Router:
    gateways: Sequence[str]
    endpoints: Mapping[str, EndpointSettings]
    base: Path
    offline: bool = False

    @classmethod
    def of(cls, config: Config) -> "Router":
        settings = config.settings
        return cls(settings.gateway, {str(k): v for k, v in settings.providers.items()}, config.base, settings.offline)

    def model(self, written: str, pinned: str | None = None) -> Model:
        """Makes no call and reads no key."""
        prefix, _, name = written.partition("/")
        if prefix == "fake":
            return Fake(float(name or 1))
        if prefix == "local":
            return Local(name, self.base, self.offline)
        gateway = self._gateway(written, prefix, pinned)
        service, sent = (prefix, name) if gateway == "direct" else (gateway, written)
        endpoint = Endpoint(SERVICES[service], self.endpoints.get(service) or EndpointSettings(), self.base)
        return ChatCompletions(written, sent, endpoint, self.offline)

    def _gateway(self, written: str, prefix: str, pinned: str | None) -> str:
        if pinned and pinned not in self.gateways:
            raise UsageError(f"judge.gateway pins {pinned}, which is not in the gateway list; add it there")
        for gateway in [pinned] if pinned else self.gateways:
            if gateway != "direct" or prefix in _DIRECT:
                return gateway
        direct = ", ".join(f"{name}/" for name in _DIRECT)
        raise UsageError(
            f'no gateway can serve the judge model "{written}": direct calls only {direct} models. '
            "Add vercel or openrouter to gateway, or use openai/ with providers.openai.base_url"
        )
