"""A small neural network that keeps rehearsing its recent past."""

from typing import NamedTuple

import numpy as np

from experts.jit import Floats, Ints, Singles, compiled
from experts.models.base import MEAN_LIMIT, ArrayRegressor
from experts.models.buffer import RingBuffer

BATCH = 64
HUBER = 0.3
"""Errors beyond this share of the typical target count as under absolute loss."""
AVERAGING = 0.007
EARLY_ROWS, EARLY_DECAY = 4000, 700

WEIGHTS, AVERAGE, GRADIENT, MEAN, SQUARE = range(5)
"""What is kept of each layer: its weights, their running average, their gradient and its two moments."""


class Weights(NamedTuple):
    """All that a network needs to predict."""

    layers: list[Singles]
    unit: float

    def predict(self, x: Singles) -> Floats:
        return _forward(x, self.layers)[0].astype(np.float64) * self.unit


class NetworkRegressor(ArrayRegressor):
    """Two ReLU layers beside a linear term, trained by AdamW. It predicts with a running average of its weights.

    Parameters
    ----------
    width
        Units in the first layer; the second has two thirds as many.
    rate
        The learning rate.
    decay
        The weight decay, which is stronger while rows are few.
    rehearsals
        Old rows gone over for each new one, and more while rows are few.
    memory
        The rows kept.
    recency
        1 rehearses all rows kept alike; more favours the young.
    seed
        Fixes the first weights and the order of rehearsal.
    mean
        Whether to aim at the mean, and not at the median.
    """

    def __init__(
        self, width: int = 48, rate: float = 0.002, decay: float = 0.2, rehearsals: int = 16, memory: int = 20_000,
        recency: float = 2.0,
        seed: int = 0, mean: bool = False,
    ) -> None:  # fmt: skip
        self.width = width
        self.rate = rate
        self.decay = decay
        self.rehearsals = rehearsals
        self.memory = memory
        self.recency = recency
        self.seed = seed
        self.mean = mean
        self._replay = RingBuffer(memory)
        self._random = np.random.default_rng(seed)
        self._layers: list[Singles] = []
        self._steps = 0
        self._owed = self._total = 0.0

    def learn_rows(self, x: Singles, y: Floats, groups: Ints) -> None:
        if not self._layers:
            self._start(x.shape[1])
        self._replay.add(x, y.astype(np.float32))
        self._total += float(np.abs(y).sum())
        self._owed += len(x) * self.rehearsals * (1 + EARLY_ROWS / (self._replay.count + 1000))
        batches, self._owed = divmod(self._owed, BATCH)
        if batches:
            self._rehearse(int(batches))

    def predict_rows(self, x: Singles, groups: Ints) -> Floats:
        return self._weights().predict(x)

    def frozen(self) -> Weights:
        """A copy of its weights, which no later learning changes."""
        return Weights([layer.copy() for layer in self._weights().layers], self._unit)

    def _weights(self) -> Weights:
        return Weights([layer[AVERAGE] for layer in self._layers], self._unit)

    @property
    def _unit(self) -> float:
        return self._total / self._replay.count + 1e-9

    def _start(self, inputs: int) -> None:
        narrow = self.width * 2 // 3
        for shape, size in (((inputs, self.width), 0.7), ((self.width, narrow), 1), ((narrow,), 0.05), ((inputs,), 0)):
            layer = np.zeros((SQUARE + 1, *shape), np.float32)
            layer[WEIGHTS] = layer[AVERAGE] = self._random.normal(0, size / np.sqrt(shape[0]), shape)
            self._layers.append(layer)

    def _rehearse(self, batches: int) -> None:
        weights, gradients = ([layer[part] for layer in self._layers] for part in (WEIGHTS, GRADIENT))
        flat = [layer.reshape(len(layer), -1) for layer in self._layers]
        features, targets = self._replay.arrays
        shrink = 1 - self.rate * (self.decay + EARLY_DECAY / (self._replay.count + 100))
        limit = MEAN_LIMIT if self.mean else HUBER
        drawn = self._replay.sample(batches * BATCH, self._random, self.recency).reshape(BATCH, batches).T
        for rows, y in zip(drawn, targets[drawn] / self._unit, strict=True):
            x = features.take(rows, axis=0)
            fitted, first, second = _forward(x, weights)
            slope = np.minimum(np.maximum(fitted - y, -limit), limit)
            back = slope[:, None] * weights[2] * (second > 0)
            x.T.dot(back.dot(weights[1].T) * (first > 0), gradients[0])
            first.T.dot(back, gradients[1])
            slope.dot(second, gradients[2])
            slope.dot(x, gradients[3])
            self._steps += 1
            for layer in flat:
                _adam(layer, self._steps, self.rate, max(shrink, 0.5))


def _forward(x: Singles, layers: list[Singles]) -> tuple[Singles, Singles, Singles]:
    first = np.maximum(x.dot(layers[0]), 0)
    second = np.maximum(first.dot(layers[1]), 0)
    return second.dot(layers[2]) + x.dot(layers[3]), first, second


@compiled
def _adam(state: Singles, steps: int, rate: float, shrink: float) -> None:
    """The small constants keep every number out of the subnormal range, where processors are slow."""
    weights, average, gradient = state[WEIGHTS], state[AVERAGE], state[GRADIENT]
    mean, square = state[MEAN], state[SQUARE]
    step, kept, tenth = np.float32(rate), np.float32(shrink), np.float32(0.1)
    pace, averaging = np.float32(max(0.005, 1 / steps)), np.float32(max(AVERAGING, 5 / (steps + 4)))
    for i in range(len(weights)):
        mean[i] += tenth * (gradient[i] + np.float32(1e-9) - mean[i])
        square[i] += pace * (gradient[i] * gradient[i] + np.float32(1e-7) - square[i])
        weights[i] = kept * weights[i] - step * mean[i] / np.sqrt(square[i])
        average[i] += averaging * (weights[i] - average[i])
