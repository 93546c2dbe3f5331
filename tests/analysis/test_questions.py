"""Questions of each attempt, and of pairs."""

import json
import re

import pytest

from reeval_pipeline.analysis.calls import Analyst
from reeval_pipeline.analysis.questions import ask_questions
from reeval_pipeline.config.analysis import Inquiry
from reeval_pipeline.config.load import find_config, load_config
from reeval_pipeline.live.saved import load_invocation
from reeval_pipeline.store.store import Store
from tests.support.servers import completion
from tests.support.stores import holders
from tests.test_docs import example

PAIRWISE = {"question": "Which is bolder?", "across": "environment"}


def ask(voices, replies, *questions, runs=1, body="pass"):
    voices.fake(replies)
    voices.declare(f"runs={runs}, questions={list(questions)!r}", body)
    report = voices.run()
    assert report["exitCode"] == 0
    return report["questions"]


def record(answered):
    [pairs] = answered["headToHead"]
    return [pairs[name] for name in ("aWins", "bWins", "splits", "ties")]


@pytest.mark.parametrize(
    ("replies", "pairs", "rates"),
    [
        ("", [0, 0, 0, 2], [(0, 0), (0, 0)]),
        ("vote='A'", [0, 0, 2, 0], [(2, 4), (2, 4)]),
        ("vote={'winner': 'B', 'reason': 'It is second.'}", [0, 0, 2, 0], [(2, 4), (2, 4)]),
        ("vote=lambda pair: 'A' if 'Ahoy' in pair['a']['diff'] else 'tie'", [0, 2, 0, 0], [(0, 2), (2, 2)]),
        ("vote=lambda pair: 'A' if 'Hello' in pair['a']['diff'] else 'B'", [2, 0, 0, 0], [(4, 4), (0, 4)]),
    ],
)
def test_each_pair_is_asked_in_both_orders(voices, replies, pairs, rates):
    [answered] = ask(voices, replies, PAIRWISE, runs=2)
    assert record(answered) == pairs and [(each["wins"], each["n"]) for each in answered["rates"]] == rates
    assert [(each["a"], each["swapped"]) for each in answered["votes"]] == [("plain", False), ("plain", True)] * 2
    assert answered["votes"][0]["reason"] == "It is second." * ("reason" in replies)


def test_a_pair_holds_its_diffs_and_the_shared_task_once(voices):
    ask(voices, "vote=lambda pair: seen(pair) and 'tie'", PAIRWISE)
    pair = voices.seen[0]
    assert (sorted(pair), list(pair["a"]), list(pair["b"])) == (["a", "b", "prompt", "question"], ["diff"], ["diff"])
    assert pair["prompt"].count("Write a greeting.") == 1


def test_a_pair_names_no_harness_or_environment_even_if_the_agent_does(voices):
    state = {"output": True, "transcript": True, "files": True, "checks": True}
    question = {"question": "Which?", "across": ["harness", "environment"], "state": state}
    voices.fake("vote=lambda pair: seen(pair) and 'tie'")
    voices.write(f"""
        agents = [fake_harness(id=id, text=f"I am {{id}}.", run=["echo $ARM > $ARM.txt"]) for id in ("alpha", "omega")]
        arms = [environment(name, env={{"ARM": name}}) for name in ("plain", "pirate")]

        @evaluate("e", harness=agents, environment=arms, questions=[{question!r}])
        def _(c):
            c.send("Work.")
            c.exec("pwd; echo $ARM")
    """)
    [answered] = voices.run()["questions"]
    assert [each["cut"] for each in answered["votes"]] == ["harness"] * 4 + ["environment"] * 4
    text = json.dumps(voices.seen)
    assert "I am [hidden]." in text and "[hidden].txt" in text and "give the harness away" in answered["warning"]
    assert [name for name in ("alpha", "omega", "plain", "pirate", "/reeval-") if name in text] == []


def test_no_spelling_rule_file_or_tool_names_a_side_and_a_repeat_is_the_same(voices):
    question = {"question": "Which?", "across": "harness", "state": {"transcript": True, "files": True}}
    voices.fake("vote=lambda pair: seen(pair) and 'tie'")
    voices.write(f"""
        def agent(id, maker, rules, skills, tool):
            files = {{rules: f"By {{maker}}.", f"{{skills}}/x": "WITH_SKILL, isWithSkill, With skill; without skill"}}
            return fake_harness(id=id, files=files, tools=[{{"tool": tool}}], run=["echo $HOME > home.txt"], text=id)

        agents = [
            agent("Red-Team", "Claude Code", "CLAUDE.md", ".claude", "TodoWrite"),
            agent("blue", "OpenAI's Codex", "AGENTS.md", ".agents", "update_plan"),
        ]

        @evaluate("e", harness=agents, environment=environment("with-skill"), questions=[{question!r}])
        def _(c):
            c.send("Work.")
    """)
    voices.run(), voices.run()
    pair = voices.seen[0]
    assert re.findall(r"(?i)claude|codex|openai|agents|red.team|blue|todo|_plan|with.?skill", pair["prompt"]) == []
    assert "[hidden], is[hidden], [hidden]; without skill" in pair["a"]["diff"] and "+../home" in pair["a"]["diff"]
    assert len(voices.seen) == 4 and len({each["prompt"] for each in voices.seen}) == 2


