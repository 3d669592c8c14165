"""Calendars: the readings of the wall clock at which a series has a row, numbered in order.

Each has one spelling, which is what `--step` takes and what a job stores.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from itertools import groupby

import numpy as np

from streams.arrow import Ints
from streams.time.zones import DAY, HOUR, MINUTE, SECOND, WEEK

MONTH = 2_629_746 * SECOND
"""The mean of the Gregorian calendar."""
MONDAY = -3 * DAY
"""The last before the epoch."""
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
ORDINALS = ("first", "second", "third", "fourth", "last")
NAMED_DAYS = (
    *("last", "last-business-day", "first-business-day"),
    *(f"{ordinal}-{weekday}" for ordinal in ORDINALS for weekday in WEEKDAYS),
)
QUARTERS = ("4-4-5", "4-5-4", "5-4-4")


class Calendar:
    @property
    def length(self) -> int:
        """How long a period is: on average, where they differ."""
        raise NotImplementedError

    def at(self, numbers: Ints) -> Ints:
        """The reading at which each period stands."""
        raise NotImplementedError

    def floor(self, wall: Ints) -> Ints:
        """The number of the last period at or before each reading."""
        numbers: Ints = (wall - self.at(np.zeros(1, np.int64))) // self.length
        while (moves := (self.at(numbers + 1) <= wall).astype(np.int64) - (self.at(numbers) > wall)).any():
            numbers = numbers + moves
        return numbers

    def nearest(self, wall: Ints) -> Ints:
        numbers = self.floor(wall)
        return numbers + (self.at(numbers + 1) - wall <= wall - self.at(numbers))


@dataclass(frozen=True)
class Weekly(Calendar):
    """Open days or opening hours: `mon-fri`, or `mon-fri 09:00-12:00,14:00-17:00 sat 09:00-12:00`."""

    step: int
    slots: tuple[int, ...]
    """The open periods, as the time since Monday began."""

    @classmethod
    def parse(cls, words: list[str], step: int) -> "Weekly":
        if step < MINUTE or DAY % step:
            raise ValueError
        slots: set[int] = set()
        rest = list(words)
        while rest:
            days = list(range(7)) if ":" in rest[0] else _days(rest.pop(0))
            has_hours = rest and ":" in rest[0]
            if has_hours and step == DAY:
                raise ValueError
            hours = _hours(rest.pop(0), step) if has_hours else range(0, DAY, step)
            slots.update((day * DAY + time) % WEEK for day in days for time in hours)
        if len({slot % step for slot in slots}) != 1:
            raise ValueError
        return cls(step, tuple(sorted(slots)))

    def __str__(self) -> str:
        days: dict[str, list[int]] = {}
        for day, slots in groupby(self.slots, lambda slot: slot // DAY):
            times = [slot % DAY for slot in slots]
            is_all_day = times == list(range(0, DAY, self.step))
            hours = "" if is_all_day else _ranges(times, self.step, _time_text)
            days.setdefault(hours, []).append(day)
        words = []
        for hours, alike in days.items():
            names = _ranges(alike, 1, WEEKDAYS.__getitem__)
            words += [hours] if hours and len(alike) == 7 else [names, hours]
        return " ".join(filter(None, words))

    @property
    def length(self) -> int:
        return self.step

    def at(self, numbers: Ints) -> Ints:
        weeks, places = np.divmod(numbers, len(self.slots))
        wall: Ints = MONDAY + weeks * WEEK + self._slots[places]
        return wall

    def floor(self, wall: Ints) -> Ints:
        weeks, within = np.divmod(wall - MONDAY, WEEK)
        numbers: Ints = weeks * len(self.slots) + self._slots.searchsorted(within, side="right") - 1
        return numbers

    def most_in(self, duration: int) -> int:
        """The most periods that any stretch of this length holds."""
        starts = MONDAY + self._slots
        return int((self.floor(starts + duration - 1) - self.floor(starts - 1)).max())

    @property
    def longest_closure(self) -> int:
        return int(np.diff(self._slots, append=self._slots[0] + WEEK).max()) - self.step

    def open_days(self, *, ending: bool = False) -> "Weekly":
        """Where stamps mark the `ending` of their intervals, midnight belongs to the day before."""
        return Weekly(DAY, tuple(np.unique((self._slots - ending) % WEEK // DAY * DAY).tolist()))

    @cached_property
    def _slots(self) -> Ints:
        return np.array(self.slots, np.int64)


@dataclass(frozen=True)
class Monthly(Calendar):
    """Some days of each month: `1,15`, `10,20,last`, `last-business-day` or `third-fri`."""

    days: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "Monthly":
        if text in NAMED_DAYS:
            return cls((text,))
        days = sorted({31 if day == "last" else int(day) for day in text.split(",")})
        if days[0] < 1 or days[-1] > 31 or max(days[:-1], default=0) >= 28:  # February must keep them apart
            raise ValueError
        return cls(tuple("last" if day == 31 else str(day) for day in days))

    def __str__(self) -> str:
        return ",".join(self.days)

    @property
    def length(self) -> int:
        return MONTH // len(self.days)

    def at(self, numbers: Ints) -> Ints:
        months, places = np.divmod(numbers, len(self.days))
        first, last = first_day(months), first_day(months + 1) - 1
        days = np.stack([_day_of_month(day, first, last) for day in self.days])
        wall: Ints = days[places, np.arange(len(numbers))] * DAY
        return wall


@dataclass(frozen=True)
class Fiscal(Calendar):
    """Quarters of 13 weeks in three periods.

    `4-4-5 sat near 12-31` counts each year from the Saturday nearest that date, and a 53rd week goes to its last
    period. `4-4-5 from 2021-01-02` counts on from that day, and never has a 53rd week.
    """

    quarter: str
    anchor: date
    weekday: int | None = None

    @classmethod
    def parse(cls, words: list[str]) -> "Fiscal":
        match words:
            case [quarter, "from", day]:
                return cls(quarter, date.fromisoformat(day))
            case [quarter, weekday, "near", day]:
                return cls(quarter, date.fromisoformat(f"1970-{day}"), WEEKDAYS.index(weekday))
        raise ValueError

    def __str__(self) -> str:
        if self.weekday is None:
            return f"{self.quarter} from {self.anchor}"
        return f"{self.quarter} {WEEKDAYS[self.weekday]} near {self.anchor:%m-%d}"

    @property
    def length(self) -> int:
        return 13 * WEEK // 3 if self.weekday is None else MONTH

    def at(self, numbers: Ints) -> Ints:
        years, periods = np.divmod(numbers, 12)
        if self.weekday is None:
            starts = (self.anchor - date(1970, 1, 1)).days + 364 * years
        else:
            near = first_day(12 * years + self.anchor.month - 1) + self.anchor.day - 1
            starts = _next_weekday(near - 3, self.weekday)
        weeks = np.cumsum([0, *map(int, self.quarter.split("-") * 4)])
        wall: Ints = (starts + 7 * weeks[periods]) * DAY
        return wall


@lru_cache(maxsize=256)
def parse(text: str, micros: int, months: int) -> Calendar:
    """The calendar that follows a duration in a step's spelling. Raises ValueError where it is none."""
    words = re.sub(r"\s*,\s*", ",", text.lower()).split()
    if not months:
        return Weekly.parse(words, micros)
    calendar = Fiscal.parse(words) if words[0] in QUARTERS else Monthly.parse(" ".join(words))
    if months > 1 and calendar.length < 0.9 * MONTH:
        raise ValueError
    return calendar


