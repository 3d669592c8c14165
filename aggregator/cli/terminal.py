"""Tables and text for a terminal, in which users' names are never markup or control characters."""

from collections.abc import Sequence
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

PIPED_WIDTH = 120


def console_on(file: TextIO) -> Console:
    return Console(file=file, markup=False, highlight=False, emoji=False, width=None if file.isatty() else PIPED_WIDTH)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    """Columns that are blank in every row are left out."""
    used = [i for i in range(len(header)) if any(row[i] for row in rows)]
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for i in used:
        drawn.add_column(header[i], justify="right" if i else "left", overflow="fold")
    for row in rows:
        drawn.add_row(*(paragraph(row[i]) for i in used))
    return drawn


def paragraph(*lines: str) -> Text:
    printable = ("".join(letter if letter.isprintable() else " " for letter in line) for line in lines)
    return Text("\n".join(printable))
