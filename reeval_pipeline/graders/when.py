"""`options.when`: the conditions under which an eval applies, for every grader."""

from typing import Self

from pydantic import NonNegativeInt, model_validator

from reeval_pipeline.attempts.window import Window
from reeval_pipeline.config.document import Closed
from reeval_pipeline.errors import Skip
from reeval_pipeline.graders.base import Glob, Regex, Tool, require
from reeval_pipeline.graders.tools import calls_to


class When(Closed):
    file_access: Glob | None = None
    tool_used: Tool | None = None
    prompt_matches: Regex | None = None
    command_matches: Regex | None = None
    turn_count_above: NonNegativeInt | None = None

    @model_validator(mode="after")
    def _has_condition(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("should hold at least one condition")
        return self

    def check(self, window: Window, name: str) -> None:
        """Raises Skip for the first condition that is not met."""

        def unmet(needs: str, why: str) -> Skip:
            require(window, needs)
            return Skip(f"trigger not met ({name}): {why}")

        if self.file_access and not window.accessed(self.file_access):
            raise unmet("tool calls", f'no file matching "{self.file_access}" was accessed')
        if self.tool_used and not calls_to(window, self.tool_used):
            raise unmet("tool calls", f"{self.tool_used} was not called")
        if self.prompt_matches and self.prompt_matches.first(window.prompts) is None:
            raise unmet("prompts", f"no prompt matches /{self.prompt_matches.source}/")
        if self.command_matches:
            commands = [call.subject or "" for _, call in window.calls_by_tool.get("shell", ())]
            if self.command_matches.first(commands) is None:
                raise unmet("tool calls", f"no shell command matches /{self.command_matches.source}/")
        if self.turn_count_above is not None and len(window.prompts) <= self.turn_count_above:
            raise unmet("prompts", f"the turn count is {len(window.prompts)}, not above {self.turn_count_above}")
