"""The manual's examples and tables, against the product."""

import re
from pathlib import Path

from pydantic import BaseModel

from reeval_pipeline.config.settings import Settings
from reeval_pipeline.graders.registry import BUILT_IN
from tests.support.project import outcomes

ROOT = Path(__file__).parents[1]


def example(page, language):
    return (ROOT / page).read_text().split(f"```{language}\n")[1].split("```")[0]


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
