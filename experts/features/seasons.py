"""The seasons of a series: from its step where it has dates, otherwise from its own past."""

from typing import NamedTuple

import numpy as np

from experts.jit import Floats
from experts.setup import DAY, Setup

MINUTE, HOUR, WEEK, YEAR = 60, 3600, 604_800, 31_557_600
LONGEST_SEASON = 10_080
SEARCHED_STEPS = 4096
STEPS_IN_A_DAY = 24, 48, 96, 144, 288
"""A season of undated rows that has one of these lengths is taken for a day, and so implies a week."""


class Seasons(NamedTuple):
    """Two nested periods in steps, such as a day and a week. A period of 1 stands for none."""

    short: int = 1
    long: int = 1
    year: int = 0
    """The steps in 365 days, where the long season is a week and a year of history is cheap to keep."""

    @property
    def main(self) -> int:
        """The shortest real period."""
        return self.short if self.short > 1 else self.long

    @property
    def has_week(self) -> bool:
        return self.long == 7 * self.short


def for_setup(setup: Setup) -> Seasons:
    """The shortest season that the user has set and its longest multiple, or else those that the step implies."""
    if not setup.seasons:
        return from_step(setup)
    short = min(setup.seasons)
    long = max(period for period in setup.seasons if period % short == 0 and period <= LONGEST_SEASON)
    year = from_step(setup).year if long * (setup.step_seconds or 0) == WEEK else 0
    return Seasons(short if long > short else 1, long, year)


def periods(setup: Setup, seasons: Seasons) -> tuple[int, ...]:
    """All that are taken out before smoothing. They need not be nested, and those that do not show cost no accuracy."""
    if setup.seasons:
        return setup.seasons
    return (seasons.short, seasons.long) if seasons.short > 1 else (seasons.long, seasons.year)


def from_step(setup: Setup) -> Seasons:
    """A day and a week for data finer than daily, a week for daily data, and a year for coarser data."""
    if setup.step_months:
        return Seasons(1, max(12 // setup.step_months, 1))
    if setup.step_seconds is None:
        return Seasons()
    step = setup.step_seconds
    if setup.open_steps and setup.open_steps[1] <= LONGEST_SEASON:
        day, week = setup.open_steps
        return Seasons(1 if week % day else day, week, 52 * week + day if step >= 15 * MINUTE else 0)
    for short, long in ((DAY, WEEK), (HOUR, DAY), (MINUTE, HOUR)):
        if 1.5 <= short / step <= LONGEST_SEASON * short / long:
            steps = round(short / step)
            return Seasons(steps, steps * (long // short), 365 * steps if step >= 15 * MINUTE else 0)
    if step < MINUTE:
        return Seasons()
    if step <= WEEK / 2:
        return Seasons(1, round(WEEK / step), round(365 * DAY / step))
    return Seasons(1, max(round(YEAR / step), 1))


def detect(values: Floats) -> Seasons:
    """The first strong peak of the autocorrelation, and a multiple of it that repeats clearly better."""
    steps = np.arange(len(values))
    centred = values - np.polyval(np.polyfit(steps, values, 1), steps)
    if centred.std() <= 1e-9 * np.abs(values).max():
        return Seasons()
    misfit = _misfit(centred)[: len(values) * 2 // 5]
    # A season is a lag at which the series resembles itself far more than it does at some shorter lag.
    dip = misfit / np.maximum.accumulate(np.maximum(misfit, 1e-12))
    dip[:2] = 1
    dips = [lag for lag in range(2, len(dip) - 1) if dip[lag - 1] > dip[lag] <= dip[lag + 1]]
    dips = [lag for lag in dips if dip[lag] < 0.8 - 3 / np.sqrt(len(values)) and misfit[lag] < 1]
    if not dips:
        return Seasons()
    deepest = min(dip[lag] for lag in dips)
    first = next(lag for lag in dips if dip[lag] <= deepest + 0.25)
    multiples = range(first, min(len(misfit), 12 * first + 1), first)
    best = next(lag for lag in multiples if misfit[lag] <= 1.1 * min(misfit[multiples]) + 1e-9)
    if first in STEPS_IN_A_DAY:
        return Seasons(first, 7 * first)
    return Seasons(first, best) if misfit[best] < 0.8 * misfit[first] - 1e-9 else Seasons(1, first)


def _misfit(centred: Floats) -> Floats:
    """For each lag, the mean squared difference at that lag over twice the variance."""
    size = len(centred)
    products = np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * size)) ** 2)[:size]
    squares = np.cumsum(centred**2)[::-1] + np.cumsum(centred[::-1] ** 2)[::-1]
    misfit: Floats = (squares - 2 * products) / np.arange(size, 0, -1) / (2 * centred.var())
    return misfit
