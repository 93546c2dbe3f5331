"""What random mutations of our fixtures broke, and the same faults where else they could stand."""

import json

import pytest

from tests.support import formats as work
from tests.support.project import outcomes
from tests.support.sessions import Session, simple

HALF_A_PAIR = r"\ud83d"


@pytest.mark.parametrize(
    "content",
    [
        work.codex_exec() + f'{{"type": "{HALF_A_PAIR}", "item": "text"}}\n',
        work.rollout() + f'{{"type": "{HALF_A_PAIR}", "payload": "text"}}\n',
    ],
    ids=["exec", "rollout"],
)
def test_half_a_surrogate_pair_as_a_records_type_does_not_stop_the_run(project, content):
    project.configure()
    report = project.json("run", project.write("a.jsonl", content))
    assert outcomes(report) == ["pass"]
    assert "unknown type: \ufffd (1)" in report["warnings"][0]


def test_half_a_surrogate_pair_in_a_subagents_notes_does_not_stop_the_run(project):
    project.configure()
    project.trace("a", simple(id="a"))
    Session("a", agentId="x", isSidechain=True).user("Look.").say("Seen.").write(
        project.root / "logs/a/subagents/agent-x.jsonl"
    )
    project.write("logs/a/subagents/agent-x.meta.json", f'{{"agentType": "{HALF_A_PAIR}"}}')
    assert outcomes(project.json("run"))[-1] == "pass"


def test_a_number_of_thousands_of_digits_loses_nothing(project):
    messages = work.message_list()
    messages[0]["seed"] = 1234
    plain = json.dumps({"messages": messages})
    shown = [project.json("show", project.write("a.json", text)) for text in (plain, plain.replace("1234", "9" * 5000))]
    assert shown[0] == shown[1]
