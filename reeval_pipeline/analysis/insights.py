"""A few checked sentences on each eval of an invocation, and a headline for them all."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from msgspec import field, to_builtins

from reeval_pipeline.analysis import saved
from reeval_pipeline.analysis.calls import Analyst, Call, Reply, Shape
from reeval_pipeline.analysis.citing import Drop, text_of
from reeval_pipeline.analysis.digest import size
from reeval_pipeline.analysis.facts import Facts
from reeval_pipeline.analysis.remarks import CONCERNS, SUGGESTIONS, Remark, by_rule
from reeval_pipeline.analysis.replies import Cited, Headline, Intent, Json, Observations, Record
from reeval_pipeline.analysis.sentences import Fault, Sentences, Source
from reeval_pipeline.analysis.slots import Checked, OfEval, observed
from reeval_pipeline.analysis.tried import by_eval
from reeval_pipeline.config.analysis import CHARS_PER_TOKEN
from reeval_pipeline.errors import UsageError
from reeval_pipeline.live.saved import Invocation, invocation_ids, load_invocation

_CLASSIFY = """\
You work out what one eval of a coding agent is for. Its job is "choose" if the agent has to pick a tool, "finish" \
if it has to complete some work, and else "other". question is what its author wants to know, in plain words. \
subject names the tool or the change under test, if any. name says whether the eval's name states its purpose."""
_STYLE = """

Write for someone who knows no statistics. A sentence has at most 25 words, cites the ids that it rests on, and has \
no id in its text. Give counts as the facts do ("3 of 4"), with no percentages, and quote only exact words. Say that \
something helped, made it worse or that we can't tell yet only where a cited fact has that effect. Avoid terms such \
as cell, arm, variant, control, lift, noise, interval and significant. If the input has retry, mend what it lists."""
_KINDS = "; ".join(f"{kind} ({meaning})" for kind, meaning in (CONCERNS | SUGGESTIONS).items())
_INSIGHTS = f"""\
You tell the author of an eval what its results mean. answer replies to intent.question in one or two sentences. \
Fill only the open slots: a sentence for each fact in slots.rows, up to 3 findings, and in namedTools the tools that \
each attempt's last text names. Cite facts (F1), attempts (A1) or their lines (A1#L12).

remarks are about the eval and not the agent. Each quotes one line of source, at L<n>, and is of one of these kinds: \
{_KINDS}. Most evals need none.{_STYLE}"""
_HEADLINE = f"You sum up a run of evals in one sentence, or null if nothing stands out. Cite the evals (F1).{_STYLE}"
_EARLIER, _REPLY_TOKENS, _MOST_HEADLINED = 5, 2000, 50
_SEEN = "remarks"


class Validation(Record):
    dropped: int = 0
    regenerated: int = 0
    drops: list[Drop] = []


class Insights(Record):
    run_id: str
    model: str
    kind: str = "reeval-insights"
    schema_version: int = 1
    headline: Cited | None = None
    evals: list[OfEval] = []
    remarks: list[Remark] = []
    failed: dict[str, str] = {}
    """The error, by the eval's id or under `headline`."""
    stopped: list[str] = []
    """The evals that `analysis.max_tokens` left out."""
    validation: Validation = field(default_factory=Validation)


class _Seen(Record):
    ids: list[str]


def write_insights(invocation: Invocation, analyst: Analyst) -> Insights:
    """Whatever goes wrong with a call is listed under `failed`."""
    return _Run(invocation, analyst).run()


def mark_seen(remarks: Sequence[Remark], analyst: Analyst) -> None:
    """`eval` does not print them again until their eval changes."""
    if remarks:
        saved.write(analyst.store, _SEEN, _Seen(sorted({*_seen(analyst), *(each.id for each in remarks)})))


def _seen(analyst: Analyst) -> list[str]:
    return (saved.read(analyst.store, _SEEN, _Seen) or _Seen([])).ids


