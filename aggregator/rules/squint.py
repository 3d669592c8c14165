"""Squint: Koolen and van Erven (2015), "Second-order quantile methods for experts and combinatorial games".

With Rₖ = Σrₖ and Vₖ = Σrₖ², for regrets of at most 1 in size and a prior γ on the learning rate η in [0, ½]:

    wₖ ∝ πₖ · E_γ[η·exp(ηRₖ − η²Vₖ)]

Where the regrets' range B is unknown, this is Squint+L: Mhammedi, Koolen and van Erven (2019), "Lipschitz adaptivity
with multiple learning rates in online learning". The integrals are in `evidence.py`.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aggregator.core.rounds import Records
from aggregator.numerics import Floats, Ints, largest_magnitude
from aggregator.rules.base import Outcome, RegretLearner, Round
from aggregator.rules.evidence import RATES, tilt_by_evidence

TALLY = np.dtype(
    [
        ("B", "f8"),  # the largest b = maxₖ|rₖ| so far, or the stated range
        ("B_start", "f8"),  # B at the last restart
        ("S", "f8"),  # Σ b/B
        ("S_before", "f8"),  # S without the latest round
        ("T", "f8"),
        ("clipped", "f8"),  # regrets beyond the stated range
    ]
)


class SquintState(NamedTuple):
    rates: int
    range: float
    """0 where it is unknown."""
    decay: float
    R: Floats
    V: Floats
    unclipped_V: Floats
    tally: Records

    def weigh(self, round: Round) -> float:
        B = self.tally[round.bank].B
        if B > 0:
            tilt_by_evidence(round.weights, self.R[round.bank], self.V[round.bank], B, self.rates)
        return 0.0

    def update(self, round: Round, outcome: Outcome) -> None:
        R, V, tally, r = self.R[round.bank], self.V[round.bank], self.tally[round.bank], outcome.r
        b, keep, shrink = largest_magnitude(r), self.decay, 1.0
        tally.T += 1
        if self.range > 0:
            tally.B = self.range
            for k in range(r.size):
                tally.clipped += abs(r[k]) > self.range * (1 + 1e-12)
        elif b > 0:
            B = max(keep * tally.B, b)
            shrink = keep * tally.B / B
            tally.B, tally.S_before = B, tally.S
            tally.S += b / B
            if tally.B_start * tally.S < B:  # the range has outgrown what was learned: restart
                tally.B_start, keep, shrink = B, 0.0, 0.0
        unclipped_V, B = self.unclipped_V[round.bank], tally.B
        for k in range(r.size):
            clipped = min(max(shrink * r[k], -B), B)
            R[k] = keep * R[k] + clipped
            V[k] = keep * V[k] + clipped * clipped
            unclipped_V[k] += r[k] * r[k]


@dataclass(frozen=True, kw_only=True)
class Squint(RegretLearner):
    """Exponential weights that learn their own rate, with second-order and quantile bounds.

    `rates` is the prior γ: `improper` (1/η), `uniform`, or `cv` (ln 2/(η ln²η), after Chernov and Vovk).
    `range` bounds |rₖ|: a larger regret is clipped and counted. Without it the range is learned.

    >>> from aggregator import Aggregator
    >>> Aggregator(Squint()).run([[10, 12, 17]] * 4, [10] * 4).round(1)
    array([13. , 13. , 12.5, 12.1])
    """

    name = "squint"
    rates: str = "improper"
    range: float | None = None

    def __post_init__(self) -> None:
        self.require("rates", self.rates in RATES, "improper, uniform or cv")
        self.require_positive("range", "half_life")

    def start(self, experts: int, banks: int) -> SquintState:
        R, V, unclipped_V = (np.zeros((banks, experts)) for _ in range(3))
        settings = RATES.index(self.rates), float(self.range or 0), self.decay
        return SquintState(*settings, R, V, unclipped_V, np.zeros(banks, TALLY))

    def remarks(self, state: SquintState) -> dict[str, int]:
        return {"clipped_regrets": int(state.tally["clipped"].sum())} if self.range else {}

    def bound(self, state: SquintState, prior: Floats, chosen: Ints) -> float | None:
        tally = state.tally[0]
        if self.half_life or tally["clipped"] or tally["B"] == 0:
            return None
        B, p = float(tally["B"]), min(float(prior[chosen].sum()), 1.0)
        V = float(np.average(state.unclipped_V[0, chosen], weights=prior[chosen])) / B**2
        if self.range:
            return B * known_range_bound(self.rates, V, p, tally["T"])
        bound = unknown_range_bound(V, p, tally["S_before"]) if self.rates == "improper" else None
        return bound and B * bound


def known_range_bound(rates: str, V: float, p: float, T: float) -> float:
    """The bound on the mean R of experts with prior mass p and mean V, after T rounds, in units of the range."""
    sqrt, ln = math.sqrt, math.log

    def ln_plus(x: float) -> float:
        return ln(max(x, 1))

    if rates == "improper":
        return sqrt(2 * V) * (1 + sqrt(2 * ln((0.5 + ln(T + 1)) / p))) + 5 * ln(1 + (1 + 2 * ln(T + 1)) / p)
    if rates == "uniform":
        return 2 * sqrt(V * (0.5 + ln_plus(sqrt(2 * V) / (2 * p)))) + 5 * ln_plus(sqrt(5) / p)
    complexity = ln_plus(ln_plus(2 * sqrt(V) / (2 - sqrt(2))) ** 2 / (p * ln(2)))
    return sqrt(2 * V) * (1 + sqrt(2 * complexity)) - 5 * ln(p) + 4


def unknown_range_bound(V: float, p: float, S: float) -> float | None:
    """The same for Squint+L, in units of the range that it found. The shortest runs have none."""
    if S < 1:
        return None
    gamma = math.log(1 / p) + math.log(math.log(S) + math.log(2 + S)) + 0.5
    return 2 * math.sqrt(V) * (1 + math.sqrt(2 * gamma)) + 10 * (gamma + math.log(2)) + 4
