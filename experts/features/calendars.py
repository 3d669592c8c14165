"""The local calendar of each step."""

import datetime
from collections.abc import Callable, Container
from typing import NamedTuple, TypeAlias

import numpy as np

from aggregator_errors import InputError
from experts.features.seasons import YEAR
from experts.jit import Floats, Ints
from experts.setup import DAY, Setup

Wall: TypeAlias = Callable[[Ints], Ints]
MICROSECONDS = 1_000_000
DATE_COLUMNS = ("hour", "weekday", "year_fraction", "holiday")


class Targets(NamedTuple):
    """Consecutive steps: their places on the wall clock, and a row of DATE_COLUMNS for each."""

    first: int
    places: Ints
    dates: Floats


class Calendar:
    """Maps steps to places, which count steps of local wall-clock time.

    Seasons follow the wall clock, so histories are kept by place: the hour that repeats in autumn has one place,
    and the hour skipped in spring is a gap.
    """

    def __init__(self, setup: Setup, wall: Wall | None) -> None:
        self.names = DATE_COLUMNS[: 4 if setup.holidays else 3] if wall else ()
        """Those of DATE_COLUMNS that mean something for this series."""
        self.has_holidays = bool(setup.holidays)
        self._wall = wall
        seconds = None if setup.step_months or setup.open_steps else setup.step_seconds
        self._step = seconds * MICROSECONDS if seconds and seconds < DAY else None
        self._block = 1024 if self._step or wall is None else 32
        self._holidays = _holidays(setup.holidays, wall) if setup.holidays else None
        self._zero: tuple[int, int] | None = None
        self._spans: list[Targets] = []

    def place(self, step: int) -> int:
        span = self._covering(step, 1)
        return span.places.item(step - span.first)

    def span(self, first: int, count: int) -> Targets:
        span = self._covering(first, count)
        rows = slice(first - span.first, first - span.first + count)
        return Targets(first, span.places[rows], span.dates[rows])

    def _covering(self, first: int, count: int) -> Targets:
        for span in self._spans:
            if span.first <= first and first + count <= span.first + len(span.places):
                return span
        self._spans = [self._compute(first, count + self._block), *self._spans[:1]]
        return self._spans[0]

    def _compute(self, first: int, count: int) -> Targets:
        places = np.arange(first, first + count)
        dates = np.zeros((count, len(DATE_COLUMNS)))
        if self._wall is None:
            return Targets(first, places, dates)
        wall = self._wall(places)
        if self._step:
            step, moment = self._zero = self._zero or (first, int(wall[0]))
            places = step + np.rint((wall - moment) / self._step).astype(np.int64)
        days, within = np.divmod(wall, DAY * MICROSECONDS)
        dates[:, 0] = within / (3600 * MICROSECONDS)
        dates[:, 1] = (days + 3) % 7
        dates[:, 2] = wall / (YEAR * MICROSECONDS) % 1
        if self._holidays is not None:
            distinct, index = np.unique(days.astype("datetime64[D]"), return_inverse=True)
            off = [isinstance(day, datetime.date) and day in self._holidays for day in distinct.tolist()]
            dates[:, 3] = np.array(off)[index]
        return Targets(first, places, dates)


def _holidays(region: str, wall: Wall | None) -> Container[datetime.date]:
    import holidays

    if wall is None:
        raise InputError("holidays need dates, and these rows have none; name the time column or drop the holidays")
    country, _, subdivision = region.partition("-")
    try:
        # Most subdivisions are codes in capitals, but some are names, such as Augsburg.
        spellings = {name.upper(): name for name in holidays.country_holidays(country.upper()).subdivisions}
        return holidays.country_holidays(
            country.upper(), subdiv=spellings.get(subdivision.upper(), subdivision) or None
        )
    except NotImplementedError as error:
        raise InputError(f"no holidays for {region!r} ({error}); give an ISO code such as FR or AU-VIC") from None
