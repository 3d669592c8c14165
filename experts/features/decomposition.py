"""A series with its seasons and the effects of its covariates taken out, and the way to put them back."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from experts.jit import Floats, compiled, inner

WINDOW = 256
"""So many of the latest values are adjusted."""
MOST_CYCLES = 16
"""The seasons are estimated from so many cycles of the longest."""
FADES = 1.0, 0.8, 0.55
"""The weights tried for a cycle against the next one nearer."""
EVIDENCE = 15.0
"""A pattern with this F statistic is believed by half."""
LARGEST_LOG = 4.0
"""Covariates multiply a forecast by at most e to this power."""
LOCAL_ROWS, RIDGE = 60, 3.0


class Adjusted(NamedTuple):
    values: Floats
    """The latest values without the effects, or their logarithms."""
    effects: Floats
    """What to add for each step ahead."""
    logs: bool
    is_seasonal: bool
    """Whether the seasons account for a good part of the changes from step to step."""


class Decomposition:
    """Effects multiply or add, as suits the values. They are fitted again as the history grows."""

    def __init__(self, periods: Sequence[int] = (), cycle: int = 1) -> None:
        self.cycle = cycle
        """One more period, which the seasons of the features do not show."""
        self.periods = sorted({period for period in (*periods, cycle) if period > 1})
        self.span = max(MOST_CYCLES * max(self.periods, default=0), WINDOW)
        """The most values that are of use."""
        self._seasonal = self._slopes = self._centres = np.empty(0)
        self._logs = self._is_seasonal = False
        self._fitted = self._expires = self._first = 0

    def adjust(self, values: Floats, newest: int, reach: int, covariates: Floats) -> Adjusted:
        """`newest` is the last value's place. `covariates` has a row for each, as long as `values` plus `reach`."""
        recent = values[-WINDOW:]
        start, stop = newest + 1 - len(recent), newest + 1 + reach
        is_current = self._fitted <= newest < self._expires and stop <= self._first + len(self._seasonal)
        if not is_current or len(covariates) != len(self._slopes) or (self._logs and recent.min() <= 0):
            self._fit(values, newest, reach, covariates)
        effects = self._seasonal[start - self._first : stop - self._first]
        if len(covariates):
            shifts = self._slopes @ (covariates[:, start - stop :] - self._centres[:, None])
            effects = effects + (shifts.clip(-LARGEST_LOG, LARGEST_LOG) if self._logs else shifts)
        levels = np.log(recent) if self._logs else recent
        return Adjusted(levels - effects[: len(recent)], effects[len(recent) :], self._logs, self._is_seasonal)

    def remainder(self, values: Floats) -> Floats:
        """All the values without their seasons, perhaps in logarithms. A mere trace of them is taken for 0."""
        rest = self._fit(values, 0, 0, np.empty(0))
        return rest * float(rest.std() > 0.02 * self._seasonal.std())

    def _fit(self, values: Floats, newest: int, reach: int, covariates: Floats) -> Floats:
        size = len(values)
        lifetime = size // 32 + 1
        self._fitted, self._expires, self._first = newest, newest + lifetime, newest + 1 - size
        self._logs = _multiplies(values)
        rest = np.log(values) if self._logs else values.copy()
        self._seasonal = np.zeros(size + lifetime + reach)
        # What has been seen more often is taken out first, so that it does not pass for a long season.
        frequent = [period for period in self.periods if 6 * period <= size]
        for period in frequent:
            _take_season(rest, period, self._seasonal)
        self._slopes = self._centres = np.zeros(len(covariates))
        if len(covariates):
            self._centres = covariates[:, :size].mean(axis=1)
            centred = covariates[:, :size] - self._centres[:, None]
            self._slopes = _slopes(centred, rest)
            rest -= self._slopes @ centred
        for period in self.periods[len(frequent) :]:
            _take_season(rest, period, self._seasonal)
        self._is_seasonal = _stands_out(self._seasonal[:size], rest)
        return rest


def _slopes(covariates: Floats, values: Floats) -> Floats:
    """Ridge regression on departures from the local means, which a common trend does not mislead."""
    width = min(len(values), LOCAL_ROWS)
    spreads = covariates.std(axis=1)
    spreads[spreads <= 1e-9 * np.abs(covariates).max(axis=1)] = np.inf
    x = np.array([row - moving_mean(row, width) for row in covariates / spreads[:, None]])
    slopes = np.linalg.solve(x @ x.T + RIDGE * np.eye(len(x)), x @ (values - moving_mean(values, width)))
    return np.asarray(slopes / spreads)


