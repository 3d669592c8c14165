"""The time columns of a source, read as wall-clock readings and the offsets that they carry."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aggregator_errors import InputError
from streams.arrow import (
    NO_TIME,
    Floats,
    Ints,
    Mask,
    distinct,
    from_texts,
    matches,
    normalized,
    to_ints,
    to_text,
)
from streams.infer import years
from streams.infer.dates import DAY_AND_MONTH, parse_date, parse_time_of_day
from streams.infer.numbers import first_numbers, is_number_type, is_numeric, plain_numbers
from streams.infer.periods import PeriodNumbers
from streams.sources.base import LONG_LOOK, SHORT_LOOK, UNNAMED, Chunk, Source, folded, quoted
from streams.table import Spelling
from streams.time import zones
from streams.time.zones import DAY, SECOND

_INTERVAL = r"^(.*?\d.*?)(\s+(-|–|TO|BIS)\s+.*\d[-:./]\d.*|/\d{4}-\d\d-\d\d.*)$"
_DATE_AND_TIME = r"^(?P<date>.*?)(?:(?:T|[\s,_]+)(?P<time>\d\d?(?::\d\d|\s*[AP]\.? ?M\b|H|\.\d\d(?:\.\d\d)?$).*))?$"
_WHOLE_DATE = r"^[^#]*(\d{8}|\w[-/., ]+\w+[-/., ]+\d|\d[A-Z]{3}\d)"
HOUR_RANGE = r"(?i)^h?([0-2]?\d)[\pZh]*(?:[-–]|to|bis)[\pZh]*[0-2]?\d\pZ*(?:h|uhr)?$"
_TO_TIME_OF_DAY = (
    (HOUR_RANGE, r"\1"),
    (r"^(\d\d?:\d\d)\s*[-–]\s*\d\d?:\d\d$", r"\1"),  # a range stands for its start
    (r"^.*\d[ T](\d\d:.*)", r"\1"),  # spreadsheets put a date of their own before a time
    (r":(\d)\b", r":0\1"),  # minutes from a column of numbers
    ("^$", "?"),  # a blank is unreadable, and not midnight
)
_SPREADSHEET_EPOCH = 25_569  # the serial number of 1970-01-01
_END_NAME = re.compile(r"(?<![a-z])(ending|end|he|bis|to|until|fin)(?![a-z])|hourending|intervalending|endtime")
_START_NAME = re.compile(r"(?<![a-z])(beginning|begin|start|von|from|debut)(?![a-z])|starttime")
_YEAR_NAME = re.compile(r"year|yr|yyyy|jahr|jaar|ann|a[nñ]o|date")
_STEP_NAMES = ("ds", "ts", "epoch", "period")
"""Whole numbers under these names count steps, even where they could be a spreadsheet's dates."""
_COUNTER_NAME = re.compile(r"t|i|n|step|round|index|id|row")


@dataclass
class Readings:
    wall: Ints
    """NO_TIME where the cells are blank or unreadable."""
    offsets: Ints
    """NO_TIME where the stamp carries none."""

    @property
    def timed(self) -> Mask:
        return self.wall > NO_TIME // 2


def marked_end(name: str) -> str | None:
    """Which end of an interval a column's name says that it marks."""
    return "end" if _END_NAME.search(folded(name)) else "start" if _START_NAME.search(folded(name)) else None


