import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aggregator.core.jit import kernel
from aggregator.numerics import TINY, Floats, accumulate, dot, largest_magnitude, tilt_by_exp
from aggregator.rules.adahedge import hedge_or_follow, mixability_gap, rate
from aggregator.rules.base import Outcome, RegretLearner, Round

ETAS = 1 / 32, 1 / 8, 1 / 2, 2.0
"""The rates tried, in units of one over a round's typical largest regret."""
ALPHAS = 1e-4, 1e-2, 1e-1


@kernel
def _share(u: Floats, prior: Floats, r: Floats, eta: float, alpha: float) -> None:
    """One step of fixed share. The weights are πₖuₖ, so that a newcomer with uₖ = 1 has its prior's share."""
    mass = 0.0
    for k in range(u.size):
        u[k] = u[k] if prior[k] > 0 else 0.0
        mass += prior[k]
    tilt_by_exp(u, r, eta)
    kept = (1 - alpha) * mass / dot(prior, u)
    for k in range(u.size):
        u[k] = max(alpha + kept * u[k], TINY) if prior[k] > 0 else 1.0


@kernel
def _set_votes(votes: Floats, R: Floats, gap: float) -> None:
    """AdaHedge's weights on the grid."""
    for g in range(votes.size):
        votes[g] = 1.0
    hedge_or_follow(votes, R, rate(votes.size, gap))
    total = 0.0
    for g in range(votes.size):
        total += votes[g]
    for g in range(votes.size):
        votes[g] /= total


class FixedShareState(NamedTuple):
    """A learner for each point g of a grid of (η, α), which has one point where both are given."""

    relative: bool
    """Whether η is in units of the regrets seen."""
    decay: float
    grid: Floats
    u: Floats
    R: Floats
    """The regret to each learner."""
    gap: Floats
    squares: Floats
    """Σ maxₖ rₖ², over `t` rounds."""
    t: Floats
    per_learner: Floats
    """Scratch space, as is `per_expert`."""
    per_expert: Floats

    def weigh(self, round: Round) -> float:
        u, w, votes = self.u[round.bank], round.weights, self.per_learner[0]
        _set_votes(votes, self.R[round.bank], self.gap[round.bank])
        for g in range(votes.size):
            votes[g] /= dot(w, u[g])
        for k in range(w.size):
            blend = 0.0
            for g in range(votes.size):
                blend += votes[g] * u[g, k]
            w[k] *= blend
        return 0.0

    def update(self, round: Round, outcome: Outcome) -> None:
        bank, r, prior, trust = round.bank, outcome.r, round.prior, round.trust
        u, gap, votes, gains = self.u[bank], self.gap[bank], self.per_learner[0], self.per_learner[1]
        _set_votes(votes, self.R[bank], gap)
        for g in range(votes.size):
            gain = mass = 0.0
            for k in range(r.size):
                gain += prior[k] * u[g, k] * r[k]
                mass += prior[k] * u[g, k] * trust[k]
            gains[g] = gain / mass
        b, mean = largest_magnitude(r), dot(votes, gains)
        self.squares[bank] = self.decay * self.squares[bank] + b * b
        self.t[bank] = self.decay * self.t[bank] + 1
        unit = max(math.sqrt(self.squares[bank] / self.t[bank]), TINY) if self.relative else 1.0
        for g in range(votes.size):
            # Learners that agree differ by rounding alone, which a scale-free rule would take for evidence.
            gains[g] = gains[g] - mean if abs(gains[g] - mean) > 1e-12 * b else 0.0
            for k in range(r.size):
                self.per_expert[k] = r[k] - trust[k] * gains[g]
            _share(u[g], prior, self.per_expert, self.grid[g, 0] / unit, self.grid[g, 1])
        everyone = self.grid[:, 0]  # any positive numbers: no learner is ever absent
        self.gap[bank] = self.decay * gap + mixability_gap(votes, gains, rate(votes.size, gap), self.R[bank], everyone)
        accumulate(self.R[bank], gains, self.decay)


@dataclass(frozen=True, kw_only=True)
class FixedShare(RegretLearner):
    """Hedge that tracks a changing leader: vₖ ∝ wₖ·exp(ηrₖ), then w = απ + (1 − α)v.

    Whichever of `eta` and `alpha` is not given is tuned, by AdaHedge over a grid. `half_life` is that tuning's memory.

    Herbster and Warmuth (1998), "Tracking the best expert".

    >>> from aggregator import Aggregator
    >>> Aggregator(FixedShare()).run([[10, 12, 17]] * 4, [10] * 4).round(1)
    array([13. , 12.1, 10.6, 10.5])
    """

    name = "fixedshare"
    eta: float | None = None
    alpha: float | None = None

    def __post_init__(self) -> None:
        self.require_positive("eta", "half_life")
        self.require("alpha", self.alpha is None or 0 <= self.alpha <= 1, "from 0 to 1")
        self.require("half_life", None in (self.eta, self.alpha, self.half_life), "left out when eta and alpha are set")

    def start(self, experts: int, banks: int) -> FixedShareState:
        etas, alphas = ETAS if self.eta is None else [self.eta], ALPHAS if self.alpha is None else [self.alpha]
        grid = np.array(list(itertools.product(etas, alphas)), dtype=float)
        u, R = np.ones((banks, len(grid), experts)), np.zeros((banks, len(grid)))
        gap, squares, t = (np.zeros(banks) for _ in range(3))
        scratch = np.zeros((2, len(grid))), np.zeros(experts)
        return FixedShareState(self.eta is None, self.decay, grid, u, R, gap, squares, t, *scratch)
