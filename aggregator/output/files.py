"""Rounds on their way into one file, to standard output, or into a folder of Parquet files."""

import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from aggregator.core.book import Update
from aggregator.core.rounds import Rounds
from aggregator.engine.series import Series
from aggregator.output.columns import Columns, Shape
from aggregator.output.last_issue import LastIssue
from aggregator.output.sinks import Collected, Sink, in_input_order
from streams.arrow import from_numpy, from_texts, is_among
from streams.reshape import spill
from streams.reshape.spill import Run, Spill
from streams.writer import Writer, as_table

ORDER = "\0order"
"""The column that rows are sorted by, under a name that no output has."""
MAX_PENDING = 65_536
"""Up to so many rounds of a series are collected before they are turned into columns, which is quicker in bulk."""


class Output(NamedTuple):
    path: str
    part: str
    """Which rounds of each update it gets: "issued" or "scored"."""
    shape: Shape

    @property
    def is_folder(self) -> bool:
        return self.path.endswith(("/", os.sep)) or Path(self.path).is_dir()


class FileSink(Sink):
    """A log's forecasts keep the input's order, and all else goes series by series.

    Standard output gets only this run's forecasts, or the latest again where there are no new ones.
    """

    def __init__(self, output: Output, writer: Writer | None, on_closed_pipe: Callable[[], None] | None = None) -> None:
        """Without a writer, the output is a folder."""
        self.output, self.is_folder = output, writer is None
        self.only_new = output.path == "-" and output.part == "issued"
        self.is_in_order = False
        """Whether rows can be written as they come. Otherwise they are spilled, and `flush` puts them in order."""
        self.scratch: Path | None = None
        """A folder for spilled rows that both the workers and the parent can see."""
        self.clear()
        self.writer, self.on_closed_pipe = writer, on_closed_pipe

    def clear(self) -> None:
        self.writer = self.on_closed_pipe = None
        self.by_row = False
        """Whether rows are sorted by their place in the input."""
        self.dropped: set[str] = set()
        """The series that failed after some of their rows were spilled."""
        self._spill: Spill | None = None
        self._runs: list[Run] = []
        self._pending: dict[str, tuple[Series, Collected]] = {}
        self._latest: defaultdict[str, LastIssue] = defaultdict(LastIssue)
        self._written: set[str] = set()

    def take(self, series: Series, update: Update) -> None:
        rounds: Rounds = getattr(update, self.output.part)
        if self.only_new and rounds.size and rounds.head["serial"][0] < series.stored_rounds:
            is_new = rounds.head["serial"] >= series.stored_rounds
            self._latest[series.name].add(series, rounds.where(~is_new))
            rounds = rounds.where(is_new)
        if not rounds.size:
            return
        pending = self._pending_of(series)
        pending.add(rounds)
        if self.is_in_order or pending.size > MAX_PENDING:
            self._put(series.name)

    def close(self, series: Series) -> None:
        latest = self._latest.pop(series.name, LastIssue())
        if series.name not in self._written and series.name not in self._pending:
            self._pending_of(series).add(latest.rounds or series.book.nothing())
        self._put(series.name)

    def drop(self, name: str) -> None:
        self._pending.pop(name, None)
        self._latest.pop(name, None)
        if name in self._written:
            self.dropped.add(name)

    def seal(self, partition: int) -> None:
        self._put_all()
        self._partition = partition
        if self.scratch:  # else the worker cannot see the folder, and the parent writes
            self._write_part()

    def _write_part(self) -> None:
        if self.is_folder and self._runs:
            with Writer(Path(self.output.path) / f"part-{self._partition:06}.parquet") as self.writer:
                self.flush()
            self.writer = None

    def merge(self, fork: Self) -> None:
        fork._write_part()
        self._runs += fork._runs
        self.by_row |= fork.by_row
        self.dropped |= fork.dropped

    def flush(self) -> None:
        self._put_all()
        runs, self._runs = self._runs, []
        if not runs:
            return
        schema = pa.unify_schemas([run.schema for run in runs])
        # Each part is joined to an empty table of all columns, since series may have different experts.
        nothing = pa.table({field.name: pa.nulls(0, field.type) for field in schema})
        for rows in itertools.chain([nothing], _in_order(runs, by_row=self.by_row)):
            table = spill.joined([nothing, rows]).drop_columns(ORDER)
            if self.dropped and "series" in table.column_names:
                table = table.filter(from_numpy(~is_among(table["series"].combine_chunks(), self.dropped)))
            self._write({name: table[name].combine_chunks() for name in table.column_names})
        self.dropped = set()

    def _pending_of(self, series: Series) -> Collected:
        _, pending = self._pending.setdefault(series.name, (series, Collected()))
        return pending

    def _put_all(self) -> None:
        for name in list(self._pending):
            self._put(name)
        if self._spill:
            self._runs += self._spill.drain()

    def _put(self, name: str) -> None:
        """Turn a series' pending rounds into columns, and write or spill them."""
        if name not in self._pending:
            return
        series, pending = self._pending.pop(name)
        self._written.add(name)
        rounds = pending.rounds(series)
        follows_input = series.job.is_log and self.output.part == "issued"
        if follows_input:
            rounds = in_input_order(rounds)
        self.by_row = follows_input and not self.is_folder
        columns = self.output.shape(series, rounds, series.job.clock.format)
        size = len(next(iter(columns.values())))
        if series.job.settings.series:
            names = from_texts([name]).take(from_numpy(np.zeros(size, np.int32)))
            columns = {"series": names, **columns}
        if self.is_in_order:
            self._write(columns)
            return
        order = rounds.head["row"].copy() if self.by_row else np.zeros(size, np.int64)
        self._spill = self._spill or Spill(ORDER, self.scratch)
        self._spill.add(as_table(columns | {ORDER: order}))

    def _write(self, columns: Columns) -> None:
        assert self.writer
        try:
            self.writer.write(columns)
        except BrokenPipeError:
            if not self.on_closed_pipe:
                raise
            self.on_closed_pipe()


def _in_order(runs: Sequence[Run], *, by_row: bool) -> Iterator[pa.Table]:
    """The spilled rows, in parts that fit in memory. Unless they go `by_row`, all have the key 0."""
    if not by_row:
        yield from spill.slices(runs, 0, 1)
        return
    size = spill.CELLS_AT_ONCE // 4 // len(runs[0].schema) + 1
    for low in range(min(run.low for run in runs), max(run.high for run in runs) + 1, size):
        if found := list(spill.slices(runs, low, low + size)):
            yield spill.sorted_by(spill.joined(found), ORDER)
