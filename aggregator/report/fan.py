"""Forecasts as a fan chart shows them: a centre with bands, from intervals or from quantile levels."""

from typing import NamedTuple

import numpy as np

from aggregator.core.mixer import Mixer
from aggregator.core.rounds import Rounds
from aggregator.numerics import Floats, Ints

BAND_TAILS = 0.1, 0.025
"""Of many quantile levels, those nearest to these tails are the bands."""


class Band(NamedTuple):
    percent: float
    low: Floats
    high: Floats


class Fan(NamedTuple):
    times: Ints
    rows: Ints
    """For each time, the round that gives its centre."""
    name: str
    centre: Floats
    bands: list[Band]
    """From the narrowest."""

    @staticmethod
    def of(times: Ints, taus: Floats, forecasts: Floats, bounds: Floats, mixer: Mixer) -> "Fan":
        """From rounds in order of time. `taus` are 0 or NaN for point forecasts, whose bands are in `bounds`."""
        if not (taus > 0).any():
            bands = [Band(level, bounds[:, 2 * j], bounds[:, 2 * j + 1]) for j, level in enumerate(mixer.levels)]
            bands = bands or _bands(np.array(mixer.quantiles), bounds.T)
            return Fan(times, np.arange(times.size), "forecast", forecasts, bands)
        levels, level_of = np.unique(taus, return_inverse=True)
        distinct, time_of = np.unique(times, return_inverse=True)
        table = np.full((levels.size, distinct.size), np.nan)
        table[level_of, time_of] = forecasts
        middle = _nearest(levels, 0.5)
        # Each time's round of the middle level, or else its first.
        order = np.lexsort((level_of != middle, time_of))
        rows = order[time_of[order].searchsorted(np.arange(distinct.size))]
        return Fan(distinct, rows, f"quantile {levels[middle]:g}", table[middle], _bands(levels, table))

    @staticmethod
    def of_rounds(rounds: Rounds, mixer: Mixer) -> "Fan":
        head = rounds.head
        return Fan.of(head["time"], head["tau"], head["forecast"], rounds.bounds, mixer)


def _nearest(levels: Floats, tau: float) -> int:
    return int(np.abs(levels - tau).argmin())


def _bands(levels: Floats, table: Floats) -> list[Band]:
    """The table has a row for each quantile level."""
    pairs = dict.fromkeys((_nearest(levels, tail), _nearest(levels, 1 - tail)) for tail in BAND_TAILS if levels.size)
    return [Band(round(100 * (levels[j] - levels[i]), 6), table[i], table[j]) for i, j in pairs if i < j]
