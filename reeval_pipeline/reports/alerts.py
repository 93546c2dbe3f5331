"""What an unattended run tells a webhook: failed gates and regressions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape

import httpx

from reeval_pipeline.config.load import Config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.providers.keys import Variables, redactor_for
from reeval_pipeline.records.rows import Graded
from reeval_pipeline.text import brief, plural, some

# The chance that a night with no real change reports a fall in any pass rate.
_FALSE_ALARMS = 0.01
_MOST_LINES, _LINE_CHARS, _TIMEOUT_SECONDS = 20, 500, 10


def regressions(before: Mapping[str, Graded], graded: Sequence[Graded]) -> list[str]:
    """Evals that passed on a trace and now fail on it, and evals that the other traces fail more than earlier ones."""
    turned: dict[str, list[str]] = defaultdict(list)
    for each in (each for each in graded if each.key in before):
        passed = {one.title for one in before[each.key].verdicts if one.outcome == "pass"}
        for title in {one.title for one in each.verdicts if one.outcome == "fail"} & passed:
            turned[title].append(each.key)
    lines = [
        f"{title} passed and now fails on {plural(len(keys), 'trace')}: {some(keys)}"
        for title, keys in sorted(turned.items())
    ]
    return lines + _falls(_outcomes(before.values()), _outcomes(each for each in graded if each.key not in before))


def post(config: Config, problems: Sequence[str]) -> None:
    """Posts the problems, if there are any and a webhook is configured. No error holds its URL."""
    if not (name := config.settings.schedule.webhook_env):
        return
    redact = redactor_for(config)
    lines = [brief(redact(problem), _LINE_CHARS) for problem in problems]
    if not (found := Variables(config.base).first([name])):
        unsent = f". The message was: {'; '.join(lines)}" if lines else ""
        raise UsageError(f"schedule.webhook_env: {name} is not set, so nothing can be posted{unsent}")
    if not lines:
        return
    title = f"reeval-pipeline: {plural(len(lines), 'problem')}"
    # Chat services read <…> as a mention or a link.
    text = escape("\n• ".join([title, *lines[:_MOST_LINES]]), quote=False)
    try:
        reply = httpx.post(found[1].strip(), json={"text": text, "problems": lines}, timeout=_TIMEOUT_SECONDS)
        cause = None if reply.is_success else f"HTTP {reply.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        cause = type(error).__name__
    if cause:
        raise UsageError(f"the webhook in {name} did not take the message ({cause}), which was: {'; '.join(lines)}")


@contextmanager
def announced(config: Config, what: str) -> Iterator[None]:
    """Posts any error that passes through."""
    try:
        yield
    except Exception as error:
        post(config, [f"{what}: {cause_of(error)}"])
        raise


def cause_of(error: Exception) -> str:
    """Only our own messages are known to quote no trace."""
    return str(error) if isinstance(error, UsageError) else f"{type(error).__name__}; the run's log has the rest"


def _outcomes(graded: Iterable[Graded]) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for verdict in (verdict for each in graded for verdict in each.verdicts):
        counts[verdict.title][verdict.outcome] += 1
    return counts


def _falls(before: Mapping[str, Counter[str]], now: Mapping[str, Counter[str]]) -> list[str]:
    import numpy as np
    from scipy.stats import fisher_exact

    lines, titles = [], sorted(before.keys() & now.keys())
    for title in titles:
        table = [[counts["pass"], counts["fail"]] for counts in (now[title], before[title])]
        if fisher_exact(np.array(table), alternative="less").pvalue < _FALSE_ALARMS / len(titles):
            new, old = (f"{passes:,} of {passes + fails:,}" for passes, fails in table)
            lines.append(f"{title} passed on {new} new traces, against {old} before")
    return lines
