"""Some rows of a table, as a table that can be sent to another process."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from streams.arrow import Ints
from streams.table import Batch, Table

LINE = "\0line"
"""The column with each row's line in the input, under a name that no file has."""


class Excerpt(Table):
    """It has the columns and the clock of `table`, and no rows until `holding` gives it some."""

    def __init__(self, table: Table) -> None:
        self.name, self.target, self.time, self.origin = table.name, table.target, table.time, table.origin
        self.numeric, self.text, self.clock, self.stamps = table.numeric, table.text, table.clock, table.stamps
        self.series, self.live = table.series, table.live
        self.spelling, self.counters, self.extent = table.spelling, table.counters, table.extent
        self.in_order, self.notes, self.faults = True, [], {}
        self.asked: Sequence[str] = ()
        """The columns that `batches` was last asked for."""
        self._batches: Iterable[Batch] = ()

    def holding(self, batches: Iterable[Batch]) -> Self:
        excerpt = copy.copy(self)
        excerpt._batches, excerpt.notes = batches, []
        return excerpt

    def find(self, name: str) -> str:
        return name

    def progress(self) -> float | None:
        return None

    def line(self, row: int) -> int:
        return int(self._latest.columns[LINE][np.argmax(self._latest.rows == row)])

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        self.asked = [*self.numeric, *self.text] if columns is None else columns
        names = [*filter(None, [self.target, self.origin]), *self.asked]
        for batch in self._batches:
            self._latest = batch
            yield Batch(batch.times, {name: batch.columns[name] for name in names}, batch.rows, batch.repeated)


class View(Excerpt):
    """A table in this process, whose rows a subclass changes on their way."""

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        self.table, self.notes, self.faults = table, table.notes, table.faults

    def find(self, name: str) -> str:
        return self.table.find(name)

    def progress(self) -> float | None:
        return self.table.progress()

    def line(self, row: int) -> int:
        return self.table.line(row)


def lined(table: Table, columns: Sequence[str] | None = None) -> Iterator[Batch]:
    """A table's batches with the column that an excerpt's `line` reads."""
    for batch in table.batches(columns):
        batch.columns[LINE] = _lines(table, batch.rows)
        yield batch


def _lines(table: Table, rows: Ints) -> Ints:
    first, last = int(rows.min()), int(rows.max())
    shift = table.line(first) - first
    if table.line(last) - last == shift:  # no line between them was passed over
        return rows + shift
    return np.array([table.line(row) for row in rows.tolist()])
