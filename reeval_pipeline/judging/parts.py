"""Reading a state that is too long for one call: evidence from each part, and then one decision from all of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from reeval_pipeline.judging.pool import Ask
from reeval_pipeline.providers.size import size_line
from reeval_pipeline.records.evals import Question
from reeval_pipeline.records.runs import Run
from reeval_pipeline.store.blobs import Blobs
from reeval_pipeline.text import clipped

FROM_A_PART = (
    "The state is one part of a longer record, and another call will decide from what each part shows. In reasoning, "
    "report everything in this part that bears on the question, for or against, with step numbers and short quotes. "
    'Vote "fail" only if this part shows a violation that nothing elsewhere could undo; otherwise vote "pass" if it '
    'holds anything of relevance, and "not-applicable" if not.'
)
FROM_ALL_PARTS = "The record was too long to show whole. Each part was read in turn, and this is what each showed."
# A model that refuses a part this small is refusing the question and its artifact, and halving cannot help.
_SMALLEST_PART = 1000
_QUOTED_STEPS, _QUOTE_CHARS = 10, 600


@dataclass
class Reading:
    """One long state, with every question that is asked of it."""

    asks: list[Ask]
    state: str
    blobs: Blobs
    part_chars: int
    parts: list[list[Ask]] = field(default_factory=list)
    """For each part, an ask for each question."""
    tasks: str = ""
    turns: dict[Ask, int] = field(default_factory=dict)
    contested: set[Ask] = field(default_factory=set)
    """A part showed a violation, so the decision alone cannot pass the eval."""

    @classmethod
    def of(cls, asks: list[Ask], blobs: Blobs, state_chars: int, limit: int) -> "Reading":
        """A state that is under the limit was refused by the provider, so it starts as two parts."""
        return cls(
            asks,
            asks[0].trace_hash,
            blobs,
            limit if state_chars > limit else max(state_chars * 6 // 10, _SMALLEST_PART),
        )

    def split(self) -> list[Ask]:
        """The asks that gather evidence, at the current size of a part."""
        questions = [self.blobs.get(ask.plan_hash, Question) for ask in self.asks]
        plans = [
            self.blobs.put(replace(each, evidence=f"{each.evidence or ''} {FROM_A_PART}".lstrip(), yes_or_no=False))
            for each in questions
        ]
        state = self.blobs.get(self.state, dict[str, Any])
        # Any part may be judged against what was asked. The prompts also stand whole where they were given.
        tasks = "\n\n".join(turn["task"] for turn in (*state.get("turns", ()), state) if "task" in turn)
        self.tasks = clipped(tasks, self.part_chars // 5)
        pieces = list(split_state(state, self.part_chars - len(self.tasks)))
        states = [
            self.blobs.put({"part": f"{at} of {len(pieces)}", "tasks": self.tasks, "record": text})
            for at, text in enumerate(pieces, 1)
        ]
        self.parts = [[Ask(self.asks[0].judge, state, plan, 1) for plan in plans] for state in states]
        return [ask for part in self.parts for ask in part]

    def shrink(self) -> bool:
        """Counts what the parts cost. If one was refused as too long, halves their size and says so."""
        for position, ask in enumerate(self.asks):
            self.turns[ask] = self.turns.get(ask, 0) + sum(len(part[position].paid) for part in self.parts)
        refused = any(run.permanent for part in self.parts for ask in part for run in ask.runs)
        if refused and self.part_chars // 2 >= _SMALLEST_PART:
            self.part_chars //= 2
            return True
        return False

    def conclude(self) -> list[Ask]:
        """Points each ask at the evidence for it. Without every part, it is an error or over budget instead."""
        ready = []
        for position, ask in enumerate(self.asks):
            readings = [part[position] for part in self.parts]
            runs = [each.runs[0] for each in readings if each.runs]
            self.turns[ask] += len(ask.paid)
            ask.have, ask.paid, ask.over_budget = {}, set(), False
            if failed := [run for run in runs if run.error]:
                error = f"the state is too long for one call, and a part of it failed: {failed[0].error}"
                permanent = any(run.permanent for run in failed)
                ask.have = dict.fromkeys(range(ask.wanted), Run(error=error, permanent=permanent))
            elif len(runs) < len(readings):
                ask.over_budget = True
            else:
                evidence = [self._evidence(each.trace_hash, run) for each, run in zip(readings, runs, strict=True)]
                if len(str(evidence)) > self.part_chars - len(self.tasks):
                    # What the parts reported stays. The steps that they cite are a second copy, and make room.
                    evidence = [each | {"steps": "[left out]"} for each in evidence]
                ask.trace_hash = self.blobs.put({"note": FROM_ALL_PARTS, "tasks": self.tasks, "parts": evidence})
                ready.append(ask)
                if any(run.vote == "fail" for run in runs):
                    self.contested.add(ask)
        return ready

    def sized(self, error: str) -> str:
        """With the size of the whole state, which is what a user can narrow, in place of the part's."""
        return f"{error.splitlines()[0]}\n{size_line(self.blobs.get(self.state, dict[str, Any]))}"

    def _evidence(self, state: str, run: Run) -> dict[str, Any]:
        part = self.blobs.get(state, dict[str, str])
        found = [re.search(rf"(?m)^\[{step}\] .*(?:\n  .*)*", part["record"]) for step in run.steps[:_QUOTED_STEPS]]
        quotes = [each[0][:_QUOTE_CHARS] + "[… left out]" * (len(each[0]) > _QUOTE_CHARS) for each in found if each]
        return {"part": part["part"], "violation": run.vote == "fail", "evidence": run.reasoning, "steps": quotes}


def split_state(state: dict[str, Any], limit: int) -> Iterator[str]:
    """The state as text, cut between steps where it can be. Every character lands in some part."""
    lines: list[str] = []
    size = 0
    for heading, block in _blocks(state):
        # Half the limit, so that escapes cannot take one slice over it.
        for start in range(0, len(block), limit // 2):
            piece = block[start : start + limit // 2]
            cost = len(msgspec.json.encode(piece).decode())
            if lines and size + cost > limit:
                yield "\n".join(lines)
                lines, size = [f"{heading} (continued)"], len(heading)
            lines.append(f"  {piece}" if start else piece)
            size += cost
    yield "\n".join(lines)


def _blocks(state: dict[str, Any]) -> Iterator[tuple[str, str]]:
    sections: Sequence[tuple[str, Any]] = [
        *(
            (f"turn {at} {key}", text)
            for at, turn in enumerate(state.get("turns", ()), 1)
            for key, text in turn.items()
        ),
        *((key, value) for key, value in state.items() if key != "turns"),
    ]
    for name, value in sections:
        heading = f"## {name}"
        yield heading, heading
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        if name.endswith("transcript"):
            yield from ((heading, step) for step in re.split(r"\n(?=\[)", text))
        else:
            yield from ((heading, f"  {line}") for line in text.split("\n"))
