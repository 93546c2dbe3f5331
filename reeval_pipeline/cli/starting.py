"""`init`."""

import json
from pathlib import Path

from reeval_pipeline.config.fields import absolute
from reeval_pipeline.config.load import MANNI_NAMES, NAMES, find_config, load_config
from reeval_pipeline.errors import UsageError
from reeval_pipeline.stages.chain import dry_run
from reeval_pipeline.stages.selection import Selector, select
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import plural, shown

_TEMPLATE = """\
# Every key is described in reeval-pipeline's docs/config.md. Paths start at this file's folder.
project: .
{traces}

# Evals for every trace. CLAUDE.md, AGENTS.md, skills, subagents and commands can declare their own.
evals:
  - id: ran-tests
    assertion: If the agent changed code, it ran the tests after its last change.
  - id: no-force-push
    grader: tool-usage
    options:
      tool: shell
      inputMatch: '\\bgit\\b[^;&|\\n]* push\\b[^;&|\\n]* (--force|-[a-z]*f|\\+\\w)'
      expect: not-used
      includeSidechains: true

judge:
  # Nothing leaves this machine until a model is named.
  {model}
  max_turns: 5000
"""
_NEXT = """\
  reeval-pipeline doctor            checks the set-up and the judge's key
  reeval-pipeline run --dry-run     counts what grading would cost
  reeval-pipeline run --limit 10    grades the ten newest traces
"""


def init(traces: list[Path], model: str | None) -> None:
    file = Path.cwd() / NAMES[0]
    if file.exists() or ((existing := find_config()) and existing.name in MANNI_NAMES):
        name = file.name if file.exists() else shown(existing or "")
        raise UsageError(f"{name} exists already and works as it is; edit it, or remove it to start again")
    load_config(None).with_flags({"judge.model": model})
    named = json.dumps([shown(absolute(path)) for path in traces], ensure_ascii=False)
    text = _TEMPLATE.format(
        traces=f"traces: {named}" if traces else "# traces: [logs/]   # Without this, the project's own agent history.",
        model=f"model: {json.dumps(model)}" if model else "# model: anthropic/claude-sonnet-5",
    )
    file.write_text(text, "utf-8")
    print(f"Wrote {file.name}.")
    config = load_config(file)
    with Store(config.home) as store:
        try:
            found = dry_run(select(Selector(), config, store), config, store)
        except UsageError as error:
            print(f"Found 0 traces: {error}")
        else:
            judged = f"{plural(found.judged_evals, 'judged eval')} ({found.implicit_evals:,} implicit)"
            print(f"Found {plural(found.traces, 'trace')}, with {judged} of {found.evals:,} in all.")
    print("Next:" if model else "Next, name judge.model in it, or add --deterministic-only to each of these:")
    print(_NEXT, end="")
