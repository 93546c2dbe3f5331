"""Replies that are wrong in some way. None may become a vote."""

import json

import pytest

from tests.providers import routes as r
from tests.providers.routes import ask, every_route, on
from tests.support.servers import answer, completion, voting


def message(text, stop_reason="end_turn"):
    content = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": text}]
    return 200, {"content": content, "stop_reason": stop_reason}


def generated(text):
    parts = [{"text": "Hm.", "thought": True}, {"text": text}]
    return 200, {"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}


SAYING = {r.CHAT: completion, r.ANTHROPIC: message, r.GOOGLE: generated}
DECIDING = {
    r.JEV: lambda scores: {name: {"type": "noul", "noul": score} for name, score in scores.items()},
    r.LUNA: lambda scores: [{"name": name, "probability": score} for name, score in scores.items()],
}


@every_route
def test_a_body_that_is_not_the_apis_is_kept(route, scripted):
    bodies = ["", "<html>Welcome</html>", "[]", "{}", '{"choices":[],"answers":3,"content":1,"candidates":2}']
    server = scripted(*((200, body) for body in bodies))
    with r.pool_on(route, server) as (pool, _):
        runs = [r.ask_once(pool)[0] for _ in bodies]
    assert [(run.vote, run.raw_reply, run.permanent) for run in runs] == [(None, body, False) for body in bodies]


@on(*SAYING)
def test_an_unreadable_answer_is_an_errored_run(route, scripted):
    wrong = [
        answer(confidence=1.5),
        answer(confidence=-0.1),
        answer(confidence="high"),
        answer("yes"),
        {"vote": "pass"},
    ]
    texts = ["", "Yes.", '{"q0": {"vote": "pass"', "[]", *(json.dumps({"q0": each}) for each in wrong)]
    server = scripted(*map(SAYING[route], texts))
    with r.pool_on(route, server) as (pool, _):
        runs = [r.ask_once(pool)[0] for _ in texts]
    assert [(run.vote, run.raw_reply) for run in runs] == [(None, text) for text in texts]


@on(*SAYING)
def test_the_answers_that_are_there_count(route, scripted):
    text = json.dumps({"q1": answer("fail")})
    missing, given = ask(route, scripted(SAYING[route](text)), questions=2)
    assert (missing.vote, missing.raw_reply, given.vote) == (None, text, "fail")


@on(*DECIDING)
def test_only_a_score_from_0_to_1_is_a_vote(route, scripted):
    scores = {"q1": 0, "q2": 1, "q3": 1.01, "q4": -0.2, "q5": True, "q6": "0.9", "q7": None}
    runs = ask(route, scripted((200, {"answers": DECIDING[route](scores)})), questions=8)
    assert [run.vote for run in runs] == [None, "fail", "pass", None, None, None, None, None]
    assert all("1.01" in run.raw_reply for run in runs if not run.vote)


def test_a_reply_is_read_after_thoughts_and_inside_a_fence(scripted):
    text = json.dumps({"q0": answer(reasoning="Half an emoji: \ud83d")})
    [run] = ask(r.CHAT, scripted(completion(f"<think>Well.</think>\n```json\n{text}\n```")))
    assert (run.vote, run.reasoning) == ("pass", "Half an emoji: ?")


def test_a_reply_that_broke_the_schema_is_asked_for_again(scripted):
    good = json.dumps({"q0": answer()})
    [run] = ask(r.ANTHROPIC, scripted(message(good, "schema_enforcement_failed"), message(good)))
    assert (run.vote, len(run.retries)) == ("pass", 1)


def test_an_error_beside_a_whole_answer_is_still_an_error(scripted):
    status, body = voting()
    body["choices"][0] |= {"finish_reason": "error", "error": {"code": 400, "message": "Stream broke."}}
    [run] = ask(r.OPENROUTER_CHAT, scripted((status, body)))
    assert run.vote is None
    assert "Stream broke." in run.error


@pytest.mark.parametrize(("tokens", "vote"), [(4096, None), (20_000, "pass"), (0, "pass")])
def test_a_server_that_read_little_of_the_input_has_cut_it(tokens, vote, scripted):
    status, body = voting()
    [run] = ask(r.CHAT, scripted((status, body | {"usage": {"prompt_tokens": tokens}})), {"task": "word " * 20_000})
    assert (run.vote, run.permanent) == (vote, not vote)
    assert vote or "Narrow state.task" in run.error


def test_own_servers_keep_their_output_limit_until_a_reply_is_cut_off(scripted):
    cut = completion("", "length")
    cut[1]["usage"] = {"prompt_tokens": 500, "completion_tokens": 70}
    server = scripted(cut, (400, {"error": {"message": "This model's maximum context length is 8192 tokens."}}))
    [run] = ask(r.Route("openai/qwen", "openai", "OPENAI_API_KEY", ""), server)
    assert [each.body.get("max_tokens") for each in server.requests] == [None, 32768]
    assert (run.vote, run.permanent, run.usage.output_tokens) == (None, False, 70)


def test_any_provider_error_has_its_own_words_and_then_the_size_line(scripted):
    state = {"contents": {"README.md": "x" * 8000}, "diff": f"diff --git a/a.ts b/a.ts\n{'y' * 4400}"}
    [run] = ask(r.JEV, scripted((422, {"detail": [{"msg": "Field required"}]})), state)
    words, size = run.error.split("\n")
    assert (words, run.permanent) == ('HTTP 422: [{"msg": "Field required"}]', False)
    assert "contents 2k (README.md 2k); diff 1k (a.ts 1k)." in size
