"""Finding the turns that a person abandoned by rewinding.

A session file is a tree, but parallel calls and progress records fork it too. So a branch counts as abandoned
only where two real prompts follow the same point of the conversation.
"""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(eq=False)
class Turn:
    parent: "Turn | None" = None
    follows: str | None = None
    answered: bool = False
    is_real: bool = True
    rewound: bool = False


class _Position(NamedTuple):
    turn: Turn | None
    last_said: str | None


class Tree:
    """The main thread's records, added in file order."""

    def __init__(self) -> None:
        self._positions: dict[str, _Position] = {}
        self._turns: list[Turn] = []

    @property
    def latest(self) -> str | None:
        return next(reversed(self._positions), None)

    def add(self, uuid: str | None, parent: str | None, *, prompt: bool, said: bool) -> Turn | None:
        """The turn that a record belongs to. `said` is true of a response or a tool's result."""
        turn, last_said = self._positions.get(parent or "", _Position(None, parent))
        if prompt:
            turn = Turn(turn, last_said)
            self._turns.append(turn)
        elif said and turn:
            turn.answered = True
        if uuid:
            self._positions[uuid] = _Position(turn, uuid if prompt or said else last_said)
        return turn

    def mark_rewound(self) -> None:
        """At each fork, the branch that leads to the latest prompt is the live one."""
        live: dict[str | None, Turn] = {}
        for latest in reversed([turn for turn in self._turns if turn.is_real]):
            turn: Turn | None = latest
            while turn and turn.follows not in live:
                live[turn.follows] = turn
                turn = turn.parent
        for turn in self._turns:
            # Without a parent or a reply that points back at it, a prompt is unlinked rather than abandoned.
            linked = turn.follows is not None or turn.answered
            abandoned = linked and live.get(turn.follows, turn) is not turn
            turn.rewound = abandoned or bool(turn.parent and turn.parent.rewound)
