"""Fabian's stochastic gradient descent on central differences."""

import numpy as np

from aggregator.portfolio.solver import Evaluating, Seed, Solver, measure
from aggregator.portfolio.solvers.steps import limited
from aggregator.portfolio.task import Task


class Fabian(Solver):
    """Iteration n takes differences at ±`width`/n^`decay` along each axis, and steps by −(`gain`/n)·gradient.

    Lengths are in units of the task's scale. A step is cut to `max_step`, without which a gain of 100 diverges.

    >>> from aggregator.portfolio import minimize
    >>> minimize(lambda x: (x[0] - 3) ** 2, [0.0], method=Fabian).x.round()
    array([3.])
    """

    def __init__(
        self,
        task: Task,
        seed: Seed = None,
        *,
        gain: float = 100,
        width: float = 10,
        decay: float = 0.05,
        max_step: float = 1,
    ) -> None:
        super().__init__(task, seed)
        self.gain, self.width, self.decay, self.max_step = gain, width, decay, max_step
        self._directions = np.concatenate([np.diag(task.scale), np.diag(-task.scale)])

    def _iterate(self, n: int) -> Evaluating[None]:
        task, d = self.task, self.task.dimension
        points = task.clip(self.recommendation + self.width / n**self.decay * self._directions)
        losses = yield from measure(points)
        spans = np.maximum((points.diagonal() - points.diagonal(-d)) / task.scale, 1e-100)
        gradient = (losses[:d] - losses[d:]) / spans
        step = limited(gradient * (-self.gain / n), self.max_step)
        self.recommendation = task.clip(self.recommendation + task.scale * step)
