"""Search an expert's settings on the past, and score the result on later data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from aggregator.errors import InputError
from aggregator.numerics import Floats
from aggregator.portfolio.problems.problem import SEARCH_STREAM
from aggregator.portfolio.run import minimize
from aggregator.portfolio.tuning.backtest import Backtest
from aggregator.portfolio.tuning.settings import Tunable, Values

STRETCHES = 40
STRETCH, WARM_UP = 1500, 3000
"""In steps. A short warm-up would favour the settings that recover fastest from a cold start."""


@dataclass(frozen=True)
class Comparison:
    """Mean losses on the same forecasts. A tuned forecast that is absent counts as the untuned one's worst."""

    start: str
    end: str
    forecasts: int
    absent: int
    untuned: float
    tuned: float


@dataclass(frozen=True)
class Tuned:
    settings: Values
    """The settings found, or the untuned ones if those found were no better over the whole past."""
    improved: bool
    past: Comparison
    later: Comparison
    evaluations: int


class _RandomStretch:
    """The noisy objective: an expert warms up, and is then scored on a random stretch of the past.

    Stretches differ far more than settings do, so the loss is taken relative to the untuned expert's on that stretch.
    """

    def __init__(self, backtest: Backtest, expert: Tunable, split: int, seed: int) -> None:
        self._backtest, self._expert, self._rng = backtest, expert, np.random.default_rng([seed, SEARCH_STREAM])
        seasons, schedule = backtest.seasons(split), backtest.schedule
        past = split - backtest.first
        least = max(2 * seasons.main, 2 * schedule.every, schedule.horizon, 4)
        if past < 2 * least:
            raise InputError(
                f"there are {past:,} steps to tune on, and these seasons and this horizon need {2 * least:,}: "
                "give a longer series, a shorter --horizon or a smaller --holdout"
            )
        self._length = max(min(STRETCH, past // 2), least)
        self._warm_up = max(WARM_UP, 2 * least)
        self.earliest = backtest.first + min(self._warm_up, max(past // 4, least))
        starts = np.unique(np.linspace(self.earliest, split - self._length, STRETCHES).astype(int)).tolist()
        untuned = [(start, self._losses(expert.make({}), start)) for start in starts]
        self._stretches = [(start, losses) for start, losses in untuned if np.isfinite(losses).any()]
        if not self._stretches:
            raise InputError("the untuned expert gave no forecast to score: `aggregator run` with it will say why")

    def __call__(self, positions: Floats) -> float:
        start, untuned = self._stretches[self._rng.integers(len(self._stretches))]
        tuned = self._losses(self._expert.make(self._expert.values(positions.tolist())), start)
        theirs, ours = _paired_means(untuned, tuned)
        return (ours - theirs) / (ours + theirs or 1)

    def _losses(self, model: Any, start: int) -> Floats:
        first = max(start - self._warm_up, self._backtest.first)
        steps, losses = self._backtest.run(model, first, start + self._length)
        return losses[steps >= start]


def tune(
    backtest: Backtest,
    expert: Tunable,
    *,
    holdout: float = 0.25,
    budget: int = 600,
    method: str = "nopa",
    seed: int = 0,
    progress: Callable[[int], object] | None = None,
) -> Tuned:
    """The last share `holdout` of the series has no part in the choice, and only scores it."""
    if not 0 < holdout < 1:
        raise InputError(f"--holdout is a share of the series, above 0 and below 1, not {holdout:g}")
    first, stop = backtest.first, backtest.stop
    split = stop - max(round(holdout * (stop - first)), 1)
    objective = _RandomStretch(backtest, expert, split, seed)
    start = [span.position(span.start) for span in expert.ranges.values()]
    result = minimize(objective, start, budget, method, seed, bounds=(0, 1), progress=progress)
    values = expert.values(result.x.tolist())

    steps, untuned = backtest.run(expert.make({}), first, stop)
    _, tuned = backtest.run(expert.make(values), first, stop)

    def compare(begin: int, end: int) -> Comparison:
        rows = (begin <= steps) & (steps < end) & np.isfinite(untuned)
        if not rows.any():
            raise InputError(f"there is no forecast to score from {backtest.time(begin)} on: change --holdout")
        forecasts, absent = int(rows.sum()), int(np.isnan(tuned[rows]).sum())
        before, after = _paired_means(untuned[rows], tuned[rows])
        return Comparison(backtest.time(begin), backtest.time(end - 1), forecasts, absent, before, after)

    # Settings that do well on short stretches can drift apart on a long one.
    past = compare(objective.earliest, split)
    improved = past.tuned < past.untuned
    if not improved:
        values = {name: span.start for name, span in expert.ranges.items()}
        tuned = untuned
    return Tuned(values, improved, compare(objective.earliest, split), compare(split, stop), result.evaluations)


def _paired_means(untuned: Floats, tuned: Floats) -> tuple[float, float]:
    """The mean losses where the untuned expert has one. A tuned one that is missing counts as the untuned's worst."""
    scored = np.isfinite(untuned)
    untuned, tuned = untuned[scored], tuned[scored]
    return float(untuned.mean()), float(np.where(np.isfinite(tuned), tuned, untuned.max()).mean())
