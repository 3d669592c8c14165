"""Guards against wild forecasts and outcomes. Each is judged from its own round and the past alone.

The guard follows the last outcome, the largest outcome (`size`) and the largest recent error (`reach`). Its limits are
multiples of those, so they hold at any scale, and wider while there is little past to go by.
"""

from typing import Any

import numpy as np

from aggregator.core.jit import kernel, nan_kernel
from aggregator.core.rounds import EARLIEST
from aggregator.numerics import LARGEST, Floats, choose, larger, smaller, weighted_quantile

GUARD = np.dtype(
    [
        ("outcomes", "f8"),  # not counting zeros, which say nothing of scale
        ("last", "f8"),
        ("size", "f8"),
        ("reach", "f8"),
        ("limit", "f8"),  # how far from `last` any forecast may lie
        ("suspects", "i8"),  # times in a row with a suspect outcome
        ("repeats", "i8"),  # how many more there were that had the value of the one before
        ("suspect_time", "i8"),
        ("suspect_y", "f8"),
        ("strangeness", "f8"),  # of the first of them
        ("is_drastic", "i8"),  # whether it was so far out that the rule must forget it, if it proves a fault
        # A new level may prove to be a fault that ends. This is how far away it was, and what held before it.
        ("excursion", "f8"),
        ("former_last", "f8"),
        ("former_size", "f8"),
        ("former_reach", "f8"),
    ]
)
PATIENCE = 3
"""So many suspect outcomes in a row are set aside; the next is a new level."""
MOST_REPEATS = 100
"""So many suspect outcomes that only repeat the one before do not count towards `PATIENCE`."""
APART = 3.0
"""A forecast may lie this many times further from the others than its expert or any error has lately."""
SEEN = 1e-300
"""Added to an expert's distance from the mix, so that 0 is left for one that has not been seen."""
FADE = 0.999
"""What is left of the largest error, and of the largest distance, after one more round."""


@kernel
def plainly_sane(guard: Any, low: float, high: float) -> bool:
    """Whether all forecasts lie within the usual distance of the last outcome."""
    return bool(max(high - guard.last, guard.last - low) <= guard.limit)


@kernel
def allowed_distance(guard: Any, x: Floats, trust: Floats, scratch: Floats, mass: Floats) -> float:
    """How far from the last outcome a forecast of this round may lie. Experts that move together may move further."""
    nearest = LARGEST
    for k in range(x.size):
        scratch[k] = abs(x[k] - guard.last)
        mass[k] = 1.0 if trust[k] > 0 and scratch[k] > 0 else 0.0
        nearest = min(nearest, scratch[k] if trust[k] > 0 else LARGEST)
    if guard.limit == 0:
        return 500 * weighted_quantile(scratch, mass, 0.5)
    return float(max(guard.limit, min(50 * nearest, 1e4 * guard.limit)))


@kernel
def plainly_together(guard: Any, head: Any, x: Floats, trust: Floats, apart: Floats) -> bool:
    """Whether no forecast `strays`. This spares most rounds the search for the middle one, which costs two rounds."""
    reach = guard.reach
    if head.high - head.low <= APART * reach:
        return True
    low, high = -LARGEST, LARGEST  # none strays from a middle between these
    for k in range(x.size):
        allowed = choose(trust[k] > 0, APART * larger(apart[k], reach), LARGEST)
        low = larger(low, x[k] - allowed)
        high = smaller(high, x[k] + allowed)
    between = 0
    for k in range(x.size):
        between += (trust[k] > 0) & (x[k] >= low) & (x[k] <= high)
    return bool(2 * between > head.present)


@kernel
def middle(guard: Any, x: Floats, trust: Floats, mass: Floats) -> float:
    """The median forecast. Of two in the middle, the one nearer the last outcome."""
    for k in range(x.size):
        mass[k] = 1.0 if trust[k] > 0 else 0.0
    lower, upper = weighted_quantile(x, mass, 0.5), weighted_quantile(x, mass, 0.5 + 1e-6)
    return lower if abs(lower - guard.last) <= abs(upper - guard.last) else upper


@kernel
def strays(guard: Any, forecast: float, middle: float, apart: float) -> bool:
    """Whether a forecast is far from the others and from the last outcome, for an expert that has been `apart`."""
    allowed = max(APART * _leeway(guard) * max(apart, guard.reach), 0.5 * abs(middle))
    return bool(apart > 0 and guard.reach > 0 and min(abs(forecast - middle), abs(forecast - guard.last)) > allowed)


