"""CSV and its kin. pyarrow reads the blocks that are regular, and the csv module the rest."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.lib.stride_tricks import sliding_window_view

from aggregator_errors import InputError
from streams.arrow import Mask, from_characters, from_texts
from streams.infer.header import find_layout, is_datum
from streams.infer.numbers import COMMON_MISSING
from streams.sources.base import UNNAMED, Chunk, Source
from streams.sources.feed import MAX_LINE, Feed, not_a_table
from streams.writer import unescape

Columns = dict[str, pa.Array]
T = TypeVar("T")

_THREADS = 2
_SHORT = 1 << 16  # bytes
_COMMENT = re.compile(rb"^#+\s", re.MULTILINE)
_BINARY = re.compile(rb"[^\r\n]{0,4096}\0|(?s:.){0,4096}[\x01-\x08]")

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


class Delimited(Source):
    escapes = True

    def __init__(self, feed: Feed, target: str | None) -> None:
        self.name, self.live, self.notes, self._feed = feed.name, feed.live, [], feed
        self._arriving = self._blocks()
        head = b""
        for block in self._arriving:
            head += block
            if _BINARY.match(head):
                raise not_a_table(self.name)
            layout = find_layout(head, target)
            # A last line without its end comes as a block of its own, and a short file's sample needs it.
            if (layout.has_data and (self.live or len(head) > _SHORT)) or len(head) > MAX_LINE:
                break
        if not head.strip():
            raise InputError(f"{self.name} is empty: it needs a header and at least one row")
        self.separator, self._skip = layout.separator, layout.skip
        self._names = self._distinct_names(unescape(from_texts(layout.header)).to_pylist())
        self._head = head
        if layout.above:
            self.notes.append(f"the header is on line {layout.above + 1}")
        if not layout.skip:
            self.notes.append("the first line is data, so the columns have no names")
        body = _after(head, self._skip)
        self.sample = self._chunk(body, self._read_regular(body, self._names, ()), self._skip, self._names)[0]
        feed.piece_size = min(max(feed.piece_size, len(self._names) << 14), 16 << 20)  # each column has a fixed cost
        for name in self._names:
            if name.startswith(UNNAMED) and not any(self.sample.columns[name].unique().to_pylist()):
                del self.sample.columns[name]

    def chunks(self, names: Sequence[str], floats: Collection[str] = ()) -> Iterator[Chunk]:
        blocks = self._arriving if self.live else self._blocks()
        head = self._head if self.live else next(blocks)
        blocks = chain([_after(head, self._skip)], blocks)

        def read(block: bytes) -> tuple[bytes, Columns | None]:
            return block, self._read_regular(block, names, floats)

        lines = self._skip
        for block, columns in map(read, blocks) if self.live else _map_ahead(read, blocks):
            if self.restarts != self._feed.restarts:
                self.restarts, lines = self._feed.restarts, 0
            chunk, count = self._chunk(block, columns, lines, names)
            lines += count
            yield chunk

    def progress(self) -> float | None:
        return self._feed.progress()

    def _blocks(self) -> Iterator[bytes]:
        return self._feed.blocks(quotes=True)

    def _chunk(self, block: bytes, columns: Columns | None, before: int, names: Sequence[str]) -> tuple[Chunk, int]:
        """The rows of a block that follows `before` lines, and the number of lines in it."""
        if columns is None:
            return self._read_irregular(block, before, names)
        count = len(columns[names[0]])
        return Chunk(columns, np.arange(before + 1, before + count + 1)), count

    def _read_regular(self, block: bytes, names: Sequence[str], floats: Collection[str]) -> Columns | None:
        """The columns of a block that has one whole row on each line."""
        if self.separator == " " or self.separator.encode() + b' "' in block[:4096]:
            return None  # pyarrow does not skip the spaces before a cell
        if b"#" in block and _COMMENT.search(block):
            return None
        line_ends = np.frombuffer(block, np.uint8) == ord("\n")
        if list(names) == self._names[:1] and not floats and (cells := self._first_cells(block, line_ends)):
            return {names[0]: cells}
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(column_names=self._names, use_threads=False, block_size=len(block) + 1),
                pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=len(self._names) > 1),
                pyarrow.csv.ConvertOptions(
                    include_columns=names,
                    column_types={name: pa.float64() if name in floats else pa.string() for name in names},
                    null_values=COMMON_MISSING,
                ),
            )
        except pa.ArrowInvalid:
            return self._read_regular(block, names, ()) if floats else None
        if len(table) != np.count_nonzero(line_ends):
            return None
        return {name: cells.chunk(0) for name, cells in zip(names, table.columns, strict=True)}

    def _first_cells(self, block: bytes, line_ends: Mask) -> pa.Array | None:
        """A first column of even width, cut out without parsing the others. That saves a sixth of a whole read."""
        width = block.find(self.separator.encode())
        starts = np.append(0, np.flatnonzero(line_ends)[:-1] + 1)
        if not 0 < width < min(40, len(block) - starts[-1]) or b'"' in block or not block.endswith(b"\n"):
            return None
        cells = sliding_window_view(np.frombuffer(block, np.uint8), width + 1)[starts]
        ends = cells == ord(self.separator)
        is_even = ends[:, -1].all() and np.count_nonzero(ends) == len(cells) and ord("\n") not in cells
        is_ascii = cells.max() < 128
        has_one_kind_of_line_end = b"\r" not in block or block.count(b"\r") == len(cells)
        return from_characters(cells[:, :-1]) if is_even and is_ascii and has_one_kind_of_line_end else None

    def _read_irregular(self, block: bytes, before: int, names: Sequence[str]) -> tuple[Chunk, int]:
        text = io.StringIO(block.decode(), newline=None)
        reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True)
        width, line = len(self._names), before + 1
        rows, lines = [], []
        for row in reader:
            comment = row and row[0].startswith("#") and _COMMENT.match(f"{row[0]} ".encode())
            if (width == 1 or any(map(str.strip, row))) and not comment:
                if any(map(str.strip, row[width:])) and any(map(is_datum, row)):
                    raise InputError(
                        f"{self.place(line)} has {len(row)} cells but the header has {width}: name every column, and "
                        f"put quotes round any cell that holds {self.separator!r}"
                    )
                rows.append(row + [""] * (width - len(row)))
                lines.append(line)
            line = before + reader.line_num + 1
        positions = {name: position for position, name in enumerate(self._names)}
        columns = {name: from_texts(row[positions[name]] for row in rows) for name in names}
        return Chunk(columns, np.array(lines, np.int64)), reader.line_num


def _map_ahead(read: Callable[[bytes], T], blocks: Iterator[bytes]) -> Iterator[T]:
    """`map` on threads that keep a few blocks ahead: pyarrow parses while the caller works."""
    with ThreadPoolExecutor(_THREADS) as pool:
        coming: deque[Future[T]] = deque()
        for block in blocks:
            coming.append(pool.submit(read, block))
            if len(coming) > 2 * _THREADS:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


def _after(block: bytes, lines: int) -> bytes:
    """What follows so many lines."""
    return re.split(rb"\r\n|\r|\n", block, maxsplit=lines)[-1] if lines else block
