"""A first guess at the size of a young series' errors, from how far its own outcomes have moved over each distance."""

import numpy as np

from aggregator import kinds
from aggregator.core import shape
from aggregator.core.intervals import YOUTH
from aggregator.core.rounds import Records
from aggregator.engine.gate import Gate
from aggregator.engine.schedule import Issues, Schedule
from aggregator.engine.values import Values
from aggregator.losses import Pinball, as_loss
from aggregator.numerics import Floats, Ints
from aggregator.settings import PoolSettings

WINDOW = 200
"""The steps that a guess looks back over, unless a few seasons or horizons are longer."""
LAGS = 6
STIR = 2.5
"""The last few changes raise a guess where they exceed so many times the usual one."""
WILD = 20.0
"""Outcomes are limited to so many times the range of the middle 80%, around it."""


class Guesses:
    def __init__(self, settings: PoolSettings, schedule: Schedule, season: int) -> None:
        self.season, self.window = season, max(WINDOW, 4 * season, 4 * schedule.horizon)
        has_bounds = kinds.levels(settings.levels) or kinds.quantiles(settings.quantiles)
        is_needed = has_bounds or isinstance(as_loss(settings.loss or "square"), Pinball)
        self.left = YOUTH + schedule.horizon // schedule.every if is_needed else 0
        """How many more issues need a guess."""
        self.past, self.taken, self.support = Values(), -1, 0

    def fill(self, head: Records, issues: Issues, gate: Gate) -> None:
        """Give these issues' rounds their `guess` and `support`, from the outcomes believed at each origin."""
        start = 0
        for origin, first, size in zip(*(part[: self.left].tolist() for part in issues[:3]), strict=True):
            self.past.put(*gate.believed(self.taken, origin))
            self.taken, rounds, start = origin, head[start : start + size], start + size
            if self.past.steps.size:
                self.past.forget(int(self.past.steps[-1]) - self.window)
                y = _tamed(self.past.values)
                self.support = self.support or shape.support_of_all(y)
                distances = first - self.past.steps[-1] + np.arange(size)
                rounds["guess"], rounds["support"] = guess(self.past.steps, y, distances, self.season), self.support
                self.left -= 1


def guess(steps: Ints, y: Floats, distances: Ints, season: int) -> Floats:
    """The mean error of repeating the last outcome, or that of the last season, so many steps ahead."""
    dense = np.full(steps[-1] - steps[0] + 1, np.nan)
    dense[steps - steps[0]] = y
    least = float(np.abs(np.diff(y)).mean()) if y.size > 1 else 0.0
    if not least:
        return np.full(distances.size, (abs(y[0]) or 1.0) / (y.size + 1))
    longest = max(min(int(distances[-1]), dense.size // 2), 1)
    lags = sorted({round(longest ** (k / LAGS)) for k in range(LAGS + 1)})
    changes = np.maximum.accumulate([_change(dense, lag) or least for lag in lags])
    errors = np.interp(distances, lags, changes) * np.sqrt(np.maximum(distances / longest, 1))
    if 1 < season < dense.size * 2 / 3 and (seasonal := _change(dense, season)):
        errors = np.minimum(errors, seasonal * np.sqrt(np.ceil(distances / season)))
    # A series that has just begun to move will not be as calm as its past.
    stir = max(float(np.abs(np.diff(y[-4:])).mean()) / (STIR * least), 1.0)
    return np.asarray(errors * stir * (1 + 2 / y.size))


def _change(dense: Floats, lag: int) -> float:
    changes = np.abs(dense[lag:] - dense[:-lag])
    changes = changes[np.isfinite(changes)]
    return float(changes.sum()) / max(changes.size, 1)


def _tamed(y: Floats) -> Floats:
    low, high = np.sort(y)[[y.size // 10, -1 - y.size // 10]]
    return y.clip(low - WILD * (high - low), high + WILD * (high - low)) if high > low else y
