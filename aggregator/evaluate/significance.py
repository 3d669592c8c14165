"""The Diebold-Mariano test, which tells whether a gain is more than noise."""

import math
from typing import Any

import numpy as np
from scipy.special import stdtr

from aggregator.numerics import Floats

FEWEST_TIMES = 8


def diebold_mariano(differences: Floats, times: Any = None) -> float:
    """The two-sided p-value of a mean loss difference, allowing for autocorrelation. NaN with fewer than 8 times.

    Rows that share a time are one observation, and NaN differences are left out. The long-run variance is the mean of
    the periodogram's lowest B frequencies, which makes the statistic Student's t with 2B degrees of freedom.
    """
    differences = np.asarray(differences, dtype=float)
    usable = np.isfinite(differences)
    differences = differences[usable]
    slots = np.arange(differences.size)
    if times is not None:
        slots = np.unique(np.asarray(times)[usable], return_inverse=True)[1]
    if slots.max(initial=0) + 1 < FEWEST_TIMES:
        return math.nan
    if not differences.any():
        return 1.0
    differences = differences / np.abs(differences).max()
    centred = np.bincount(slots, differences - differences.mean()).astype(float)
    if not centred.any():
        return 0.0
    frequencies = _flat_frequencies(centred)
    variance = float(np.mean(np.abs(np.fft.rfft(centred)[1 : frequencies + 1]) ** 2))
    statistic = abs(differences.sum()) / math.sqrt(variance) if variance else math.inf
    return float(2 * stdtr(2 * frequencies, -statistic))


def _flat_frequencies(centred: Floats) -> int:
    """B: how many of the lowest frequencies have about the spectrum's value at 0.

    It is 0.2·n^⅔, and less where the sums of short batches are autocorrelated, since the spectrum then falls sooner.
    """
    most = 0.2 * centred.size ** (2 / 3)
    batch_size = max(1, int(centred.size / (8 * most)))
    batches = np.add.reduceat(centred, np.arange(0, centred.size, batch_size))
    autocorrelation = max(float(batches[1:] @ batches[:-1] / (batches @ batches or 1.0)), 1e-9)
    flat = 0.06 * batches.size * (1 - autocorrelation) / math.sqrt(autocorrelation)
    return max(1, int(min(most, flat)))
