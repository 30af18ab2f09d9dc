"""A table as plain text, which can be shown in a terminal, as Markdown or in HTML."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from wgslfuse.report.style import STATUS_STYLES, make_table
from wgslfuse.support.errors import printable


@dataclass(frozen=True)
class Sheet:
    title: str
    left: Sequence[str]
    """The headers of the text columns, which come first."""
    right: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()


def print_sheet(console: Console, sheet: Sheet) -> None:
    console.print(sheet.title, style="bold", soft_wrap=True)
    if sheet.rows:
        table = make_table(sheet.left, sheet.right)
        for name, *cells in sheet.rows:
            table.add_row(name, *(Text(cell, STATUS_STYLES.get(cell, "")) for cell in cells))
        console.print()
        console.print(table)
    for note in sheet.notes:
        console.print(printable(note), soft_wrap=True)


def as_markdown(sheet: Sheet) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(_escaped, cells))} |"

    rule = "|" + "---|" * len(sheet.left) + "--:|" * len(sheet.right)
    table = [line([*sheet.left, *sheet.right]), rule, *map(line, sheet.rows)] if sheet.rows else []
    notes = [f"- {_escaped(note)}" for note in sheet.notes]
    blocks = [f"### {_escaped(sheet.title)}"], table, notes
    return "".join("\n".join(block) + "\n\n" for block in blocks if block)


def _escaped(text: str) -> str:
    """Whatever could start markup, a link or a mention. An underscore inside a word cannot."""
    special = r"[\\`*\[\]<>|~&#!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+](?=\s)"
    return re.sub(special, r"\\\g<0>", printable(text))
