"""From a model's name, through the list of gateways, to the model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from reeval_pipeline.config.judge import EndpointSettings, JudgeSettings
from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.providers.base import Model
from reeval_pipeline.providers.claude_cli import ClaudeCli
from reeval_pipeline.providers.endpoints import Endpoint
from reeval_pipeline.providers.fake import Fake
from reeval_pipeline.providers.gate import Gate
from reeval_pipeline.providers.hosted import Json, Route, merged
from reeval_pipeline.providers.keys import Variables
from reeval_pipeline.providers.local import Local
from reeval_pipeline.providers.services import DIRECT, FORMATS, GATEWAYS, SERVICES


@dataclass(frozen=True)
class Router:
    gateways: Sequence[str]
    endpoints: Mapping[str, EndpointSettings]
    base: Path
    offline: bool = False

    def __post_init__(self) -> None:
        if len(set(self.gateways)) < len(self.gateways):
            raise UsageError(f"gateway names one gateway twice ({', '.join(self.gateways)}); remove the second")
        for name, settings in self.endpoints.items():
            foreign = {"base_url", "api_key_env"} if name == "claude-cli" else {"command"}
            if misplaced := sorted(foreign & settings.model_fields_set):
                raise UsageError(f"providers.{name} takes no {misplaced[0]}; remove it")

    @classmethod
    def of(cls, config: Config) -> "Router":
        settings = config.settings
        return cls(settings.gateway, {str(k): v for k, v in settings.providers.items()}, config.base, settings.offline)

    def model(self, written: str, judge: JudgeSettings, gate: Gate) -> Model:
        """Makes no call and needs no key."""
        prefix, _, name = written.partition("/")
        if prefix == "fake":
            return Fake(float(name or 1))
        if prefix == "local":
            return Local(name, self.base, self.offline)
        by_provider: dict[str, Json] = {str(key): value for key, value in judge.provider_options.items()}
        if prefix == "claude-cli":
            return ClaudeCli(name, by_provider.get(prefix, {}), self._settings(prefix), self.base, gate, self.offline)
        gateway = self._gateway(written, prefix, judge.gateway)
        service, sent = (SERVICES[prefix], name) if gateway == "direct" else (SERVICES[gateway], written)
        api = judge.api or ("decisions" if re.search(service.decision_models, sent) else "chat")
        if not (wire_format := FORMATS.get((service.name, api))):
            raise UsageError(f'judge.api is {api}, which {service.name} does not have for "{written}"; remove it')
        variables = Variables(self.base)
        endpoint = Endpoint(service, self._settings(service.name), variables)
        options = _options(by_provider, service.name, prefix)
        hint = partial(self._hint, gateway, variables)
        return wire_format(Route(written, sent, endpoint, options, gate, self.offline, hint))

    def _settings(self, name: str) -> EndpointSettings:
        return self.endpoints.get(name) or EndpointSettings()

    def _gateway(self, written: str, prefix: str, pinned: str | None) -> str:
        """The choice never depends on keys or outages, so that the same config always gives the same judge."""
        if pinned and pinned not in self.gateways:
            raise UsageError(f"judge.gateway pins {pinned}, which is not in the gateway list; add it there")
        for gateway in [pinned] if pinned else self.gateways:
            if gateway != "direct" or prefix in DIRECT:
                return gateway
        direct = ", ".join(f"{name}/" for name in DIRECT)
        fix = "Pin vercel or openrouter instead" if pinned else "Add vercel or openrouter to gateway"
        raise UsageError(
            f'no gateway can serve the judge model "{written}": direct calls only {direct} models. '
            f"{fix}, or use openai/ with providers.openai.base_url"
        )

    def _hint(self, chosen: str, variables: Variables) -> str:
        """For a missing key: another gateway whose key is there."""
        for name in GATEWAYS:
            if name != chosen and (found := variables.first(SERVICES[name].key_variables[:1])):
                if name in self.gateways:
                    return (
                        f". {found[0]} is set, but {chosen} serves this model: to use it, pin judge.gateway to {name}"
                    )
                return f". {found[0]} is set, but no gateway in the config uses it: put {name} first in gateway"
        return ""


def _options(by_provider: Mapping[str, Json], service: str, prefix: str) -> Json:
    # `typesafe` is the name that the AI SDK files TypeSafe's options under.
    own = by_provider.get(service) or (by_provider.get("typesafe", {}) if service == "typesafe-ai" else {})
    if service == "vercel" and (passed := {key: by_provider[key] for key in (prefix, "gateway") if key in by_provider}):
        return own | {"providerOptions": merged(passed, own.get("providerOptions") or {})}
    return own
