"""Columns from another file, matched by time. Where it has a column of issue times, a value may have versions."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aggregator_errors import InputError
from streams.excerpt import Excerpt, View, lined
from streams.infer.experts import is_no_expert
from streams.infer.header import TIME_NAME
from streams.infer.issues import named_as_issue
from streams.reader import read
from streams.reshape.versions import ISSUED
from streams.sources.base import NoRows, folded, listing
from streams.table import Batch, Reading, Table

__all__ = ["ALWAYS", "ISSUED", "Join", "Lookup", "open_joins"]

ALWAYS = -(2**62)
"""When a value came out, in a file that does not say."""


@dataclass(frozen=True)
class Join:
    table: Table
    is_empty: bool = False
    """Whether the file has only its header."""

    @staticmethod
    def open(source: Any, reading: Reading, main: Table) -> "Join":
        step = str(main.clock.step) if main.clock.step else None
        try:
            table = read(source, replace(reading, find_origin=True, versions=True, step=step))
        except NoRows as empty:
            return Join(_without_rows(empty, main), is_empty=True)
        if table.origin:
            main.notes.append(f"the values in {table.name} count as out from their {table.origin!r}")
        if not table.time or not main.time or table.clock.dated != main.clock.dated:
            raise InputError(f"{table.name} is joined by time, so it and {main.name} both need a column of times")
        if table.clock.zone and not main.clock.zone:
            raise InputError(f"the times of {table.name} have a zone and those of {main.name} have none: give --tz")
        return Join(table)

    @property
    def columns(self) -> list[str]:
        return [*self.table.numeric, *self.table.text]

    def loaded(self, columns: Sequence[str]) -> "Join":
        """With those of these columns that it has in memory, for many series to read."""
        rows = list(lined(self.table, [name for name in columns if name in self.columns]))
        return replace(self, table=Excerpt(self.table).holding(rows))

    def versions(self, columns: list[str]) -> Batch:
        """The rows with those of these columns that the file has, in order of issue."""
        own = tuple(name for name in columns if name in self.columns)
        rows = Batch.concat(list(self.table.batches(own)))
        if not len(rows):
            return replace(rows, columns={name: np.empty(0) for name in own} | {ISSUED: rows.times})
        rows = rows[~rows.repeated]
        issued = rows.columns[self.table.origin] if self.table.origin else np.full(len(rows), ALWAYS)
        if (twice := np.flatnonzero((np.diff(rows.times) == 0) & (np.diff(issued) == 0))).size:
            time = self.table.clock.text(rows.times[twice[0]])
            raise InputError(
                f"{self.table.name} has {time} twice (line {self.table.line(int(rows.rows[twice[0] + 1]))}): if these "
                "are versions, name the column of their issue times `origin`"
            )
        return replace(rows, columns={name: rows.columns[name] for name in own} | {ISSUED: issued})


def open_joins(sources: Sequence[Any], reading: Reading, main: Table) -> list[Join]:
    """A column whose name is taken, or is `forecast`, gets its file's name before it, as in `acme:forecast`."""
    joins = [Join.open(source, reading, main) for source in sources]
    counts = Counter([*(name for join in joins for name in join.columns), main.target, "forecast"])
    for place, (join, label) in enumerate(zip(joins, _labels(sources), strict=True)):
        if join.is_empty:
            main.notes.append(f"{join.table.name} has no rows, so there is no value of {listing(join.columns)}")
        taken = [name for name in join.columns if counts[name] > 1 and (name == "forecast" or not is_no_expert(name))]
        if names := {name: f"{label}:{name}" for name in taken}:
            main.notes.append(f"{join.table.name} gives {listing(names.values())}")
            joins[place] = replace(join, table=_Renamed(join.table, names))
    return joins


def _labels(sources: Sequence[Any]) -> list[str]:
    """The files' names, or their folders' where those are alike, or else their numbers."""
    paths = [Path(source).absolute() for source in sources if isinstance(source, str | os.PathLike)]
    options = [path.name.partition(".")[0] for path in paths], [path.parent.name for path in paths]
    numbers = [f"join{number + 1}" for number in range(len(sources))]
    return next((labels for labels in options if len(set(labels)) == len(sources)), numbers)


def _without_rows(empty: NoRows, main: Table) -> Table:
    table, others = Excerpt(main), {*main.time, main.series, *named_as_issue(empty.columns)}
    table.name, table.text = empty.name, []
    table.target = table.origin = table.series = None
    table.numeric = [name for name in empty.columns if name not in others and not TIME_NAME.fullmatch(folded(name))]
    return table


class _Renamed(View):
    def __init__(self, table: Table, names: dict[str, str]) -> None:
        super().__init__(table)
        self._own = {new: old for old, new in names.items()}
        self.numeric, self.text = ([names.get(name, name) for name in kind] for kind in (table.numeric, table.text))

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        wanted = [*self.numeric, *self.text] if columns is None else columns
        for batch in self.table.batches([self._own.get(name, name) for name in wanted]):
            batch.columns.update({name: batch.columns[self._own[name]] for name in wanted if name in self._own})
            yield batch


class Lookup:
    """One numeric column's values by time and moment."""

    def __init__(self, versions: Batch, column: str) -> None:
        rows = versions[np.isfinite(versions.columns[column])]
        rows = rows[rows.times.argsort(kind="stable")]
        self.times, self.issued, self.values = rows.times, rows.columns[ISSUED], rows.columns[column]

    def at(self, times: NDArray[np.int64], moments: NDArray[np.int64]) -> NDArray[np.float64]:
        """For each time, the last version that was issued by its moment; NaN for none."""
        found = np.full(times.size, np.nan)
        version, end = self.times.searchsorted(times), self.times.searchsorted(times, side="right")
        rows = np.arange(times.size)
        while (rows := rows[version[rows] < end[rows]]).size:
            rows = rows[self.issued[version[rows]] <= moments[rows]]
            found[rows] = self.values[version[rows]]
            version[rows] += 1
        return found
