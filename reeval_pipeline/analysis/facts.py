"""What the insights are told about one eval. A model cites short ids, and what is kept cites paths."""

from collections.abc import Iterator
from functools import cached_property

from reeval_pipeline.analysis.citing import text_of
from reeval_pipeline.analysis.digest import fitted, in_turns, size
from reeval_pipeline.analysis.remarks import Declaration
from reeval_pipeline.analysis.replies import Json
from reeval_pipeline.analysis.sentences import Source
from reeval_pipeline.analysis.tried import Tried, excerpt, last_steps
from reeval_pipeline.config.load import Config
from reeval_pipeline.redaction import Redactor
from reeval_pipeline.text import brief

_MOST_CHARS, _MOST_ATTEMPTS = 24_000, 60
_ESCAPES = str.maketrans({"%": "%25", "/": "%2F", "+": "%2B"})
_ACROSS = {(False, False): "none", (True, False): "change", (False, True): "harness", (True, True): "both"}


class Facts:
    def __init__(self, id: str, cells: list[Tried], config: Config, redact: Redactor) -> None:
        self.id, self.cells, self._redact, self.path = id, cells, redact, id.translate(_ESCAPES)
        self.declared = Declaration.of(cells[0].result.planned, config.base, redact)
        outcomes, places = {cell.result.outcome for cell in cells}, [cell.result.planned.cell for cell in cells]
        self.verdict = "fail" if "fail" in outcomes else "error" if "error" in outcomes else "pass"
        self.across = _ACROSS[
            len({each.environment for each in places}) > 1, len({each.harness for each in places}) > 1
        ]
        self.name, self._paths = id.rpartition(" › ")[2], dict[str, str]()
        self.labels = list(dict.fromkeys(label for cell in cells for label in cell.checks))

    @property
    def urgency(self) -> tuple[bool, ...]:
        """Sorts failures first, then changes for the worse, comparisons and errors."""
        is_worse = any(cell.result.effect == "worse" for cell in self.cells)
        return self.verdict != "fail", not is_worse, self.across == "none", self.verdict != "error"

    @property
    def own_words(self) -> str:
        return "\n".join([self.id, *self.labels, *(cell.name for cell in self.cells)])

    @cached_property
    def given(self) -> Json:
        """What both calls get."""
        attempts = [each for cell in self.cells for each in cell.attempts]
        groups = " › ".join(self.id.split(" › ")[1:-1])
        about = {"path": self.path, "name": self.name, "group": groups, "file": self.declared.file}
        given = {
            "eval": about | {"across": self.across, "verdict": self.verdict},
            "prompts": [excerpt(text, attempts[0], 1000, self._redact) for text in attempts[0].trace.prompts],
            "judgeQuestions": list(dict.fromkeys(call.question for each in attempts for call in each.live.calls)),
            "checks": self.labels,
            "facts": [{"id": f"F{number}", **fact} for number, fact in enumerate(self._facts(), 1)],
            "attempts": list(self._attempts()),
        }
        return _trimmed(self._redact.within(given))

    @cached_property
    def sources(self) -> dict[str, Source]:
        found = {
            each["id"]: Source(each["path"], text_of(each), True, each.get("effect")) for each in self.given["facts"]
        }
        for each in self.given["attempts"]:
            found[each["id"]] = Source(path := self._paths[each["id"]], text_of(each))
            for number, _, text in (line.partition(" ") for line in each.get("lines", ())):
                found[f"{each['id']}#{number}"] = Source(f"transcript:{path}#{number}", text)
        return found

    def slots(self, job: str) -> Json:
        """What may be written besides the answer."""
        is_whole = all(len(cell.attempts) == cell.result.planned.runs for cell in self.cells)
        has_rows = is_whole and len(self.cells) > 1 and (job != "other" or self.across in ("harness", "both"))
        moves = ("helped", "made it worse") if self.across != "harness" else ()
        cells = [fact for fact in self.given["facts"] if has_rows and fact["kind"] == "cell"]
        return {
            "rows": [fact["id"] for fact in cells if fact["verdict"] == "fail" or fact.get("effect") in moves],
            "findings": is_whole and job != "other" and self.across == "change",
            "namedTools": job == "choose",
        }

    def _path(self, cell: Tried) -> str:
        place = cell.result.planned.cell
        return f"{self.path}/{place.harness.translate(_ESCAPES)}+{place.environment.translate(_ESCAPES)}"

    def _facts(self) -> Iterator[Json]:
        yield {"kind": "eval", "path": self.path, "name": self.name, "verdict": self.verdict}
        for cell in self.cells:
            yield {"kind": "cell", "path": (path := self._path(cell)), **cell.summary}
            for label in self.labels:
                fact = {"kind": "check", "path": f"{path}/checks/{label.translate(_ESCAPES)}", "label": label}
                said = [each.message for each in cell.checks.get(label, ()) if each.outcome != "pass" and each.message]
                unmet = {"assertion": brief(self._redact(said[0]).partition("\n")[0], 240)} if said else {}
                yield {**fact, "result": cell.tally(label), **unmet}
            if cell.effort:
                yield {"kind": "effort", "path": f"{path}/effort", **cell.effort}

    def _attempts(self) -> Iterator[Json]:
        """Failures first, with the cells taking turns."""
        turns = in_turns([(cell, each) for each in cell.counted] for cell in self.cells)
        turns.sort(key=lambda pair: pair[1].live.outcome == "pass")
        for number, (cell, each) in enumerate(turns[:_MOST_ATTEMPTS], 1):
            self._paths[f"A{number}"] = self._redact(f"{self._path(cell)}#{each.live.run}")
            text = excerpt(each.trace.final_message, each, 1500, self._redact)
            lines = {"lines": last_steps(each, self._redact)} if each.live.outcome == "fail" else {}
            yield {"id": f"A{number}", "cell": cell.name, "outcome": each.live.outcome, "lastText": text, **lines}


def _trimmed(given: Json) -> Json:
    """What says least goes first. The cells' facts and those of failed checks always stay."""

    def drop(key: str, spare: list[Json]) -> None:
        while spare and size(given) > _MOST_CHARS:
            given[key].remove(spare.pop())
            given["trimmed"] = True

    drop("attempts", [each for each in given["attempts"] if each["outcome"] == "pass"])
    drop("facts", [each for each in given["facts"] if each["kind"] in ("check", "effort") and "assertion" not in each])
    drop("attempts", given["attempts"][1:])
    return dict(fitted(given, _MOST_CHARS))
