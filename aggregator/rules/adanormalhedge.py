from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aggregator.core.jit import kernel
from aggregator.numerics import TINY, Floats, choose, exp, larger, largest_magnitude
from aggregator.rules.base import Outcome, RegretLearner, Round


@kernel
def _log_potential(R: float, C: float, B: float) -> float:
    """ln Φ(R/B, C/B)."""
    return max(R, 0.0) * max(R, 0.0) / (3 * C * B)


class AdaNormalHedgeState(NamedTuple):
    decay: float
    R: Floats
    C: Floats
    """Σ|r|."""
    B: Floats
    """The largest |r| of any expert."""

    def weigh(self, round: Round) -> float:
        R, C, B, w = self.R[round.bank], self.C[round.bank], self.B[round.bank], round.weights
        if B > TINY:
            top = 0.0
            for k in range(w.size):
                top = larger(top, choose(w[k] > 0, _log_potential(R[k] + B, C[k] + B, B), 0.0))
            for k in range(w.size):
                up, down = _log_potential(R[k] + B, C[k] + B, B), _log_potential(R[k] - B, C[k] + B, B)
                w[k] *= exp(min(up - top, 0.0)) * max(1 - exp(down - up), 0.0)
        return 0.0

    def update(self, round: Round, outcome: Outcome) -> None:
        R, C, r = self.R[round.bank], self.C[round.bank], outcome.r
        for k in range(r.size):
            R[k] = self.decay * R[k] + r[k]
            C[k] = self.decay * C[k] + abs(r[k])
        self.B[round.bank] = max(self.decay * self.B[round.bank], largest_magnitude(r))


@dataclass(frozen=True, kw_only=True)
class AdaNormalHedge(RegretLearner):
    """wₖ ∝ πₖ·(Φ(Rₖ + 1, Cₖ + 1) − Φ(Rₖ − 1, Cₖ + 1)) with Φ(R, C) = exp(R₊²/3C), in units of the largest |r| so far.

    Luo and Schapire (2015), "Achieving all with no parameters: AdaNormalHedge".

    >>> from aggregator import Aggregator
    >>> Aggregator(AdaNormalHedge()).run([[10, 12, 17]] * 4, [10] * 4).round(1)
    array([13. , 10.8, 10.7, 10.6])
    """

    name = "adanormalhedge"

    def start(self, experts: int, banks: int) -> AdaNormalHedgeState:
        return AdaNormalHedgeState(self.decay, np.zeros((banks, experts)), np.zeros((banks, experts)), np.zeros(banks))
