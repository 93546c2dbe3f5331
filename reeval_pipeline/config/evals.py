"""How an eval is declared, in an artifact's front matter or in the config."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from reeval_pipeline.config.document import Closed, Document, Text, Where
from reeval_pipeline.config.fields import OneOrMore, Texts
from reeval_pipeline.config.judge import Runs, StateOptions
from reeval_pipeline.errors import UsageError
from reeval_pipeline.records.evals import Eval, Severity, Target


def _is_id(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]*", text):
        raise ValueError(f"should be lowercase letters, digits and hyphens, such as ran-tests (got {text!r})")
    return text


def _target(value: Any) -> tuple[Target, str | None]:
    if value in ("transcript", "last-message", "files", "artifact"):
        return value, None
    is_file = isinstance(value, dict) and set(value) == {"source", "path"} and value["source"] == "file"
    if is_file and isinstance(value["path"], str) and value["path"]:
        return "file", value["path"]
    raise ValueError(
        f"should be transcript, last-message, files, artifact or {{source: file, path: P}} (got {value!r})"
    )


def _word(value: Any) -> Any:
    """`true` and `false` are programs too."""
    return str(value).lower() if isinstance(value, bool) else value


_ONLY_FOR = {
    "ai": {"provider", "model", "runs", "state"},
    "command": {"command", "success_exit_codes", "timeout_ms", "generated_assertion_hash"},
}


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
    target: Annotated[tuple[Target, str | None], PlainValidator(_target)] = ("transcript", None)
    provider: Text | None = None
    model: Text | None = None
    runs: Runs | None = None
    state: StateOptions | None = None
    command: list[Annotated[str, Field(min_length=1), BeforeValidator(_word)]] = []
    success_exit_codes: Annotated[OneOrMore[int], Field(min_length=1)] = (0,)
    timeout_ms: PositiveInt = 30_000
    generated_assertion_hash: str | None = None
    severity_map: dict[str, Severity] = {}

    @field_validator("grader", "severity", mode="before")
    @classmethod
    def _earlier_spelling(cls, value: Any) -> Any:
        return {"llm": "ai", "info": "notice"}.get(value, value) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _has_assertion(self) -> Self:
        if self.assertion is None and self.grader in ("ai", "human"):
            raise ValueError(f"the {self.grader} grader needs an assertion; add one")
        for grader, keys in _ONLY_FOR.items():
            if self.grader != grader and (misplaced := sorted(self.model_fields_set & keys)):
                raise ValueError(f"{misplaced[0].replace('_', '-')} is only for `grader: {grader}`")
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
        target=declared.target[0],
        target_path=declared.target[1],
        provider=declared.provider,
        model=declared.model,
        runs=declared.runs,
        state=declared.state.model_dump(exclude_unset=True, mode="json") if declared.state else {},
        command=tuple(declared.command),
        success_exit_codes=declared.success_exit_codes,
        timeout_ms=declared.timeout_ms,
        assertion_hash=declared.generated_assertion_hash,
        skip_reason="the eval sets skip" if declared.skip else None,
    )
