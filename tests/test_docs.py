"""The manual's examples and tables, against the product."""

import re
import shlex
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt
from pydantic import BaseModel
from typer.main import get_command

from reeval_pipeline.cli.app import app
from reeval_pipeline.cli.options import ConfigFlags
from reeval_pipeline.cli.setup import configure
from reeval_pipeline.config.settings import Settings
from reeval_pipeline.graders.registry import BUILT_IN
from tests.support.project import outcomes
from tests.support.sessions import simple

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
CLI = get_command(app)
COMMANDS = CLI.commands | {f"cache {name}": each for name, each in CLI.commands["cache"].commands.items()}
# Of promptfoo, Claude Code and Codex.
OTHERS_FLAGS = {"--no-write", "--permission-mode", "--sandbox"}


def tokens(page, kind):
    blocks = MarkdownIt().enable("table").parse((ROOT / page).read_text())
    return [token for block in blocks for token in (block, *(block.children or ())) if token.type == kind]


def examples(page, language):
    return [block.content for block in tokens(page, "fence") if block.info == language]


def example(page, language):
    return examples(page, language)[0]


def typed(script):
    """The arguments of each reeval-pipeline line in a shell script."""
    lines = re.findall(r"""(?m)^ *(?:\S*/)?reeval-pipeline ((?:"[^"]*"|\\\n|[^\n|])*)""", script)
    return [shlex.split(line.replace("\\\n", ""), comments=True) for line in lines]


def command_of(words):
    """The command that the words start with, or None, and the rest of them."""
    length = 2 if " ".join(words[:2]) in COMMANDS else 1
    return COMMANDS.get(" ".join(words[:length])), words[length:]


def flags_of(*commands):
    return {"--help", *(flag for each in commands for one in each.params for flag in (*one.opts, *one.secondary_opts))}


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def keys(model, under=""):
    for name, field in model.model_fields.items():
        is_section = isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)
        yield from keys(field.annotation, f"{under}{name}.") if is_section and name != "state" else [under + name]


def test_every_setting_and_option_is_documented():
    config, evals = ((ROOT / "docs" / page).read_text() for page in ("config.md", "evals.md"))
    assert [key for key in keys(Settings) if f"`{key}`" not in config] == []
    for grader in BUILT_IN:
        [row] = re.findall(rf"(?m)^\| `{grader.kind}` \|.*", evals)
        options = [field.alias or name.replace("_", "") for name, field in grader.model_fields.items()]
        assert [option for option in options if f"`{option}`" not in row.lower()] == []


def test_the_readmes_evals_and_the_manuals_plugin_work(project):
    project.write("CLAUDE.md", example("README.md", "markdown"))
    project.write("small.py", example("docs/evals.md", "python"))
    project.configure([{"id": "small", "grader": "small-change", "options": {"maxFiles": 0}}], plugins=["small.py"])
    assert outcomes(project.json("run", project.trace())) == ["pass", "pass", "fail"]


def test_the_team_config_loads(project):
    assert (
        project.json("run", project.trace(), "-c", ROOT / "configs/team.yaml", "--dry-run", "--project", ".")["traces"]
        == 1
    )


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    def is_broken(target):
        name, _, anchor = target.partition("#")
        file = (ROOT / page).parent / name if name else ROOT / page
        return not file.exists() or (anchor and anchor not in anchors(file))

    targets = [
        each.attrs.get("href") or each.attrs["src"] for each in tokens(page, "link_open") + tokens(page, "image")
    ]
    assert [target for target in targets if "://" not in target and is_broken(target)] == []


@pytest.mark.parametrize("page", [*PAGES, "examples/next-steps.txt"])
def test_command_lines_parse(page):
    for words in typed("\n".join(examples(page, "sh")) if page in PAGES else (ROOT / page).read_text()):
        command, arguments = command_of(words)
        assert command, words
        command.make_context(words[0], arguments)


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_flags_in_the_text_exist(page):
    unknown = []
    for span in (token.content for token in tokens(page, "code_inline")):
        command, _ = command_of(span.removeprefix("reeval-pipeline ").split())
        if command or span.startswith("--"):
            known = flags_of(command) if command else flags_of(CLI, *COMMANDS.values()) | OTHERS_FLAGS
            unknown += [span for flag in re.findall(r"(?<!\S)--[a-z][\w-]*", span) if flag not in known]
        elif span.startswith("reeval-pipeline "):
            unknown.append(span)
    assert unknown == []


def test_the_readme_names_every_command_and_page():
    named = {command_of(span.content.split()[:1])[0] for span in tokens("README.md", "code_inline")}
    assert [name for name, command in CLI.commands.items() if command not in named] == []
    assert set(PAGES[2:]) <= {link.attrs["href"] for link in tokens("README.md", "link_open")}


def test_every_flag_has_help():
    bare = [(name, one.name) for name, each in COMMANDS.items() for one in each.params if not (one.help or one.hidden)]
    assert bare == []


@pytest.mark.parametrize("page", PAGES)
def test_yaml_examples_load(project, page):
    """Each is labels, a list of evals or a config."""
    for text in examples(page, "yaml"):
        data = yaml.safe_load(text)
        if isinstance(data, list):
            data = {"version": 1, "labels": data} if "trace" in data[0] else {"evals": data}
            text = yaml.safe_dump(data)
        if "labels" in data:
            project.configure()
            project.write("labels.yaml", text)
            assert "ok    labels labels.yaml" in project.cli("doctor").out
        else:
            configure(ConfigFlags(project.write("reeval-pipeline.yaml", text)))


@pytest.mark.parametrize("page", PAGES)
def test_python_examples_compile(page):
    for source in examples(page, "python"):
        compile(source, page, "exec")


def test_the_quick_start_and_the_calibration_steps_work(project, standin, monkeypatch):
    server = standin()
    for provider, url in {"ANTHROPIC": server.origin, "OPENAI": f"{server.origin}/v1"}.items():
        monkeypatch.setenv(f"{provider}_BASE_URL", url)
        monkeypatch.setenv(f"{provider}_API_KEY", "plain/key-0123456789")
    history = Path.home() / ".claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", str(project.root))
    trace = simple().write(history / "a.jsonl")
    for words in typed("".join(examples("README.md", "sh") + examples("docs/tuning.md", "sh"))):
        if words[0] == "review":
            # It would serve until it was stopped, so this writes the label that it would.
            project.labels(("a", "pass", {"trace": str(trace)}))
        else:
            result = project.cli(*words)
            assert result.code == 0, (words, result)
    assert "1 verdict on both sides" in result.out
    assert "ran-tests" in (project.root / "report.html").read_text()
