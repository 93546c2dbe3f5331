"""The reports of an analysis, of questions and of insights."""

from collections.abc import Sequence
from urllib.parse import unquote

from reeval_pipeline.analysis.account import TRACES, Analysis
from reeval_pipeline.analysis.answers import Answered
from reeval_pipeline.analysis.citing import Drop
from reeval_pipeline.analysis.insights import Insights
from reeval_pipeline.analysis.remarks import Remark
from reeval_pipeline.records.runs import Spend
from reeval_pipeline.reports.blocks import Block, Heading, Lines, section
from reeval_pipeline.text import brief, plural, shown

_CONCERNS_SHOWN, _ANSWERS_SHOWN = 3, 10


def analysis_blocks(result: Analysis) -> list[Block]:
    scope = "the stored verdicts" if result.scope == TRACES else f"the live evals of {result.scope}"
    title, found = Heading(f"Analysis of {scope}, by {result.model}", 1), result.validation
    if not (said := result.analysis):
        return [title, Lines([f"The analysis failed: {result.error}"])]
    claims = {"What happened": said.what_happened, "Results": said.results, "Why": said.why}
    causes = [
        f"{each.eval}: {each.share}: {each.text} "
        f"(for example {', '.join(map(shown, each.examples))}) {_cites(each.cites)}"
        for each in result.causes
    ]
    edits = [
        f"{each.eval}: "
        + (f'replace "{each.old}" with' if each.old else "add")
        + f' "{each.new}". {each.text} {_cites(each.cites)}'
        for each in result.edits
    ]
    actions = [
        f"{each.title} ({each.kind}: {each.target}; {each.impact} impact, {each.effort} effort). {each.change} "
        f"Expected: {each.expected_effect} Check with: {each.verify} {_cites(each.cites)}"
        for each in said.actions
    ]
    return [
        title,
        Lines([*filter(None, [said.tldr]), f"Confidence: {said.confidence.overall}. {said.confidence.why}"]),
        *(
            block
            for name, own in claims.items()
            for block in _list(
                name, [f"{each.text} ({each.confidence} confidence) {_cites(each.cites)}" for each in own]
            )
        ),
        *_list("Failures by cause", causes),
        *_list("Proposed edits, not applied", edits),
        *_list("Anomalies", [f"{each.kind}: {each.text} {_cites(each.cites)}" for each in said.anomalies]),
        *_list("Actions", actions),
        *_list("Cited", [f"{id}: {brief(text, 160)}" for id, text in result.sources.items()]),
        *_dropped(found.dropped),
        *_list("Citations of nothing in the digest", found.invalid),
        *_list("Numbers that the cited text lacks", found.unverified_numbers),
    ]


def question_blocks(answered: Sequence[Answered]) -> list[Block]:
    blocks = []
    for each in answered:
        texts = [f"{one.cell} #{one.run}: {one.text}" for one in each.answers if one.text and not one.choice]
        lines = [*each.tallies, *texts[:_ANSWERS_SHOWN], *filter(None, [each.warning])]
        lines += [f"and {len(texts) - _ANSWERS_SHOWN:,} more, in the JSON"] * (len(texts) > _ANSWERS_SHOWN)
        cause = f"{plural(each.failed_calls, 'call')} failed" if each.failed_calls else "not asked"
        blocks += _list(f"{each.eval}: {each.question}", lines + [f"{cause}: {each.error}"] * bool(each.error))
    return blocks


def worth_printing(insights: Insights) -> list[Remark]:
    """At the end of `eval`."""
    return [each for each in insights.remarks if each.is_new and each.severity == "concern"][:_CONCERNS_SHOWN]


def insight_blocks(insights: Insights, everything: bool) -> list[Block]:
    lines = [insights.headline.text] if insights.headline else []
    for each in insights.evals:
        rows = [f"{unquote(row.row.rpartition('/')[2].replace('+', '/'))}: {row.text}" for row in each.rows]
        said = [*(one.text for one in (each.answer, *each.findings) if one), *rows]
        lines += [f"{each.eval_id}: {text}" for text in said]
    lines += [f"insights failed for {name}: {error}" for name, error in insights.failed.items()]
    if insights.stopped:
        lines.append(f"analysis.max_tokens left out {plural(len(insights.stopped), 'eval')}.")
    if not everything and (dropped := insights.validation.dropped):
        lines.append(f"The checks dropped {plural(dropped, 'statement')}; `analyze --insights` lists them.")
    remarks = [
        f"{each.source.at.removeprefix('source:').replace('#L', ':')}: {each.severity}, {each.kind}: {each.text}"
        + (f" Fix: {each.fix.edit}" if each.fix else "")
        for each in (insights.remarks if everything else worth_printing(insights))
    ]
    return [
        *_list(f"Insights, by {insights.model}", lines or ["The model had nothing to add."]),
        *_list("Remarks on the evals", remarks),
        *_dropped(insights.validation.drops if everything else []),
    ]


def cost(spend: Spend) -> Lines:
    tokens = f" and {spend.usage.input_tokens + spend.usage.output_tokens:,} tokens" if spend.usage else ""
    return Lines([f"The analysis took {plural(spend.requests, 'request')}{tokens}."])


def _dropped(drops: Sequence[Drop]) -> list[Block]:
    return _list("Dropped by the checks", [f"{each.slot}: {each.reason}: {each.text}" for each in drops])


def _list(title: str, lines: Sequence[str]) -> list[Block]:
    return section(title, Lines(lines, "- "))


def _cites(cites: Sequence[str]) -> str:
    return f"[{', '.join(cites)}]"