def month_of(wall: Ints) -> Ints:
    return wall.view("M8[us]").astype("M8[M]").view(np.int64)


def first_day(months: Ints) -> Ints:
    return months.view("M8[M]").astype("M8[D]").view(np.int64)


def weekday_of(days: Ints) -> Ints:
    return (days + 3) % 7


def _next_weekday(days: Ints, weekday: int) -> Ints:
    """The first such weekday on or after each day."""
    return days + (weekday - weekday_of(days)) % 7


def _day_of_month(name: str, first: Ints, last: Ints) -> Ints:
    if name.isdigit():
        return np.minimum(first + int(name) - 1, last)
    if name == "last":
        return last
    if name == "last-business-day":
        return last - np.maximum(weekday_of(last) - 4, 0)
    if name == "first-business-day":
        return np.where(weekday_of(first) > 4, _next_weekday(first, 0), first)
    ordinal, weekday = name.split("-")
    earliest = last - 6 if ordinal == "last" else first + 7 * ORDINALS.index(ordinal)
    return _next_weekday(earliest, WEEKDAYS.index(weekday))


def _ends(text: str) -> list[tuple[str, str]]:
    """The first and the last of each range in such as `a-c,e`."""
    return [(part.partition("-")[0], part.partition("-")[2] or part) for part in text.split(",")]


def _days(text: str) -> list[int]:
    ranges = [(WEEKDAYS.index(first), WEEKDAYS.index(last)) for first, last in _ends(text)]
    return [(first + day) % 7 for first, last in ranges for day in range((last - first) % 7 + 1)]


def _hours(text: str, step: int) -> list[int]:
    """A range may run through midnight, into the next day."""
    ranges = [(_time(first), _time(last)) for first, last in _ends(text)]
    return [first + time for first, last in ranges for time in range(0, (last - first) % DAY + 1, step)]


def _time(text: str) -> int:
    if not (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", text)):
        raise ValueError
    return int(match[1]) * HOUR + int(match[2]) * MINUTE


def _time_text(time: int) -> str:
    return f"{time // HOUR:02}:{time % HOUR // MINUTE:02}"


def _ranges(values: list[int], step: int, text: Callable[[int], str]) -> str:
    """Such as `a-c,e`, where a range is of values that lie a step apart."""
    groups = groupby(enumerate(values), lambda pair: pair[1] - pair[0] * step)
    runs = [[text(value) for _, value in group] for _, group in groups]
    return ",".join(run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
