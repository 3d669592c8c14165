"""A small network that was trained on simulated series alone, and so needs no training on yours."""

import functools
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from river.time_series.base import Forecaster

from experts.features import days
from experts.features.views import restore
from experts.jit import Floats, Ints, Singles

WEIGHTS = Path(__file__).with_suffix(".npz")
"""`python -m training` writes them."""


class PriorFittedNetwork(Forecaster[Any]):
    """Forecasts a series that has a day and a week, as was best over many simulated ones.

    It knows from them what one series shows too seldom to learn: how holidays, spikes and shifts of level go on.

    Parameters
    ----------
    day
        The steps in a day.
    mean
        Whether to aim at the mean, and not at the median.
    """

    def __init__(self, day: int = 1, mean: bool = True) -> None:
        self.day = day
        self.mean = mean
        self._values: deque[float] = deque(maxlen=days.LONGEST * day)

    def learn_one(self, y: float, x: Any = None) -> None:
        self._values.append(y)

    def forecast(self, horizon: int, xs: Sequence[Any] | None = None) -> list[float]:
        values = np.array(self._values or [0.0], float)
        if len(values) < days.FEWEST_DAYS * self.day:
            return [float(values[-1])] * horizon
        path: list[float] = predict(values, np.arange(1, horizon + 1), self.day, mean=self.mean).tolist()
        return path


def predict(values: Floats, leads: Ints, day: int, *, mean: bool) -> Floats:
    x, frames = days.view(values, leads, day)
    return restore(frames, scores(x, mean=mean))


def scores(x: Singles, *, mean: bool) -> Floats:
    """The network gives each contrast a coefficient, and adds a constant."""
    first, second, third, head = _layers(mean)
    hidden = _relu(second, _relu(first, x / np.sqrt(1 + np.abs(x))))
    coefficients = (hidden + _relu(third, hidden)) @ head[0] + head[1]
    return np.asarray(coefficients[:, 0] + (coefficients[:, 1:] * x[:, : days.CONTRASTS]).sum(axis=1), float)


def _relu(layer: tuple[Singles, Singles], x: Singles) -> Singles:
    return np.maximum(x @ layer[0] + layer[1], 0)


@functools.cache
def _layers(mean: bool) -> list[tuple[Singles, Singles]]:
    """Each has its weights, and its biases as their last row."""
    names = "first", "second", "third", "mean" if mean else "median"
    with np.load(WEIGHTS) as stored:
        layers = [stored[name].astype(np.float32) for name in names]
    return [(layer[:-1], layer[-1]) for layer in layers]
