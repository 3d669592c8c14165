import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aggregator.core.jit import kernel
from aggregator.numerics import (
    LARGEST,
    TINY,
    Floats,
    accumulate,
    choose,
    exp,
    keep_leaders,
    larger,
    largest_magnitude,
    leading,
    tilt_by_exp,
)
from aggregator.rules.base import Outcome, RegretLearner, Round


@kernel
def rate(experts: int, gap: float) -> float:
    """η = ln K/Δ. 0 stands for the infinite rate of Δ = 0, which follows the leader."""
    return math.log(experts) / gap if gap > TINY else 0.0


@kernel
def hedge_or_follow(weights: Floats, R: Floats, eta: float) -> None:
    if eta > 0:
        tilt_by_exp(weights, R, eta)
    else:
        keep_leaders(weights, R)


@kernel
def mixability_gap(w: Floats, r: Floats, eta: float, R: Floats, present: Floats) -> float:
    """δ = ln(Σ wₖ·exp(ηrₖ))/η − w·r, for weights that sum to 1 and came from R.

    An expert whose weight is 0, because η is infinite or the weight underflowed, can still take the lead. Its weight
    is really the leader's times exp(η(Rₖ − lead)), so it counts with the leader's weight and the regret rₖ + Rₖ − lead.
    """
    lead, heaviest, top = leading(present, R), largest_magnitude(w), -LARGEST
    for k in range(w.size):
        top = larger(top, _exponent(w[k], r[k], R[k] - lead, present[k]))
    mean = mix = 0.0
    for k in range(w.size):
        mean += w[k] * r[k]
        below_top = max(_exponent(w[k], r[k], R[k] - lead, present[k]) - top, -1e150)
        mix += choose(w[k] > 0, w[k], heaviest) * exp(min(eta * below_top, 0.0))
    return max(top - mean + (math.log(mix) / eta if eta > 0 else 0.0), 0.0)


@kernel
def _exponent(weight: float, r: float, behind: float, present: float) -> float:
    return float(choose(weight > 0, r, choose(present > 0, r + behind, -LARGEST)))


class AdaHedgeState(NamedTuple):
    decay: float
    R: Floats
    gap: Floats
    """Δ = Σδ."""

    def weigh(self, round: Round) -> float:
        hedge_or_follow(round.weights, self.R[round.bank], rate(round.experts, self.gap[round.bank]))
        return 0.0

    def update(self, round: Round, outcome: Outcome) -> None:
        R, gap = self.R[round.bank], self.gap[round.bank]
        delta = mixability_gap(round.weights, outcome.r, rate(round.experts, gap), R, round.trust)
        self.gap[round.bank] = self.decay * gap + delta
        accumulate(R, outcome.r, self.decay)


@dataclass(frozen=True, kw_only=True)
class AdaHedge(RegretLearner):
    """Hedge with the rate η = ln K/Δ, where Δ is the mixability gap so far.

    De Rooij, van Erven, Grünwald and Koolen (2014), "Follow the leader if you can, hedge if you must".

    >>> from aggregator import Aggregator
    >>> Aggregator(AdaHedge()).run([[10, 12, 17]] * 4, [10] * 4).round(1)
    array([13. , 11. , 10.7, 10.6])
    """

    name = "adahedge"

    def start(self, experts: int, banks: int) -> AdaHedgeState:
        return AdaHedgeState(self.decay, np.zeros((banks, experts)), np.zeros(banks))