def test_answers_and_their_defaults(voices):
    choosing = {"question": "Is it bold?", "choices": ["yes", "no"]}

    def answers(replies):
        return [
            [(one["choice"], one["text"]) for one in each["answers"]] for each in ask(voices, replies, "Why?", choosing)
        ]

    assert answers("") == [[(None, "fake answer")] * 2, [("yes", "fake answer")] * 2]
    assert answers("answer='Because.'")[0] == [(None, "Because.")] * 2
    by_diff = (
        "answer=lambda q: {'choice': 'yes' if 'Ahoy' in seen(q)['attempt']['diff'] else 'no', 'text': 'so ' * 700}"
    )
    assert [(choice, len(text)) for choice, text in answers(by_diff)[1]] == [("no", 1000), ("yes", 1000)]
    given = next(each for each in voices.seen if "choices" in each)
    assert sorted(given) == ["attempt", "choices", "prompt", "question"]
    assert sorted(given["attempt"]["turns"][0]) == ["output", "task", "transcript"]
    assert "scripted/pirate: yes in 1 of 1" in voices.project.cli("eval").out


def test_a_failed_or_malformed_call_keeps_the_other_answers(voices):
    replies = (
        "answer=lambda q: {'choice': 'yes' if 'Ahoy' in q['attempt']['diff'] else 'maybe'},"
        "vote=lambda pair: 'A' if 'Ahoy' in pair['a']['diff'] else 1 / 0"
    )
    each, pairs = ask(voices, replies, {"question": "Bold?", "choices": ["yes", "no"]}, PAIRWISE)
    assert [one["choice"] for one in each["answers"]] == [None, "yes"] and "malformed" in each["answers"][0]["error"]
    assert ([vote["winner"] for vote in pairs["votes"]], pairs["headToHead"]) == (["pirate"], [])
    assert "ZeroDivisionError" in pairs["error"]
    found = ask(voices, "answer={'error': 'down'}, vote=RuntimeError('down')", "Why?", PAIRWISE)
    assert [(one["failedCalls"], one["error"]) for one in found] == [(2, "down"), (2, "RuntimeError: down")]


def test_checks_and_captures_that_a_side_lacks(voices):
    listed = PAIRWISE | {"state": {"checks": ["true"]}}
    body = "c.cell.environment == 'pirate' and c.exec('true')"
    _, lacking = ask(voices, "vote=lambda p: seen(p) and 'A'", listed, PAIRWISE | {"artifacts": ["home"]}, body=body)
    assert [{"command": "true", "notRun": True}] in [pair["a"]["checks"] for pair in voices.seen]
    assert (len(voices.seen), lacking["error"]) == (2, 'no attempt has run or captured "home"')


def test_a_long_side_is_cut_and_work_that_failed_a_check_is_not_paired(voices):
    voices.fake("answer=lambda q: seen(q) and 'So.'", max_input_tokens=1000)
    voices.write("""
        @evaluate("e", harness=fake_harness(files={"a.txt": "line\\n" * 9000}), questions="Why?")
        def _(c):
            c.send("Work.")
    """)
    voices.run()
    assert "characters left out" in (diff := voices.seen[0]["attempt"]["diff"]) and len(diff) < 4000
    voices.gated(1, f"questions=[{PAIRWISE}]")
    assert voices.run()["questions"][0]["error"] == "no two attempts could be paired"


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ("'Why?'", 'the judge "fake" is a decision model'),
        ("{'question': 'Why?', 'model': 'anthropic/claude-sonnet-5'}", "no key for the analysis model"),
        ("{'question': 'Why?', 'across': 'harness', 'choices': ['a', 'b']}", "both across and choices"),
        ("{'question': 'Why?', 'state': {'contents': ['a']}}", "state.contents"),
        ("{'question': 'Why?', 'model': fake_analysis(votes='A')}", 'did you mean "vote"'),
    ],
)
def test_a_mistake_is_found_before_any_agent_starts(voices, question, message):
    voices.declare(f"questions=[{question}]")
    assert message in voices.project.refusal("eval")
    assert not list(voices.project.store.glob("live/*"))


def test_answers_count_against_the_budget_and_go_with_their_attempt(voices, scripted):
    server = scripted(lambda body: completion({"answer": "canary-" + ("ahoy" if "Ahoy" in str(body) else "hello")}))
    voices.configure(server=server)
    voices.declare("questions='Why?'")
    first, second = voices.run("--max-turns", "1")["questions"][0]["answers"]
    assert first["text"] == "canary-hello" and "budget ran out" in second["error"]
    ahoy = voices.run()["attempts"][1]["trace"]
    assert len(server.requests) == 2 and holders(voices.project.store, "canary-ahoy")
    voices.project.json("prune", ahoy)
    assert not holders(voices.project.store, "canary-ahoy") and holders(voices.project.store, "canary-hello")


def test_captures_follow_the_text_without_their_names(voices, scripted):
    server = scripted(completion({"winner": "tie", "reason": ""}))
    voices.configure(server=server)
    voices.declare()
    voices.run()
    config, inquiry = load_config(find_config()), Inquiry(**PAIRWISE, artifacts=["start-page"])
    invocation = load_invocation(config.home)
    (pirate := invocation.attempts[1].live).captures["start-page"] = b"PNG"
    with Store(config.home) as store, Analyst(config, store) as analyst:
        ask_questions(invocation, {pirate.eval: [inquiry]}, analyst)
    sent = [request.body["messages"][1]["content"] for request in server.requests]
    assert [[part["type"] for part in parts] for parts in sent] == [["text", "image_url", "text"]] * 2
    shown = [json.loads(parts[0]["text"])["a"]["artifacts"] for parts in sent]
    label = {"label": "Attempt A, screenshot 1 of 1"}
    assert [label | {"missing": True}] in shown and [label | {"mediaType": "image/png", "bytes": 3}] in shown
    assert "start-page" not in json.dumps(sent)


def test_the_manuals_example(voices):
    voices.project.write("evals/a.eval.py", example("docs/analysis.md", "python"))
    assert "pirate won 1 of 1 votes" in voices.project.cli("eval").out
