"""A date with the number of an hour or of a settlement period."""

import re
from collections.abc import Iterable

import numpy as np

from streams.arrow import NO_TIME, Floats, Ints
from streams.sources.base import Source, folded
from streams.time import zones
from streams.time.clock import Span
from streams.time.zones import DAY, HOUR, MINUTE

_LENGTHS = (HOUR, 30 * MINUTE, 15 * MINUTE, 10 * MINUTE, 5 * MINUTE)
_HOUR_NAME = re.compile(r"hour|hr|^h[eh]$|stunde|heure|ora")


class PeriodNumbers:
    """Numbers from 0 are read off the clock. Numbers from 1 count the time since midnight, so a day may have more.

    Hour 5 is always 05:00, so that part of a day reads like the whole: hours from 1 to 24 mark their ends.
    """

    def __init__(
        self, source: Source, name: str, days: Iterable[tuple[Ints, Floats]], tz: str | None, marks: str | None
    ) -> None:
        first = 1
        highest: dict[int, int] = {}  # by date
        for dates, numbers in days:
            known = (dates != NO_TIME) & (numbers >= 0) & (numbers <= 2400)
            for date, number in zip(dates[known].tolist(), numbers[known].astype(int).tolist(), strict=True):
                first, highest[date] = min(first, number), max(highest.get(date, 0), number)
        most, label = max(highest.values(), default=0), folded(name)
        self._is_hhmm = most > 300  # 0, 30, 100, ... 2330
        lengths = _LENGTHS[1:] if "settlement" in label or label == "sp" else _LENGTHS
        self._length = next((length for length in lengths if most * length <= DAY + HOUR), MINUTE)
        if self._length == HOUR and _HOUR_NAME.search(label) and first == 1 and marks is None:
            first, marks = (1, "end") if most >= 24 else (0, None)
        self._first, self._tz, self._ending = first, tz, marks == "end" and first == 1
        self.marks = marks or ("start" if first == 1 and not self._is_hhmm else None)

        hours = {date: (number + 1 - first) * self._length / HOUR for date, number in highest.items()}
        sundays = [date for date in hours if zones.is_sunday(date) and not self._is_hhmm]
        self._long = [date for date in sundays if hours[date] > 24]
        self._short = [date for date in sundays if hours[date] == 23 and date + DAY in hours and _may_skip(date)]
        # Whether numbers count the time that has passed since midnight, and so do not skip or repeat with the clocks.
        self._elapsed = bool(self._long or self._short) or (first == 1 and (self._length < HOUR or source.live))
        if not self._is_hhmm:
            source.notes.append(f"{name!r} numbers periods of {Span(self._length)}")
        if (self._long or self._short) and not tz:
            source.notes.append("on days of 23 or 25 hours the clocks are taken to change at 01:00: --tz says when")

    def read(self, dates: Ints, numbers: Floats) -> tuple[Ints, Ints]:
        """Wall-clock readings and their offsets, with NO_TIME for a number that the day does not have."""
        readable = (dates != NO_TIME) & (numbers >= self._first * (not self._is_hhmm)) & (numbers <= 2400)
        readable &= numbers == np.round(numbers)
        dates, whole = np.where(readable, dates // DAY * DAY, 0), np.where(readable, numbers, 0).astype(np.int64)
        offsets = np.full(len(dates), NO_TIME)
        if self._is_hhmm:
            return np.where(readable, dates + whole // 100 * HOUR + whole % 100 * MINUTE, NO_TIME), offsets
        since = (whole - self._first) * self._length
        if self._tz and self._elapsed:
            instants = zones.instants(self._tz, dates) + since
            offsets = zones.offsets(self._tz, instants)
            since = instants + offsets - dates
        else:
            since += HOUR * (np.isin(dates, self._short) & (since >= HOUR))
            since -= HOUR * (np.isin(dates, self._long) & (since >= 2 * HOUR))
        readable &= since + self._first * self._length <= DAY
        return np.where(readable, dates + since + self._ending * self._length, NO_TIME), offsets


def _may_skip(date: int) -> bool:
    """Whether the clocks of a common zone go forward on a day. On any other, a last hour is simply missing."""
    ahead = (zones.offsets(zone, np.array([date - DAY, date + DAY])) for zone in zones.COMMON)
    return any(after > before for before, after in ahead)
