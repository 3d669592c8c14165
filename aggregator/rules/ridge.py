import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aggregator.core.jit import kernel
from aggregator.errors import InputError
from aggregator.numerics import TINY, Floats
from aggregator.rules.base import Learner, Outcome, Round

MAX_CELLS = 50_000_000
"""In the experts × experts matrices of all banks together: 400 MB."""


class RidgeState(NamedTuple):
    """In each array, regressor 0 is the intercept and regressor k + 1 is expert k's deviation."""

    decay: float
    penalty: float
    rounds: Floats
    squared_errors: Floats
    """Of the forecasts that were issued."""
    gram: Floats
    moments: Floats
    coefficients: Floats
    regressors: Floats
    factor: Floats

    def weigh(self, round: Round) -> float:
        w, coefficients = round.weights, self.coefficients[round.bank]
        total = mixed = moved = 0.0
        for k in range(w.size):
            total += w[k]
            mixed += w[k] * round.x[k]
            moved += round.trust[k] * coefficients[k + 1]
        round.note[0] = mixed / total
        for k in range(w.size):
            w[k] = (1 - moved) * w[k] / total + round.trust[k] * coefficients[k + 1]
        return float(coefficients[0])

    def update(self, round: Round, outcome: Outcome) -> None:
        bank, mean, z = round.bank, round.note[0], self.regressors
        gram, moments = self.gram[bank], self.moments[bank]
        z[0] = 1.0
        for k in range(round.x.size):
            z[k + 1] = round.trust[k] * (round.x[k] - mean)
        for i in range(z.size):
            moments[i] = self.decay * moments[i] + z[i] * (outcome.y - mean)
            for j in range(i + 1):
                gram[i, j] = self.decay * gram[i, j] + z[i] * z[j]
        self.squared_errors[bank] = self.decay * self.squared_errors[bank] + (outcome.y - outcome.forecast) ** 2
        self.rounds[bank] += 1
        if (self.rounds[bank] - 1) % (1 + round.experts // 100):
            return
        noise = self.squared_errors[bank] / gram[0, 0] + 1e-20 * mean * mean + TINY  # rounding is noise too
        _factorise(gram, self.penalty, self.penalty * noise, self.factor)
        _solve(self.factor, moments, self.coefficients[bank])


@kernel
def _factorise(gram: Floats, first_penalty: float, penalty: float, factor: Floats) -> None:
    """The Cholesky factor of `gram` with the penalties on its diagonal."""
    for i in range(len(gram)):
        for j in range(i + 1):
            rest = gram[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = rest / factor[j, j]
            else:  # the deviations sum to 0, so `gram` is singular and rounding could make `rest` negative
                factor[i, i] = math.sqrt(max(rest, 0.0) + (penalty if i else first_penalty) + 1e-11 * gram[i, i])


@kernel
def _solve(factor: Floats, moments: Floats, solution: Floats) -> None:
    for i in range(solution.size):
        rest = moments[i]
        for k in range(i):
            rest -= factor[i, k] * solution[k]
        solution[i] = rest / factor[i, i]
    for i in range(solution.size - 1, -1, -1):
        solution[i] /= factor[i, i]
        for k in range(i):
            solution[k] -= factor[i, k] * solution[i]


@dataclass(frozen=True, kw_only=True)
class Ridge(Learner):
    """Least squares on the experts' deviations from their mean m, with an intercept. Weights may be negative.

    ŷ = m + b + Σθₖ(xₖ − m), where b and θ minimise the discounted Σ(y − ŷ)² + penalty·(b² + σ²·Σθₖ²), and σ² is
    the mean squared error so far. It fits squared error whatever the loss. Solving takes K³/6 operations, so it is
    done every 1 + ⌊K/100⌋ rounds.

    >>> from aggregator import Aggregator
    >>> Aggregator(Ridge()).run([[10, 12, 17]] * 4, [10] * 4).round(1)
    array([13. , 12.2, 11.5, 11.1])
    """

    name = "ridge"
    needs_forecasts = True
    notes = 1

    half_life: float | None = 500.0
    penalty: float = 10.0

    def __post_init__(self) -> None:
        self.require_positive("half_life", "penalty")

    def start(self, experts: int, banks: int) -> RidgeState:
        size = experts + 1
        if banks * size * size > MAX_CELLS:
            raise InputError(f"ridge cannot hold {experts:,} experts in {banks} sets of weights: use auto")
        sums = np.zeros(banks), np.zeros(banks), np.zeros((banks, size, size)), np.zeros((banks, size))
        scratch = np.zeros(size), np.zeros((size, size))
        return RidgeState(self.decay, float(self.penalty), *sums, np.zeros((banks, size)), *scratch)
