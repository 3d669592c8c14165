"""A complete table of many series, with the sums of their groups as further series. It is held in memory."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from aggregator_errors import InputError
from streams.arrow import Ints, Mask
from streams.excerpt import Excerpt
from streams.reshape import groups
from streams.reshape.groups import Chains, Groups, Key
from streams.reshape.partitions import Codes
from streams.sources.base import listing
from streams.table import Batch, Table
from streams.time.clock import DAY

GRACE_STEPS, GRACE = 3, 2 * DAY
"""A series that has had no row for longer than both has ended, and no longer holds up its sums."""
MAX_CELLS = 100_000_000


class Summed(Excerpt):
    def __init__(self, table: Table, chains: Chains, used: Collection[str], *, is_log: bool) -> None:
        """`used` are the columns that other options name. A log brings its own sums."""
        if table.live or not table.time:
            raise InputError("--hierarchy needs a complete input with a time column: give a file or a frame")
        super().__init__(table)
        self.table, self.is_log, self.notes, self.series = table, is_log, table.notes, table.series or "series"
        self.chains = [list(map(table.find, chain)) for chain in chains]
        self.columns = groups.levels_of(self.chains)[-1]
        if taken := {*self.columns} & {table.target, table.origin, *table.time}:
            raise InputError(f"--hierarchy: the column {min(taken)!r} has another role")
        self.numeric, self.text = (
            [name for name in names if name in used or name not in self.columns]
            for names in (table.numeric, table.text)
        )
        self.groups: Groups = {}
        """They are known once the batches have been read."""
        self.amounts: Collection[str] = ()
        """The columns that add up as the target does. Other numbers are averaged."""
        self.start: int | None = None
        self.every = 1
        """So that all series issue together, each begins a multiple of `every` steps after `start`."""
        self.earlier: Collection[str] = ()
        """The series that a state already has."""

    def line(self, row: int) -> int:
        return self.table.line(row)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        wanted = [*self.numeric, *self.text] if columns is None else columns
        batch = Batch.concat(self.table.batches([*wanted, *self.columns]))
        if self.table.faults:
            name, fault = next(iter(self.table.faults.items()))
            raise InputError(f"{fault}. Under --hierarchy the sums need the series {name!r}")
        cells = {name: np.array(list(map(label, batch.columns[name].tolist())), dtype=object) for name in self.columns}
        if not self.table.series:
            rows = (dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True))
            names = [groups.name_of({column: cell for column, cell in row.items() if cell}) for row in rows]
            batch.columns["series"] = np.array(names, dtype=object)
        kept = [*filter(None, [self.target, self.series, self.origin]), *wanted]
        batch.columns = {name: batch.columns[name] for name in kept}
        places = Codes()
        codes = places.of(batch.columns[str(self.series)])
        find_groups = groups.given if self.is_log else groups.implied
        self.groups = find_groups(self.chains, _keys(list(places), codes, cells))
        if missing := [name for name in self.earlier if name not in places and name not in self.groups]:
            raise InputError(
                f"--hierarchy needs every series of the state in each input, and this lacks {listing(missing)}: "
                "give the whole file, or at least each series' last row"
            )
        yield from [batch] if self.is_log else self._with_sums(batch, codes, places)

    def _with_sums(self, batch: Batch, codes: Ints, places: Codes) -> Iterator[Batch]:
        start = int(batch.times.min()) if self.start is None else self.start
        steps = self.clock.nearest(batch.times, start) if self.clock.step else np.zeros(len(batch), np.int64)
        once = ~batch.repeated
        sums, sum_steps = self._sums(batch[once], codes[once], steps[once], places)
        for rows, own_steps in (sums, sum_steps), (batch, steps):
            if len(blanks := self._first_rows(rows, own_steps, start)):
                yield blanks
            if len(rows):
                yield rows

    def _sums(self, batch: Batch, codes: Ints, steps: Ints, places: Codes) -> tuple[Batch, Ints]:
        """A sum is blank where one of its series is missing, but not where that has yet to begin, or has ended."""
        steps, firsts, slots = np.unique(steps, return_index=True, return_inverse=True)
        if len(places) * steps.size > MAX_CELLS:
            raise InputError(f"--hierarchy takes at most {MAX_CELLS:,} series × times: leave out the older rows")
        members, target, times = membership(self.groups, places), str(self.target), batch.times[firsts]

        def spread(values: NDArray[Any]) -> NDArray[Any]:
            """A column as a table of series × times."""
            table = np.zeros((len(places), steps.size), values.dtype)
            table[codes, slots] = values
            return table

        def count(marks: Mask) -> NDArray[Any]:
            """For each sum and time, how many of its series are marked."""
            return np.asarray(members @ marks.astype(float))

        has_row, has_value = spread(np.ones(len(batch), bool)), spread(np.isfinite(batch.columns[target]))
        is_earlier = np.array([name in self.earlier for name in places])[:, None]
        shows = np.where(is_earlier & ~has_value.any(axis=1, keepdims=True), has_row, has_value)
        has_begun = np.logical_or.accumulate(shows, axis=1)
        last = np.maximum.accumulate(np.where(has_row, np.arange(steps.size), 0), axis=1)
        is_recent = (steps - steps[last] <= GRACE_STEPS) | (times - times[last] <= GRACE * self.clock.dated)
        is_due = has_begun & is_recent
        # Until all of a state's series have shown up in this input, a sum would lack some.
        group, slot = ((count(has_row) > 0) & (count(is_earlier & ~has_begun) == 0)).nonzero()
        columns: dict[str, NDArray[Any]] = {}
        for name, values in batch.columns.items():
            if values.dtype.kind != "f":
                columns[name] = np.full(group.size, None)
                continue
            is_given = spread(np.isfinite(values))
            total, given = members @ spread(np.where(np.isfinite(values), values, 0.0)), count(is_given)
            if name == target or name in self.amounts:
                lacks = count(is_due & ~is_given) > 0
                self._note_gaps(name, lacks & (given > 0))
                columns[name] = np.where(lacks | (given == 0), np.nan, total)[group, slot]
            else:
                columns[name] = (total / np.where(given > 0, given, np.nan))[group, slot]
        columns[str(self.series)] = np.array(list(self.groups), dtype=object)[group]
        return Batch(times[slot], columns, batch.rows[firsts][slot], np.zeros(slot.size, bool)), steps[slot]

    def _first_rows(self, batch: Batch, steps: Ints, start: int) -> Batch:
        """A blank row before each new series that begins between two issues."""
        places = Codes()
        firsts = np.unique(places.of(batch.columns[str(self.series)]), return_index=True)[1]
        is_new = np.array([name not in self.earlier for name in places], bool)
        firsts = firsts[is_new & (steps[firsts] % self.every > 0)]
        blanks = batch[firsts]
        if firsts.size:
            blanks.times = self.clock.times(steps[firsts] // self.every * self.every, start)
        for name, values in blanks.columns.items():
            if name != self.series:
                values[:] = np.nan if values.dtype.kind == "f" else None
        return blanks

    def _note_gaps(self, column: str, gaps: Mask) -> None:
        if gaps.any():
            self.notes.append(f"{gaps.sum():,} sums of {column!r} are blank, since one of their series is missing then")


def membership(sums: Groups, places: dict[str, int]) -> sparse.csr_array:
    """A row for each sum, with a 1 in the column of each of its series."""
    columns = [places[name] for members in sums.values() for name in members]
    starts = np.cumsum([0, *map(len, sums.values())])
    return sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(sums), len(places)))


def label(cell: Any) -> str:
    """A group's name as text, with "" for a blank."""
    if cell is None or cell != cell:
        return ""
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def _keys(names: Sequence[str], codes: Ints, cells: dict[str, NDArray[Any]]) -> dict[str, Key]:
    found = {}
    for column, labels in cells.items():
        filled, found[column] = labels != "", np.full(len(names), "", dtype=object)
        found[column][codes[filled]] = labels[filled]
        if (differs := filled & (labels != found[column][codes])).any():
            raise InputError(
                f"--hierarchy: the series {names[codes[differs.argmax()]]!r} has more than one {column!r}: "
                "give each group's rows a series name of their own"
            )
    return {name: {column: own[k] for column, own in found.items() if own[k]} for k, name in enumerate(names)}
