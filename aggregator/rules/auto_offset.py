"""The offset of `auto`: a Kalman filter predicts the blend's error from five clues. Its errors also set the units."""

import math
from typing import Any, NamedTuple

import numpy as np

from aggregator import losses
from aggregator.core.jit import kernel
from aggregator.core.rounds import Records
from aggregator.numerics import HUGE, LARGEST, TINY, Floats, clip, difference, dot, largest_magnitude, smaller
from aggregator.rules.base import Round

BLEND, MEAN, CORRECTED, CLIPPED, LOW, HIGH, FIRST_CLUE = range(7)
"""A round's note holds three forecasts, what the bounds took off the last, those bounds, and the clues."""
CLUES = 5
NOTES = FIRST_CLUE + CLUES

PAST = np.dtype(
    [(name, "f8") for name in ("banks", "outcomes", "warmth", "at_level", "shrunk", "negative", "not_binary")]
    + [
        (name, "f8") for name in ("size", "miss", "stake", "steepness")
    ]  # means of |blend|, |error|, slope·error, slope²
    + [("unit", "f8")]  # of loss, for the latest outcome
)
BANK = np.dtype([(name, "f8") for name in ("outcomes", "last_blend", "last_error", "mean_error")])

UNIT_MEMORY, ERROR_MEMORY, FILTER_MEMORY = 60.0, 8.0, 2400.0
EARLY_SHARE = 1 / 3
"""Until their memory is full, the units follow about this last share of the issues."""
VARIANCE = 0.0125
"""Of a coefficient, before anything is known."""
LARGEST_CLUE, LARGEST_OFFSET = 4.0, 2.0
"""In usual errors."""
FALL = WARM_UP = 10.0


class Offset(NamedTuple):
    past: Records
    banks: Records
    coefficients: Floats
    known: Floats
    """What the coefficients' covariance has lost since its start at VARIANCE·I."""
    gain: Floats

    @staticmethod
    def start(banks: int) -> "Offset":
        records = np.zeros(1, PAST), np.zeros(banks, BANK)
        return Offset(*records, np.zeros(CLUES), np.zeros((CLUES, CLUES)), np.zeros(CLUES))


@kernel
def correct(state: Offset, round: Round) -> None:
    """Note the clues, and the blend with its predicted error added."""
    past, own, note = state.past[0], state.banks[round.bank], round.note
    blend, clues = note[BLEND], note[FIRST_CLUE:NOTES]
    clues[0] = own.last_error
    clues[1] = 4 * own.mean_error
    clues[2] = blend - own.last_blend if own.outcomes else 0.0
    clues[3] = note[MEAN] - blend
    clues[4] = 2 * math.sqrt(past.stake) if round.loss.kind == losses.SQUARE else 0.0  # keeps a mean unbiased
    note[LOW], note[HIGH] = _bounds(past, round, blend)
    offset, limit = past.warmth * dot(state.coefficients, clues), LARGEST_OFFSET * past.miss
    if note[LOW] >= 0 and FALL * blend < past.size - past.miss:  # errors at a far higher level say little here
        limit *= (FALL * blend / past.size) ** 2
    note[CORRECTED] = min(max(blend + clip(offset, limit), note[LOW]), note[HIGH])
    note[CLIPPED] = note[CORRECTED] - (blend + offset)


@kernel
def update(state: Offset, round: Round, y: float) -> None:
    past, own, note = state.past[0], state.banks[round.bank], round.note
    blend, clues = note[BLEND], note[FIRST_CLUE:NOTES]
    error, slope = difference(y, blend), slope_at(round, blend, y)
    past.negative = past.negative > 0 or min(y, note[LOW]) < 0
    past.not_binary = past.not_binary > 0 or (y != 0 and y != 1)
    past.banks += own.outcomes == 0
    past.outcomes += 1
    past.warmth = past.outcomes / (past.outcomes + WARM_UP)
    own.outcomes += 1
    # Units follow a rise at once, but a fall only slowly. So after a lasting one they start afresh.
    has_fallen = 0 < FALL * abs(error) < past.miss and FALL * abs(blend) < past.size - past.miss
    past.shrunk = past.shrunk + 1 if has_fallen else 0.0
    past.at_level = past.at_level + 1 if past.shrunk < 4 * past.banks else 1.0
    # Experts' first errors are large, and would make all later ones seem not to matter.
    latest = past.banks + (past.at_level - past.banks) * EARLY_SHARE
    pace = 1 / min(past.at_level, latest, UNIT_MEMORY * past.banks)
    # A unit that grew with this round's error would give rare events too little weight, and pull a mean toward 0.
    past.unit = max(past.stake, pace * abs(slope * error))
    steepness = math.sqrt(max(past.steepness, pace * slope * slope))
    past.size += pace * (abs(blend) - past.size)
    past.miss += pace * (abs(error) - past.miss)
    past.stake += pace * (abs(slope * error) - past.stake)
    past.steepness += pace * (slope * slope - past.steepness)
    own.last_blend, own.last_error = blend, clip(error, LARGEST_CLUE * past.miss)
    if round.loss.kind == losses.PINBALL:  # a true quantile has a mean slope of 0, not a mean error of 0
        own.mean_error += (-slope * past.stake / past.steepness - own.mean_error) / min(own.outcomes, UNIT_MEMORY)
    else:
        own.mean_error += (own.last_error - own.mean_error) / min(own.outcomes, ERROR_MEMORY)
    own.mean_error = clip(own.mean_error, LARGEST_CLUE * past.miss)
    if min(past.unit, steepness) > TINY:
        slope = slope_at(round, blend + dot(state.coefficients, clues), y)
        _filter(state, clues, clip(slope / steepness, 1e3), steepness / past.unit, past.banks)


@kernel
def _filter(state: Offset, clues: Floats, surprise: float, precision: float, banks: float) -> None:
    """A Kalman step that takes loss/unit for the negative log-likelihood, so that any loss gets its own optimum."""
    gain, known, keep = state.gain, state.known, 1 - 1 / (FILTER_MEMORY * banks)
    precision = min(precision, 1e3 / (largest_magnitude(clues) + TINY))  # or rounding would swamp the covariance
    for i in range(CLUES):
        gain[i] = precision * (VARIANCE * clues[i] - dot(known[i], clues))
    step = 1 / (banks + max(precision * dot(gain, clues), 0.0))
    for i in range(CLUES):
        state.coefficients[i] = keep * (state.coefficients[i] - step * surprise * gain[i])
        for j in range(CLUES):
            known[i, j] = keep * keep * (known[i, j] + step * gain[i] * gain[j])


@kernel
def _bounds(past: Any, round: Round, blend: float) -> tuple[float, float]:
    """Not below 0 before any data was, and for a probability not above 1. The margins keep rounding inside."""
    if round.loss.kind == losses.LOG:
        return blend / 2, (1 + blend) / 2
    least = 0.0
    for k in range(round.x.size):
        least = smaller(least, round.x[k])
    low = -LARGEST if past.negative or least < 0 else 1e-9 * blend
    return low, LARGEST if past.not_binary or blend > 1 + 1e-9 else 1 - 1e-9 * (1 - blend)


@kernel
def slope_at(round: Round, forecast: float, y: float) -> float:
    """The loss's slope, asked only within the round's bounds: a user's loss may not be defined beyond them."""
    bounded = min(max(forecast, round.note[LOW]), round.note[HIGH])
    return clip(losses.slope(round.loss, y + difference(bounded, y), y), HUGE)
