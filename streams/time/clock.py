"""The clock that turns times into steps and back.

A time is an int64 of microseconds since the epoch: a UTC instant where the zone is known, else the wall-clock reading
itself. Where the data has no dates it is a plain number, such as the row's.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from aggregator_errors import InputError
from streams.arrow import Ints, Mask, from_characters, from_numpy
from streams.time import zones
from streams.time.calendars import MONTH, first_day, month_of
from streams.time.spans import Span
from streams.time.zones import DAY, EPOCH, HOUR, MICROSECOND, MINUTE, SECOND, UTC_EPOCH, WEEK

__all__ = ["DAY", "HOUR", "MINUTE", "SECOND", "WEEK", "Clock", "Span", "commonest", "count_steps", "infer_step"]


@dataclass(frozen=True)
class Clock:
    """How a series keeps time. `Clock(**dataclasses.asdict(clock))` gives it back, also by way of JSON."""

    step: Span | None = None
    """None while fewer than two times have been seen."""
    zone: str | None = None
    """An IANA name, "UTC" or a fixed offset; None for wall-clock readings."""
    dated: bool = True
    """False where times are plain numbers. The step's `micros` is then a plain number too."""

    def __post_init__(self) -> None:
        step: object = self.step
        if isinstance(step, dict):
            object.__setattr__(self, "step", Span(**step))
        if self.zone is not None:
            zones.find(self.zone)

    @classmethod
    def of(cls, value: object, tz: str | None = None) -> "Clock":
        """The clock, without a step, that one time implies."""
        moment = _moment(value)
        if isinstance(moment, int):
            return cls(dated=False)
        if tz or moment.utcoffset() is None:
            return cls(zone=tz)
        return cls(zone=zones.name_of(moment))

    def parse(self, value: object) -> int:
        """One time from ISO 8601 text, a date, a datetime of any library, or a number where there are no dates."""
        moment = _moment(value)
        if isinstance(moment, int) == self.dated:
            kind = "dates, such as 2024-01-31T10:00" if self.dated else "whole numbers"
            raise InputError(f"the time {value!r} does not fit: this data's times are {kind}")
        if isinstance(moment, int):
            return moment
        if self.zone is None:
            if moment.tzinfo is not None:
                raise InputError(f"the time {value} has a zone but the data's have none: drop it, or give --tz")
            return (moment - EPOCH) // MICROSECOND
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=zones.find(self.zone))
        return (moment - UTC_EPOCH) // MICROSECOND

    @property
    def local(self) -> str | None:
        """The zone whose days the steps follow. Stamps may be written in another, such as local midnights in UTC."""
        return (self.step and self.step.zone) or self.zone

    def wall(self, times: Ints) -> Ints:
        """What local clocks show at `times`."""
        return _wall(self.local, times)

    def instants(self, wall: Ints) -> Ints:
        """When local clocks show `wall`: the first time if they show it twice, an hour on if they skip it."""
        return wall if self.local in (None, "UTC") else zones.instants(str(self.local), wall)

    def steps(self, times: Ints, start: int) -> Ints:
        """Whole steps since that of `start`, rounding down. Days and months follow the local calendar."""
        step = self.step
        if step is None:
            return np.zeros_like(times)
        if not (self._by_days or step.on):
            return (times - self._on_grid(start)) // step.micros
        wall = self.wall(times)
        first, time_of_day = _first_step(self, start)
        if calendar := step.calendar:
            return (calendar.floor(wall - time_of_day) - first) // (step.months or 1)
        if not step.months:
            return (wall - first) // step.micros
        months = month_of(wall) - month_of(np.array([first]))
        return (months - (wall < _add_months(np.array([first]), months))) // step.months

    def times(self, steps: Ints, start: int) -> Ints:
        """The times that lie `steps` after that of `start`."""
        step = self.step
        if step is None:
            if np.any(steps):
                raise InputError("the step between times is not known yet: give at least two rows")
            return steps + start
        if not (self._by_days or step.on):
            return steps * step.micros + self._on_grid(start)
        first, time_of_day = _first_step(self, start)
        if calendar := step.calendar:
            return self.instants(calendar.at(first + steps * (step.months or 1)) + time_of_day)
        if step.months:
            return self.instants(_add_months(np.array([first]), steps * step.months))
        return self.instants(first + steps * step.micros)

    def nearest(self, times: Ints, start: int) -> Ints:
        """Loggers' stamps jitter and holidays move a month's last business day, so each goes to the nearest step."""
        step = self.step
        if step is None or not (calendar := step.calendar):
            return self.steps(times + (step.micros // 2 if step else 0), start)
        first, time_of_day = _first_step(self, start)
        stride = step.months or 1
        return (calendar.nearest(self.wall(times) - time_of_day) - first + stride // 2) // stride

    def is_open(self, times: Ints, start: int) -> Mask:
        """Which times the calendar has a step for. Without one, every time has its nearest."""
        step = self.step
        if step is None or not step.on:
            return np.ones(len(times), bool)
        if weekly := step.weekly:
            wall = self.wall(times) - _first_step(self, start)[1] + step.micros // 2
            return wall - weekly.at(weekly.floor(wall)) < step.micros
        off: Ints = np.abs(times - self.times(self.nearest(times, start), start))
        return off <= step.length // 3

    def format(self, times: Ints) -> pa.Array:
        """ISO 8601 text, with the UTC offset where the zone is known. Daily and coarser data gets dates alone."""
        if not self.dated:
            return from_numpy(times)
        wall = _wall(self.zone, times)
        if self._by_days and self.local == self.zone and not (wall % DAY).any():
            return from_numpy((wall // DAY).astype(np.int32)).cast(pa.date32()).cast(pa.string())
        fractions = (wall % SECOND).any() or (self.step is not None and self.step.micros % SECOND)
        stamps, width = (wall.view("M8[us]"), 26) if fractions else ((wall // SECOND).view("M8[s]"), 19)
        text = from_numpy(stamps).cast(pa.string())
        _, ends, letters = text.buffers()
        if np.frombuffer(ends, np.int32)[len(text)] != width * len(text):
            raise InputError("a time lies beyond the year 9999: check the dates and the horizon")
        characters = np.frombuffer(letters, np.uint8, width * len(text)).reshape(-1, width).copy()
        characters[:, len("2024-01-31")] = ord("T")
        if self.zone == "UTC":
            characters = np.hstack([characters, np.full((len(text), 1), ord("Z"), np.uint8)])
        elif self.zone:
            offsets, which = np.unique(wall - times, return_inverse=True)
            suffixes = "".join(map(zones.offset_text, offsets.tolist())).encode()
            characters = np.hstack([characters, np.frombuffer(suffixes, np.uint8).reshape(-1, 6)[which]])
        return from_characters(characters)

    def text(self, time: int) -> str:
        """One time as `format` writes it, for messages."""
        return str(self.format(np.array([time], np.int64))[0].as_py())

    def datetimes(self, times: Ints) -> list[Any]:
        """Python datetimes, or ints where there are no dates."""
        if not self.dated or self.zone is None:
            return list((times.view("M8[us]") if self.dated else times).tolist())
        zone = zones.find(self.zone)
        return [(UTC_EPOCH + time * MICROSECOND).astimezone(zone) for time in times.tolist()]

    def index(self, times: Ints) -> Any:
        """A pandas index, which also serves as a column."""
        import pandas as pd

        if not self.dated:
            return pd.Index(times)
        index = pd.DatetimeIndex(times.view("M8[us]"))
        return index if self.zone is None else index.tz_localize("UTC").tz_convert(zones.find(self.zone))

    @cached_property
    def _by_days(self) -> bool:
        return self.dated and self.step is not None and (self.step.micros % DAY == 0 or self.step.splits_months)

    def _on_grid(self, time: int) -> int:
        """The time that a stamp with jitter stands for."""
        step = self.step
        if step is None or step.phase is None:
            return time
        cycle = DAY if step.months or step.splits_months else step.micros
        late = int(self.wall(np.array([time]))[0]) - step.phase
        return time - ((late + cycle // 2) % cycle - cycle // 2)


@lru_cache(maxsize=1024)
def _first_step(clock: Clock, start: int) -> tuple[int, int]:
    """Step 0 as a reading, or as a period of the calendar; and the time of day that a calendar of days keeps."""
    step, wall = clock.step, clock.wall(np.array([clock._on_grid(start)]))
    if not (step and step.calendar):
        return int(wall[0]), 0
    time_of_day = int(wall[0]) % DAY if clock._by_days else 0
    return int(step.calendar.nearest(wall - time_of_day)[0]), time_of_day


def _wall(zone: str | None, times: Ints) -> Ints:
    return times if zone in (None, "UTC") else times + zones.offsets(str(zone), times)


def infer_step(times: Ints, *, dated: bool = True) -> Span | None:
    """The commonest positive difference between consecutive times."""
    return commonest(count_steps(times[:-1], times[1:], dated=dated))


def count_steps(before: Ints, after: Ints, *, dated: bool = True) -> Counter[Span]:
    """How often each of the commonest steps leads from a time in `before` to its partner in `after`."""
    gaps = after - before
    counts: Counter[Span] = Counter()
    if dated and gaps.max(initial=0) >= DAY - HOUR:
        # A change of the clocks makes a day or a month an hour longer or shorter.
        days = (gaps + HOUR) // DAY * DAY
        gaps = np.where((days > 0) & (np.abs(gaps - days) == HOUR), days, gaps)
        long = np.flatnonzero(gaps >= 28 * DAY)
        months = (gaps[long] + MONTH // 2) // MONTH
        # East of Greenwich, the last day of a month begins on the day before it in UTC.
        later = np.stack([_add_months(before[long] + shift, months) - shift for shift in (0, DAY)])
        monthly = np.abs(later - after[long]).min(axis=0) <= HOUR
        counts.update({Span(months=size): often for size, often in Counter(months[monthly].tolist()).items()})
        gaps[long[monthly]] = 0
    sizes, often = np.unique(gaps[gaps > 0], return_counts=True)
    counts.update({Span(int(sizes[i])): int(often[i]) for i in np.argsort(-often, kind="stable")[:20]})
    return counts


def commonest(counts: Counter[Span]) -> Span | None:
    """The step counted most often, and the shortest of those."""
    return min(counts, key=lambda step: (-counts[step], step.seconds), default=None)


def _add_months(wall: Ints, months: Ints) -> Ints:
    """The same day and hour some months on. The last day of a month leads to last days."""
    day, time_of_day = np.divmod(wall, DAY)
    this_and_next = month_of(wall) + np.array([[0], [1]])
    start, stop = first_day(this_and_next)
    later_start, later_stop = first_day(this_and_next + months)
    same = np.minimum(later_start + (day - start), later_stop - 1)
    days = np.where(day + 1 == stop, later_stop - 1, same)
    return np.asarray(days * DAY + time_of_day)


def _moment(value: object) -> datetime | int:
    if type(value) is datetime:
        return value
    try:
        if isinstance(value, str):
            return int(value) if value.lstrip("-").isdigit() else datetime.fromisoformat(value.strip())
        if isinstance(value, np.datetime64):
            return EPOCH + int(value.astype("M8[us]").view(np.int64)) * MICROSECOND
        if isinstance(value, datetime):
            return datetime.combine(value.date(), value.timetz())
        if isinstance(value, date):
            return datetime(value.year, value.month, value.day)
        if isinstance(value, int | float | np.integer | np.floating) and value == int(value):
            return int(value)
    except (ValueError, OverflowError):
        pass
    raise InputError(f"{value!r} is not a time: write it in ISO 8601, such as 2024-01-31T10:00")
