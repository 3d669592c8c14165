"""`read`: any input as a `Table` whose rows come in time order."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from aggregator_errors import InputError
from streams.arrow import NO_TIME, Mask
from streams.infer import issues, roles
from streams.infer.experts import find_counters
from streams.infer.numbers import Numbers, is_numeric
from streams.infer.stamps import Stamps
from streams.infer.years import WEEKS
from streams.reshape import hubverse, leads, long, wide
from streams.rows import Rows
from streams.sources import formats
from streams.sources.base import LONG_LOOK, NoRows, Source
from streams.sources.delimited import Delimited
from streams.sources.feed import ARROW, PARQUET, WORKBOOKS, Feed
from streams.sources.workbook import Workbook
from streams.table import ROWS_AT_ONCE, Batch, Reading, Spelling, Table
from streams.time import order, zones
from streams.time.clock import Clock, Span, commonest
from streams.time.extent import Extent
from streams.time.live import Arrivals
from streams.time.order import Keys
from streams.time.sample import Sample

_JSON = re.compile(rb'(\s*(#|//|```).*\n)*\s*\[?\s*\{\s*"')
_MARKS_OF_ENCODINGS = b"\xef\xbb\xbf\xff\xfe\0"  # byte order marks, and the zeros of UTF-16


def read(source: Any, reading: Reading | None = None) -> Table:
    """Open a path, "-" for standard input, or a pandas, polars or Arrow table.

    A complete input is scanned once here, for its order and step. Live input is read as far as its first row.

    >>> import pandas
    >>> table = read(pandas.DataFrame({"day": ["30.01.2024", "31.01.2024"], "sales": ["1,5", "2,25"]}))
    >>> table.target, str(table.clock.step)
    ('sales', '1d')
    """
    reading = reading or Reading()
    if reading.tz is not None:
        zones.find(reading.tz)
    if reading.long and reading.long.outcomes is not None:
        plainly = Reading(encoding=reading.encoding)
        return _Table(*hubverse.open_hub(source, reading, lambda part: _open(part, plainly)))
    opened = _open(source, reading)
    if reading.long and opened.sample.columns.keys() >= long.HUB:
        raise InputError(f"{opened.name} is hubverse model output: give the hub's target data with --outcomes FILE")
    opened = long.widened(opened, reading)
    table = _Table(*wide.lengthened(opened, reading))
    may_have_leads = reading.find_origin and (reading.long or reading.versions)
    return leads.with_origins(table, reading) if may_have_leads else table


def _open(source: Any, reading: Reading) -> Source:
    if isinstance(source, Source):
        return source
    if not isinstance(source, str | os.PathLike):
        return formats.open_frame(source)
    path = os.fsdecode(source)
    if Path(path).is_dir():
        return formats.open_parquet_folder(path)
    feed = Feed(path, follow=reading.follow, encoding=reading.encoding)
    if feed.head.startswith(PARQUET):
        return formats.open_parquet(feed)
    if feed.head.startswith(ARROW):
        return formats.open_arrow(feed)
    if feed.head.startswith(WORKBOOKS):
        return Workbook(feed, reading.target, reading.sheet)
    if _JSON.match(feed.head[:1024].translate(None, _MARKS_OF_ENCODINGS)):
        return formats.JsonLines(feed)
    return Delimited(feed, reading.target)


class _Table(Table):
    def __init__(self, source: Source, reading: Reading) -> None:
        self._source, self._wanted = source, reading.columns
        self.name, self.live, self.notes = source.name, source.live, source.notes
        if not len(source.sample) or not source.sample.columns:
            raise NoRows(self.name, list(source.sample.columns))
        self.target = source.find_given(reading.target)
        self.series = source.find_given(reading.series)
        self.origin = source.find_given(reading.origin)
        if reading.many and self.series is None and (found := roles.find_series(source, self.target)):
            self.series = found
            self._source.note(f"{found!r} names each row's series")
        stamps, origins = self._find_times(reading)
        self.faults = {}
        self._isolates_faults = reading.many and self.series is not None
        self._rows = Rows(source, stamps, origins, self.series, self.faults if self._isolates_faults else None)
        sample, keys = self._rows.sample()
        others = [name for name in sample.columns if name not in (*self._rows.key_names, self.target)]
        self.numeric, self.text = [], []
        for name in others:
            (self.numeric if is_numeric(sample.columns[name]) else self.text).append(name)
        self._find_target(reading)
        self._rows.optional = set(self.numeric) if reading.lenient else set()
        self.counters = find_counters(sample, self.numeric, self.target) if reading.long else []
        numbers = [*filter(None, [self.target]), *self.numeric]
        self._numbers = Numbers(source, sample, numbers, reading.decimal, reading.earlier.decimal, reading.missing)
        decimal = self._numbers.usual
        self.spelling = (
            Spelling(stamps.dated, stamps.dayfirst, decimal, stamps.part) if stamps else Spelling(decimal=decimal)
        )
        self._rows_per_time = keys[:LONG_LOOK].rows_per_time()
        self.in_order, self._sorted_share = True, 0.0
        self.extent = Extent() if reading.events and stamps and not self.live else None
        self.clock = Clock(zone=stamps.zone, dated=stamps.dated) if stamps else Clock(Span(1), dated=False)
        if stamps and self.live:
            self.clock = replace(self.clock, step=self._step(keys))
        elif stamps:
            self._scan(guess_zone=not reading.tz and zones.is_fixed(stamps.zone))

    def find(self, name: str) -> str:
        return self._source.find(name)

    def progress(self) -> float | None:
        return self._source.progress() if self.in_order else self._sorted_share

    def line(self, row: int) -> int:
        return self._rows.line(row)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        wanted = self._wanted if columns is None else columns
        found = {name: self.find(name) for name in ([*self.numeric, *self.text] if wanted is None else wanted)}
        numbers = set(self.numeric)
        names = [name for name in dict.fromkeys(found.values()) if name not in (self.target, self.series, self.origin)]
        numeric = [*filter(None, [self.target]), *(name for name in names if name in numbers)]
        text = [*filter(None, [self.series]), *(name for name in names if name not in numbers)]
        arrange = self._arriving if self.live else self._placed if self.in_order else self._sorted
        for batch in arrange(self._rows.batches(self._numbers, numeric, text)):
            if self.target and (infinite := np.isinf(batch.columns[self.target])).any():
                batch.columns[self.target][infinite] = np.nan
                self._source.note(f"infinite values of {self.target!r} are taken as missing")
            batch.columns.update({spelling: batch.columns[name] for spelling, name in found.items()})
            yield batch

    def _find_times(self, reading: Reading) -> tuple[Stamps | None, Stamps | None]:
        source = self._source
        taken = self.target, self.series, self.origin
        self.time = roles.find_time(source, reading.time, taken, counted=reading.earlier.dated is False)
        if self.origin is None and reading.find_origin:
            self.time, self.origin = issues.find_origin(source, self.time, taken, reading)
        if not reading.time:
            names = " and ".join(map(repr, self.time))
            self._source.note(f"the time is {names}" if names else "no column holds times, so rows are equal steps")
        stamps = Stamps(source, self.time, earlier=reading.earlier) if self.time else None
        dated = stamps is not None and stamps.dated
        origins = Stamps(source, (self.origin,), dated=dated) if self.origin else None
        if stamps:
            stamps.settle(reading.dayfirst, reading.tz, reading.earlier.dayfirst, reading.weeks)
        if origins:
            dayfirst = stamps.dayfirst if stamps and reading.dayfirst is None else reading.dayfirst
            weeks = stamps.part if stamps and stamps.part in WEEKS else reading.weeks
            origins.settle(dayfirst, stamps.zone if stamps else None, weeks=weeks)
        self.stamps = stamps.marks if stamps and dated else None
        return stamps, origins

    def _find_target(self, reading: Reading) -> None:
        if self.target in self._rows.key_names:
            raise InputError(f"{self.name}: column {self.target!r} has another role, so give --target another")
        if self.target is None and (reading.needs_target or reading.lenient):
            self.target = roles.find_target([*self.numeric, *(name for name in self.text if name == "y")])
            if self.target is None and reading.lenient:
                return
            if self.target is None:
                raise roles.no_target(self._source, self.numeric)
            (self.numeric if self.target in self.numeric else self.text).remove(self.target)
            self._source.note(f"the target is {self.target!r}")

    def _scan(self, *, guess_zone: bool) -> None:
        """Find the order and the step, and the zone that changing offsets stand for."""
        progression = order.Progression(dated=self.clock.dated)
        offsets: dict[int, int] = {}
        sample = Sample(self.clock)
        for keys, placed, repeated in self._scanned():
            times = placed.times
            if self.extent:
                self.extent.add(times, keys.times)
            else:
                sample.add(placed)
            first_passes = placed[~repeated] if repeated.any() else placed
            self.in_order &= not progression.advance(first_passes, count=True).any()
            if guess_zone and len(offsets) < 1000:
                changes = np.flatnonzero(np.diff(keys.offsets, prepend=NO_TIME))[:100]
                rows = np.append(changes, changes - 1)  # the rows on both sides of each change
                offsets.update(zip(times[rows].tolist(), keys.offsets[rows].tolist(), strict=True))
        step = commonest(progression.steps)
        if not self.in_order:
            self._source.note("the rows are not in time order, so they are sorted in memory")
            step = self._step(Keys.concat(list(self._rows.scan())))
        self.clock = replace(self.clock, step=step)
        if len(set(offsets.values())) > 1 and NO_TIME not in offsets.values():
            self.clock = replace(self.clock, zone=zones.matching(offsets) or self.clock.zone)
            self._source.note(
                f"the offset from UTC changes; local time is taken as {self.clock.zone}, unless --tz is given"
            )
            sample = Sample(self.clock)  # its calendar was found in another zone
            for _, placed, _ in self._scanned():
                sample.add(placed)
        step = sample.step(step)
        self.clock = replace(self.clock, step=step)
        if step and (step.on or step.zone):
            self._source.note(f"the rows keep the calendar '{step}', unless --step is given")
        if step and step.phase is not None:
            self._source.note(f"the times jitter around a step of {step}, so each is taken for the nearest")

    def _scanned(self) -> Iterator[tuple[Keys, Keys, Mask]]:
        """All keys as they are written and as they are placed in time, and which are second passes."""
        autumn = self._autumn()
        for keys in self._rows.scan():
            times, repeated = autumn.place(keys)
            yield keys, replace(keys, times=times), repeated

    def _step(self, keys: Keys) -> Span | None:
        """The step of rows in any order."""
        rows, times, _ = order.sort(keys, self._autumn())
        progression = order.Progression(dated=self.clock.dated)
        progression.advance(replace(keys, times=times)[rows], count=True)
        return commonest(progression.steps)

    def _autumn(self) -> order.Autumn:
        clock, ending = self.clock, self.stamps == "end"
        return order.Autumn(clock.zone, dated=clock.dated, ending=ending, rows_per_time=self._rows_per_time)

    def _placed(self, parts: Iterator[tuple[Batch, Keys]]) -> Iterator[Batch]:
        autumn = self._autumn()
        for batch, keys in parts:
            batch.times, batch.repeated = autumn.place(keys)
            yield batch

    def _sorted(self, parts: Iterator[tuple[Batch, Keys]]) -> Iterator[Batch]:
        batches, keys = zip(*parts, strict=True)
        whole = Batch.concat(batches)
        del batches
        rows, whole.times, whole.repeated = order.sort(Keys.concat(list(keys)), self._autumn())
        for start in range(0, len(rows), ROWS_AT_ONCE):
            self._sorted_share = min((start + ROWS_AT_ONCE) / len(rows), 1.0)
            yield whole[rows[start : start + ROWS_AT_ONCE]]

    def _arriving(self, parts: Iterator[tuple[Batch, Keys]]) -> Iterator[Batch]:
        arrivals = Arrivals(self._autumn(), self.target, dated=self.clock.dated)
        with suppress(KeyboardInterrupt):
            for part in parts:
                batch, back = arrivals.admit(*part, self._source.restarts)
                if self.clock.step is None:
                    self.clock = replace(self.clock, step=arrivals.step)
                for row in np.flatnonzero(back & self._isolates_faults):
                    fault = f"{self._step_back(batch, row)} its row before. Live input must be in time order"
                    self.faults.setdefault(batch.columns[str(self.series)][row], fault)
                end = int(back.argmax()) if back.any() and not self._isolates_faults else len(batch)
                if end:
                    yield batch[:end]
                if end < len(batch):
                    raise InputError(
                        f"{self._step_back(batch, end)} the row before it. Live input must be in time order: sort it, "
                        "give it as a file, or name its series with --series"
                    )

    def _step_back(self, batch: Batch, row: Any) -> str:
        return f"{self._source.place(self.line(batch.rows[row]))}: {self.clock.text(batch.times[row])} is earlier than"
