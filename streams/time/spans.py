"""Durations, and steps that follow a calendar."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from fractions import Fraction
from functools import cache
from zoneinfo import available_timezones

from aggregator_errors import InputError
from streams.time import calendars
from streams.time.calendars import MONTH, Calendar, Monthly, Weekly
from streams.time.zones import DAY, HOUR, MICROSECOND, MINUTE, SECOND, WEEK

_MICROS = {"w": WEEK, "d": DAY, "h": HOUR, "min": MINUTE, "s": SECOND, "ms": 1000, "us": 1}
_MONTHS = {"y": 12, "q": 3, "mo": 1}
_UNIT_WORDS = {"week": "w", "day": "d", "hour": "h", "minute": "min", "second": "s"}
_UNIT_WORDS |= {"year": "y", "quarter": "q", "month": "mo"}
_PART = r"(\d{1,20}(?:\.\d{1,20})?)([a-z]+)"
_LONGEST = 10_000 * 12 * MONTH
_MOST_CHARACTERS = 2000
_zone_names = cache(available_timezones)


@dataclass(frozen=True)
class Span:
    """A duration: of fixed length, or in calendar months. As the step of a series it may also have a calendar."""

    micros: int = 0
    """Under a calendar with several days in each month, the mean time between them."""
    months: int = 0
    on: str = ""
    """The calendar's spelling, such as `mon-fri`. Only its periods count as steps."""
    zone: str = ""
    """The zone that the steps follow, where the stamps are written in another."""
    phase: int | None = None
    """Where stamps jitter: a reading of the local clock that is on their grid."""

    @classmethod
    def parse(cls, value: "str | timedelta | Span") -> "Span":
        """Read a duration such as 36h, -14h, 1h30min or 1q, or a step such as `1d mon-fri` or `1mo 1,15`."""
        if isinstance(value, Span):
            return value
        if isinstance(value, timedelta):
            return cls(value // MICROSECOND)
        if span := _duration(value):
            return span
        head, *words = value.split() or [""]
        if not (span := _duration(head)) or span.seconds <= 0 or (span.micros and span.months):
            raise InputError(f"{value!r} is not a duration: write one such as 15min, 36h, 1d, 1w, 1mo, 1q or 1y")
        if len(value) > _MOST_CHARACTERS:
            raise InputError(f"a calendar is written in at most {_MOST_CHARACTERS:,} characters")
        if "/" in words[-1] and words[-1] in _zone_names():
            span = replace(span, zone=words.pop())
            if not words and span.micros % DAY:
                words = ["mon-sun"]
        with suppress(ValueError):
            return span.following(calendars.parse(" ".join(words), span.micros, span.months)) if words else span
        raise InputError(
            f"{value!r} is not a calendar: write one such as '1d mon-fri', '1h mon-fri 09:00-16:00', '1mo 1,15', "
            "'1mo last-business-day' or '1mo 4-4-5 sat near 12-31'"
        )

    def __str__(self) -> str:
        duration = "1mo" if self.splits_months else _spelled(self.months, _MONTHS) + _spelled(self.micros, _MICROS)
        sign = "-" if self.seconds < 0 else ""
        return " ".join(filter(None, (sign + (duration or "0s"), self.on, self.zone)))

    def following(self, calendar: Calendar) -> "Span":
        if isinstance(calendar, Monthly) and len(calendar.days) > 1:
            return replace(self, micros=calendar.length, months=0, on=str(calendar))
        return replace(self, on=str(calendar))

    @property
    def calendar(self) -> Calendar | None:
        return calendars.parse(self.on, self.micros, self.months or self.splits_months) if self.on else None

    @property
    def weekly(self) -> Weekly | None:
        """The calendar, where it is one of open days or opening hours."""
        calendar = self.calendar
        return calendar if isinstance(calendar, Weekly) else None

    @property
    def is_plain(self) -> bool:
        """Whether it is a duration and no more."""
        return not (self.on or self.zone) and self.phase is None

    @property
    def splits_months(self) -> bool:
        return bool(self.on) and self.micros > DAY

    @property
    def length(self) -> int:
        """In the unit of the times, with a month at its mean."""
        return self.micros + self.months * MONTH

    @property
    def seconds(self) -> float:
        return self.length / SECOND


def _spelled(amount: int, units: dict[str, int]) -> str:
    """In the largest unit that divides it. Nothing is written for 0."""
    return next(f"{abs(amount) // size}{unit}" for unit, size in units.items() if amount % size == 0) if amount else ""


def _duration(value: str) -> Span | None:
    text = value.lower().replace(" ", "")
    parts = [(Fraction(n), _UNIT_WORDS.get(unit.removesuffix("s"), unit)) for n, unit in re.findall(_PART, text)]
    micros, months = (sum(n * units.get(unit, 0) for n, unit in parts) for units in (_MICROS, _MONTHS))
    known = all(unit in _MICROS or unit in _MONTHS for _, unit in parts)
    if not re.fullmatch(f"[+-]?({_PART})+", text) or not known or months % 1:
        return None
    if micros + months * MONTH > _LONGEST:
        raise InputError(f"{value!r} is too long a duration: the limit is 10000y")
    sign = -1 if text.startswith("-") else 1
    return Span(sign * round(micros), sign * int(months))
