"""Newton's method on resampled finite differences."""

import math

import numpy as np

from aggregator.portfolio.solver import Evaluating, Seed, Solver, measure
from aggregator.portfolio.solvers.steps import newton_step
from aggregator.portfolio.task import Task


class Newton(Solver):
    """Iteration n evaluates x ± σeᵢ ± σeⱼ, with σ = `width`/n^`decay`, ⌈`resamples`·n^`growth`⌉ times each.

    It then steps towards the minimum of the quadratic through them, by at most `max_step`. Lengths are in units of
    the task's scale. Near a bound the pattern moves inwards, so that its differences stay central.

    >>> from aggregator.portfolio import minimize
    >>> minimize(lambda x: (x[0] - 3) ** 2, [0.0], method=Newton).x.round()
    array([3.])
    """

    def __init__(
        self,
        task: Task,
        seed: Seed = None,
        *,
        width: float = 10,
        decay: float = 1,
        resamples: float = 1,
        growth: float = 2,
        max_step: float = 1,
    ) -> None:
        super().__init__(task, seed)
        self.width, self.decay, self.resamples, self.growth, self.max_step = width, decay, resamples, growth, max_step

    def _iterate(self, n: int) -> Evaluating[None]:
        task, d, x = self.task, self.task.dimension, self.recommendation
        repeats = math.ceil(self.resamples * n**self.growth)
        centre, reach = task.box_around(x, self.width / n**self.decay * task.scale)
        axes, sigma = np.diag(reach), reach / task.scale

        losses = yield from measure(task.clip(centre + np.concatenate([axes, -axes, np.zeros((1, d))])), repeats)
        up, down, middle = losses[:d], losses[d:-1], losses[-1]
        gradient = (up - down) / (2 * sigma)
        hessian = np.diag((up + down - 2 * middle) / sigma**2)
        for i in range(1, d):
            corners = np.concatenate([a * axes[i] + b * axes[:i] for a, b in ((1, 1), (1, -1), (-1, 1), (-1, -1))])
            losses = yield from measure(task.clip(centre + corners), repeats)
            hessian[i, :i] = hessian[:i, i] = [1, -1, -1, 1] @ losses.reshape(4, i) / (4 * sigma[i] * sigma[:i])

        gradient += hessian @ ((x - centre) / task.scale)
        step = newton_step(gradient, hessian, self.max_step, task.free(x, gradient))
        self.recommendation = task.clip(x + task.scale * step)
