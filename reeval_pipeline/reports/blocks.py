"""A report as a few kinds of block, written out for a terminal or as Markdown. Text in a block always stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
# Besides emphasis and the like, what would make a link or a mention on a code host.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|#(?=\d)")
# What would make a line a heading, a list, a rule or a CI runner's command.
_OPENING = re.compile(r"^(\d*)((?<!\d)(?:#|[+-](?![^ -])|:(?=:))|(?<=\d)[.)](?= |$))")
_RUNNER_COMMAND = re.compile(r"(?m)(^ *:(?=:)|##(?=\[))")
_COLOURS = {"PASS": 32, "FAIL": 31, "ERROR": 31, "FALSE-PASS": 31, "FALSE-FAIL": 31, "SKIP": 2, "SKIPPED": 2}
_YELLOW = 33


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Lines:
    lines: Sequence[str]
    bullet: str = ""


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str | int]]
    """Numbers are set to the right."""
    headed: bool = True
    """Whether a terminal shows the columns' names."""


@dataclass(frozen=True)
class Entry:
    tag: str
    title: str
    details: Sequence[str] = ()


@dataclass(frozen=True)
class Entries:
    entries: Sequence[Entry]


Block = Heading | Lines | Table | Entries


def section(title: str, block: Lines | Table | Entries) -> list[Block]:
    """A heading with its block, or nothing if the block is empty."""
    content = block.lines if isinstance(block, Lines) else block.rows if isinstance(block, Table) else block.entries
    return [Heading(title), block] if content else []


def pretty(blocks: Iterable[Block], colour: bool = False) -> str:
    def paint(text: str, code: int) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if colour else text

    out: list[str] = []
    under_heading = False
    for block in blocks:
        out += [""] * (bool(out) and not under_heading)
        indent = "  " * under_heading
        if isinstance(block, Heading):
            out.append(paint(plain(block.text), 1))
        elif isinstance(block, Lines):
            out += [f"{indent}{block.bullet}{plain(line)}" for line in block.lines]
        elif isinstance(block, Table):
            out += [f"  {line}" for line in _aligned(block)]
        else:
            width = max((len(entry.tag) for entry in block.entries), default=0)
            for entry in block.entries:
                out.append(f"  {paint(entry.tag.ljust(width), _COLOURS.get(entry.tag, _YELLOW))}  {plain(entry.title)}")
                out += [f"  {'':{width}}  {plain(line)}" for line in entry.details]
        under_heading = isinstance(block, Heading)
    # In CI the terminal is a log, from which the runner takes commands.
    return _RUNNER_COMMAND.sub(r"\1 ", "\n".join(out)) + "\n"


def markdown(blocks: Iterable[Block]) -> str:
    out = []
    for block in blocks:
        if isinstance(block, Heading):
            out.append(f"{'#' * block.level} {_escaped(block.text)}")
        elif isinstance(block, Lines):
            out.append(
                ("\n" if block.bullet else "\n\n").join(
                    "- " * bool(block.bullet) + _escaped(line) for line in block.lines
                )
            )
        elif isinstance(block, Table):
            columns, *rows = ([_escaped(_cell(cell)) for cell in row] for row in (block.columns, *block.rows))
            out.append(_grid(columns, rows))
        else:
            rows = [[each.tag, _escaped(each.title), " · ".join(map(_escaped, each.details))] for each in block.entries]
            out.append(_grid(["Outcome", "Eval", "Detail"], rows))
    return "\n\n".join(out) + "\n"


def plain(text: str) -> str:
    """One line, with nothing that a terminal would act on."""
    return _CONTROLS.sub(" ", text)


def _escaped(text: str) -> str:
    inline = _MARKUP.sub(lambda found: "&lt;" if found[0] == "<" else f"\\{found[0]}", plain(text).lstrip())
    return _OPENING.sub(r"\1\\\2", inline)


def _cell(value: str | int) -> str:
    return f"{value:,}" if isinstance(value, int) else plain(value)


def _grid(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows))


def _aligned(table: Table) -> Iterator[str]:
    rows = [[*map(plain, table.columns)]] * table.headed + [[_cell(cell) for cell in row] for row in table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.rjust if isinstance(cell, int) else str.ljust for cell in (table.rows[0] if table.rows else rows[0])]
    for row in rows:
        yield "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip()
