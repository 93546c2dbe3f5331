"""A model's account of a digest, less all that the digest does not bear out."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TypeVar

from msgspec import field
from msgspec.structs import replace

from reeval_pipeline.analysis import saved
from reeval_pipeline.analysis.calls import Analyst, Call
from reeval_pipeline.analysis.citing import Drop, false_count, has_word, holds, numbers, quotations, unfounded
from reeval_pipeline.analysis.commands import runnable
from reeval_pipeline.analysis.digest import Digest
from reeval_pipeline.analysis.fake import FakeWriter
from reeval_pipeline.analysis.recorded import fingerprint
from reeval_pipeline.analysis.replies import Account, Action, Cited, Claim, Edit, Record, TraceAccount
from reeval_pipeline.errors import UsageError
from reeval_pipeline.stages.stored import Stored
from reeval_pipeline.text import brief, plural

Item = TypeVar("Item", bound=Cited | Action)

TRACES = "traces"
"""The scope of recorded traces. An invocation's is its id."""
_SYSTEM = """\
You explain the results of evals of a coding agent to the engineer who owns them. From the digest, say in one \
sentence what matters most (tldr), then what happened, what the results show and why, what looks wrong with the evals \
themselves (anomalies), and at most 5 actions.

Every item cites what it rests on: a fact (F1), evidence (E1), one of its lines (E1:L12), an attempt's id, or one of \
its commands (ID:exec1). Put exact words from what you cite in quotes, and nothing else in quotation marks or \
backticks. State counts and scores only as the cited text has them, and work none out yourself. A program removes \
each item that breaks these rules. Do not claim an effect that the facts call unclear. An action's verify is one \
command of a form that `cli` lists."""
_FOR_TRACES = """

Under causes, sort each eval's failures by what led to them: text names one cause, with no count, and cites lists \
every failure's evidence that has it. Under edits, propose for each failing eval one change to its rule: rule is the \
id of the rule's evidence, old the exact words to replace (empty to add), new the words to put there, and text why."""
_SCORE = re.compile(r"(?i)\bscor\w+[^.\d]{0,40}(\d(?:\.\d+)?)(?![\d%]| of)")
_ID = re.compile(r"\b[EF]\d+(?::L\d+)?\b")
_PROPOSED_RUNS = re.compile(r"(?<!of )\b\d+ (?:more )?(?:runs|tries|attempts)\b")
_MOST_ACTIONS, _SMALL, _EXAMPLES, _SOURCE_CHARS = 5, 5, 3, 300


class Cause(Record):
    eval: str
    text: str
    count: int
    """Added up here from the failures that the model cited."""
    read: int
    """The eval's failures that the digest had room for."""
    failures: int
    examples: list[str]
    cites: list[str]

    @property
    def share(self) -> str:
        if self.read == self.failures:
            return f"{self.count:,} of {plural(self.failures, 'failure')}"
        return f"{self.count:,} of the {plural(self.read, 'failure')} read ({self.failures:,} in all)"


class RuleEdit(Record):
    eval: str
    artifact: str
    old: str
    new: str
    text: str
    cites: list[str]


class Validation(Record):
    citations: int = 0
    invalid: list[str] = []
    dropped: list[Drop] = []
    commands: int = 0
    invalid_commands: list[str] = []
    unverified_numbers: list[str] = []


class Analysis(Record):
    scope: str
    model: str
    created_at: str
    traces: list[str]
    kind: str = "reeval-analysis"
    schema_version: int = 1
    resolved_model: str | None = None
    error: str | None = None
    analysis: Account | None = None
    causes: list[Cause] = []
    edits: list[RuleEdit] = []
    sources: dict[str, str] = {}
    """The start of what each citation names."""
    validation: Validation = field(default_factory=Validation)
    verdicts: str | None = None
    """The fingerprint of the stored verdicts that it is about."""


def analyse(digest: Digest, scope: str, analyst: Analyst) -> Analysis:
    writer = analyst.writer()
    if isinstance(writer.model, FakeWriter) and writer.model.replies.output is None:
        raise UsageError("the fake analysis has no output to answer with; give it one, or name a language model")
    system, shape = (_SYSTEM + _FOR_TRACES, TraceAccount) if scope == TRACES else (_SYSTEM, Account)
    [reply] = analyst.ask([Call(writer, system, digest.data, shape, digest.traces)])
    now = datetime.now(UTC).isoformat(timespec="seconds")
    result = Analysis(scope, writer.name, now, digest.traces, resolved_model=reply.resolved_model, error=reply.error)
    if reply.value:
        _Validator(digest, result, analyst).fill(reply.value)
    return result


def keep(result: Analysis, stored: Stored) -> None:
    """For the HTML report. One that failed leaves the last in place."""
    if not result.error:
        result.verdicts, last = fingerprint(stored), saved.read(stored.store, TRACES, Analysis)
        if last and replace(result, created_at=last.created_at) == last:
            result.created_at = last.created_at
        saved.write(stored.store, TRACES, result)