class _Run:
    def __init__(self, invocation: Invocation, analyst: Analyst) -> None:
        self.analyst, self.writer, self.invocation = analyst, analyst.writer(), invocation
        self.result = Insights(invocation.id, self.writer.name)
        tried = {id: cells for id, cells in by_eval(invocation).items() if any(cell.attempts for cell in cells)}
        found = (Facts(id, cells, analyst.config, analyst.redact) for id, cells in tried.items())
        self.evals = {facts.id: facts for facts in sorted(found, key=lambda facts: facts.urgency)}

    def run(self) -> Insights:
        result, redact, funded = self.result, self.analyst.redact, self._funded()
        classify = {
            id: self._call(_CLASSIFY, {"call": "classify", **self.evals[id].given}, Intent, [id]) for id in funded
        }
        intents = self._answers(classify)
        for intent in intents.values():
            intent.job = "other" if intent.confidence == "low" else intent.job
        calls = {id: self._observing(self.evals[id], intent) for id, intent in intents.items()}
        for found, remarks in self._checked(calls, lambda id, said: observed(self.evals[id], intents[id], said)):
            result.evals.append(found)
            result.remarks += remarks
        if result.evals:
            self._headline()
        earlier, seen = [by_eval(each) for each in self._earlier()], _seen(self.analyst)
        for id, facts in self.evals.items():
            result.remarks += by_rule(
                facts.cells, [cell for each in earlier for cell in each.get(id, ())], facts.declared
            )
        for remark in result.remarks:
            remark.is_new, remark.text = remark.id not in seen, redact(remark.text)
        result.validation.dropped = len(result.validation.drops)
        return result

    def _funded(self) -> list[str]:
        """By an estimate, so that the same attempts always get the same calls."""
        costs = (2 * size(facts.given) // CHARS_PER_TOKEN + _REPLY_TOKENS for facts in self.evals.values())
        count = sum(total <= self.analyst.settings.max_tokens for total in accumulate(costs))
        self.result.stopped = list(self.evals)[count:]
        return list(self.evals)[:count]

    def _earlier(self) -> list[Invocation]:
        home, found = self.analyst.store.home, []
        for id in [id for id in invocation_ids(home) if id < self.invocation.id][-_EARLIER:]:
            try:
                found.append(load_invocation(home, id))
            except UsageError:
                continue
        return found

    def _call(self, system: str, given: Json, shape: type[Shape], ids: Sequence[str]) -> Call[Shape]:
        attempts = (each for id in ids for cell in self.evals[id].cells for each in cell.attempts)
        return Call(self.writer, system, given, shape, [self.analyst.store.source(each.path).key for each in attempts])

    def _observing(self, facts: Facts, intent: Intent) -> Call[Observations]:
        source = {
            "file": facts.declared.file,
            "lines": [f"L{n} {line[:300]}" for n, line in facts.declared.lines.items()],
        }
        about = {"job": intent.job, "question": intent.question, "subject": to_builtins(intent.subject)}
        given = {"call": "insights", **facts.given, "intent": about, "slots": facts.slots(intent.job), "source": source}
        return self._call(_INSIGHTS, given, Observations, [facts.id])

    def _headline(self) -> None:
        shown = [(self.evals[each.eval_id], each.answer) for each in self.result.evals[:_MOST_HEADLINED]]
        evals = [
            {
                "id": f"F{n}",
                "path": facts.path,
                "name": facts.name,
                "verdict": facts.verdict,
                "answer": said and said.text,
            }
            for n, (facts, said) in enumerate(shown, 1)
        ]
        outcomes = Counter(cell.verdict for cell in self.invocation.cells)
        tally = {**outcomes, "total": outcomes.total(), "unit": "results"}
        verdicts = Counter(facts.verdict for facts in self.evals.values())
        totals = "".join(
            f"\n{own['pass']} of {own.total()} passed\n{own['fail']} of {own.total()} failed"
            for own in (outcomes, verdicts)
        )
        sources = {}
        for each, (facts, _) in zip(self.analyst.redact.within(evals), shown, strict=True):
            effects = {fact["effect"] for fact in facts.given["facts"] if "effect" in fact}
            sources[each["id"]] = Source(
                each["path"], text_of(each) + totals, True, effects.pop() if len(effects) == 1 else None
            )
        sentences = Sentences(sources, "\n".join(facts.own_words for facts, _ in shown))

        def check(_: str, said: Headline) -> Checked:
            checked = Checked(None, [], [])
            if line := said.headline:
                figures = map(int, re.findall(r"(\d{1,9}) evals?\b", line.text))
                is_wrong = any(each not in (*verdicts.values(), verdicts.total()) for each in figures)
                found = Fault("it gives a count of results as one of evals") if is_wrong else sentences.read(line)
                checked.kept = checked.take("headline", line, found)
            return checked

        call = self._call(
            _HEADLINE, {"call": "headline", "tally": tally, "evals": evals}, Headline, [facts.id for facts, _ in shown]
        )
        self.result.headline = next(iter(self._checked({"headline": call}, check)), None)

    def _checked(self, calls: dict[str, Call[Shape]], check: Callable[[str, Shape], Checked]) -> list[Any]:
        """A reply with a fault of wording is asked for once more. If that call fails, the first reply stands."""
        checked = {id: check(id, said) for id, said in self._answers(calls).items()}
        again = {
            id: replace(calls[id], given=calls[id].given | {"retry": each.retry})
            for id, each in checked.items()
            if each.retry
        }
        for id, reply in self._ask(again).items():
            if reply.value:
                checked[id] = check(id, reply.value)
                self.result.validation.regenerated += 1
        self.result.validation.drops += [drop for each in checked.values() for drop in each.drops]
        return [each.kept for each in checked.values()]

    def _answers(self, calls: dict[str, Call[Shape]]) -> dict[str, Shape]:
        """Each call is tried twice."""
        replies = self._ask(calls)
        replies |= self._ask({id: calls[id] for id, reply in replies.items() if reply.error})
        self.result.failed |= {id: reply.error for id, reply in replies.items() if reply.error}
        return {id: reply.value for id, reply in replies.items() if reply.value}

    def _ask(self, calls: dict[str, Call[Shape]]) -> dict[str, Reply[Shape]]:
        try:
            return dict(zip(calls, self.analyst.ask(calls.values()), strict=True))
        except UsageError as error:
            return dict.fromkeys(calls, Reply[Shape](None, str(error)))
