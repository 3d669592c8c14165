"""Output that never overwrites an input, and that leaves an earlier file as it was when the run fails."""

import csv
import gzip
import io
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from aggregator_errors import InputError
from streams.arrow import from_numpy, from_texts

Place = str | os.PathLike[str]

# A spreadsheet runs a cell that begins like this, unless an apostrophe comes first.
_FORMULA = r"('*[=+\-@\t\r])"
_PLAIN_ROWS = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none", batch_size=8192)


def escape(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, "^" + _FORMULA, r"'\1", max_replacements=1)


def unescape(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, "^'" + _FORMULA, r"\1", max_replacements=1)


@contextmanager
def replacing(path: Place, inputs: Iterable[Place] = (), *, live: bool = False) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` once the block has succeeded.

    "-" is standard output. Devices, pipes and `live` output are opened in place, for appending.
    """
    place = Path(path)
    if place.is_file() and any(_same_file(place, 0 if source == "-" else source) for source in inputs):
        raise InputError(f"{path} is also an input and would be overwritten: choose another name for the output")
    if path == "-" or _same_file(place, 1):
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif live or (place.exists() and not place.is_file()):
        with _create(place, "ab", path) as file:
            yield file
    else:
        place = place.resolve()
        if place.exists():
            _create(place, "ab", path).close()  # renaming would pass over a file's write protection
        draft = _draft_beside(place)
        file = _create(draft, "xb", path)
        try:
            with file:
                if place.exists():
                    shutil.copymode(place, draft)
                yield file
            draft.replace(place)
        finally:
            draft.unlink(missing_ok=True)


class Writer:
    """Writes batches of columns as CSV, or as Parquet or gzipped CSV where the name ends in .parquet or .gz."""

    def __init__(self, path: Place, *, inputs: Iterable[Place] = (), live: bool = False) -> None:
        self._path, self._inputs, self._live = path, inputs, live
        self._suffix = Path(path).suffix.lower()
        self._names: list[str] | None = None
        self._parquet: Any = None
        if live and self._suffix == ".parquet":
            raise InputError(f"{path}: Parquet cannot be read until it is complete, so write live output as CSV")

    def __enter__(self) -> Self:
        self._open = ExitStack()
        self._file: Any = self._open.enter_context(replacing(self._path, self._inputs, live=self._live))
        return self

    def __exit__(self, *failure: Any) -> None:
        self._open.__exit__(*failure)

    def write(self, columns: Mapping[str, Any]) -> None:
        """Add rows, given as numpy or Arrow arrays under the same names each time. NaN and None are written blank."""
        table = as_table(columns)
        if self._names not in (None, table.column_names):
            raise InputError(f"{self._path} has the columns {self._names} and cannot take {table.column_names}")
        if self._names is None:
            self._begin()
        if self._suffix == ".parquet":
            self._write_parquet(table)
        else:
            self._file.write(as_csv(table, header=self._names is None))
        self._names = table.column_names
        if self._live or self._path == "-":
            self._file.flush()

    def _begin(self) -> None:
        """An earlier file stays as it was until live output has something to put in its place."""
        if self._live and self._file is not sys.stdout.buffer and Path(self._path).is_file():
            self._file.truncate(0)
        if self._suffix == ".gz":
            self._file = self._open.enter_context(gzip.GzipFile("", "wb", 3, self._file, mtime=0))

    def _write_parquet(self, table: pa.Table) -> None:
        import pyarrow.parquet

        if self._parquet is None:
            self._parquet = self._open.enter_context(pyarrow.parquet.ParquetWriter(self._file, table.schema))
        if len(table):
            self._parquet.write_table(table)


def as_table(columns: Mapping[str, Any]) -> pa.Table:
    arrays = [from_numpy(values) if isinstance(values, np.ndarray) else values for values in columns.values()]
    return pa.Table.from_arrays(arrays, names=list(columns))


def as_csv(table: pa.Table, *, header: bool) -> bytes:
    names = _quoted([escape(from_texts(table.column_names)).to_pylist()]) if header else b""
    columns = [escape(column) if pa.types.is_string(column.type) else column for column in table.columns]
    rows = pa.BufferOutputStream()
    try:
        pyarrow.csv.write_csv(pa.Table.from_arrays(columns, names=table.column_names), rows, _PLAIN_ROWS)
    except pa.ArrowInvalid:  # some cell needs quotes, and pyarrow would put them round all text
        return names + _quoted(zip(*(column.cast(pa.string()).to_pylist() for column in columns), strict=True))
    return names + bytes(rows.getvalue())


def _quoted(rows: Iterable[Iterable[str | None]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _draft_beside(place: Path) -> Path:
    return place.with_name(f".{place.name[:50]}.{secrets.token_hex(4)}.part")


def _same_file(place: Path, other: Place | int) -> bool:
    with suppress(OSError):
        return os.path.samestat(place.stat(), os.stat(other))  # noqa: PTH116 (it may be a descriptor)
    return False


def _create(place: Path, mode: str, name: Place) -> IO[bytes]:
    try:
        return place.open(mode)
    except OSError as refusal:
        raise InputError(f"cannot write {name}: {refusal.strerror}. Choose a file in a writable folder") from None


@contextmanager
def replacing_folder(path: str, inputs: Iterable[Place]) -> Iterator[Path]:
    """A new folder that takes the place of `path`, and of an earlier output there, once the block has succeeded."""
    place = Path(path).resolve()
    sources = [Path(source).resolve() for source in inputs]
    if any(place.is_relative_to(source) or source.is_relative_to(place) for source in sources):
        raise InputError(f"{path} overlaps an input: choose another folder for the output")
    earlier = list(place.iterdir()) if place.exists() else []
    if others := [file.name for file in earlier if not file.match("part-" + "[0-9]" * 6 + ".parquet")]:
        raise InputError(f"{path} holds {others[0]!r}, which no earlier run wrote: choose a new or empty folder")
    draft = _draft_beside(place)
    try:
        draft.mkdir()
    except OSError as refusal:
        raise InputError(f"cannot write {path}: {refusal.strerror}. Choose a place in a writable folder") from None
    try:
        yield draft
        place.mkdir(exist_ok=True)
        for file in earlier:
            file.unlink()
        for file in draft.glob("part-*"):
            file.replace(place / file.name)
    finally:
        shutil.rmtree(draft)
