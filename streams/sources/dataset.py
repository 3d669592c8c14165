"""A Parquet data set in parts that fit in memory, which other processes can read for themselves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from streams.excerpt import Excerpt
from streams.reader import read
from streams.reshape.long import may_be_long
from streams.reshape.spill import CELLS_AT_ONCE
from streams.sources.formats import open_frame, parquet_faults, parquet_files
from streams.table import Reading, Table


@dataclass(frozen=True)
class Part:
    """Some row groups, of one file or of several."""

    groups: list[Any]
    schema: pa.Schema
    reading: Reading

    def open(self) -> Table:
        name = self.groups[0].path
        if self.groups[-1].path != name:
            name += " and the files after it"
        with parquet_faults(name):
            rows = pa.concat_tables(group.to_table(self.schema, use_threads=False) for group in self.groups)
        return read(open_frame(rows, name), self.reading)


class DataSet(Excerpt):
    """A table of many series that has the columns of its first part. Its rows are read from `parts`."""

    def __init__(self, name: str, first: Table, parts: list[Part]) -> None:
        super().__init__(first)
        self.name, self.notes = name, first.notes
        roles = replace(
            parts[0].reading, target=first.target, time=first.time, series=first.series, tz=first.clock.zone
        )
        self.parts = [replace(part, reading=roles) for part in parts]

    @staticmethod
    def open(folder: Path, reading: Reading) -> "DataSet | None":
        """None unless the folder has a column of series, one of times, and a column for each model."""
        if may_be_long((), reading) or reading.events:
            return None
        with parquet_faults(str(folder)):
            parts = list(_parts(folder, reading))
        if not parts or may_be_long(parts[0].schema.names, reading):
            return None
        first = parts[0].open()
        is_wide = first.target not in parts[0].schema.names
        return DataSet(str(folder), first, parts) if first.series and first.time and not is_wide else None


def _parts(folder: Path, reading: Reading) -> Iterator[Part]:
    schema, files = parquet_files(folder)
    groups, cells = [], 0
    for file in files:
        for group in file.row_groups:
            groups.append(file.subset(row_group_ids=[group.id]))
            cells += group.num_rows * len(schema)
            if cells >= CELLS_AT_ONCE:
                yield Part(groups, schema, reading)
                groups, cells = [], 0
    if cells:
        yield Part(groups, schema, reading)
