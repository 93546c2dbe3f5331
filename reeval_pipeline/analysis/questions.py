"""Questions that gate nothing, asked of each attempt or of pairs. The model is not told whose work it reads."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

from reeval_pipeline.analysis import saved
from reeval_pipeline.analysis.answers import Answered, OfAttempt, Vote, head_to_head, win_rates
from reeval_pipeline.analysis.blinding import Blind
from reeval_pipeline.analysis.calls import Analyst, Call, Reply
from reeval_pipeline.analysis.digest import each_text, fitted
from reeval_pipeline.analysis.replies import Json, Preference, Record, answer_among
from reeval_pipeline.attempts.window import Window
from reeval_pipeline.config.analysis import Inquiry
from reeval_pipeline.judging.state import Evidence, build_state
from reeval_pipeline.live.saved import Invocation, Saved
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import brief

_OF_ONE = """\
You read what a coding agent did in one attempt at a task, and answer a question about it in a few sentences, from \
the record alone. If there are choices, pick the one that fits best. Any images are those under artifacts, in order."""
_OF_TWO = """\
You compare two attempts at a task, a and b, on one question. The winner is "A" or "B", or "tie" if neither is \
clearly ahead; give the reason in one sentence. Their order and their length mean nothing. Any images are those \
under artifacts, in order, with a's first."""
_ANSWER_CHARS, _REASON_CHARS = 1000, 200


class _Saved(Record):
    traces: list[str]
    questions: list[Answered]


def ask_questions(invocation: Invocation, asked: Mapping[str, Sequence[Inquiry]], analyst: Analyst) -> list[Answered]:
    """`asked` is by the eval's id. All the calls go out together, and the answers are kept for `analyze`."""
    askers = [
        _Asker(name, inquiry, [each for each in invocation.attempts if each.live.eval == name], analyst)
        for name, inquiries in asked.items()
        for inquiry in inquiries
    ]
    replies = iter(analyst.ask(call for asker in askers for call in asker.calls()))
    found = [asker.answered(replies) for asker in askers]
    if found:
        keys = [analyst.store.source(each.path).key for each in invocation.attempts if asked.get(each.live.eval)]
        saved.write(analyst.store, f"{invocation.id}-questions", _Saved(keys, found))
    return found


def saved_answers(invocation: Invocation, store: Store) -> list[Answered]:
    found = saved.read(store, f"{invocation.id}-questions", _Saved)
    return found.questions if found else []