@compiled
def _multiplies(values: Floats) -> bool:
    """Positive values are taken in logarithms, unless their changes are plainly more regular as they are."""
    logs, mean_log = np.empty(len(values)), 0.0
    for t in range(len(values)):  # array expressions take ten times as long to compile
        if values[t] <= 0:
            return False
        logs[t] = np.log(values[t])
        mean_log += logs[t] / len(values)
    steps = max(len(values) - 1, 1)
    rise, growth = (values[-1] - values[0]) / steps, (logs[-1] - logs[0]) / steps
    plain = logged = 0.0
    for t in range(1, len(values)):
        plain += abs(values[t] - values[t - 1] - rise)
        logged += abs(logs[t] - logs[t - 1] - growth)
    return bool(plain > 0.8 * logged * np.exp(mean_log) + 1e-9 * values[0])


@compiled
def _stands_out(seasonal: Floats, rest: Floats) -> bool:
    margin = 0.0
    for t in range(1, len(rest)):
        margin += abs(seasonal[t]) - abs(rest[t] - rest[t - 1]) / 2 - 1e-9 * abs(rest[t])
    return margin > 0


@compiled
def moving_mean(values: Floats, width: int) -> Floats:
    """Centred, but for the ends, where the window stays within the values."""
    size, half = len(values), width // 2
    sums, means = np.zeros(size + 1), np.empty(size)
    for t in range(size):
        sums[t + 1] = sums[t] + values[t]
    for t in range(size):
        early, late = min(max(t - half, 0), size - width), min(max(t + half + 1 - width, 0), size - width)
        means[t] = (sums[early + width] - sums[early] + sums[late + width] - sums[late]) / (2 * width)
    return means


@compiled
def _take_season(values: Floats, period: int, seasonal: Floats) -> None:
    """Move a season from `values` to `seasonal`, which may reach further.

    The values are split into bands, from the finest detail to the season's broad shape. Each is kept as far as it
    repeats, so a noisy year gets a smooth curve and a regular one keeps its holidays.
    """
    size = len(values)
    if size < period + max(period // 4, 3):
        return
    slope = 0.0
    for t in range(period):
        slope += (values[size - period + t] - values[t]) / (period * (size - period))
    flat, pattern = np.empty(size), np.zeros(size)
    for t in range(size):
        flat[t] = values[t] - slope * t
    band, width = flat.copy(), 1
    while width < period:
        width = 3 * width if 6 * width <= period else period
        coarse = moving_mean(flat, width)
        for t in range(size):
            band[t] -= coarse[t]
        _add_repeating(band, period, pattern)
        band = coarse
    for t in range(size):
        values[t] -= pattern[t]
    for t in range(len(seasonal)):
        seasonal[t] += pattern[t if t < size else size - period + (t - size) % period]


@inner
def _add_repeating(band: Floats, period: int, pattern: Floats) -> None:
    """Add the mean of nearby cycles, shrunk by how well each cycle is foretold by the others."""
    size = len(band)
    before, after, earlier, later = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
    best, share, means = 0.0, 0.0, np.zeros(size)
    for fade in FADES:
        for t in range(period, size):
            before[t] = fade * (before[t - period] + band[t - period])
            earlier[t] = fade * (earlier[t - period] + 1)
        for t in range(size - period - 1, -1, -1):
            after[t] = fade * (after[t + period] + band[t + period])
            later[t] = fade * (later[t + period] + 1)
        product = foretold = actual = count = weights = 0.0
        for t in range(size):
            weight = earlier[t] + later[t]
            if weight > 0:
                others = (before[t] + after[t]) / weight
                product += others * band[t]
                foretold += others**2
                actual += band[t] ** 2
                count += 1
                weights += weight
        explained = product / foretold * product / actual if product > 0 else 0.0
        if explained > best + 1e-9:
            best, cycles, slope = explained, weights / count, min(product / foretold, 1.0)
            # With few cycles each foretells the others and is foretold by them, which counts the evidence twice.
            statistic = count * (cycles / (cycles + 1)) ** 2 * explained / (1 - explained + 1e-9)
            share = (cycles + 1) * slope / (cycles + slope) / (1 + (EVIDENCE / statistic) ** 2)
            for t in range(size):
                means[t] = (before[t] + after[t] + band[t]) / (earlier[t] + later[t] + 1)
    for t in range(size):
        pattern[t] += share * means[t]
