"""How an eval is declared, in an artifact's front matter or in the config."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, PositiveFloat, field_validator, model_validator

from reeval_pipeline.config.document import Closed, Document, Text, Where
from reeval_pipeline.config.fields import Texts
from reeval_pipeline.errors import UsageError
from reeval_pipeline.records.evals import Eval, Severity


def _is_id(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]*", text):
        raise ValueError(f"should be lowercase letters, digits and hyphens, such as ran-tests (got {text!r})")
    return text


class Declaration(Closed):
    id: Annotated[Text, AfterValidator(_is_id)]
    assertion: Text | None = None
    grader: Text = "ai"
    options: dict[str, Any] = {}
    severity: Severity = "error"
    type: Literal["capability", "regression"] = "regression"
    skip: bool = False
    evidence: Text | None = None
    examples: dict[Literal["pass", "fail"], Texts] = {}
    weight: PositiveFloat = 1

    @field_validator("grader", "severity", mode="before")
    @classmethod
    def _earlier_spelling(cls, value: Any) -> Any:
        return {"llm": "ai", "info": "notice"}.get(value, value) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _has_assertion(self) -> Self:
        if self.assertion is None and self.grader in ("ai", "human"):
            raise ValueError(f"the {self.grader} grader needs an assertion; add one")
        return self


def declared_evals(document: Document, entries: Any, under: Where) -> tuple[Eval, ...]:
    """The evals of one list. A faulty entry becomes an eval that carries its error."""
    evals: dict[str, Eval] = {}
    for index, entry in enumerate(entries if isinstance(entries, list) else [entries]):
        where, positional = (*under, index), f"eval-{index + 1}"
        fields = {"id": positional, "assertion": entry} if isinstance(entry, str) else entry
        try:
            declared = _planned(document.validate(Declaration, fields, where), document.line(where))
            if declared.id in evals:
                first = evals[declared.id].line
                raise UsageError(f"{document.place(where)}: the id {declared.id} is taken on line {first}; rename one")
        except UsageError as error:
            own = fields.get("id") if isinstance(fields, dict) else None
            name = own if isinstance(own, str) and own and own not in evals else positional
            declared = Eval(name if name not in evals else f"{name}-again", line=document.line(where), error=str(error))
        evals[declared.id] = declared
    return tuple(evals.values())


def _planned(declared: Declaration, line: int) -> Eval:
    return Eval(
        id=declared.id,
        grader=declared.grader,
        line=line,
        assertion=declared.assertion or "",
        evidence=declared.evidence,
        passing_examples=declared.examples.get("pass", ()),
        failing_examples=declared.examples.get("fail", ()),
        options=declared.options,
        severity=declared.severity,
        weight=declared.weight,
        skip_reason="the eval sets skip" if declared.skip else None,
    )
