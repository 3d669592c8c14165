"""Examples for the prior-fitted network: random targets of random issues of simulated series."""

import numpy as np

from experts.features import days
from experts.features.views import restore
from experts.jit import Column
from training.simulate import Simulation

ISSUES, TARGETS = 40, 3
"""For each series, and for each of its issues."""


def examples(count: int, seed: int) -> tuple[Column, Column]:
    """The features; and for each row its frame, its outcome, and the usual error of its series."""
    random, rows = np.random.default_rng(seed), ISSUES * TARGETS
    x, rest = np.empty((count * rows, days.FEATURES), np.float16), np.empty((count * rows, 6), np.float32)
    for start in range(0, count * rows, rows):
        x[start : start + rows], rest[start : start + rows] = _of_one_series(random)
    return x, rest


def _of_one_series(random: np.random.Generator) -> tuple[Column, Column]:
    simulation = Simulation(random)
    y, day = simulation.series(), simulation.day
    horizons = (7, 7, 14, 14, 28, 42) if day == 1 else (max(day // 6, 2), day, day, day, day, 2 * day, 2 * day, 7 * day)
    horizon = int(random.choice(horizons))
    origins = random.integers(days.FEWEST_DAYS * day, len(y) - horizon, ISSUES)
    leads = 1 + (random.random((ISSUES, TARGETS)) ** 1.3 * horizon).astype(np.int64)
    views = [days.view(y[:origin], own, day) for origin, own in zip(origins, leads, strict=True)]
    x, frames = map(np.concatenate, zip(*views, strict=True))
    outcomes = y[(origins[:, None] + leads - 1).ravel()]
    usual = np.abs(outcomes - restore(frames, np.zeros(len(x)))).mean() + 1e-3 * y.std() + 1e-6
    return x, np.column_stack([frames, outcomes, np.full(len(x), usual)])
