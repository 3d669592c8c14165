import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aggregator.core.jit import kernel
from aggregator.numerics import TINY, Floats, largest_magnitude, tilt_by_own_rates
from aggregator.rules.base import Outcome, RegretLearner, Round


@kernel
def _set_rates(eta: Floats, V: Floats, B: float, experts: int) -> None:
    complexity = math.log(max(experts, 2))
    for k in range(eta.size):
        eta[k] = min(0.5 / B, math.sqrt(complexity / (B * B + V[k])))


class ProdState(NamedTuple):
    decay: float
    G: Floats
    """ln(uₖ)/ηₖ, which raising uₖ to the power ηₖ′/ηₖ leaves alone."""
    V: Floats
    B: Floats
    """The largest |r| of any expert."""
    eta: Floats
    """Scratch space."""

    def weigh(self, round: Round) -> float:
        if self.B[round.bank] > 0:
            _set_rates(self.eta, self.V[round.bank], self.B[round.bank], round.experts)
            tilt_by_own_rates(round.weights, self.G[round.bank], self.eta)
        return 0.0

    def update(self, round: Round, outcome: Outcome) -> None:
        G, V, eta, r = self.G[round.bank], self.V[round.bank], self.eta, outcome.r
        B = max(self.decay * self.B[round.bank], largest_magnitude(r))
        if B > TINY:
            self.B[round.bank] = B
            _set_rates(eta, V, B, round.experts)
            for k in range(r.size):
                G[k] = self.decay * G[k] + math.log1p(eta[k] * r[k]) / eta[k]
                V[k] = self.decay * V[k] + r[k] * r[k]


@dataclass(frozen=True, kw_only=True)
class Prod(RegretLearner):
    """Adapt-ML-Prod: wₖ ∝ πₖηₖuₖ, with uₖ ← (uₖ(1 + ηₖrₖ))^(ηₖ′/ηₖ) and ηₖ = min(1/2B, √(ln K/(B² + Vₖ))).

    Gaillard, Stoltz and van Erven (2014), "A second-order bound with excess losses".

    >>> from aggregator import Aggregator
    >>> Aggregator(Prod()).run([[10, 12, 17]] * 4, [10] * 4).round(1)
    array([13. , 11.9, 11.4, 11.2])
    """

    name = "prod"

    def start(self, experts: int, banks: int) -> ProdState:
        G, V = (np.zeros((banks, experts)) for _ in range(2))
        return ProdState(self.decay, G, V, np.zeros(banks), np.zeros(experts))
