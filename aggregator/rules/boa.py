import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aggregator.numerics import TINY, Floats, tilt_by_own_rates
from aggregator.rules.base import Outcome, RegretLearner, Round


class BOAState(NamedTuple):
    decay: float
    Q: Floats
    V: Floats
    eta: Floats
    """0 while V is."""

    def weigh(self, round: Round) -> float:
        tilt_by_own_rates(round.weights, self.Q[round.bank], self.eta[round.bank])
        return 0.0

    def update(self, round: Round, outcome: Outcome) -> None:
        Q, V, eta, r = self.Q[round.bank], self.V[round.bank], self.eta[round.bank], outcome.r
        for k in range(r.size):
            keep = self.decay if round.trust[k] > 0 else 1.0  # or absence alone would raise ηₖ, and the weight with it
            V[k] = keep * V[k] + r[k] * r[k]
            eta[k] = 1 / math.sqrt(2.2 * V[k]) if V[k] > TINY * TINY else 0.0
            Q[k] = keep * Q[k] + r[k] - eta[k] * r[k] * r[k]


@dataclass(frozen=True, kw_only=True)
class BOA(RegretLearner):
    """Bernstein online aggregation: wₖ ∝ πₖηₖ·exp(ηₖQₖ), with ηₖ = 1/√(2.2Vₖ) and Qₖ = Σ(rₖ − ηₖrₖ²).

    Wintenberger (2017), "Optimal learning with Bernstein online aggregation".

    >>> from aggregator import Aggregator
    >>> Aggregator(BOA()).run([[10, 12, 17]] * 4, [10] * 4).round(1)
    array([13. , 11.8, 11.6, 11.4])
    """

    name = "boa"

    def start(self, experts: int, banks: int) -> BOAState:
        return BOAState(self.decay, *(np.zeros((banks, experts)) for _ in range(3)))