@nan_kernel
def follow_experts(apart: Floats, head: Any, given: Floats, trust: Floats) -> None:
    """Note how far each expert was from the mix. A wild forecast counts only where it proved the better one."""
    mixed, y = head.mixed, head.y
    for k in range(apart.size):
        counts = (trust[k] > 0) | (abs(given[k] - y) < 0.5 * abs(mixed - y))
        apart[k] = larger(FADE * apart[k], choose(counts, abs(given[k] - mixed) + SEEN, 0.0))


@kernel
def _leeway(guard: Any) -> float:
    """How much wider the limits are for lack of a past. It falls to 1."""
    return float(1 + 100 / (guard.outcomes * guard.outcomes + 0.1))


@kernel
def strangeness(guard: Any, head: Any) -> float:
    """How far an outcome lies from all of its round's forecasts, in units where more than 1 is suspect."""
    low, high = (head.low, head.high) if head.present else (guard.last, guard.last)
    excess = max(head.y - high, low - head.y)
    errors = 20 if abs(head.y) > guard.size else 5  # a spike is likelier to be real than a fall to nothing
    ordinary = max(errors * guard.reach, 0.5 * max(guard.size, max(high, -low)))
    is_event = head.y == 1 and low >= 0  # the first 1 after many a 0
    if excess <= ordinary or ordinary == 0 or is_event:
        return 0.0
    return float(excess / (ordinary * _leeway(guard)))


@kernel
def is_suspect(guard: Any, head: Any) -> bool:
    """Judge an outcome, and count it towards a change of level."""
    strange = strangeness(guard, head)
    stuck = guard.suspects > 0 and head.y == guard.suspect_y
    if strange <= 1 and not stuck:
        return False
    if guard.suspects == 0:
        guard.strangeness, guard.repeats = strange, 0
        guard.is_drastic = not head.present or abs(head.y - head.mixed) > 20 * guard.reach
    if guard.suspects == 0 or head.time != guard.suspect_time or head.time == EARLIEST:
        if stuck and guard.repeats < MOST_REPEATS:
            guard.repeats += 1
        else:
            guard.suspects += 1
        guard.suspect_time, guard.suspect_y = head.time, head.y
    return bool(guard.suspects <= PATIENCE)


@kernel
def _error(guard: Any, head: Any, x: Floats, trust: Floats, scratch: Floats) -> float:
    """The round's error, or the middle expert's if less: one that diverges must not drag the limits along with it."""
    error = abs(head.y - head.mixed) if head.present else 0.0
    if error <= guard.reach or guard.size == 0:
        return float(error)
    for k in range(x.size):
        scratch[k] = abs(x[k] - head.y)
    return float(min(error, weighted_quantile(scratch, trust, 0.5)))


@kernel
def follow_level(guard: Any, y: float) -> None:
    guard.last, guard.size = y, max(guard.size, abs(y))
    guard.limit = _leeway(guard) * max(30 * guard.reach, 3 * guard.size)


@kernel
def accept(guard: Any, head: Any, x: Floats, trust: Floats, scratch: Floats) -> bool:
    """Take in an outcome that is not suspect. True when it shows up a fault, whose lessons are best forgotten."""
    error = _error(guard, head, x, trust, scratch)
    if guard.suspects:
        if guard.strangeness < 100:  # spikes that recur become ordinary
            guard.reach = max(2 * guard.reach, 0.05 * guard.size)
        if guard.suspects > PATIENCE and guard.is_drastic:
            guard.excursion = max(abs(head.y - guard.last), error)
            guard.former_last, guard.former_size, guard.former_reach = guard.last, guard.size, guard.reach
        guard.suspects = 0
    guard.outcomes += head.y != 0
    guard.reach = max(FADE * guard.reach, error)
    guard.size = max(guard.size, abs(head.y))
    came_back = guard.excursion > 0 and max(abs(head.y - guard.former_last), error) < guard.excursion / 4
    began_wild = guard.outcomes <= PATIENCE + 1 and 0 < 1e6 * abs(head.y) < max(guard.size, guard.reach)
    if came_back:
        guard.size, guard.reach, guard.excursion = guard.former_size, guard.former_reach, 0.0
    if began_wild:
        guard.size, guard.reach, guard.outcomes = abs(head.y), 0.0, 1.0
    follow_level(guard, head.y)
    return bool(came_back or began_wild)
