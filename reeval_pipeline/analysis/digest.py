"""The digest: all that a model is told about some results, as facts and evidence that it can cite, within a cap."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any, TypeVar

import msgspec

from reeval_pipeline.analysis.citing import text_of
from reeval_pipeline.analysis.commands import USAGE
from reeval_pipeline.analysis.replies import Json
from reeval_pipeline.attempts.window import Numbered, Window
from reeval_pipeline.config.judge import StateOptions
from reeval_pipeline.errors import UsageError
from reeval_pipeline.judging.state import build_state
from reeval_pipeline.records.rows import Source
from reeval_pipeline.redaction import Redactor
from reeval_pipeline.text import brief, clipped
from reeval_pipeline.traces.model import Trace

Item = TypeVar("Item")

_ONLY_STEPS = StateOptions(task=False, output=False, files=False, diff=False)
_LINE_CHARS, _OUTPUT_CHARS = 200, 100
# The rest is kept for evidence, without which a model can only repeat the facts.
_FACTS_SHARE = 0.75
_MOST_DROPPED, _COUNT_DIGITS = 50, 10


@dataclass
class Evidence:
    ref: str
    why: str
    lines: list[str]
    priority: int
    eval: str
    failures: int = 0
    """How many recorded failures it stands for."""
    sources: Sequence[Source] = ()
    """The first few of their traces."""

    @property
    def data(self) -> Json:
        own = {"ref": self.ref, "why": self.why, "eval": self.eval, "lines": self.lines, "priority": self.priority}
        return own | ({"failures": self.failures} if self.failures else {})


@dataclass
class Digest:
    data: Json
    evidence: dict[str, Evidence]
    traces: list[str]
    """The keys of those that it quotes."""
    failures: dict[str, int] = field(default_factory=dict)
    """Of each eval on recorded traces."""
    evals: list[Json] = field(default_factory=list)
    """Each live eval's id, cells and tags, which a command may select."""

    @property
    def texts(self) -> dict[str, str]:
        """All that can be cited, by its id."""
        found = {fact["id"]: text_of(fact) for fact in self.data["facts"]}
        for each in self.data["evidence"]:
            found[each["id"]] = text_of({key: value for key, value in each.items() if key != "priority"})
            steps = (re.match(r"(L\d+) (.*)", line) for line in each["lines"])
            found |= {f"{each['id']}:{step[1]}": step[2] for step in steps if step}
        for id, attempt in self.data["attempts"].items():
            found[id] = text_of(attempt)
            found |= {f"{id}:exec{number}": text_of(each) for number, each in enumerate(attempt["execs"], 1)}
        return found


def assemble(
    head: Json, facts: Sequence[Json], evidence: Sequence[Evidence], attempts: Json, cap: int, redact: Redactor
) -> Digest:
    """Each list has its most telling items first. `cap` is in characters."""
    data = redact.within({"digestVersion": 1, **head, "cli": USAGE})
    left_out = {"facts": len(facts), "evidence": len(evidence), "attempts": len(attempts)}
    data |= {"attempts": {}, "facts": [], "evidence": [], "dropped": [], "leftOut": left_out}
    room = cap - size(data) - _COUNT_DIGITS - size([f"E{len(evidence)}"] * min(len(evidence), _MOST_DROPPED))
    if room < cap / 4:
        raise UsageError("analysis.max_input_tokens leaves too little room for the facts; raise it")

    def take(item: Any, kept_free: float = 0) -> bool:
        nonlocal room
        if fits := (needed := size(item) + 1) <= room - kept_free:
            room -= needed
        return fits

    for_evidence, kept = room * (1 - _FACTS_SHARE) * bool(evidence), {}
    for fact in facts:
        if not take(shown := redact.within({"id": f"F{len(data['facts']) + 1}", **fact}), for_evidence):
            break
        data["facts"].append(shown)
    for number, each in enumerate(sorted(evidence, key=lambda each: each.priority), 1):
        shown = redact.within({"id": f"E{number}", **each.data})
        if take(shown):
            data["evidence"].append(shown)
            kept[shown["id"]] = each
        elif len(data["dropped"]) < _MOST_DROPPED:
            data["dropped"].append(shown["id"])
    for id, attempt in attempts.items():
        if not take(shown := {redact(id): redact.within(attempt)}):
            break
        data["attempts"] |= shown
    data["leftOut"] = {name: total - len(data[name]) for name, total in left_out.items()}
    return Digest(data, kept, sorted({source.key for each in kept.values() for source in each.sources}))


def size(value: object) -> int:
    return len(msgspec.json.encode(value).decode())


def fitted(value: Any, cap: int) -> Any:
    """With its longest texts cut, and marked, until it has at most `cap` characters or none is long."""
    limit, cut = cap, value
    while size(cut) > cap and limit > _LINE_CHARS:
        limit = limit * 4 // 5
        cut = each_text(value, lambda text: clipped(text, limit))  # noqa: B023
    return cut


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: each_text(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [each_text(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def step_lines(trace: Trace, steps: list[Numbered], redact: Redactor) -> list[str]:
    """As the judge reads them, but each on one short line that starts `L<n>`."""
    turns = build_state(Window(trace, steps), _ONLY_STEPS, redact, _OUTPUT_CHARS).parts.get("turns", [])
    text = placeless("\n".join(turn["transcript"] for turn in turns), trace.cwd)
    return [
        f"L{number} {brief(said, _LINE_CHARS)}" for number, said in re.findall(r"(?m)^\[(\d+)] (.*(?:\n .*)*)", text)
    ]


def placeless(text: str, folder: str | None, stand_in: str = ".") -> str:
    """Without the folder that the agent worked in, which differs between machines and attempts."""
    if not folder or len(folder) == 1 or folder not in text:
        return text
    # Only a whole path, since a short folder such as /app is also in src/app.py.
    return re.sub(rf"(?:(?<![\w.-])|(?<=\\[nt])){re.escape(folder)}(?![\w-]|\.\w)", stand_in, text)


def in_turns(groups: Iterable[Iterable[Item]]) -> list[Item]:
    """So that one noisy eval cannot crowd out the others."""
    return [item for item in chain.from_iterable(zip_longest(*groups)) if item is not None]
