"""From a source's cells to rows: which lines are data, when they are, and what they hold."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aggregator_errors import InputError
from streams.arrow import (
    NO_TIME,
    Floats,
    Ints,
    Mask,
    distinct,
    from_texts,
    is_among,
    matches,
    normalized,
    to_ints,
    to_mask,
    to_text,
)
from streams.infer.numbers import MISSING, Numbers, holds_number, is_number_type, plain_numbers
from streams.infer.stamps import Stamps
from streams.infer.years import WEEKS
from streams.sources.base import Chunk, Source, quoted
from streams.table import Batch
from streams.time import order, zones
from streams.time.order import Keys
from streams.writer import unescape


class Rows:
    """Reads a source in its own order. The times that it gives are readings, which `time.order` places."""

    def __init__(
        self,
        source: Source,
        stamps: Stamps | None,
        origins: Stamps | None,
        series: str | None,
        faults: dict[str, str] | None,
    ) -> None:
        """With `faults`, a bad number or time is noted there against its series, and is no error."""
        self._faults = faults
        self._source, self._stamps, self._origins, self._series = source, stamps, origins, series
        self.key_names = [
            *(stamps.names if stamps else ()),
            *(origins.names if origins else ()),
            *filter(None, [series]),
        ]
        self._first_line = 0  # the first with a time; units and codes may precede it
        self._unnamed: Ints = np.empty(0, np.int64)  # the lines of the latest chunk that name no series
        self._last_line: int | None = None  # the last with a time; totals may follow it
        self._codes: dict[str | None, int] = {}
        self._latest_series: tuple[list[str | None], Ints]  # the labels of the latest chunk, found once for two uses
        self._jumps: list[tuple[int, int]] = []  # the rows whose line does not follow on, with their lines
        self._passed_over = False
        self.optional: set[str] = set()
        """Columns in which a cell that is no number is missing, and noted."""

    def line(self, row: int) -> int:
        first, line = self._jumps[bisect_right(self._jumps, row, key=lambda jump: jump[0]) - 1]
        return line + int(row) - first

    def sample(self) -> tuple[Chunk, Keys]:
        """The first data rows."""
        chunk = self._source.sample
        kept, keys = self._keys(chunk)
        if self._stamps and not kept.any() and len(chunk) and not self._unnamed.size:
            with_digits = (row for row in range(min(len(chunk), 5)) if self._has_digit(chunk, row))
            raise self._no_time(chunk, next(with_digits, 0))
        self._first_line = int(chunk.lines[kept.argmax()])
        if self._unnamed.size and (2 * self._unnamed.size > len(chunk) or not kept.any()):
            place = f"{self._source.place(self._unnamed[0])}, column {self._series!r}"
            raise InputError(f"{place}: most rows name no series. Fill the name in on every row")
        return chunk.where(kept), keys

    def scan(self) -> Iterator[Keys]:
        """The keys of all data rows, without the cost of their other cells."""
        for chunk in self._source.chunks(self.key_names):
            kept, keys = self._keys(chunk)
            if kept.any():
                self._last_line = int(chunk.lines[kept][-1])
                yield keys

    def batches(self, numbers: Numbers, numeric: Sequence[str], text: Sequence[str]) -> Iterator[tuple[Batch, Keys]]:
        source, count = self._source, 0
        per_series = np.zeros(0, np.int64)
        names = list(dict.fromkeys([*self.key_names, *numeric, *text])) or list(source.sample.columns)[:1]
        floats = {name for name in numeric if numbers.is_plain(name) and name not in self.key_names}
        for chunk in source.chunks(names, floats):
            kept, keys = self._keys(chunk)
            if not kept.all():
                self._pass_over(chunk.where(~kept & ~np.isin(chunk.lines, self._unnamed)), numeric)
                self._note_unnamed()
                chunk = chunk.where(kept)
            if not len(chunk):
                continue
            if self._stamps is None:
                per_series = np.pad(per_series, (0, max(len(self._codes), 1) - len(per_series)))
                keys.times = _count_on(keys.series, per_series)
            columns: dict[str, NDArray[Any]] = {
                name: self._convert(numbers, chunk, name, keys.series) for name in numeric
            }
            for name in text:
                values, which = self._latest_series if name == self._series else self._labels(chunk.columns[name])
                columns[name] = np.array(values, object)[which]
            if self._origins:
                columns[self._origins.names[0]] = keys.origins
            rows = np.arange(count, count + len(chunk))
            self._remember(rows, chunk.lines)
            count += len(chunk)
            yield Batch(keys.times, columns, rows, np.zeros(len(chunk), bool)), keys

    def _convert(self, numbers: Numbers, chunk: Chunk, name: str, series: Ints) -> Floats:
        try:
            return numbers.convert(chunk, name)
        except InputError as fault:
            if name in self.optional:
                if not any(f"column {name!r}" in note for note in self._source.notes):
                    self._source.notes.append(f"if it is used: {fault}")
                return plain_numbers(chunk.columns[name])
            if self._faults is None:
                raise
            # Halve the series until those with a bad cell stand alone.
            values = np.full(len(chunk), np.nan)
            lower = series <= (series.min() + series.max()) // 2
            if lower.all():
                self._faults.setdefault(str(self._series_of(chunk, 0)), str(fault))
            else:
                for half in lower, ~lower:
                    values[half] = self._convert(numbers, chunk.where(half), name, series[half])
            return values

    def _keys(self, chunk: Chunk) -> tuple[Mask, Keys]:
        """Which rows are data, and their keys."""
        if stamps := self._stamps:
            readings = stamps.read(chunk)
            kept, times, offsets = readings.timed, readings.wall, readings.offsets
            if stamps.zone:
                kept[kept] = ~order.skipped(stamps.zone, times[kept], offsets[kept], ending=stamps.marks == "end")
            else:
                self._refuse_zoned(chunk, stamps, kept & (offsets != NO_TIME))
        else:
            name, cells = next(iter(chunk.columns.items()))
            times, offsets = np.zeros(len(chunk), np.int64), np.full(len(chunk), NO_TIME)
            kept = np.ones(len(chunk), bool) if is_number_type(cells) else ~is_among(to_text(cells), [name])
        if not kept.all():
            chunk, times, offsets = chunk.where(kept), times[kept], offsets[kept]
        codes = self._series_codes(chunk)
        self._unnamed = chunk.lines[codes < 0]
        if self._unnamed.size:
            kept[kept] = named = codes >= 0
            chunk, times, offsets = chunk.where(named), times[named], offsets[named]
            codes = self._series_codes(chunk)
        return kept, Keys(times, offsets, codes, self._origin_times(chunk))

    def _note_unnamed(self) -> None:
        if count := self._unnamed.size:
            rows, place = f"{count:,} row{'s' * (count > 1)}", f"{self._source.unit} {self._unnamed[0]}"
            self._source.notes.append(f"refused {rows} with no series in {self._series!r}, first on {place}")

    def _series_of(self, chunk: Chunk, row: int) -> str | None:
        (label,), _ = self._labels(chunk.columns[str(self._series)][row : row + 1])
        return label

    def _series_codes(self, chunk: Chunk) -> Ints:
        if self._series is None:
            return np.zeros(len(chunk), np.int64)
        names, which = self._latest_series = self._labels(chunk.columns[self._series])
        codes = [-1 if name is None else self._codes.setdefault(name, len(self._codes)) for name in names]
        return np.array(codes, np.int64)[which]

    def _origin_times(self, chunk: Chunk) -> Ints:
        if self._origins is None:
            return np.zeros(len(chunk), np.int64)
        readings, zone = self._origins.read(chunk), self._stamps.zone if self._stamps else None
        if not readings.timed.all():
            raise self._refusal(chunk, int(readings.timed.argmin()), self._origins, "is not a time. Correct it")
        naive = readings.offsets == NO_TIME
        if zone is None:
            self._refuse_zoned(chunk, self._origins, ~naive)
            return readings.wall
        return np.where(naive, zones.instants(zone, readings.wall), readings.wall - readings.offsets)

    def _refuse_zoned(self, chunk: Chunk, stamps: Stamps, zoned: Mask) -> None:
        if zoned.any():
            reason = "has a zone, but the first time has none. Give the zone of such times with --tz"
            raise self._refusal(chunk, int(zoned.argmax()), stamps, reason)

    def _pass_over(self, chunk: Chunk, numeric: Sequence[str]) -> None:
        """Let rows without a time go if they are notes, units or closing totals, and refuse those that are data."""
        has_number, written, moved = np.zeros((3, len(chunk)), bool)
        header = from_texts(self._source.sample.columns)
        for name, cells in chunk.columns.items():
            text = to_text(cells)
            written |= matches(text, ".")
            moved |= to_mask(pc.is_in(text, header)) & ~is_among(text, [name])
            if name in numeric:
                has_number |= holds_number(cells)
        moved &= chunk.lines <= (self._last_line or np.inf)  # another table may follow the data
        if moved.any():
            place = self._source.place(chunk.lines[moved.argmax()])
            raise InputError(f"{place}: the columns change here. Keep one header for the whole input")
        for row in np.flatnonzero(has_number).tolist():
            if chunk.lines[row] < self._first_line and self._is_labelled(chunk, row):
                continue
            if self._last_line is None or chunk.lines[row] < self._last_line or self._has_digit(chunk, row):
                if self._faults is None or not (series := self._series_of(chunk, row)):
                    raise self._no_time(chunk, row)
                if series not in self._faults:
                    self._faults[series] = str(self._no_time(chunk.where(np.arange(len(chunk)) == row), 0))
                written[row] = False
        if written.any() and not self._passed_over:
            self._passed_over = True
            place = f"{self._source.unit} {chunk.lines[written.argmax()]}"
            self._source.notes.append(f"passed over notes, units or totals, first on {place}")

    def _is_labelled(self, chunk: Chunk, row: int) -> bool:
        """Whether a word such as `Code:` stands in the place of its time."""
        text = self._stamps.text(chunk, row) if self._stamps else ""
        return text.lower() not in MISSING and not self._has_digit(chunk, row)

    def _has_digit(self, chunk: Chunk, row: int) -> bool:
        return self._stamps is not None and re.search(r"\d", self._stamps.text(chunk, row)) is not None

    def _no_time(self, chunk: Chunk, row: int) -> InputError:
        stamps = self._stamps
        assert stamps is not None
        if stamps.read(chunk).timed[row]:
            reason = f"is skipped by the clocks of {stamps.zone}. Give --tz the zone of these times, or leave it out"
        elif stamps.part in WEEKS and "53" in stamps.text(chunk, row):
            reason = f"is not a week of that year by --weeks {stamps.part}. Correct it, or give the other: iso or cdc"
        elif stamps.part and len(stamps.names) < 4:
            reason = "is not a date. Correct it, or name the time's columns with --time"
        elif len(stamps.names) > 1 and not stamps.zone:
            reason = "is not a time. Correct it, or give --tz if the clocks changed that day"
        else:
            form = "a time like the others, or like 2024-01-31 10:00" if stamps.dated else "a whole number"
            reason = f"is not a time. Write {form}, or name another column with --time"
        return self._refusal(chunk, row, stamps, reason)

    def _refusal(self, chunk: Chunk, row: int, stamps: Stamps, reason: str) -> InputError:
        place = f"{self._source.place(chunk.lines[row])}, column {' and '.join(map(repr, stamps.names))}"
        return InputError(f"{place}: {quoted(stamps.text(chunk, row))} {reason}")

    def _remember(self, rows: Ints, lines: Ints) -> None:
        """Keep what `line` needs."""
        if rows[0] == 0:
            self._jumps = [(0, int(lines[0]))]
        jumps = np.flatnonzero(np.diff(lines, prepend=self.line(rows[0]) - 1) != 1)
        self._jumps += zip(rows[jumps].tolist(), lines[jumps].tolist(), strict=True)

    def _labels(self, cells: pa.Array) -> tuple[list[str | None], Ints]:
        """The distinct texts of a column, with None for blank, and each cell's position among them."""
        encoded = pc.dictionary_encode(cells, null_encoding="encode")
        text = normalized(encoded.dictionary, "NFC")
        values, which = distinct(unescape(text) if self._source.escapes else text)
        return [value or None for value in values], which[to_ints(encoded.indices)]


def _count_on(series: Ints, counts: Ints) -> Ints:
    """Each row's number within its series, going on from `counts`, which is brought up to date."""
    by_series = np.argsort(series, kind="stable")
    sizes = np.bincount(series, minlength=len(counts))
    numbers = np.empty_like(series)
    numbers[by_series] = np.arange(len(series)) + np.repeat(counts - (np.cumsum(sizes) - sizes), sizes)
    counts += sizes
    return numbers
