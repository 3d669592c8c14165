from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aggregator.numerics import Floats, Ints, accumulate
from aggregator.rules.adahedge import hedge_or_follow, mixability_gap, rate
from aggregator.rules.base import Outcome, RegretLearner, Round

FOLLOW, HEDGE = 0, 1
PHI, ALPHA = 2.37, 1.243


class FlipFlopState(NamedTuple):
    decay: float
    R: Floats
    gaps: Floats
    """The mixability gap Δ of each regime."""
    regime: Ints

    def weigh(self, round: Round) -> float:
        eta = rate(round.experts, self.gaps[round.bank, HEDGE]) if self.regime[round.bank] == HEDGE else 0.0
        hedge_or_follow(round.weights, self.R[round.bank], eta)
        return 0.0

    def update(self, round: Round, outcome: Outcome) -> None:
        gaps, regime = self.gaps[round.bank], self.regime[round.bank]
        eta = rate(round.experts, gaps[HEDGE]) if regime == HEDGE else 0.0
        gaps[FOLLOW] *= self.decay
        gaps[HEDGE] *= self.decay
        gaps[regime] += mixability_gap(round.weights, outcome.r, eta, self.R[round.bank], round.trust)
        if gaps[regime] > (ALPHA if regime == HEDGE else PHI / ALPHA) * gaps[1 - regime]:
            self.regime[round.bank] = 1 - regime
        accumulate(self.R[round.bank], outcome.r, self.decay)


@dataclass(frozen=True, kw_only=True)
class FlipFlop(RegretLearner):
    """Follow the leader until Δ_follow > (φ/α)·Δ_hedge, then AdaHedge until Δ_hedge > α·Δ_follow, and so on.

    De Rooij, van Erven, Grünwald and Koolen (2014), "Follow the leader if you can, hedge if you must".

    >>> from aggregator import Aggregator
    >>> Aggregator(FlipFlop()).run([[10, 12, 17]] * 4, [10] * 4).round(1)
    array([13., 10., 10., 10.])
    """

    name = "flipflop"
    version = 2

    gradient: bool = False
    """On linearised losses the leader changes nearly every round, and following it is costly."""

    def start(self, experts: int, banks: int) -> FlipFlopState:
        return FlipFlopState(self.decay, np.zeros((banks, experts)), np.zeros((banks, 2)), np.full(banks, FOLLOW))
