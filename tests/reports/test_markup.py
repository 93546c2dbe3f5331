"""Markup in a trace, an assertion, a note or a judge's reasoning stays text, wherever it is written."""

import re
from xml.etree import ElementTree

import dagster as dg
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from reeval_pipeline.reports.blocks import Lines, Table, markdown, plain
from tests.support.servers import voting
from tests.support.sessions import Session

MARKUP = (
    "::error::<img src=x> ![i](http://x) **b** ]]> ##[error]x \x1b]0;t\x07\x9b31m\u202e\n## Big\n  ::stop::\n1. n\n---"
)
RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def marked_up(text):
    """The kinds of Markdown that our own reports never use, and whether a heading is not ours."""
    html = RENDERER.render(text)
    return re.findall(r"<(?:img|a|strong|em|ol|hr|s)\b|<h\d>Big", html)


@given(st.lists(st.sampled_from([*"#-+*_=~`>|[]()<&\\!.:1a \t\n", "    ", "http://x"])).map("".join))
@example("  ## Title")
@example("12) item")
def test_markdown_renders_as_the_text_that_went_in(text):
    for block in (Lines([text]), Lines([text], "! "), Table([""], [[text]])):
        tokens = RENDERER.parse(markdown([block]))
        inline = [child for token in tokens for child in token.children or ()]
        assert {child.type for child in inline} <= {"text"}
        assert "".join(child.content for child in inline) == plain(text).strip()


@pytest.fixture
def hostile(project, scripted):
    evals = [{"id": "ran-tests", "assertion": MARKUP}, {"id": "r", "grader": "regex", "options": {"pattern": "<img>"}}]
    project.configure(evals, server=scripted(voting("fail", reasoning=MARKUP)))
    project.trace(session=Session().user(MARKUP).bash(MARKUP, MARKUP).say(MARKUP))
    project.labels(("a", "pass", {"note": MARKUP}))
    return project


def test_markdown_and_the_terminal(hostile):
    for command in (["run"], ["calibrate"], ["show", "logs/a.jsonl"], ["list"]):
        pretty, written = (hostile.cli(*command, "-f", format).out for format in ("pretty", "markdown"))
        assert "<img src=x>" in pretty
        assert marked_up(written) == []
        assert not re.search(r"(?m)[\x1b\x07\x9b\u202e]|^\s*::|##\[", pretty + written)


def test_an_error_on_the_terminal(hostile):
    hostile.labels(("a", "pass", {"eval": MARKUP}))
    assert not re.search("[\x1b\x07\x9b\u202e]", hostile.refusal("calibrate"))


def test_junit_and_annotations(hostile):
    failure = ElementTree.fromstring(hostile.cli("run", "-f", "junit").out).find(".//failure")
    assert "<img src=x> ![i](http://x) **b** ]]>" in failure.get("message")
    lines = hostile.cli("run", "-f", "github").out.splitlines()
    commands = [line.split(",")[0] for line in lines if line.lstrip().startswith("::")]
    assert commands == ["::error file=reeval-pipeline.yaml"] * 2


def test_dagster_metadata(hostile):
    hostile.cli("materialize")
    with dg.DagsterInstance.from_config(str(hostile.store / "dagster")) as instance:
        for asset in ("attempts", "judge_inputs", "verdicts", "calibration_report"):
            values = instance.get_latest_materialization_event(dg.AssetKey(asset)).asset_materialization.metadata
            [written] = [each.value for each in values.values() if isinstance(each, dg.MarkdownMetadataValue)]
            assert "&lt;img src=x&gt;" in RENDERER.render(written)
            assert marked_up(written) == []
