"""Reading the `tracevals` section of a manni config, in its current or its earlier spelling."""

from typing import Any

from reeval_pipeline.config.document import Closed, Document, snake
from reeval_pipeline.errors import UsageError

SECTION = "tracevals"
_FOR_OTHER_COMMANDS = ("fill", "runtime", "conformance")
_SERVED = ("anthropic", "openai", "claude-cli")


class _Command(Closed):
    enabled: bool = True


class _Graders(Closed):
    command: _Command | None = None


def translate(document: Document) -> tuple[dict[str, Any], list[str]]:
    """The section as our settings, and notices about the keys that are ignored."""
    top = _mapping(document, document.data)
    for key in top:
        if (key != SECTION and key.lower() == SECTION) or snake(key) in ("judge", "calibrate", "fail_on_review"):
            raise UsageError(f"{document.place([key])}: the settings belong under a key spelled {SECTION}")
    _refuse_external_evals(document, top.get("collections"))
    section = dict(_mapping(document, top.get(SECTION), SECTION))
    judge = section["judge"] = dict(_mapping(document, section.get("judge"), SECTION, "judge"))
    shared, render = _mapping(document, top.get("providers"), "providers"), section.pop("render", None)
    render = dict(_mapping(document, render, SECTION, "render"))
    ignored = [f"{key} (for manni's other commands)" for key in _FOR_OTHER_COMMANDS if section.pop(key, None)]
    if section.pop("history", None):
        ignored.append("history (the store keeps it)")
    if judge.pop("maxCostUsd", None) is not None:
        ignored.append("judge.maxCostUsd (the budget is judge.maxTurns)")
    for theirs, ours in (("maxTotalChars", "max_state_chars"), ("maxBlockChars", "tool_output_chars")):
        if theirs in render:
            judge[ours] = render.pop(theirs)
    if render:
        key = next(iter(render))
        raise UsageError(f"{document.place([SECTION, 'render', key])}: unknown key render.{key}; remove it")
    if "failOnNeedsReview" in section:
        section["failOnReview"] = section.pop("failOnNeedsReview")
    graders = document.validate(_Graders, section.pop("graders", None) or {}, (SECTION, "graders"))
    if graders.command and not graders.command.enabled:
        section["execution"] = {"allow": []}
    # A model that stands beside a provider is used only if that provider wins.
    provider, model = section.pop("provider", None) or shared.get("provider"), section.pop("model", None)
    if not model and shared.get("provider") in (None, provider):
        model = shared.get("model")
    if provider and provider != "auto":
        section["provider"] = provider = {"llama-cpp": "local", "mock": "fake"}.get(str(provider), provider)
        model = "fake" if provider == "fake" else model and f"{provider}/{model}"
    if model:
        judge.setdefault("model", model)
    section.setdefault("providers", {name: shared[name] for name in _SERVED if shared.get(name)})
    ignored += [f"providers.{name}" for name in shared if name not in (*_SERVED, "provider", "model")]
    return section, [f"{document.path.name}: ignored {', '.join(ignored)}"] if ignored else []


def _mapping(document: Document, value: Any, *where: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise UsageError(f"{document.place(where)}: {'.'.join(where) or 'the file'} should be a mapping")
    return value or {}


def _refuse_external_evals(document: Document, collections: Any) -> None:
    for at, collection in enumerate(collections if isinstance(collections, list) else []):
        sources = collection.get("externalMetadata") if isinstance(collection, dict) else None
        for source in sources if isinstance(sources, list) else []:
            keys = source.get("keys") if isinstance(source, dict) else None
            # Without `keys`, a file may supply evals too, depending on each artifact's schema.
            if keys is None or "metadata" in str(keys):
                raise UsageError(
                    f"{document.place(['collections', at, 'externalMetadata'])}: evals kept in externalMetadata are "
                    "not read. Move them into each artifact's front matter, or if this file holds none, list its keys"
                )
