"""A complete input, regrouped so that each partition holds all rows of some series."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from aggregator_errors import InputError
from streams.arrow import Ints, to_floats, to_ints, to_mask
from streams.excerpt import lined
from streams.reshape import spill
from streams.reshape.spill import Run, Spill
from streams.sources.dataset import DataSet, Part
from streams.table import Batch, Table
from streams.time.clock import Span, commonest, count_steps
from streams.writer import as_table

CODE, ROW, TIME, REPEATED = "\0code", "\0row", "\0time", "\0repeated"
"""The columns that carry a batch through a file, under names that no input has."""
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""Like `map`: the results come in the order of the tasks."""
FEWEST_PARTITIONS = 64
"""So that a few workers share even a small input evenly. The output does not depend on how many there are."""


@dataclass(frozen=True)
class Partition:
    number: int
    first: int
    """The code of the first series; the others follow on."""
    names: Sequence[str]
    runs: Sequence[Run]
    origin: str | None
    scattered: bool
    """Whether the runs may be in any order, as the files of a data set are."""
    large: bool
    """One series that is too long to load at once."""

    def batches(self) -> Iterator[Batch]:
        """All rows, by series and then in time order."""
        runs = self._chained() if self.large and self.scattered else self.runs
        parts: Iterable[pa.Table] = spill.slices(runs, self.first, self.first + len(self.names))
        if self.large:
            yield from map(_batch, parts)
        elif parts := list(parts):
            batch = _batch(spill.sorted_by(spill.joined(parts), CODE))
            yield self._in_time_order(batch) if self.scattered else batch

    def series(self) -> Iterator[tuple[int, str, Iterable[Batch]]]:
        if self.large:
            yield self.first, self.names[0], self.batches()
            return
        batch = next(self.batches(), None)
        codes = np.arange(self.first, self.first + len(self.names) + 1)
        cuts = (batch.columns[CODE].searchsorted(codes) if batch else 0 * codes).tolist()
        for i, name in enumerate(self.names):
            yield self.first + i, name, [batch[cuts[i] : cuts[i + 1]]] if batch and cuts[i] < cuts[i + 1] else []

    def loaded(self) -> "Partition":
        """With its rows in memory, for a worker that cannot see the scratch folder."""
        parts = spill.slices(self.runs, self.first, self.first + len(self.names))
        return replace(self, runs=[Run.of(rows, CODE, None) for rows in parts])

    def _in_time_order(self, batch: Batch) -> Batch:
        keys = batch.times, batch.columns[self.origin or CODE], batch.columns[CODE]
        time, origin, code = (np.diff(key[~batch.repeated]) for key in keys)
        back = (code == 0) & ((origin < 0) | ((origin == 0) & (time < 0)))
        return batch[np.lexsort(keys)] if back.any() else batch

    def _chained(self) -> list[Run]:
        """The runs that hold the one series, in time order."""
        spans, keys = [], (self.origin or TIME, TIME)
        for number, run in enumerate(self.runs):
            if len(rows := run.between(self.first, self.first + 1)):
                start, end = ([rows[key][row].as_py() for key in keys] for row in (0, -1))
                spans.append((start, end, number))
        spans.sort()
        if any(end > start for (_, end, _), (start, _, _) in itertools.pairwise(spans)):
            raise InputError("it is too long to sort in memory, and its files overlap in time: sort them by time")
        return [self.runs[number] for _, _, number in spans]