class _Asker:
    def __init__(self, name: str, inquiry: Inquiry, attempts: list[Saved], analyst: Analyst) -> None:
        self.inquiry, self.analyst, self.writer = inquiry, analyst, analyst.writer(inquiry.model)
        self.options, across = inquiry.shown, list[str](dict.fromkeys(inquiry.across))
        self.result = Answered(name, analyst.redact(inquiry.question), self.writer.name, across)
        self.blind = Blind(attempts, "harness" in across)
        self.attempts = [
            each for each in attempts if (_can_be_paired(each) if across else each.live.outcome != "error")
        ]
        self.pairs = [pair for cut in across for pair in self._pairs(cut)]
        self.result.error = self._obstacle([one for _, *two in self.pairs for one in two] if across else self.attempts)
        if self.result.error:
            self.attempts, self.pairs = [], []
        if "harness" in across and self.options.transcript:
            self.result.warning = "transcripts are shown, and how an agent uses its tools can give the harness away"

    def calls(self) -> Iterator[Call[Any]]:
        if self.inquiry.across:
            yield from (self._call(_OF_TWO, Preference, {"a": a, "b": b}) for _, a, b in self.pairs)
        else:
            shape = answer_among(tuple(map(self.analyst.redact, self.inquiry.choices)))
            yield from (self._call(_OF_ONE, shape, {"attempt": each}) for each in self.attempts)

    def answered(self, replies: Iterator[Reply[Any]]) -> Answered:
        result = self.result
        own = [next(replies) for _ in (self.pairs if result.across else self.attempts)]
        errors = [reply.error for reply in own if reply.error]
        result.error, result.failed_calls = result.error or next(iter(errors), None), len(errors)
        if not result.across:
            for (_, _, live), reply in zip(self.attempts, own, strict=True):
                text = brief(reply.value.answer, _ANSWER_CHARS) if reply.value else ""
                choice = getattr(reply.value, "choice", None)
                result.answers.append(OfAttempt(str(live.cell), live.run, choice, text, reply.error))
            return result
        for (vote, _, _), reply in zip(self.pairs, own, strict=True):
            if reply.value:
                vote.winner = dict(zip("BA" if vote.swapped else "AB", (vote.a, vote.b), strict=True)).get(
                    reply.value.winner
                )
                vote.reason = brief(reply.value.reason, _REASON_CHARS)
                result.votes.append(vote)
        result.rates, result.head_to_head = win_rates(result.votes), head_to_head(result.votes)
        return result

    def _pairs(self, cut: str) -> Iterator[tuple[Vote, Saved, Saved]]:
        """Each pair twice, with the attempts in the order that they are shown."""
        common, groups = "harness" if cut == "environment" else "environment", defaultdict(list)
        for each in self.attempts:
            groups[getattr(each.live.cell, common), each.live.run].append(each)
        for (within, run), group in groups.items():
            for a, b in combinations(group, 2):
                names = getattr(a.live.cell, cut), getattr(b.live.cell, cut)
                yield Vote(cut, within, run, *names, swapped=False), a, b
                yield Vote(cut, within, run, *names, swapped=True), b, a

    def _obstacle(self, attempts: list[Saved]) -> str | None:
        if not attempts:
            return "no two attempts could be paired" if self.inquiry.across else "no attempt could be graded"
        had = {name for each in attempts for name in (*each.live.captures, *(one.command for one in each.live.checks))}
        named = [
            name for own in (self.options.checks, self.inquiry.artifacts) if isinstance(own, tuple) for name in own
        ]
        return next(
            (self.analyst.redact(f'no attempt has run or captured "{name}"') for name in named if name not in had), None
        )

    def _call(self, system: str, shape: type[Record], attempts: dict[str, Saved]) -> Call[Any]:
        sides = {label: self._side(each) for label, each in attempts.items()}
        given: Json = {"question": self.inquiry.question}
        if self.inquiry.choices:
            given["choices"] = list(self.inquiry.choices)
        if len(sides) == 2 and (task := _shared_task(*sides.values())):
            given["task"] = task
        cap, images = self.analyst.settings.max_chars // len(sides), []
        for label, attempt in attempts.items():
            given[label] = fitted(sides[label], cap)
            if self.inquiry.artifacts:
                own = attempt.live.captures
                files = [own.get(name) for name in (own if self.inquiry.artifacts is True else self.inquiry.artifacts)]
                given[label]["artifacts"] = _artifacts(
                    files, f"Attempt {label.upper()}, screenshot" if len(sides) == 2 else "Screenshot"
                )
                images += [data for data in files if data]
        keys = [self.analyst.store.source(each.path).key for each in attempts.values()]
        return Call(self.writer, system, given, shape, keys, 0, images)

    def _side(self, attempt: Saved) -> Json:
        trace, live, wanted = self.blind.trace(attempt.trace), attempt.live, self.options.checks
        checks = [each for each in live.checks if wanted is True or each.command in wanted] if wanted else None
        clip_chars, evidence = (
            self.analyst.config.settings.judge.tool_output_chars,
            Evidence(live.changes, None, checks),
        )
        parts = build_state(Window.whole(trace), self.options, self.analyst.redact, clip_chars, evidence).parts
        if parts.get("diff") == "":
            parts["diff"] = "(no changes)"
        if wanted and wanted is not True:
            ran = {each.command for each in live.checks}
            parts["checks"] += [{"command": command, "notRun": True} for command in wanted if command not in ran]
        return dict(each_text(parts, lambda text: self.blind.text(text, trace)))


def _can_be_paired(attempt: Saved) -> bool:
    """Work that failed a plain check has lost already."""
    return attempt.live.outcome != "error" and all(each.outcome == "pass" for each in attempt.live.expectations)


def _shared_task(a: Json, b: Json) -> str:
    """If both sides had the same prompts, takes them out of both."""
    turns = [side.get("turns", [side]) for side in (a, b)]
    first, second = ([turn.get("task") for turn in own] for own in turns)
    if first != second:
        return ""
    for side, own in zip((a, b), turns, strict=True):
        for turn in own:
            turn.pop("task", None)
        if not any(own):
            side.pop("turns", None)
    return "\n\n".join(filter(None, first))


def _artifacts(files: list[bytes | None], start: str) -> list[Json]:
    return [
        {"label": f"{start} {number} of {len(files)}"}
        | ({"mediaType": "image/png", "bytes": len(data)} if data else {"missing": True})
        for number, data in enumerate(files, 1)
    ]
