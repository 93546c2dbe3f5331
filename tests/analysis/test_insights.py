"""Insights, their sentences and their remarks."""

import pytest

from reeval_pipeline.analysis.replies import Cited
from reeval_pipeline.analysis.sentences import Fault, Sentences, Source
from tests.support.analyses import fake

SOURCES = {
    "F1": Source("cell", "passed: 3 of 4 tries\nseconds: 120", True, "helped"),
    "F2": Source("other", "passed: 9 of 12 tries", True, "can't tell yet"),
    "A1#L2": Source("line", "message: I ran 5 of 7 checks. All green."),
}
CELL = "evals%2Fa.eval.py › greets in style/scripted+"


def said(text, *cites):
    return {"text": text, "cites": list(cites)}


@pytest.mark.parametrize(
    ("text", "cites", "fault"),
    [
        ("It passed 3 of 4 tries (F1, F2).", "F1", None),
        ("It failed one of four tries, in 121 seconds.", "F1", None),
        ("The skill helped.", "F1", None),
        ("It did not help, and we can't tell yet if it hurts.", "F2", None),
        ("It passed 75% of tries.", "F2", None),
        ("It said 'all  GREEN', and the agent's work isn't done.", "A1#L2", None),
        ("The lift button works.", "F1", None),
        ("It chose curl in 2 of 4 tries.", "F1", None),
        ("It chose curl in 3 of 4 tries.", "F1", "count 3 of 4"),
        ("It passed.", "", "cites nothing"),
        ("It passed.", "F1 F8", "cites F8"),
        ("F1 shows a pass.", "F1", "retry: the id F1"),
        ("It passed. It is good.", "F1", "longer than"),
        ("word " * 26, "F1", "longer than"),
        ("Both arms passed.", "F1", "retry: jargon"),
        ("It passed 75% of tries.", "F1", "retry: percentage"),
        ("It said `all red`.", "A1#L2", "quotation"),
        ("It passed 2 of 4 tries.", "F1", "count 2 of 4"),
        ("It failed 3 of 4 tries.", "F1", "count 3 of 4"),
        ("It ran 5 of 7 checks.", "A1#L2", "count 5 of 7"),
        ("It took 150 seconds.", "F1", "number 150"),
        ("It improved things.", "F2", '"helped"'),
        ("It made no difference.", "F1", '"no difference"'),
    ],
)
def test_the_sentence_validator(text, cites, fault):
    found = Sentences(SOURCES, "clicks the lift button", {"curl": "2 of 4"}).read(Cited(text, cites.split()))
    if fault:
        assert isinstance(found, Fault) and fault.removeprefix("retry: ") in found.reason
        assert found.is_wording == fault.startswith("retry")
    else:
        assert found == Cited(" ".join(text.replace(" (F1, F2)", "").split()), [SOURCES[cites].path])


def test_the_three_calls_and_a_second_try_at_wording(voices):
    voices.gated()
    voices.fake("""insights=lambda given: {
        'classify': {'intent': {'job': 'finish', 'question': 'Does the skill work?'}},
        'insights': {'answer': {'text': 'Yes: it helped.' if 'retry' in given else 'That arm won.', 'cites': ['F5']}},
        'headline': {'headline': {'text': 'The skill helped.', 'cites': ['F1']}},
    }[seen(given)['call']]""")
    found = voices.run()["insights"]
    classify, first, second, headline = voices.seen
    assert (classify["prompts"], classify["checks"]) == (["Write a greeting."], ["says ahoy"])
    assert [fact["kind"] for fact in classify["facts"]] == ["eval", *["cell", "check", "effort"] * 2]
    assert ["lines" in each for each in classify["attempts"]] == [True] * 4 + [False] * 4
    assert first["slots"] == {"rows": ["F2", "F5"], "findings": True, "namedTools": False}
    assert first["intent"]["question"] == "Does the skill work?" and first["source"]["lines"][0].startswith("L1 import")
    assert second["retry"] == ['answer: it uses the jargon "arm"'] and headline["tally"]["total"] == 2
    assert found["evals"][0]["answer"] == said("Yes: it helped.", f"{CELL}pirate")
    assert (found["headline"]["text"], found["validation"]["regenerated"]) == ("The skill helped.", 1)


def test_a_fixed_reply_fills_only_the_open_slots(voices):
    voices.gated()
    rows = [said("It passed 0 of 4 tries.", "F2") | {"row": row} for row in ("F2", "F2", "F3")]
    findings = [said(text, "A1#L2") for text in ("It passed.", "It passed.", "It spoke.", "It wrote.", "It ended.")]
    reply = {"answer": said("Uncited."), "rows": rows, "findings": findings, "headline": said("2 evals ran.", "F1")}
    reply["namedTools"] = [{"attempt": "A1", "tools": ["curl", "cur"]}]
    voices.configure(analysis=fake(insights=reply | {"intent": {"job": "choose"}}))
    found = voices.run()["insights"]
    [own] = found["evals"]
    assert (own["answer"], found["headline"], [each["row"] for each in own["rows"]]) == (None, None, [f"{CELL}plain"])
    assert [each["text"] for each in own["findings"]] == ["It passed.", "It spoke.", "It wrote."]
    assert own["findings"][0]["cites"] == [f"transcript:{CELL}plain#1#L2"]
    assert own["namedTools"] == [{"attempt": f"{CELL}plain#1", "tools": ["curl"]}]
    assert found["validation"]["dropped"] == 7
    assert voices.project.json("analyze", "--insights")["requests"] == 0
    voices.configure(analysis=fake(insights=reply | {"intent": {"job": "choose", "confidence": "low"}}))
    [own] = voices.project.json("analyze", "--insights")["evals"]
    assert (own["intent"]["job"], own["rows"], own["findings"], own["namedTools"]) == ("other", [], [], [])


