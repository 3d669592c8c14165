from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aggregator.numerics import TINY, Floats, larger
from aggregator.rules.base import Outcome, RegretLearner, Round


class MLPolState(NamedTuple):
    decay: float
    R: Floats
    V: Floats
    B: Floats
    """The largest r² of any expert."""

    def weigh(self, round: Round) -> float:
        R, V, B, w = self.R[round.bank], self.V[round.bank], self.B[round.bank], round.weights
        if B > TINY * TINY:
            total = 0.0
            for k in range(R.size):
                w[k] *= max(R[k], 0.0) / (B + V[k])
                total += w[k]
            # The loop would fall back on the prior too, but with a sum to take, LLVM divides in vectors at small K.
            if total == 0:
                for k in range(R.size):
                    w[k] = round.prior[k] * round.trust[k]
        return 0.0

    def update(self, round: Round, outcome: Outcome) -> None:
        R, V, B, r = self.R[round.bank], self.V[round.bank], self.decay * self.B[round.bank], outcome.r
        for k in range(R.size):
            square = r[k] * r[k]
            R[k] = self.decay * R[k] + r[k]
            V[k] = self.decay * V[k] + square
            B = larger(B, square)
        self.B[round.bank] = B


@dataclass(frozen=True, kw_only=True)
class MLPol(RegretLearner):
    """Polynomial weights with a rate for each expert: wₖ ∝ πₖ·(Rₖ)₊/(B + Vₖ).

    Gaillard, Stoltz and van Erven (2014), "A second-order bound with excess losses".

    >>> from aggregator import Aggregator
    >>> Aggregator(MLPol()).run([[10, 12, 17]] * 4, [10] * 4).round(1)
    array([13. , 10.7, 10.5, 10.3])
    """

    name = "mlpol"

    def start(self, experts: int, banks: int) -> MLPolState:
        return MLPolState(self.decay, np.zeros((banks, experts)), np.zeros((banks, experts)), np.zeros(banks))
