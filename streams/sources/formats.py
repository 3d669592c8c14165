"""The inputs other than delimited text: frames, Parquet, Arrow and JSON Lines."""

import json
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, time, timedelta
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from aggregator_errors import InputError
from streams.arrow import from_texts
from streams.sources.base import Chunk, Source, listing, quoted
from streams.sources.feed import Feed

_CELLS_AT_ONCE = 1 << 19


class Typed(Source):
    """Arrow data, whose columns have types. `scan` yields record batches of the given columns and size."""

    unit = "row"

    def __init__(
        self, name: str, schema: pa.Schema, count: int, scan: Callable[[list[str], int], Iterable[pa.RecordBatch]]
    ) -> None:
        self.name, self.notes = name, []
        self._count, self._scan, self._done = count, scan, 0
        stored = [field.name for field in schema if _is_data(field)]
        self._stored = dict(zip(self._distinct_names(stored), stored, strict=True))
        nothing = Chunk(dict.fromkeys(self._stored, from_texts([])), np.empty(0, np.int64))
        self.sample = next(self.chunks(list(self._stored)), nothing)

    def chunks(self, names: Sequence[str], floats: Collection[str] = ()) -> Iterator[Chunk]:
        self._done = 0
        with parquet_faults(self.name):
            for batch in self._scan([self._stored[name] for name in names], _CELLS_AT_ONCE // max(len(names), 8)):
                first, self._done = self._done, self._done + len(batch)
                columns = {name: _plain(batch[self._stored[name]]) for name in names}
                if len(batch):
                    yield Chunk(columns, np.arange(first + 1, self._done + 1))

    def progress(self) -> float:
        return self._done / max(self._count, 1)


def open_frame(frame: Any, name: str = "the frame") -> Typed:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame | pandas.Series):
        frame = _from_pandas(frame, pandas)
    elif hasattr(frame, "__arrow_c_stream__"):
        frame = pa.table(frame.to_frame() if hasattr(frame, "to_frame") else frame)
    else:
        raise InputError(f"cannot read a {type(frame).__name__}: give a path, or a pandas, polars or Arrow table")
    if len(set(frame.column_names)) < frame.num_columns:
        raise InputError(f"the frame has columns of the same name among {listing(frame.column_names)}: rename them")
    return Typed(name, frame.schema, len(frame), lambda names, size: frame.select(names).to_batches(size))


def open_parquet(feed: Feed) -> Typed:
    import pyarrow.parquet

    with parquet_faults(feed.name):
        file = pyarrow.parquet.ParquetFile(feed.file, buffer_size=1 << 16, pre_buffer=False)

    def scan(names: list[str], size: int) -> Any:
        return file.iter_batches(size, columns=names, use_threads=False)

    return Typed(feed.name, file.schema_arrow, file.metadata.num_rows, scan)


def open_arrow(feed: Feed) -> Typed:
    feed.file.seek(0)
    with parquet_faults(feed.name):
        return open_frame(pa.ipc.open_file(feed.file).read_all(), feed.name)


def open_parquet_folder(path: str) -> Typed:
    with parquet_faults(path):
        schema, files = parquet_files(path)
        count = sum(file.count_rows() for file in files)

    def scan(names: list[str], size: int) -> Iterator[pa.RecordBatch]:
        for file in files:
            yield from file.to_batches(schema, columns=names, batch_size=size, batch_readahead=0)

    return Typed(path, schema, count, scan)


def parquet_files(folder: str | Path) -> tuple[pa.Schema, list[Any]]:
    """The columns that any file of a folder has, and the files by name, with part-9 before part-10."""
    import pyarrow.dataset

    found = pyarrow.dataset.dataset(Path(folder).resolve(), partitioning="hive")
    if not found.files:
        return found.schema, []
    stored = pa.unify_schemas([file.physical_schema for file in found.get_fragments()], promote_options="permissive")
    # What the folders' names say stays text, so that series=01 is not series=1.
    named = pa.schema([(name, pa.string()) for name in found.schema.names if name not in stored.names])
    schema = pa.unify_schemas([stored, named])
    by_name = pyarrow.dataset.partitioning(named, flavor="hive")
    files = pyarrow.dataset.dataset(Path(folder).resolve(), schema, partitioning=by_name).get_fragments()
    return schema, sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.path))