def test_remarks_pass_their_gates_and_are_printed_once(voices):
    file = voices.gated(1)
    line = next(n for n, text in enumerate(file.read_text().split("\n"), 1) if "greets in style" in text)

    def remark(kind, at=f"L{line}", quote="greets in", text="The name misleads."):
        return {
            "kind": kind,
            "text": text,
            "source": {"at": at, "quote": quote},
            "fix": {"at": "L999", "edit": "Rename."},
        }

    bad = [
        remark("flaky-check"),
        remark("name-contradicts"),
        remark("compound-judge", text="See F1."),
        remark("compound-judge", at="L999"),
        remark("compound-judge", at="L1"),
        remark("compound-judge", quote="gr"),
    ]
    voices.configure(analysis=fake(insights={"remarks": [remark("name-contradicts"), *bad]}))
    printed = f"evals/a.eval.py:{line}: concern, name-contradicts: The name misleads. Fix: Rename."
    assert [printed in voices.project.cli("eval").out for _ in range(2)] == [True, False]
    found = voices.project.json("analyze", "--insights")
    assert [(each["kind"], each["origin"]) for each in found["remarks"]] == [
        ("name-contradicts", "model"),
        ("too-few-tries", "rule"),
    ]
    assert (found["remarks"][0]["fix"]["at"], found["validation"]["dropped"]) == (f"source:evals/a.eval.py#L{line}", 6)
    file.write_text(file.read_text() + "# Edited.\n")
    assert "has changed since it ran" in voices.project.cli("analyze", "--insights").out
    assert printed in voices.project.cli("eval").out


def test_remarks_that_the_counts_raise(voices):
    voices.configure(analysis=fake(insights={}))
    voices.declare("runs=6", "expect(c.run > 1, 'is late').to_be_truthy(); expect(1, 'is easy').to_be_truthy()")
    kinds = [{each["kind"] for each in voices.run()["insights"]["remarks"]} for _ in range(2)]
    assert kinds == [{"flaky-check"}, {"flaky-check", "check-never-fails"}]


@pytest.mark.parametrize(
    ("analysis", "cause"),
    [
        (fake(insights={"error": "it is down"}), "it is down"),
        (fake(insights={"answer": "no object"}), "the reply is malformed"),
        ({"model": "anthropic/claude-sonnet-5"}, "no key for the analysis model"),
    ],
)
def test_a_failure_prints_the_facts_and_leaves_the_exit_code(voices, analysis, cause):
    voices.configure(analysis=analysis)
    voices.declare()
    result = voices.project.cli("eval")
    assert result.code == 0 and "1 of 1 passed" in result.out
    assert f"insights failed for evals/a.eval.py › greets in style: {cause}" in result.out


def test_when_insights_are_not_written(voices):
    voices.declare()
    assert "insights" not in voices.run() and "need analysis.model" in voices.project.refusal("analyze", "--insights")
    voices.configure(analysis=fake(insights={}) | {"max_tokens": 10})
    assert "insights" not in voices.run("--no-insights")
    assert (len(voices.run()["insights"]["stopped"]), voices.report["analysisSpend"]["requests"]) == (1, 0)
    voices.configure(analysis={"model": "typesafe-ai/jev-1.14.0"})
    assert "is a decision model" in voices.project.refusal("eval")


def test_a_fake_without_insights_has_the_defaults(voices):
    voices.configure(analysis=fake(vote="A"))
    voices.declare()
    found = voices.run()["insights"]
    [own] = found["evals"]
    assert (own["intent"]["job"], own["intent"]["question"], own["answer"]) == ("other", "greets in style", None)
    assert (found["failed"], found["headline"]) == ({}, None)


def test_a_baseline_that_failed_every_try_is_not_said_to_have_passed(voices):
    voices.gated(1, "baseline='plain'")
    voices.fake("insights=lambda given: seen(given) and {}")
    voices.run()
    for facts in (voices.seen[0]["facts"], voices.project.json("analyze", "--context")["facts"]):
        assert {each["arm"]: each["verdict"] for each in facts if "arm" in each} == {
            "plain": "not-gated",
            "pirate": "pass",
        }
    assert voices.seen[-1]["tally"] == {"not-gated": 1, "pass": 1, "total": 2, "unit": "results"}


def test_an_async_fake(voices):
    voices.declare()
    source = "async def write(given):\n    return {'answer': {'text': 'Yes.', 'cites': ['F1']}}\n"
    voices.project.write("f.py", f"from reeval_pipeline import *\n{source}M = fake_analysis(insights=write)")
    voices.configure(analysis={"model": "f.py:M"})
    assert voices.run()["insights"]["evals"][0]["answer"]["text"] == "Yes."
