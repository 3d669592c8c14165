"""The mixture of `auto`: wₖ ∝ πₖ × recent accuracy × long-run regret × closeness to the others."""

import math
from typing import Any, NamedTuple

import numpy as np

from aggregator import losses
from aggregator.core.jit import kernel
from aggregator.numerics import HUGE, TINY, Floats, choose, clip, dot, exp, smaller
from aggregator.rules.auto_offset import BLEND, CORRECTED, slope_at
from aggregator.rules.base import Round

ACCURACY_MEMORY, REGRET_MEMORY = 12.0, 300.0
ACCURACY_DOUBT, REGRET_DOUBT = 8.0, 32.0
"""A track record starts with so many made-up issues in which all did equally well."""
SHARED_RATE, OWN_RATE = 0.8, 0.25
"""The learning rates on the regrets in all banks, and in the round's own."""
DAMPING = 0.15
"""How far a round's own losses join their unit, so that no single round settles who is accurate."""


class Mixture(NamedTuple):
    own_loss: Floats
    peer_loss: Floats
    """The mean loss of those present, in the same rounds."""
    R: Floats
    """Linearised regrets: row 0 for all banks, then a row for each."""
    V: Floats
    contests: Floats
    """One number: the rounds in which it had a choice."""

    @staticmethod
    def start(experts: int, banks: int) -> "Mixture":
        return Mixture(*(np.zeros(shape) for shape in [experts] * 2 + [(banks + 1, experts)] * 2 + [1]))


@kernel
def weigh(state: Mixture, past: Any, round: Round, x: Floats, w: Floats) -> float:
    """Turn priors into weights that sum to 1, and return their forecast."""
    R, V, own_R, own_V = state.R[0], state.V[0], state.R[round.bank + 1], state.V[round.bank + 1]
    banks = max(past.banks, 1.0)
    present = doubt = own_doubt = 0.0
    for k in range(w.size):
        present += w[k] > 0
        doubt += choose(w[k] > 0, V[k], 0.0)
        own_doubt += choose(w[k] > 0, own_V[k], 0.0)
    share = REGRET_DOUBT / (state.contests[0] / banks + 1) / present
    for k in range(w.size):
        shared = R[k] / math.sqrt(banks * (V[k] + share * doubt) + 1e-12)
        own = own_R[k] / math.sqrt(own_V[k] + share * own_doubt + 1e-12)
        ratio = (state.peer_loss[k] + ACCURACY_DOUBT) / (state.own_loss[k] + ACCURACY_DOUBT)
        squared = choose(round.loss.kind == losses.SQUARE, ratio, ratio * ratio)
        w[k] *= squared * squared * exp(clip(past.warmth * (SHARED_RATE * shared + OWN_RATE * own), 100.0))
    centre, spread = _normalise(w, x), 0.0
    for k in range(w.size):
        spread += w[k] * abs(x[k] - centre)
    radius = 0.5 * (spread + past.miss) + 1e-9 * abs(centre) + TINY
    for k in range(w.size):
        w[k] *= radius / max(abs(x[k] - centre), radius)  # Huber's weights
    return _normalise(w, x)


@kernel
def update(
    state: Mixture, past: Any, round: Round, x: Floats, trust: Floats, own: Floats, mixed: float, y: float
) -> None:
    """`own` holds the inputs' losses. Regrets include the offset, or weights would chase a bias that it removes."""
    present = total = least = 0.0
    for k in range(x.size):
        present += trust[k] > 0
        total += choose(trust[k] > 0, own[k], 0.0)
        least = smaller(least, own[k])  # a user's loss may be negative
    if present < 2:
        return
    state.contests[0] += 1
    peer_loss = total / present - least
    usual = past.unit / 2 if round.loss.kind == losses.SQUARE else past.unit
    scale = 1 / (past.banks * (usual + DAMPING * peer_loss))
    for k in range(x.size):
        keep = 1 - trust[k] / (ACCURACY_MEMORY * past.banks)
        state.own_loss[k] = keep * state.own_loss[k] + trust[k] * scale * (own[k] - least)
        state.peer_loss[k] = keep * state.peer_loss[k] + trust[k] * scale * peer_loss
    slope = slope_at(round, mixed + (round.note[CORRECTED] - round.note[BLEND]), y) / past.unit
    for row, forget in (0, 1 / (REGRET_MEMORY * past.banks)), (round.bank + 1, 1 / REGRET_MEMORY):
        R, V = state.R[row], state.V[row]
        for k in range(x.size):
            keep, r = 1 - trust[k] * forget, clip(trust[k] * slope * (mixed - x[k]), HUGE)
            R[k] = keep * R[k] + r
            V[k] = keep * keep * V[k] + r * r


@kernel
def _normalise(w: Floats, x: Floats) -> float:
    total = 0.0
    for k in range(w.size):
        total += w[k]
    for k in range(w.size):
        w[k] *= 1 / total
    return dot(w, x)
