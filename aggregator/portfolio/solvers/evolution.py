"""An evolution strategy with mirrored samples, which adapts its step sizes to the slope and its population to noise."""

import math

import numpy as np

from aggregator.portfolio.solver import Evaluating, Seed, Solver, measure
from aggregator.portfolio.task import Floats, Task

MAX_CORRELATED = 40
"""Above this many parameters, only a width for each is learned: correlations would take too many evaluations."""


class Evolution(Solver):
    """Tries pairs x ± δ with Gaussian δ, a few of them twice, and uses only the ranks of their losses.

    The difference within a pair moves x, and the sum shapes the Gaussian. If the two halves of the pairs rank in
    opposite orders, the slope dominates and the steps grow; if in the same order, curvature does and they shrink.
    While the points tried twice rank inconsistently, the population grows.

    >>> from aggregator.portfolio import minimize
    >>> minimize(lambda x: (x[0] - 3) ** 2, [0.0], method=Evolution).x.round()
    array([3.])
    """

    max_dimension = 10_000

    def __init__(self, task: Task, seed: Seed = None) -> None:
        super().__init__(task, seed)
        d = task.dimension
        self._centre = task.start
        self._widths = task.scale
        self._widest = np.minimum(1e12 * task.scale, (task.upper - task.lower) / 2)
        self._shape = np.eye(d) if d <= MAX_CORRELATED else None
        self._fewest_pairs = self._pairs = max(3 + math.log(d), min(math.sqrt(task.budget) / 4, 50))
        self._most_pairs = max(self._fewest_pairs, min(task.budget / 120, 1e6 / d))
        self._noise_share = 0.0

    def _iterate(self, n: int) -> Evaluating[None]:
        task, pairs = self.task, round(self._pairs)
        twins = max(pairs // 5, 1)
        draws = self.rng.standard_normal((pairs, task.dimension))
        steps = draws if self._shape is None else draws @ self._shape.T
        offsets = steps * self._widths
        losses = yield from measure(task.clip(self._centre + np.concatenate([offsets, -offsets, offsets[:twins]])))

        ranks = _standard_ranks(losses)
        plus, minus, again = ranks[:pairs], ranks[pairs:-twins], ranks[-twins:]
        disagreement = plus[:twins] - again
        self._noise_share += 0.2 * (float(disagreement @ disagreement) / (2 * twins) - self._noise_share)
        noisy = self._noise_share > 0.6
        self._pairs = min(max(self._pairs * (1.06 if noisy else 1 / 1.06), self._fewest_pairs), self._most_pairs)

        # The centre may stray a little past a bound, so that a parameter whose best value is the bound stays there.
        centre = self._centre + (minus - plus) @ offsets * (0.6 / pairs)
        self._centre = np.minimum(np.maximum(centre, task.lower - self._widths), task.upper + self._widths)
        self.recommendation = task.clip(self._centre)

        pair_ranks = plus + minus
        merit = (pair_ranks.sum() / pairs - pair_ranks) * (0.3 / pairs)
        growth = 0.03 * noisy - 0.3 * float(plus @ minus) / pairs
        self._adapt(draws, steps, merit, growth)

    def _adapt(self, draws: Floats, steps: Floats, merit: Floats, growth: float) -> None:
        """A natural-gradient step on the Gaussian, at rates that fall with the number of things to learn."""
        pairs, d = draws.shape
        stretch = np.exp(growth + 0.6 * pairs / (pairs + 3 * d + 7) * (merit @ steps**2))
        if self._shape is not None:
            rate = min(0.4, pairs / (pairs + 0.7 * (d + 2) ** 2))
            shape = self._shape + rate * (steps.T * merit) @ draws
            lengths = np.sqrt((shape**2).sum(axis=1))
            self._shape = shape / lengths[:, None]
            stretch *= lengths
        self._widths = np.minimum(self._widths * stretch, self._widest)

    def _move_to(self, point: Floats) -> None:
        super()._move_to(point)
        self._centre = point


def _standard_ranks(losses: Floats) -> Floats:
    """Ranks with mean 0 and, without ties, a variance near 1. Ties share a rank."""
    ordered = np.sort(losses)
    shares: Floats = (ordered.searchsorted(losses) + ordered.searchsorted(losses, "right")) / len(losses)
    return (shares - 1) * math.sqrt(3)
