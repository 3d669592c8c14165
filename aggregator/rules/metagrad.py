"""MetaGrad: van Erven, Koolen and van der Hoeven (2021), "MetaGrad: adaptation using multiple learning rates".

The weights are the prior plus θ, which sums to 0. At each rate η an online Newton step minimises the surrogate loss
−ρ + ρ², where ρ = η(θₜ − θᵑ)·g for the θₜ that was played and the gradient g:

    Σ⁻¹ ← Σ⁻¹ + 2η²ggᵀ        θᵑ ← θᵑ − Σηg(1 − 2ρ)

A round's forecast depends only on the position θ·e, where e is the unit vector of the experts' deviations from their
mean. Each θᵑ is projected on the slab |θ·e| ≤ radius, which holds the ball of that radius and needs no iteration.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aggregator import losses
from aggregator.core.jit import kernel
from aggregator.core.lanes import LANES, Lanes, at_least, at_most, load, spread, store, total
from aggregator.errors import InputError
from aggregator.numerics import TINY, Floats, dot, leading
from aggregator.rules.base import Banked, Outcome, Round
from aggregator.rules.rates import Grid, advance, blend, rates, retire

MAX_CELLS = 10_000_000
"""In the experts × experts matrices of all rates and banks together: 80 MB, all of which a round may rewrite."""
POSITION, LOW, HIGH = range(3)
"""The note: the position that was played, and its limits."""


class MetaGradState(NamedTuple):
    radius: float
    grid: Grid
    theta: Floats
    sigma: Floats
    e: Floats
    """Scratch space, as is `pull` = Σe."""
    pull: Floats

    def weigh(self, round: Round) -> float:
        theta, e, pull, w, note = self.theta[round.bank], self.e, self.pull, round.weights, round.note
        length = _direction(round, e)
        mass = mixed = trusted = 0.0
        for k in range(w.size):
            mass += w[k]
            mixed += w[k] * round.x[k]
            trusted += round.trust[k]
        note[LOW], note[HIGH] = _limits(round, self.radius, mixed / mass, length)
        free = _along(theta, e)
        position = at_most(at_least(free, note[LOW]), note[HIGH])
        note[POSITION] = blend(self.grid, round.bank, position)
        back = position - free
        if total(back * back) > 0:
            back /= _multiply(self.sigma[round.bank], e, pull)
        moved = 0.0
        for k in range(w.size):
            change = round.trust[k] * blend(self.grid, round.bank, load(theta[k]) + back * load(pull[k]))
            w[k] = w[k] / mass + change
            moved += change
        for k in range(w.size):  # those present share the θ of the absent
            w[k] -= moved * round.trust[k] / trusted
        return 0.0

    def update(self, round: Round, outcome: Outcome) -> None:
        theta, sigma, e, pull, note = self.theta[round.bank], self.sigma[round.bank], self.e, self.pull, round.note
        slope = losses.slope(round.loss, outcome.forecast, outcome.y) * _direction(round, e)  # g = slope·e
        b = abs(slope) * max(note[HIGH] - note[POSITION], note[POSITION] - note[LOW])
        if b < TINY * TINY:
            return
        step = rates(self.grid, round.bank, b) * slope
        free = _along(theta, e)
        position = at_most(at_least(free, note[LOW]), note[HIGH])
        rho = step * (note[POSITION] - position)
        variance = _multiply(sigma, e, pull)
        damping = 1 / (1 + 2 * step * step * variance)  # Sherman–Morrison
        move = (position - free) / variance - damping * step * (1 - 2 * rho)
        for j in range(e.size):
            store(theta[j], load(theta[j]) + move * load(pull[j]))
            shrink = 2 * step * step * damping * load(pull[j])
            for k in range(e.size):
                store(sigma[j, k], load(sigma[j, k]) - shrink * load(pull[k]))
        doublings = advance(self.grid, round.bank, b, rho - rho * rho)
        for j in range(e.size if doublings else 0):
            retire(theta[j], doublings, 0.0)
            for k in range(e.size):
                retire(sigma[j, k], doublings, self.radius**2 if j == k else 0.0)


@kernel
def _direction(round: Round, e: Floats) -> float:
    """Set e, and return the length that the deviations had. Both are 0 where the experts agree."""
    top = leading(round.trust, round.x)  # measured from one of them, equal forecasts leave no rounding error
    mean = trusted = 0.0
    for k in range(e.size):
        e[k] = round.trust[k] * (round.x[k] - top)
        mean += e[k]
        trusted += round.trust[k]
    for k in range(e.size):
        e[k] -= round.trust[k] * mean / trusted
    length = math.sqrt(dot(e, e))
    inverse = 1 / length if length > TINY else 0.0
    for k in range(e.size):
        e[k] *= inverse
    return length if length > TINY else 0.0


@kernel
def _limits(round: Round, radius: float, centre: float, length: float) -> tuple[float, float]:
    """The slab. A probability goes at most halfway from the experts' to 0 or 1, where log loss has no finite slope."""
    if round.loss.kind != losses.LOG or length == 0:
        return -radius, radius
    low = high = centre
    for k in range(round.x.size):
        if round.trust[k] > 0:
            low = min(low, round.x[k] / 2)
            high = max(high, (1 + round.x[k]) / 2)
    return max((low - centre) / length, -radius), min((high - centre) / length, radius)


@kernel
def _along(vectors: Floats, e: Floats) -> Lanes:
    product = spread(0.0)
    for k in range(e.size):
        product += load(vectors[k]) * e[k]
    return product


@kernel
def _multiply(sigma: Floats, e: Floats, pull: Floats) -> Lanes:
    """Set pull = Σe, and return eᵀΣe."""
    for j in range(e.size):
        store(pull[j], _along(sigma[j], e))
    return _along(pull, e)


@dataclass(frozen=True, kw_only=True)
class MetaGrad(Banked):
    """Linear weights that sum to 1 and may be negative, under any loss, with no rate to tune.

    It competes with all such weights within the Euclidean distance `radius` of the prior. A round takes K² operations.

    >>> from aggregator import Aggregator
    >>> Aggregator(MetaGrad()).run([[10, 12, 17]] * 4, [10] * 4).round(1)
    array([13. , 11.8, 11.1, 10.7])
    """

    name = "metagrad"
    needs_forecasts = True
    notes = 3

    radius: float = 1.0

    def __post_init__(self) -> None:
        self.require("radius", 1e-3 <= self.radius <= 1e3, "between 0.001 and 1000")

    def start(self, experts: int, banks: int) -> MetaGradState:
        if banks * experts * experts * LANES > MAX_CELLS:
            raise InputError(f"metagrad cannot hold {experts:,} experts in {banks} sets of weights: use squint or auto")
        theta, sigma = np.zeros((banks, experts, LANES)), np.zeros((banks, experts, experts, LANES))
        sigma[:, range(experts), range(experts)] = self.radius**2
        scratch = np.zeros(experts), np.zeros((experts, LANES))
        return MetaGradState(float(self.radius), Grid.start(banks), theta, sigma, *scratch)
