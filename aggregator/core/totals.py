"""The distribution of an issue's sum and peak. Errors run together across leads, so whole paths of them are reused.

Each path is one issue's errors over their scales. Put on this issue's forecasts and scales, it is a possible future.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aggregator.core import shape
from aggregator.core.jit import kernel, nan_kernel
from aggregator.core.rounds import Records, Rounds
from aggregator.numerics import LARGEST, Floats

PATHS = 128
OPEN_PATHS = 4
"""Issues that overlap err alike, so only about this many of them are followed at once."""
PRIOR_PATHS, PRIOR_CORRELATION = 6.0, 0.5
"""With few paths, the quantiles lean on those of errors that are correlated like this."""

PATH = np.dtype([("origin", "i8"), ("reach", "i8")])
TURN = np.dtype([("started", "i8"), ("passed", "i8")])


class Paths(NamedTuple):
    turn: Records
    heads: Records
    errors: NDArray[np.float32]
    """A row for each lead and a column for each path. A missing error is taken to be the one before it."""

    @staticmethod
    def start(leads: int) -> "Paths":
        """With no leads, there are no totals."""
        paths = PATHS if leads else 0
        return Paths(np.zeros(1, TURN), np.zeros(paths, PATH), np.zeros((leads, paths), np.float32))


@kernel
def learn(paths: Paths, origin: int, slot: int, error: float, overlap: float) -> None:
    """Put a scaled error in its issue's path. The error of the first lead starts one."""
    turn = paths.turn[0]
    if slot == 0:
        turn.passed += 1
        if turn.passed * OPEN_PATHS < overlap:
            return
        new = paths.heads[turn.started % PATHS]
        new.origin, new.reach = origin, 0
        turn.started, turn.passed = turn.started + 1, 0
    for back in range(min(turn.started, 4 * OPEN_PATHS)):
        p = (turn.started - 1 - back) % PATHS
        path = paths.heads[p]
        if path.origin == origin:
            for missing in range(path.reach, slot):
                paths.errors[missing, p] = paths.errors[missing - 1, p]
            paths.errors[slot, p] = error
            path.reach = max(path.reach, slot + 1)
            return


@nan_kernel
def bound(paths: Paths, rounds: Rounds, first: int, last: int, taus: Floats, support: int, futures: Floats) -> None:
    """Put the quantiles of the sum and of the peak of an issue's rounds after the last round's own."""
    size, bounds = last - first + 1, rounds.bounds[last]
    for i in range(first, last + 1):
        if not rounds.head[i].scale > 0:
            return
    count = _simulate(paths, rounds.head, first, last, support, futures) if size > 1 else 0
    credibility = count**2 / (count**2 + PRIOR_PATHS**2)
    together = math.sqrt(PRIOR_CORRELATION + (1 - PRIOR_CORRELATION) / size)
    for j in range(taus.size):
        total, peak = 0.0, -LARGEST
        for i in range(first, last + 1):
            total += (1 - together) * rounds.head[i].centre + together * rounds.bounds[i, j]
            peak = max(peak, rounds.bounds[i, j])
        if count:
            total += credibility * (_quantile(futures[0], count, taus[j]) - total)
            peak += credibility * (_quantile(futures[1], count, taus[j]) - peak)
        bounds[taus.size + j] = shape.possible(total, 0.0, support | shape.ABOVE_ONE)
        bounds[2 * taus.size + j] = shape.possible(peak, 0.0, support)


@kernel
def _simulate(paths: Paths, heads: Records, first: int, last: int, support: int, futures: Floats) -> int:
    """Sort the sums and the peaks of the futures into two rows. Returns how many there are."""
    leads, count = min(last - first + 1, len(paths.errors)), 0
    for p in range(min(paths.turn[0].started, PATHS)):
        reach = paths.heads[p].reach
        if reach >= 0.9 * leads:  # a day has 23 hours when the clocks change
            total, peak = 0.0, -LARGEST
            for i in range(first, last + 1):
                value = _future(heads[i], paths.errors[min(i - first, reach - 1), p], support)
                total, peak = total + value, max(peak, value)
            _insert(futures[0], count, total)
            _insert(futures[1], count, peak)
            count += 1
    return count


@kernel
def _future(head: Any, error: float, support: int) -> float:
    return shape.possible(head.centre + head.scale * error, head.scale, support)


@kernel
def _insert(rising: Floats, count: int, value: float) -> None:
    while count and rising[count - 1] > value:
        rising[count] = rising[count - 1]
        count -= 1
    rising[count] = value


@kernel
def _quantile(rising: Floats, count: int, tau: float) -> float:
    """A new value falls below the k-th of n with probability k/(n + 1)."""
    place = min(max(tau * (count + 1) - 1, 0.0), count - 1.0)
    below = int(place)
    return float(rising[below] + (place - below) * (rising[min(below + 1, count - 1)] - rising[below]))
