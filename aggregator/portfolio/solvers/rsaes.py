"""The resampling self-adaptive (μ, λ) evolution strategy."""

import math

import numpy as np

from aggregator.errors import InputError
from aggregator.portfolio.solver import Evaluating, Seed, Solver, measure
from aggregator.portfolio.task import Floats, Task


class RSAES(Solver):
    """μ = `parents`·d parents have λ = `offspring`·d children, each evaluated ⌈`resamples`·n^`growth`⌉ times.

    A child inherits its parent's step size, times a log-normal factor. The best μ children are the next parents,
    and the very best is recommended.

    >>> from aggregator.portfolio import minimize
    >>> minimize(lambda x: (x[0] - 3) ** 2, [0.0], method=RSAES).x.round()
    array([3.])
    """

    def __init__(
        self,
        task: Task,
        seed: Seed = None,
        *,
        offspring: int = 10,
        parents: int = 5,
        resamples: float = 10,
        growth: float = 2,
    ) -> None:
        super().__init__(task, seed)
        if not 1 <= parents <= offspring:
            raise InputError(f"RSAES needs 1 ≤ parents ≤ offspring, not {parents} and {offspring}")
        self.offspring, self.resamples, self.growth = offspring, resamples, growth
        self._parents = np.tile(task.start, (parents * task.dimension, 1))
        self._step_sizes = np.ones((len(self._parents), 1))

    def _iterate(self, n: int) -> Evaluating[None]:
        task, d = self.task, self.task.dimension
        count = self.offspring * d
        parent = np.arange(count) % len(self._parents)
        sizes = self._step_sizes[parent] * self.rng.lognormal(0, 1 / math.sqrt(2 * d), (count, 1))
        children = task.clip(self._parents[parent] + sizes * task.scale * self.rng.standard_normal((count, d)))
        losses = yield from measure(children, math.ceil(self.resamples * n**self.growth))
        best = np.argsort(losses)[: len(self._parents)]
        self._parents, self._step_sizes = children[best], sizes[best]
        self.recommendation = children[best[0]].copy()

    def _move_to(self, point: Floats) -> None:
        super()._move_to(point)
        self._parents[:] = point