class Stamps:
    """Reads one column of times, or a date with a time of day or a period number, or a year and its parts."""

    def __init__(
        self, source: Source, names: tuple[str, ...], *, dated: bool = True, earlier: Spelling | None = None
    ) -> None:
        """The job's `earlier` input decides what this one leaves open, such as whether numbers are steps or dates."""
        earlier = earlier or Spelling()
        self.names, self._source = names, source
        self.dayfirst: bool | None = None
        self._periods: PeriodNumbers | None = None
        self._named_zone: str | None = None
        self._heed_names = True
        self.zone: str | None = None
        sample = source.sample.head(SHORT_LOOK)
        first = sample.columns[names[0]]
        self._in_utc = re.search(r"(?<![a-z])(utc|gmt)(?![a-z]|\s*[+-])", folded(" ".join(names))) is not None
        self._unit = _unit(source.sample.columns[names[0]][:LONG_LOOK], names, earlier) if dated else "count"
        self.part: str | None = None
        """Which part of the year the times number, where they are written as a year and such a part."""
        self._earlier_part = earlier.part
        self._parts = 1  # how many of the columns make up the date
        if self._unit == "year" and names[1:]:
            self.part = years.part_of(names[1], source.sample.columns[names[1]], earlier.part, is_last=not names[2:])
            self._parts = min(len(names), 3 if self.part == "month" else 2)
        elif self._unit == "decimal":
            self.part = earlier.part or years.decimal_part(plain_numbers(source.sample.columns[names[0]]))
        if "week" in (self._unit, self.part):
            self.part = "iso"
        self.dated = self._unit != "count"
        self.is_coded = self._unit in ("text", "week", "decimal")
        """Whether numbers spell a date out, and do not count from some epoch."""
        text = _capitals(first)
        are_whole = matches(text, _WHOLE_DATE)[matches(text, r"\d")]
        self._whole_dates = self._parts == 1 and are_whole[:1].any()  # the first date decides
        self.marks = marked_end(names[-1])
        if any(matches(_capitals(sample.columns[name]), _INTERVAL).any() for name in names):
            self.marks = "start"
        if names[1:] and matches(_capitals(sample.columns[names[-1]]), HOUR_RANGE).any():
            self.marks = "start"

    def fits(self) -> bool:
        """Whether half of the first rows' dates are readable, with day and month in either order."""
        sample = self._source.sample.head(SHORT_LOOK)
        timed = self._dates(sample, dayfirst=True).timed | self._dates(sample, dayfirst=False).timed
        written = matches(to_text(sample.columns[self.names[0]]), ".")
        return bool(2 * timed.sum() >= max(written.sum(), 1))

    def settle(
        self, dayfirst: bool | None, tz: str | None, earlier: bool | None = None, weeks: str | None = None
    ) -> None:
        """Decide what only the whole column shows: the order of day and month, the length of a period, the zone."""
        source, rest = self._source, self.names[self._parts :]
        if rest and not self.dated:
            raise InputError(f"{source.name}: column {self.names[0]!r} holds no dates. Give --time the date first")
        if self.part in years.WEEKS:
            self._settle_weeks(weeks)
        elif self._unit == "decimal" or (self.part and self.names[1].startswith(UNNAMED)):
            source.notes.append(f"the time is read as a year and a {str(self.part).removeprefix('numbered ')}")
        self.dayfirst = self._find_order(earlier) if dayfirst is None else dayfirst
        if len(rest) == 1 and is_numeric(source.sample.columns[rest[0]]):
            name = rest[0]
            days = ((self._dates(c, self.dayfirst).wall, plain_numbers(c.columns[name])) for c in self._whole())
            self._periods = PeriodNumbers(source, name, days, tz, self.marks)
            self.marks = self._periods.marks
        sample = self.read(source.sample.head(SHORT_LOOK))
        offsets = sample.offsets[sample.timed]
        if len(offsets) and offsets[0] != NO_TIME:
            typed = getattr(source.sample.columns[self.names[0]].type, "tz", None)
            self.zone = typed or self._named_zone or zones.fixed(int(offsets[0]))
        self.zone = (tz or self.zone) if self.dated else None
        self._heed_names = self.zone is not None
        if self._unit == "serial":
            source.notes.append(f"column {self.names[0]!r} is read as a spreadsheet's serial dates")

    def read(self, chunk: Chunk) -> Readings:
        readings, rest = self._dates(chunk, self.dayfirst), self.names[self._parts :]
        if self._periods:
            readings = Readings(*self._periods.read(readings.wall, plain_numbers(chunk.columns[rest[0]])))
        elif rest:
            text = _joined([chunk.columns[name] for name in rest], ":")
            for pattern, replacement in _TO_TIME_OF_DAY:
                text = pc.replace_substring_regex(text, pattern, replacement)
            readings = _at_times(readings.wall // DAY * DAY, self._times_of_day(text))
        if self._in_utc and self.dated:
            readings.offsets[readings.offsets == NO_TIME] = 0
        return readings

    def text(self, chunk: Chunk, row: int) -> str:
        return " ".join(to_text(chunk.columns[name][row : row + 1])[0].as_py() or "" for name in self.names).strip()

    def _dates(self, chunk: Chunk, dayfirst: bool | None) -> Readings:
        cells = chunk.columns[self.names[0]]
        none = np.full(len(cells), NO_TIME)
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            zone = getattr(cells.type, "tz", None)
            times = to_ints(cells.cast(pa.timestamp("us", zone), safe=False))
            offsets = zones.offsets(zone, np.where(times == NO_TIME, 0, times)) if zone else none
            return Readings(times + offsets if zone else times, offsets)
        if self._unit in _SCALES:
            return Readings(_scaled(cells, self._unit), np.zeros_like(none) if self._unit in _UNIX_UNITS else none)
        if self._unit == "decimal":
            return Readings(years.decimal_dates(str(self.part), plain_numbers(cells)), none)
        if self.part:
            return Readings(years.dates(self.part, *self._year_and_parts(chunk)), none)
        if cells.type == pa.string() and (iso := _iso(cells)):
            return iso
        dates, times = _split(cells)
        texts, which = distinct(dates)
        days = np.array([parse_date(text or "", dayfirst) for text in texts], np.int64)
        if self._whole_dates:  # among them, 2024 or May 2024 is a note or a date cut short
            days[~matches(from_texts(texts), _WHOLE_DATE)] = NO_TIME
        return _at_times(days[which], self._times_of_day(times))

    def _year_and_parts(self, chunk: Chunk) -> tuple[Floats, ...]:
        first, *parts = (chunk.columns[name] for name in self.names[: self._parts])
        return tuple(map(years.numbers, (first, *parts))) if parts else years.week_codes(first)

    def _settle_weeks(self, given: str | None) -> None:
        source, earlier = self._source, self._earlier_part if self._earlier_part in years.WEEKS else None
        pairs = (self._year_and_parts(chunk) for chunk in self._whole())
        self.part = given or earlier or years.kind_of_weeks(pairs, self.names, source.sample.columns)
        kind = "ISO's, from Monday" if self.part == "iso" else "the CDC's, from Sunday"
        if not given:
            source.notes.append(f"weeks are {kind}, unless --weeks is given")

    def _times_of_day(self, cells: pa.Array) -> Readings:
        texts, which = distinct(cells)
        parsed = [parse_time_of_day("?" if text is None else text) for text in texts]
        self._named_zone = self._named_zone or next((zone for _, _, zone in parsed if zone), None)
        # Some exports name the zone only in the hour that comes twice; they are wall-clock all the same.
        pairs = [(time, offset if self._heed_names or not zone else NO_TIME) for time, offset, zone in parsed]
        times, offsets = np.array(pairs, np.int64).reshape(-1, 2).T
        return Readings(times[which], offsets[which])

    def _whole(self) -> Iterator[Chunk]:
        """All rows, or of live input those at hand."""
        return iter([self._source.sample]) if self._source.live else self._source.chunks(self.names)

    def _find_order(self, earlier: bool | None) -> bool | None:
        """Whether days come before months, in dates that are written in numbers with the year last."""
        source, name = self._source, self.names[0]

        def dates(chunk: Chunk) -> list[re.Match[str]]:
            texts = _split(chunk.columns[name])[0].unique().to_pylist()
            return [match for text in texts if (match := DAY_AND_MONTH.fullmatch(text or ""))]

        if self._unit != "text" or not (examples := dates(source.sample.head(SHORT_LOOK))):
            return None
        heads = {int(date["first"]) for date in examples}
        tails = {int(date["year"]) for date in examples}
        if len(tails) > len(heads) and max(tails) <= 31 and 12 < min(heads) < 30:
            raise InputError(
                f"{source.name}, column {name!r}: dates such as {quoted(examples[0][0])} seem to have the year first. "
                "Write years with four digits"
            )
        seen: set[tuple[int, int, str]] = set()
        for chunk in chain([source.sample], self._whole()):
            seen.update((int(date["first"]), int(date["second"]), date["year"]) for date in dates(chunk))
            if votes := sum((first > 12) - (second > 12) for first, second, _ in seen):
                break
        else:
            if earlier is not None:
                return earlier
            firsts, seconds, _ = map(set, zip(*seen, strict=True))
            monthly = len(seen) > 12 and {1} in (firsts, seconds)
            alike = not source.live and all(first == second for first, second, _ in seen)
            if not (monthly or alike or examples[0]["mark"] == "."):
                unclear = (date for date in examples if int(date["first"]) != int(date["second"]))
                example = next(unclear, examples[0])[0]
                raise InputError(
                    f"{source.name}, column {name!r}: dates such as {quoted(example)} could have the day or the month "
                    "first. Give --dayfirst or --monthfirst"
                )
            votes = -1 if monthly and firsts != {1} else 1
        source.notes.append(f"dates in {name!r} have the {'day' if votes > 0 else 'month'} first")
        return votes > 0


_SCALES = {"count": 1, "serial": DAY, "s": SECOND, "ms": 1000, "us": 1, "ns": 1e-3}
"""The microseconds in each unit that a number may count."""
_UNIX_UNITS = {"ns": 1e17, "us": 1e14, "ms": 1e11, "s": 1e8}
"""The least count since 1970 that is taken to be in each unit: three years."""


def _unit(cells: pa.Array, names: tuple[str, ...], earlier: Spelling) -> str:
    """What a column's numbers count, or "text" where they are to be read as written."""
    if not (cells.type == pa.string() or is_number_type(cells)):
        return "text"
    label, may_be_dates = folded(names[0]), earlier.dated is not False
    is_counter = _COUNTER_NAME.fullmatch(label) is not None
    expects_weeks = earlier.part in years.WEEKS or years.WEEK_NAME.search(label) is not None
    may_be_weeks = expects_weeks or not (is_counter or "month" in label)
    if may_be_dates and may_be_weeks and years.holds_week_codes(cells, expected=expects_weeks):
        return "week"
    values = first_numbers(cells)
    if may_be_dates and len(values) and years.holds_decimal_years(cells):
        return "decimal"
    if not len(values):
        return "text"
    first, whole = values[0], not (values % 1).any()
    if not may_be_dates or (is_counter and first < _UNIX_UNITS["s"]):
        return "count"
    if 20_000 <= first < 60_000:
        return "count" if whole and label in _STEP_NAMES and not earlier.dated else "serial"
    if years.holds_years(cells[:SHORT_LOOK]) and (
        names[1:] or _YEAR_NAME.search(label) or names[0].startswith(UNNAMED)
    ):
        return "decimal" if earlier.part and not names[1:] else "year"
    dates = (parse_date(str(int(value)), None) for value in values)
    if whole and first > 1e5 and str(first)[:2] in ("19", "20") and NO_TIME not in dates:
        return "text"
    return next((unit for unit, least in _UNIX_UNITS.items() if first >= least), "count")


def _scaled(cells: pa.Array, unit: str) -> Ints:
    values = plain_numbers(cells)
    if unit == "serial":  # a fraction of a day is seldom exact
        values = np.round((values - _SPREADSHEET_EPOCH) * (DAY // SECOND)) * SECOND
    elif unit == "count":
        values[values != np.round(values)] = np.nan
    else:
        values = np.round(values * _SCALES[unit])
    readable = np.abs(values) < 2.5e17  # up to the year 9999
    return np.where(readable, values, NO_TIME).astype(np.int64)


def _iso(cells: pa.Array) -> Readings | None:
    """The fast path, for a column that is all in ISO 8601."""
    first = (cells[0].as_py() or "") if len(cells) else ""
    with suppress(pa.ArrowInvalid):
        if not re.search(r":\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$", first):
            return Readings(to_ints(cells.cast(pa.timestamp("us"))), np.full(len(cells), NO_TIME))
        instants = to_ints(cells.cast(pa.timestamp("us", "UTC")))
        if first.endswith("Z"):
            return Readings(instants, np.zeros_like(instants))
        wall = to_ints(pc.utf8_slice_codeunits(cells, 0, -6).cast(pa.timestamp("us")))
        return Readings(wall, wall - instants)
    return None


def _capitals(cells: pa.Array) -> pa.Array:
    return pc.utf8_upper(normalized(cells))


def _joined(columns: list[pa.Array], separator: str) -> pa.Array:
    starts = [pc.replace_substring_regex(_capitals(cells), _INTERVAL, r"\1") for cells in columns]
    return pc.binary_join_element_wise(*starts, from_texts([separator])[0])


def _split(cells: pa.Array) -> list[pa.Array]:
    """The date and the time of day of each stamp, or of the start of each interval."""
    return list(pc.extract_regex(_joined([cells], ""), _DATE_AND_TIME).flatten())


def _at_times(days: Ints, times: Readings) -> Readings:
    return Readings(np.where(times.timed & (days > NO_TIME // 2), days + times.wall, NO_TIME), times.offsets)
