"""What is kept of a model's observations on one eval: those that are in an open slot, and pass their checks."""

from dataclasses import dataclass
from typing import Any

from reeval_pipeline.analysis.citing import Drop, has_word
from reeval_pipeline.analysis.facts import Facts
from reeval_pipeline.analysis.remarks import gated
from reeval_pipeline.analysis.replies import Cited, Intent, NamedTools, Observations, Record, Row
from reeval_pipeline.analysis.sentences import Fault, Sentences

_MOST_FINDINGS = 3


class OfEval(Record):
    eval_id: str
    intent: Intent
    answer: Cited | None = None
    findings: list[Cited] = []
    rows: list[Row] = []
    named_tools: list[NamedTools] = []


@dataclass
class Checked:
    """What is left of one reply."""

    kept: Any
    drops: list[Drop]
    retry: list[str]

    def take(self, slot: str, said: Cited, found: Cited | Fault) -> Cited | None:
        if isinstance(found, Cited):
            return found
        self.drops.append(Drop(slot, said.text, found.reason))
        self.retry += [f"{slot}: {found.reason}"] * found.is_wording
        return None


def observed(facts: Facts, intent: Intent, said: Observations) -> Checked:
    found, slots, sources = OfEval(facts.id, intent), facts.slots(intent.job), facts.sources
    remarks, drops = gated(said.remarks, facts.declared, {id: each.path for id, each in sources.items()})
    checked = Checked((found, remarks), drops, [])
    texts = {each["id"]: each["lastText"] for each in facts.given["attempts"]}
    naming: dict[str, set[str]] = {}
    for each in said.named_tools:
        tools = [tool for tool in each.tools if slots["namedTools"] and has_word(texts.get(each.attempt, ""), tool)]
        reason = "that attempt's final message does not name it" if slots["namedTools"] else "that slot is closed"
        drops += [Drop("namedTools", tool, reason) for tool in each.tools if tool not in tools]
        found.named_tools += [NamedTools(sources[each.attempt].path, tools)] if tools else []
        for tool in tools:
            naming.setdefault(tool.lower(), set()).add(each.attempt)
    sentences = Sentences(sources, facts.own_words, {tool: _named_in(ids, facts) for tool, ids in naming.items()})
    if said.answer:
        found.answer = checked.take("answer", said.answer, sentences.read(said.answer, most=2))
    for row in said.rows:
        is_open = row.row in slots["rows"] and sources[row.row].path not in [each.row for each in found.rows]
        if kept := checked.take("rows", row, sentences.read(row) if is_open else Fault("that row is closed or taken")):
            found.rows.append(Row(kept.text, kept.cites, sources[row.row].path))
    for finding in said.findings:
        read = sentences.read(finding) if slots["findings"] else Fault("that slot is closed")
        others = [each.text.casefold() for each in (found.answer, *found.rows, *found.findings) if each]
        if isinstance(read, Cited) and (read.text.casefold() in others or len(found.findings) == _MOST_FINDINGS):
            read = Fault(f"it repeats another sentence, or comes after {_MOST_FINDINGS} findings")
        found.findings += filter(None, [checked.take("findings", finding, read)])
    return checked


def _named_in(ids: set[str], facts: Facts) -> str:
    """Over all the attempts that were shown, and over those of each cell."""
    shown = facts.given["attempts"]
    groups = [shown, *([each for each in shown if each["cell"] == cell.name] for cell in facts.cells)]
    return "\n".join(f"{sum(each['id'] in ids for each in group)} of {len(group)}" for group in groups)
