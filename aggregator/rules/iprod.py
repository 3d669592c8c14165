"""Component iProd: Koolen and van Erven (2015), "Second-order quantile methods for experts and combinatorial games".

A usage u in [0, 1]ᴷ with Σu = M is a mixture of sets of M experts, and the weights are u/M. Each rate η has its own uᵑ.
After a round that played u, with the losses ℓ = −r:

    its evidence grows by (1/K)·Σ ln(1 + η(uₖ − uᵑₖ)ℓₖ)
    the odds uᵑₖ/(1 − uᵑₖ) are multiplied by (1 + η(uₖ − 1)ℓₖ)/(1 + ηuₖℓₖ)

Projecting on Σu = M in binary relative entropy multiplies all odds by one factor.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aggregator.core.jit import kernel
from aggregator.core.lanes import LANES, Lanes, at_least, at_most, load, spread, store, total
from aggregator.numerics import TINY, Floats, Ints, largest_magnitude
from aggregator.rules.base import Banked, Outcome, Round
from aggregator.rules.rates import Grid, advance, blend, rates, retire

EXTREME = 1e100
"""Odds move no further than this factor from the prior's, so that they stay finite. Experts out there tie."""
FACTORS = 512
"""So many numbers between ½ and 1½ can be multiplied without overflow."""


class IProdState(NamedTuple):
    size: int
    grid: Grid
    tilts: Floats
    """The odds over the prior's odds, so that a newcomer with 1 has its prior's share."""
    uncapped: Ints
    """Rounds with fewer than M experts present."""
    odds: Floats
    """Scratch space, as are the rest. The prior's odds."""
    usages: Floats
    product: Floats

    def weigh(self, round: Round) -> float:
        w = round.weights
        if _prior_odds(w, self.size, self.odds) <= self.size:
            for k in range(w.size):
                w[k] = w[k] > 0
            return 0.0
        _project(self.odds, self.tilts[round.bank], self.size, self.usages)
        for k in range(w.size):
            w[k] = blend(self.grid, round.bank, load(self.usages[k]))
        return 0.0

    def update(self, round: Round, outcome: Outcome) -> None:
        tilts, odds, usages, r = self.tilts[round.bank], self.odds, self.usages, outcome.r
        for k in range(r.size):
            odds[k] = round.prior[k] * round.trust[k]
        present, b = _prior_odds(odds, self.size, odds), largest_magnitude(r)
        self.uncapped[round.bank] += present < self.size
        if present <= self.size or b < TINY * TINY:
            return
        _project(odds, tilts, self.size, usages)
        eta, logs = rates(self.grid, round.bank, b), spread(0.0)
        for first in range(0, r.size, FACTORS):
            product = spread(1.0)
            for k in range(first, min(first + FACTORS, r.size)):
                u, gain = self.size * round.weights[k], eta * r[k]
                product *= 1 + gain * (load(usages[k]) - u)
                store(tilts[k], load(tilts[k]) * (1 + gain * (1 - u)) / (1 - gain * u))
            logs += _log(product, self.product)

        _prior_odds(round.prior, self.size, odds)  # the absent too, who keep their standing among the rest
        factor = _project(odds, tilts, self.size, usages)
        doublings = advance(self.grid, round.bank, b, logs / round.experts)
        for k in range(r.size):
            if round.prior[k] > 0:
                store(tilts[k], at_most(at_least(load(tilts[k]) * factor, 1 / EXTREME), EXTREME))
            if doublings:
                retire(tilts[k], doublings, 1.0)


@kernel
def _prior_odds(mass: Floats, size: int, odds: Floats) -> int:
    """Set the odds of usages in proportion to the masses, and return how many have any. None starts out certain."""
    whole, count = 0.0, 0
    for k in range(mass.size):
        whole += mass[k]
        count += mass[k] > 0
    for k in range(mass.size):
        usage = min(size * mass[k] / whole, 0.999)
        odds[k] = max(usage / (1 - usage), 1 / EXTREME) if mass[k] > 0 else 0.0
    return count


@kernel
def _project(odds: Floats, tilts: Floats, size: int, usages: Floats) -> Lanes:
    """Set the usages to those with the odds c·odds·tilts that sum to `size`, and return c.

    Their sum is concave in c and convex in 1/c. Newton's steps, in c from below and in 1/c from above, never overshoot.
    """
    c = spread(1.0)
    for _ in range(2000):
        missing, slope = spread(size), spread(1e-300)
        for k in range(odds.size):
            tilted = c * odds[k] * load(tilts[k])
            unused = 1 / (1 + tilted)
            usage = tilted * unused
            store(usages[k], usage)
            missing -= usage
            slope += usage * unused
        if total(missing * missing) < (1e-12 * size) ** 2:
            break
        # A learner that has converged must not chase rounding errors where the slope is nearly 0.
        step = (missing - at_most(at_least(missing, -1e-13 * size), 1e-13 * size)) / slope
        step = at_most(at_least(step, -1e10), 1e10)
        c *= (1 + at_least(step, 0)) / (1 - at_most(step, 0))
    return c


@kernel
def _log(values: Lanes, scratch: Floats) -> Lanes:
    store(scratch, values)
    for n in range(scratch.size):
        scratch[n] = math.log(scratch[n])
    return load(scratch)


@dataclass(frozen=True, kw_only=True)
class IProd(Banked):
    """Competes with the best set of `size` experts, and gives no expert more than 1/`size` of the weight.

    Where fewer than `size` are present that cannot be: they share equally, and the round is counted.

    >>> from aggregator import Aggregator
    >>> Aggregator(IProd()).run([[10, 12, 17]] * 4, [10] * 4).round(1)
    array([13. , 12.8, 12.5, 12.4])
    """

    name = "iprod"
    size: int = 2

    def __post_init__(self) -> None:
        self.require("size", isinstance(self.size, int) and 1 <= self.size <= 10_000, "a whole number from 1 to 10,000")

    def start(self, experts: int, banks: int) -> IProdState:
        tilts, uncapped = np.ones((banks, experts, LANES)), np.zeros(banks, np.int64)
        scratch = np.zeros(experts), np.zeros((experts, LANES)), np.zeros(LANES)
        return IProdState(self.size, Grid.start(banks), tilts, uncapped, *scratch)

    def remarks(self, state: IProdState) -> dict[str, int]:
        return {"uncapped_rounds": int(state.uncapped.sum())}
