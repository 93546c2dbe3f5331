"""The shapes of a model's replies. A request's JSON schema and the reading of its reply both come from these."""

from functools import cache
from typing import Any, Literal

from msgspec import Struct, defstruct, field, inspect

from reeval_pipeline.judging.prompt import closed

Json = dict[str, Any]
Level = Literal["high", "medium", "low"]


class Record(Struct, rename="camel"):
    """Its JSON always has every field."""


class Cited(Record):
    text: str
    cites: list[str]


class Claim(Cited):
    confidence: Level
    quotes: list[str] = []


class Anomaly(Cited):
    kind: Literal["reeval-bug", "eval-design", "judge", "noise", "other"]


class Action(Record):
    title: str
    target: str
    kind: Literal["skill", "docs", "eval", "judge", "reeval", "harness"]
    change: str
    expected_effect: str
    verify: str
    impact: Level
    effort: Level
    cites: list[str]


class Confidence(Record):
    overall: Level
    why: str


class Account(Record):
    tldr: str
    what_happened: list[Claim]
    results: list[Claim]
    why: list[Claim]
    anomalies: list[Anomaly]
    actions: list[Action]
    confidence: Confidence


class Edit(Cited):
    rule: str
    old: str
    new: str


class TraceAccount(Account):
    causes: list[Cited] = []
    edits: list[Edit] = []


class Preference(Record):
    winner: Literal["A", "B", "tie"]
    reason: str = ""


class Answer(Record):
    answer: str


@cache
def answer_among(choices: tuple[str, ...]) -> type[Any]:
    choice: Any = Literal[choices or None]
    return defstruct("Choice", [("choice", choice)], bases=(Answer,)) if choices else Answer


class Subject(Record):
    tool: str | None = None
    change: str | None = None


class Intent(Record):
    job: Literal["choose", "finish", "other"]
    question: str
    name: Literal["states-intent", "no-intent", "contradicts"]
    confidence: Level
    subject: Subject = field(default_factory=Subject)


class Row(Cited):
    row: str


class NamedTools(Record):
    attempt: str
    tools: list[str]


class Quoted(Record):
    at: str
    quote: str


class Fix(Record):
    edit: str
    at: str = ""


class Objection(Record):
    kind: str
    text: str
    source: Quoted
    evidence: list[str] = []
    fix: Fix | None = None


class Observations(Record):
    answer: Cited | None
    findings: list[Cited] = []
    rows: list[Row] = []
    named_tools: list[NamedTools] = []
    remarks: list[Objection] = []


class Headline(Record):
    headline: Cited | None


def schema_of(shape: type) -> Json:
    """Without references or optional fields, which the providers' strict modes do not all take."""
    return _schema(inspect.type_info(shape))


def _schema(kind: inspect.Type) -> Json:
    match kind:
        case inspect.StructType():
            return closed({each.encode_name: _schema(each.type) for each in kind.fields})
        case inspect.ListType():
            return {"type": "array", "items": _schema(kind.item_type)}
        case inspect.UnionType():
            return {"anyOf": list(map(_schema, kind.types))}
        case inspect.LiteralType():
            return {"type": "string", "enum": list(kind.values)}
    return {"type": {inspect.NoneType: "null", inspect.StrType: "string"}[type(kind)]}
