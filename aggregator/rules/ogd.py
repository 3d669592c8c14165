import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aggregator.core.jit import kernel
from aggregator.numerics import LARGEST, TINY, Floats
from aggregator.rules.base import Outcome, RegretLearner, Round


@kernel
def _threshold(v: Floats, mass: float) -> float:
    """The θ with Σ(vₖ − θ)₊ = mass, which projects v on a simplex. Michelot's method needs no sorting."""
    theta = -LARGEST
    while True:
        total = count = 0.0
        for k in range(v.size):
            total += v[k] if v[k] > theta else 0.0
            count += 1.0 if v[k] > theta else 0.0
        if count == 0 or (total - mass) / count <= theta:
            return theta
        theta = (total - mass) / count


class OGDState(NamedTuple):
    decay: float
    u: Floats
    """The weights are πₖuₖ, so that a newcomer with uₖ = 1 has its prior's share."""
    G: Floats
    """The sum of the centred gradients' squared lengths."""
    v: Floats
    """Scratch space."""

    def weigh(self, round: Round) -> float:
        for k in range(round.weights.size):
            round.weights[k] *= self.u[round.bank, k]
        return 0.0

    def update(self, round: Round, outcome: Outcome) -> None:
        u, v, r, prior, trust = self.u[round.bank], self.v, outcome.r, round.prior, round.trust
        whole = mass = total = present = 0.0
        for k in range(r.size):
            whole += prior[k]
            mass += prior[k] * u[k] if trust[k] > 0 else 0.0
            total += r[k]
            present += 1.0 if trust[k] > 0 else 0.0
        G = self.decay * self.G[round.bank]
        for k in range(r.size):
            v[k] = r[k] - total / present if trust[k] > 0 else 0.0
            G += v[k] * v[k]
        self.G[round.bank] = G
        if G > TINY * TINY and mass > 0:  # those present share out what they hold, and the absent keep theirs
            step = whole / math.sqrt(round.experts * G)
            for k in range(r.size):
                v[k] = prior[k] * u[k] + step * v[k] if trust[k] > 0 else -LARGEST
            theta = _threshold(v, mass)
            for k in range(r.size):
                u[k] = max(v[k] - theta, 0.0) / prior[k] if trust[k] > 0 else u[k]


@dataclass(frozen=True, kw_only=True)
class OGD(RegretLearner):
    """Online gradient descent: w ← the point of the simplex nearest to w − g/√(K·Σ‖g‖²), for centred gradients g.

    Zinkevich (2003), "Online convex programming and generalized infinitesimal gradient ascent".

    >>> from aggregator import Aggregator
    >>> Aggregator(OGD()).run([[10, 12, 17]] * 4, [10] * 4).round(1)
    array([13. , 10.8, 10.7, 10.7])
    """

    name = "ogd"

    def start(self, experts: int, banks: int) -> OGDState:
        return OGDState(self.decay, np.ones((banks, experts)), np.zeros(banks), np.zeros(experts))