class Grouped(NamedTuple):
    names: list[str]
    """The series, in order of first appearance. A series' code is its place here."""
    counts: Ints
    runs: list[Run]
    faults: dict[int, str]
    step: Span | None

    def partitions(self, origin: str | None, most_series: int, *, scattered: bool) -> list[Partition]:
        most_rows = spill.CELLS_AT_ONCE // len(self.runs[0].schema)
        cuts = self._cuts(min(most_rows, int(self.counts.sum()) // FEWEST_PARTITIONS), most_series)
        partitions = []
        for number, (low, stop) in enumerate(itertools.pairwise(cuts)):
            runs = [run for run in self.runs if run.meets(low, stop)]
            large = stop == low + 1 and self.counts[low] > most_rows
            partitions.append(Partition(number, low, self.names[low:stop], runs, origin, scattered, large))
        return partitions

    def _cuts(self, most_rows: int, most_series: int) -> list[int]:
        """The code at which each partition starts, and then the end."""
        cuts, rows = [0], 0
        for code, count in enumerate(self.counts.tolist()):
            if (rows and rows + count > most_rows) or code - cuts[-1] >= most_series:
                cuts.append(code)
                rows = 0
            rows += count
        return [*cuts, len(self.names)]


class Codes(defaultdict[str, int]):
    """Numbers the series as they appear."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        super().__init__(self.__len__, zip(names, itertools.count()))

    def of(self, names: Any) -> Ints:
        return np.fromiter(map(self.__getitem__, names), np.int64, len(names))


def group(table: Table, columns: Sequence[str], codes: Codes, scratch: Path, moved: Callable[[], None]) -> Grouped:
    """Read a table in this process."""
    store, counts = Spill(CODE, scratch), np.zeros(0, np.int64)
    for batch in lined(table, columns):
        batch.columns[CODE] = codes.of(batch.columns.pop(str(table.series)))
        counts = np.pad(counts, (0, len(codes) - counts.size)) + np.bincount(batch.columns[CODE], minlength=len(codes))
        store.add(_table(batch))
        moved()
    faults = {codes[name]: fault for name, fault in table.faults.items()}
    return Grouped(list(codes), np.pad(counts, (0, len(codes) - counts.size)), store.drain(), faults, table.clock.step)


def group_parts(data: DataSet, columns: Sequence[str], codes: Codes, scratch: Path, each: Map) -> Grouped:
    """Have the workers read a data set: once for its series and its step, and once to store its rows by series."""
    counts, steps = Counter[str](), Counter[Span]()
    starts, tasks, first_row = [], [], 0
    for part, (found, step, start) in zip(data.parts, each(_survey, data.parts), strict=True):
        tasks.append((part, codes.of(found), first_row))
        counts.update(found)
        first_row += found.total()
        if step:
            steps[step] += found.total()
        starts.append(start)
    runs, faults = list[Run](), dict[int, str]()
    for stored, found_faults in each(partial(_store, columns, scratch), tasks):
        runs += stored
        faults = {codes[name]: fault for name, fault in found_faults.items()} | faults
    times = np.unique(starts)
    steps = steps or count_steps(times[:-1], times[1:], dated=data.clock.dated)
    return Grouped(list(codes), np.array([counts[name] for name in codes]), runs, faults, commonest(steps))


def _survey(part: Part) -> tuple[Counter[str], Span | None, int]:
    table, counts, starts = part.open(), Counter[str](), []
    for batch in table.batches(()):
        counts.update(batch.columns[str(table.series)].tolist())
        starts.append(int(batch.times.min()))
    return counts, table.clock.step, min(starts)


def _store(columns: Sequence[str], scratch: Path, task: tuple[Part, Ints, int]) -> tuple[list[Run], dict[str, str]]:
    part, codes, first_row = task
    table, store, own = part.open(), Spill(CODE, scratch), Codes()
    for batch in lined(table, columns):
        batch.columns[CODE] = codes[own.of(batch.columns.pop(str(table.series)))]
        store.add(_table(replace(batch, rows=batch.rows + first_row)))
    return store.drain(), table.faults


def _table(batch: Batch) -> pa.Table:
    return as_table(batch.columns | {TIME: batch.times, ROW: batch.rows, REPEATED: batch.repeated})


def _batch(table: pa.Table) -> Batch:
    columns = {name: _array(table[name].combine_chunks()) for name in table.column_names}
    return Batch(columns.pop(TIME), columns, columns.pop(ROW), columns.pop(REPEATED))


def _array(cells: pa.Array) -> Any:
    if pa.types.is_string(cells.type):
        return np.array(cells.to_pylist(), dtype=object)
    if pa.types.is_boolean(cells.type):
        return to_mask(cells)
    return to_ints(cells) if pa.types.is_integer(cells.type) else to_floats(cells)
