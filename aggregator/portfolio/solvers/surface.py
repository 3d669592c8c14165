"""Newton's method on a quadratic that is fitted by least squares, over a box as wide as the fit allows."""

import math

import numpy as np

from aggregator.portfolio.solver import Evaluating, Seed, Solver, measure
from aggregator.portfolio.solvers.steps import newton_step
from aggregator.portfolio.task import Floats, Task


class Surface(Solver):
    """Tries mirrored random points in a box around x, and x itself several times, which measures the noise.

    A wide box lifts the slope out of the noise, so the box grows until the quadratic misses by more than the noise
    explains. The less significant the slope, the shorter the step, which averages the fits, and the larger the sample.

    >>> from aggregator.portfolio import minimize
    >>> minimize(lambda x: (x[0] - 3) ** 2, [0.0], method=Surface).x.round()
    array([3.])
    """

    max_dimension = 15

    def __init__(self, task: Task, seed: Seed = None) -> None:
        super().__init__(task, seed)
        self._products = np.triu_indices(task.dimension)
        self._fewest_pairs = self._pairs = max(1.5 * len(self._products[0]) + 4, min(math.sqrt(task.budget) / 4, 50))
        self._most_pairs = max(self._fewest_pairs, min(task.budget / 20, 5000))
        self._reach = task.scale

    def _iterate(self, n: int) -> Evaluating[None]:
        task, d, x = self.task, self.task.dimension, self.recommendation
        pairs = round(self._pairs)
        copies = max(pairs // 3, 3)
        centre, reach = task.box_around(x, self._reach)
        draws = self.rng.uniform(-1, 1, (pairs, d))
        middle = (centre - x) / reach  # 0, unless a bound has moved the box
        design = np.concatenate([middle + draws, middle - draws, np.zeros((copies, d))])
        losses = yield from measure(task.clip(x + reach * design))

        losses = losses - losses[-1]
        losses /= np.abs(losses).max() or 1
        gradient, hessian, uncertainty, squared_error = self._fit(design, losses)
        noise = losses[-copies:].var(ddof=1)
        misfit = max(squared_error - noise * (copies - 1), 0) / (2 * pairs - d - len(self._products[0]))

        free = task.free(x, gradient)
        # The share of the squared slope that the fit's errors alone would give.
        chance = float(misfit * (uncertainty @ free) / (gradient**2 @ free + 1e-300))
        trust = max(1 - 1.5 * chance, 0.25)
        step = trust * newton_step(gradient, hessian, 1.5, free)
        self.recommendation = task.clip(x + reach * step)

        widen = step @ step > 1 or misfit <= noise * math.exp(2 / math.sqrt(copies))
        size = np.maximum(task.scale, np.abs(x - task.start))
        self._reach = np.clip(reach * (1.3 if widen else 0.7), 1e-12 * size, 30 * np.minimum(size, 1e12 * task.scale))
        self._pairs = min(max(self._pairs * (1.25 if trust < 0.7 else 0.8), self._fewest_pairs), self._most_pairs)

    def _fit(self, design: Floats, losses: Floats) -> tuple[Floats, Floats, Floats, float]:
        """The gradient and Hessian at 0, the gradient's variances under unit noise, and the sum of squared errors."""
        d, (rows, columns) = self.task.dimension, self._products
        features = np.column_stack([design, design[:, rows] * design[:, columns], np.ones(len(design))])
        covariance = np.linalg.inv(features.T @ features)
        coefficients = covariance @ (losses @ features)
        triangle = np.zeros((d, d))
        triangle[rows, columns] = coefficients[d:-1]
        errors = losses - features @ coefficients
        return coefficients[:d], triangle + triangle.T, covariance.diagonal()[:d], float(errors @ errors)
