"""Building a trace's steps in the order that a log tells them."""

from collections import defaultdict

from reeval_pipeline.traces.model import Message, Note, Prompt, Reasoning, Tokens, ToolCall, Trace


class Conversation:
    """One thread of a trace: the main one, or a subagent's. Blank text adds no step."""

    def __init__(self, trace: Trace, agent: str | None = None) -> None:
        self.trace, self.agent = trace, agent
        self._add = trace.steps.append
        self._said: Message | None = None
        self._unanswered: dict[object, list[ToolCall]] = defaultdict(list)

    def prompt(self, text: str) -> None:
        if text := text.strip():
            self.end_turn()
            self._add(Prompt(text, agent=self.agent))

    def say(self, text: str) -> None:
        """The last thing said in a turn is its final message."""
        if text := text.strip():
            if self._said:
                self._said.final = False
            self._said = Message(text, final=True, agent=self.agent)
            self._add(self._said)

    def think(self, text: str) -> None:
        if text := text.strip():
            self._add(Reasoning(text, agent=self.agent))

    def note(self, text: str, source: str) -> None:
        if text := text.strip():
            self._add(Note(text, source, agent=self.agent))

    def call(self, call: ToolCall, id: object = None) -> ToolCall:
        call.agent = self.agent
        self._add(call)
        self._unanswered[id].append(call)
        return call

    def awaiting(self, id: object) -> ToolCall | None:
        """The call that a result belongs to. Ids get reused, so it is the latest of that id with no result yet."""
        calls = self._unanswered.get(id)
        return calls.pop() if calls else None

    def end_turn(self) -> None:
        self._said = None

    def finish(self) -> Trace:
        trace = self.trace
        if trace.final_message is None:
            said = (step for step in reversed(trace.steps) if type(step) is Message)
            trace.last_words = next((step.text for step in said if not (step.agent or step.rewound)), None)
        if not any(type(step) is Prompt and not step.agent for step in trace.steps):
            trace.lacks.append("prompts")
        return trace


def inclusive_tokens(sent: int | None, output: int | None, cached: int | None) -> Tokens:
    """From counts in which the cached tokens are part of those sent, as all but Anthropic give them."""
    return Tokens(max((sent or 0) - (cached or 0), 0), output or 0, 0, cached or 0)
