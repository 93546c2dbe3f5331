"""Finding the turns that a person abandoned by rewinding.

A session file is a tree, but parallel calls and progress records fork it too. So a branch counts as abandoned
only where two real prompts follow the same point of the conversation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from reeval_pipeline.traces.claude.wire import Record
from reeval_pipeline.traces.model import Prompt, Step


@dataclass(eq=False)
class _Turn:
    parent: "_Turn | None"
    follows: str | None
    """The last prompt, response or result before it."""
    answered: bool = False
    rewound: bool = False
    steps: list[Step] = field(default_factory=list)


def mark_rewound(placed: Sequence[tuple[Record, int]], steps: list[Step]) -> None:
    """At each fork, the branch that leads to the latest prompt is the live one.

    `placed` has the main thread's records in file order, each with the number of steps before it.
    """
    turns = _turns(placed, steps) if list(map(type, steps)).count(Prompt) > 1 else []
    live: dict[str | None, _Turn] = {}
    for latest in reversed(turns):
        turn: _Turn | None = latest
        while turn and turn.follows not in live:
            live[turn.follows] = turn
            turn = turn.parent
    for turn in turns:
        # Without a parent or a reply that points back at it, a prompt is unlinked rather than abandoned.
        linked = turn.follows is not None or turn.answered
        turn.rewound = (linked and live.get(turn.follows, turn) is not turn) or bool(
            turn.parent and turn.parent.rewound
        )
        for step in turn.steps if turn.rewound else ():
            step.rewound = True


def _turns(placed: Sequence[tuple[Record, int]], steps: list[Step]) -> list[_Turn]:
    turns: list[_Turn] = []
    positions: dict[str | None, tuple[_Turn | None, str | None]] = {}
    ends = [start for _, start in placed[1:]] + [len(steps)]
    for (record, start), end in zip(placed, ends, strict=True):
        parent, own = record.parent or record.logical_parent, steps[start:end]
        if not parent and record.subtype == "compact_boundary":
            # Without a link, what follows would pass for a rewind to the very start.
            parent = next(reversed(positions), None)
        turn, last_said = positions.get(parent) or (None, parent)
        # Only a session file is a tree.
        if own and type(own[-1]) is Prompt and record.session:
            turns.append(turn := _Turn(turn, last_said))
            last_said = record.uuid
        # A tool's result adds no step.
        elif record.type == "assistant" or (record.type == "user" and not own):
            last_said = record.uuid
            if turn:
                turn.answered = True
        if turn:
            turn.steps += own
        if record.uuid:
            positions[record.uuid] = turn, last_said
    return turns