class _Validator:
    def __init__(self, digest: Digest, result: Analysis, analyst: Analyst) -> None:
        self.digest, self.texts, self.result, self.found = digest, digest.texts, result, result.validation
        self.redact = analyst.redact

    def fill(self, said: Account) -> None:
        everything, confidence = "\n".join(self.texts.values()), said.confidence
        tldr = said.tldr if self._is_borne_out("tldr", said.tldr, everything) else ""
        happened, results = self._kept("whatHappened", said.what_happened), self._kept("results", said.results)
        why = self._kept("why", said.why)
        anomalies, actions = self._kept("anomalies", said.anomalies), self._actions(said.actions)
        if isinstance(said, TraceAccount):
            self._causes(said.causes)
            self._edits(said.edits)
        if not self._is_borne_out("confidence", confidence.why, everything):
            confidence = replace(confidence, why="")
        if self.found.dropped:
            confidence = replace(confidence, overall="low")
        elif self.found.invalid and confidence.overall == "high":
            confidence = replace(confidence, overall="medium")
        self.result.analysis = Account(tldr, happened, results, why, anomalies, actions, confidence)

    def _stands(self, slot: str, text: str, problem: str | None) -> bool:
        if problem:
            self.found.dropped.append(Drop(slot, text, problem))
        return not problem

    def _kept(self, slot: str, items: Sequence[Item]) -> list[Item]:
        kept = []
        for item in items:
            text, given = _text(item), list(dict.fromkeys(item.cites))
            self.found.citations += len(given)
            self.found.invalid += [cite for cite in given if cite not in self.texts and cite not in self.found.invalid]
            item.cites = [cite for cite in given if cite in self.texts]
            cited = "\n".join(self.texts[cite] for cite in item.cites)
            if not item.cites:
                self._stands(slot, text, "it cites nothing that the digest has")
            elif self._is_borne_out(slot, text, cited, item):
                kept.append(item)
                self.result.sources |= {
                    cite: brief(self.texts[cite].replace("\n", " · "), _SOURCE_CHARS) for cite in item.cites
                }
        return kept

    def _is_borne_out(self, slot: str, text: str, cited: str, item: Cited | Action | None = None) -> bool:
        stated, quotes = text, quotations(text) + (item.quotes if isinstance(item, Claim) else [])
        # What is proposed may have new words, and a new number of runs.
        if isinstance(item, Action):
            stated, quotes = _PROPOSED_RUNS.sub("", text), []
        elif isinstance(item, Edit):
            quotes = [each for each in quotes if not holds(f"{item.new}\n{self.texts.get(item.rule, '')}", each)]
        if stands := self._stands(slot, text, self._problem(stated, quotes, cited)):
            large = (each for each in unfounded(stated, cited) if "." in each or float(each) > _SMALL)
            self.found.unverified_numbers += [f"{number} in: {text}" for number in large]
        return stands

    def _problem(self, text: str, quotes: list[str], cited: str) -> str | None:
        if unknown := [id for id in _ID.findall(text) if id not in self.texts and not has_word(cited, id)]:
            return f"it names {unknown[0]}, which is not in the digest"
        if missing := [quote for quote in quotes if not holds(cited, quote)]:
            return f'the quotation "{missing[0]}" is not in what it cites'
        if count := false_count(text, cited):
            return f"the count {count} is not in what it cites"
        # A bare 0 or 1 is most often an exit code or a count.
        known = [float(each) for each in (*_SCORE.findall(cited), *(one for one in numbers(cited) if "." in one))]
        for score in _SCORE.findall(text):
            if float(score) not in [round(each, max(2, len(score) - 2)) for each in known]:
                return f"the score {score} is not the recorded one"
        return None

    def _actions(self, actions: list[Action]) -> list[Action]:
        kept = list[Action]()
        for action in self._kept("actions", actions):
            problem = f"only {_MOST_ACTIONS} actions are kept" if len(kept) == _MOST_ACTIONS else None
            self.found.commands += 1
            try:
                action.verify = runnable(action.verify, self.digest.evals)
            except ValueError as error:
                self.found.invalid_commands.append(action.verify)
                problem = f"its command cannot be run: {error}"
            if self._stands("actions", _text(action), problem):
                kept.append(action)
        return kept

    def _causes(self, causes: list[Cited]) -> None:
        """A failure counts once, for the first cause that cites it."""
        unclaimed = {id: each for id, each in self.digest.evidence.items() if each.failures}
        for cause in self._kept("causes", causes):
            ids = dict.fromkeys(cite.partition(":")[0] for cite in cause.cites)
            own = {id: unclaimed.pop(id) for id in ids if id in unclaimed}
            self._stands("causes", cause.text, None if own else "it cites no failure of its own")
            for title in dict.fromkeys(each.eval for each in own.values()):
                alike = {id: each for id, each in own.items() if each.eval == title}
                examples = [self.redact(source.path) for each in alike.values() for source in each.sources][:_EXAMPLES]
                read = sum(each.failures for each in self.digest.evidence.values() if each.eval == title)
                counts = sum(each.failures for each in alike.values()), read, self.digest.failures[title]
                self.result.causes.append(Cause(self.redact(title), cause.text, *counts, examples, [*alike]))
        self.result.causes.sort(key=lambda cause: (-cause.failures, cause.eval, -cause.count))

    def _edits(self, edits: list[Edit]) -> None:
        for edit in self._kept("edits", edits):
            rule = self.digest.evidence.get(edit.rule)
            if not rule or rule.why != "rule":
                self._stands("edits", edit.text, f"{edit.rule} is no rule in the digest")
            elif not holds("\n".join(rule.lines), edit.old):
                self._stands("edits", edit.text, f'the words "{edit.old}" are not in the rule')
            else:
                names = self.redact(rule.eval), self.redact(rule.ref)
                self.result.edits.append(RuleEdit(*names, edit.old, edit.new, edit.text, edit.cites))


def _text(item: Cited | Action) -> str:
    return f"{item.title}: {item.change}" if isinstance(item, Action) else item.text
