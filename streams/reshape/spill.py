"""Sorting that needs no memory for all rows: they are stored in sorted runs, and read back by ranges of the key."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from streams.arrow import Ints, from_numpy, to_ints

CELLS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Run:
    """Rows in the order of the column `key`, in a file or in memory."""

    rows: Path | pa.Table
    schema: pa.Schema
    key: str
    low: int
    high: int
    size: int

    @staticmethod
    def of(table: pa.Table, key: str, folder: Path | None) -> "Run":
        """Rows with the same key keep their order."""
        table = sorted_by(table, key).combine_chunks()
        keys, rows = column(table, key), table
        if folder:
            rows = folder / f"{uuid.uuid4().hex}.arrow"
            with pa.ipc.new_file(str(rows), table.schema) as file:
                file.write_table(table)
        return Run(rows, table.schema, key, int(keys.min(initial=2**62)), int(keys.max(initial=-1)), len(table))

    def meets(self, low: int, stop: int) -> bool:
        """Whether it may have keys from `low` up to `stop`."""
        return self.low < stop and low <= self.high

    def between(self, low: int, stop: int) -> pa.Table:
        """A copy, since a view would keep much of the file in memory."""
        table = self.rows
        if isinstance(table, Path):
            with pa.memory_map(str(table)) as file:
                table = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
        keys = table[self.key].chunk(0)
        start, end = np.frombuffer(keys.buffers()[1], np.int64, len(keys), 8 * keys.offset).searchsorted([low, stop])
        return pa.Table.from_batches([pa.concat_batches([table.to_batches()[0][int(start) : int(end)]])])


class Spill:
    """Gathers tables, and stores them as runs in `folder`, or in memory where there is none."""

    def __init__(self, key: str, folder: Path | None) -> None:
        self._key, self._folder, self._cells = key, folder, 0
        self._tables: list[pa.Table] = []
        self._runs: list[Run] = []

    def add(self, table: pa.Table) -> None:
        self._tables.append(table)
        self._cells += table.num_rows * table.num_columns
        if self._cells >= CELLS_AT_ONCE:
            self._store()

    def drain(self) -> list[Run]:
        """The runs of all rows since the last call."""
        self._store()
        runs, self._runs = self._runs, []
        return runs

    def _store(self) -> None:
        if self._tables:
            self._runs.append(Run.of(joined(self._tables), self._key, self._folder))
            self._tables, self._cells = [], 0


def slices(runs: Iterable[Run], low: int, stop: int) -> Iterator[pa.Table]:
    """Each run's rows with a key from `low` up to `stop`, where it has any."""
    return (rows for run in runs if run.meets(low, stop) and len(rows := run.between(low, stop)))


def joined(tables: Iterable[pa.Table]) -> pa.Table:
    """A column that a table lacks is blank in its rows."""
    return pa.concat_tables(tables, promote_options="default")


def sorted_by(table: pa.Table, key: str) -> pa.Table:
    keys = column(table, key)
    return table.take(from_numpy(keys.argsort(kind="stable"))) if (keys[1:] < keys[:-1]).any() else table


def column(table: pa.Table, name: str) -> Ints:
    return to_ints(table[name].combine_chunks())
