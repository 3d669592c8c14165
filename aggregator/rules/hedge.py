import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aggregator.numerics import LARGEST, Floats, choose, larger, smaller, tilt_by_exp
from aggregator.rules.base import Outcome, RegretLearner, Round


class HedgeState(NamedTuple):
    eta: float
    """0 for the worst-case tuning."""
    decay: float
    R: Floats
    t: Floats
    """Rounds learned."""
    S: Floats
    """The widest spread of one round's regrets."""

    def weigh(self, round: Round) -> float:
        eta, S = self.eta, self.S[round.bank]
        if eta == 0 and S > 0:
            eta = math.sqrt(8 * math.log(round.experts) / (self.t[round.bank] + 1)) / S
        tilt_by_exp(round.weights, self.R[round.bank], eta)
        return 0.0

    def update(self, round: Round, outcome: Outcome) -> None:
        R, r = self.R[round.bank], outcome.r
        low, high = LARGEST, -LARGEST
        for k in range(R.size):
            R[k] = self.decay * R[k] + r[k]
            low = smaller(low, choose(round.trust[k] > 0, r[k], LARGEST))
            high = larger(high, choose(round.trust[k] > 0, r[k], -LARGEST))
        self.t[round.bank] = self.decay * self.t[round.bank] + 1
        self.S[round.bank] = max(self.decay * self.S[round.bank], high - low)


@dataclass(frozen=True, kw_only=True)
class Hedge(RegretLearner):
    """Exponential weights: wₖ ∝ πₖ·exp(ηRₖ). Without `eta`, round t has the worst-case rate η = √(8 ln K/t)/S.

    Freund and Schapire (1997), "A decision-theoretic generalization of on-line learning".

    >>> from aggregator import Aggregator
    >>> Aggregator(Hedge(eta=0.1)).run([[10, 12, 17]] * 4, [10] * 4).round(1)
    array([13. , 10.5, 10.4, 10.4])
    """

    name = "hedge"
    eta: float | None = None

    def __post_init__(self) -> None:
        self.require_positive("eta", "half_life")

    def start(self, experts: int, banks: int) -> HedgeState:
        eta = float(self.eta or 0)
        return HedgeState(eta, self.decay, np.zeros((banks, experts)), np.zeros(banks), np.zeros(banks))