class JsonLines(Source):
    """An object on each line. A key that a line lacks is a blank cell."""

    def __init__(self, feed: Feed) -> None:
        self.name, self.live, self.notes, self._feed = feed.name, feed.live, [], feed
        self._arriving = self._records()
        self._first = next(self._arriving)
        everything = [self._first] if self.live else chain([self._first], self._arriving)
        keys = list({key: None for records in everything for record in records.values() for key in record})
        self._keys = dict(zip(self._distinct_names(keys), keys, strict=True))
        self.sample = self._chunk(self._first, list(self._keys))

    def chunks(self, names: Sequence[str], floats: Collection[str] = ()) -> Iterator[Chunk]:
        known = set(self._keys.values())
        for records in chain([self._first], self._arriving) if self.live else self._records():
            self.restarts = self._feed.restarts
            for line, record in records.items():
                if new := record.keys() - known:
                    known |= new
                    self.notes.append(
                        f"{self.place(line)} brings the new key {listing(new)}, which is not used: live input must "
                        "have every key on its first line, with null where there is no value yet"
                    )
            yield self._chunk(records, names)

    def progress(self) -> float | None:
        return self._feed.progress()

    def _chunk(self, records: dict[int, dict[str, Any]], names: Sequence[str]) -> Chunk:
        columns = {name: from_texts(as_cell(row.get(self._keys[name])) for row in records.values()) for name in names}
        return Chunk(columns, np.array(list(records), np.int64))

    def _records(self) -> Iterator[dict[int, dict[str, Any]]]:
        """The objects of each block, by their line."""
        decoder, before = json.JSONDecoder(parse_float=str, parse_int=str), 0
        for block in self._feed.blocks(quotes=False):
            lines, records = block.splitlines(), {}
            for number, line in enumerate(lines, before + 1):
                if text := line.decode().strip():
                    try:
                        records[number] = {**decoder.decode(text)}
                    except (ValueError, TypeError, RecursionError):
                        raise InputError(
                            f"{self.place(number)}: {quoted(text)} is not a JSON object. Write one object on each line"
                        ) from None
            before += len(lines)
            if records:
                yield records


def as_cell(value: object) -> str:
    """A value of a workbook or of JSON as text. A workbook's times are fractions of a day, and seldom exact."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime):
        return str((value + timedelta(seconds=0.5)).replace(microsecond=0))
    if isinstance(value, time):
        value = datetime.combine(datetime.min, value) - datetime.min
    if isinstance(value, timedelta):
        seconds = round(value.total_seconds())
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    text = getattr(value, "value", value)  # a formula's error, such as #DIV/0!
    return "" if text is None else str(text).replace("\n", " ")


def _is_data(field: pa.Field) -> bool:
    """Lists and records are no columns of a table, and nor are the row numbers that pandas stores."""
    row_numbers = field.name.startswith("__index_level_") and pa.types.is_integer(field.type)
    return not row_numbers and not pa.types.is_nested(getattr(field.type, "storage_type", field.type))


def _plain(cells: pa.Array) -> pa.Array:
    """A column as numbers, times or ordinary strings, whatever type it is stored in."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary.cast(_plain(cells.dictionary[:0]).type).take(cells.indices)
    if isinstance(cells.type, pa.BaseExtensionType):
        cells = cells.storage
    if cells.type in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(cells.type):
        return _decoded(cells)
    if pa.types.is_duration(cells.type):
        return from_texts(None if span is None else _duration(span) for span in cells.to_pylist())
    text = cells.type in (pa.large_string(), pa.string_view(), pa.null()) or pa.types.is_decimal(cells.type)
    return cells.cast(pa.string()) if text else cells


def _decoded(cells: pa.Array) -> pa.Array:
    """Bytes as text, or in hexadecimal where they are none, as a UUID is."""
    try:
        return cells.cast(pa.string())
    except pa.ArrowInvalid:
        return from_texts(cell and cell.hex() for cell in cells.to_pylist())


def _duration(span: timedelta) -> str:
    """As a time of day, which it may be, or else in seconds."""
    return as_cell(span) if timedelta(0) <= span < timedelta(days=1) else f"{span.total_seconds():.0f}s"


def _from_pandas(frame: Any, pandas: Any) -> pa.Table:
    if isinstance(frame, pandas.Series):
        frame = frame.to_frame("y" if frame.name is None else frame.name)
    columns = [(str(name), values) for name, values in frame.items()]
    for level in reversed(range(frame.index.nlevels)):
        values = frame.index.get_level_values(level)
        name = "index" if values.name is None else str(values.name)
        if name not in frame.columns and (values.name is not None or values.dtype.kind not in "iuf"):
            columns.insert(0, (name, values))
    arrays = []
    for _, values in columns:
        if isinstance(values.dtype, pandas.PeriodDtype):
            values = pandas.PeriodIndex(values).to_timestamp()
        try:
            arrays.append(pa.array(values, from_pandas=True))
        except (pa.ArrowException, TypeError, OverflowError):  # a mix of types, such as numbers and a word
            arrays.append(pa.array(values.astype("string"), from_pandas=True))
    return pa.Table.from_arrays(arrays, names=[name for name, _ in columns])


@contextmanager
def parquet_faults(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as fault:
        raise InputError(f"cannot read {name} as Parquet: {str(fault).splitlines()[0]}") from None
