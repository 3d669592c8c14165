"""Each forecast's distribution, which gives its intervals and quantiles: a second pass over the round loop's events.

A quantile is the rule's forecast + a scale × that quantile of past errors over their scales. The scale follows the
size of recent errors. docs/intervals.md has the details.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from aggregator.core import shape, totals
from aggregator.core.jit import kernel, nan_kernel
from aggregator.core.levels import bound_levels
from aggregator.core.rounds import RECORDED, STALE, Records, Rounds
from aggregator.core.totals import Paths
from aggregator.numerics import HUGE, Floats, Ints

MAX_LEADS = 2048
"""Leads beyond this share one scale."""

# Memories count issues.
USUAL_MEMORY, RECENT_MEMORY, SHARED_MEMORY = 150.0, 30.0, 6.0
SHAPE_MEMORY, SHAPE_PRIOR = 400.0, 50.0
YOUTH = 16
"""Over so many outcomes, a lead's own errors take over from the guess."""
GUESS_MEMORY, GUESS_PRIOR, GUESS_RATIO = 4.0, 4.0, 0.85
LARGEST_SURPRISE = 10.0
"""An error, or a disagreement among the experts, counts as at most this many times the usual one."""
SPREAD_SHARE, SIZE_SHARE = 0.4, 0.3
"""How much of the scale moves with the experts' disagreement, and with the forecast's size."""
QUIET = 0.5
"""Errors whose scale is below this share of the usual one count for less in the shape."""
MOST_ZEROS = 0.95

SHARED = np.dtype(
    [
        ("outcomes", "f8"),
        ("learned", "f8"),  # counted as the loop counts `version`
        ("leads", "f8"),
        ("longest", "f8"),
        ("lateness", "f8"),  # how many outcomes come between an issue and its own
        ("recent", "f8"),  # the latest errors of all leads, and what is usual for the same leads
        ("usual", "f8"),
        ("guessed", "f8"),  # how many recent errors had a guess, and the sum of their ratios to it
        ("ratios", "f8"),
        ("shaped", "f8"),  # how many errors the shape rests on
        ("y", "f8"),
        ("support", "i8"),
    ]
)
LEAD = np.dtype([(name, "f8") for name in ("outcomes", "usual", "recent", "last", "spread", "size", "zeros")])


class Intervals(NamedTuple):
    aim: float
    """The quantile level that is issued in place of the rule's forecast, or 0."""
    taus: Floats
    """The level of each of the first columns of `Rounds.bounds`."""
    shared: Records
    leads: Records
    shares: Floats
    """Of the scaled errors, below each of `shape.EDGES`."""
    paths: Paths

    @staticmethod
    def start(taus: Iterable[float], aim: float, leads: int, *, has_totals: bool) -> "Intervals":
        levels, leads = np.array(list(taus), dtype=float), min(leads, MAX_LEADS)
        shares = shape.PRIOR.copy() if levels.size or aim else np.empty(0)
        paths = Paths.start(leads if has_totals and levels.size else 0)
        return Intervals(aim, levels, np.zeros(1, SHARED), np.zeros(leads, LEAD), shares, paths)


def interval_names(levels: Sequence[float], quantiles: Sequence[float] = ()) -> list[str]:
    """The names of the first columns of `Rounds.bounds`."""
    return list(bound_levels(levels, quantiles))


def advance(state: Intervals, rounds: Rounds, events: Ints, scratch: Floats) -> int:
    """Bound each round that is issued, and learn from each that is settled.

    Returns −1, or the position of an event whose lead the state has no room for.
    """
    for position in range(events.size):
        event = events[position]
        i = event if event >= 0 else ~event
        head = rounds.head[i]
        slot = min(max(head.bank if head.tau > 0 else head.lead - 1, 0), MAX_LEADS - 1)
        if slot >= state.leads.size:
            return position
        if event >= 0:
            _bound(state, slot, rounds, i)
            if state.paths.heads.size and _ends_an_issue(rounds.head, i):
                support = state.shared[0].support | head.support
                totals.bound(state.paths, rounds, i + 1 - head.lead, i, state.taus, support, scratch)
        elif head.present and abs(head.y - head.centre) < HUGE and head.role != RECORDED and head.verdict < STALE:
            _follow_shape(state, slot, head)
            if not head.suspect:
                _follow_scale(state, slot, head, _spread(rounds, i))
    return -1


@kernel
def _ends_an_issue(heads: Records, i: int) -> bool:
    return bool(heads[i].lead <= i + 1 and (i + 1 == heads.size or heads[i + 1].lead != heads[i].lead + 1))


@nan_kernel
def _bound(state: Intervals, slot: int, rounds: Rounds, i: int) -> None:
    shared, lead, head, bounds = state.shared[0], state.leads[slot], rounds.head[i], rounds.bounds[i]
    head.centre, head.scale = head.forecast, 0.0
    for j in range(bounds.size):
        bounds[j] = np.nan
    if not (head.present and (shared.outcomes or head.guess)):
        return
    head.scale = _scale(shared, lead, slot, head, _spread(rounds, i))
    support = shared.support | head.support | shape.ABOVE_ONE * (head.high > 1)
    if head.centre < -head.scale:
        support |= shape.NEGATIVE
    for j in range(state.taus.size):
        bounds[j] = _quantile(state, head, state.taus[j], support)
    if state.aim:
        head.forecast = _quantile(state, head, state.aim, support)
        head.offset += head.forecast - head.centre


@kernel
def _quantile(state: Intervals, head: Any, tau: float, support: int) -> float:
    return shape.possible(head.centre + head.scale * shape.quantile(state.shares, tau), head.scale, support)


@nan_kernel
def _spread(rounds: Rounds, i: int) -> float:
    """How far the experts lie from the forecast, with most weight on those that it follows."""
    head, total = rounds.head[i], 0.0
    for k in range(rounds.given.shape[1]):
        if rounds.trust[i, k] > 0:
            total += (abs(rounds.weights[i, k]) + 0.1 / head.present) * abs(rounds.given[i, k] - head.centre)
    return total


@kernel
def _scale(shared: Any, lead: Any, slot: int, head: Any, spread: float) -> float:
    """The error to expect."""
    scale = _recent_error(shared, lead, slot) * _inflation(shared, lead, head, spread) if shared.outcomes else 0.0
    if head.guess and lead.outcomes < YOUTH:
        guess = head.guess * _guess_ratio(shared)
        scale = guess + (scale - guess) * lead.outcomes / YOUTH
    elif not head.guess:
        scale *= 1 + _batch(shared) / (shared.outcomes + 1)
    # That nothing has erred so far is no proof that nothing will.
    return float(scale if scale > 0 else (abs(head.centre) or 1.0) / (shared.outcomes + 1))


@kernel
def _recent_error(shared: Any, lead: Any, slot: int) -> float:
    if lead.outcomes == 0:
        return float(shared.recent * math.sqrt(max(1.0, (slot + 1) / shared.longest)))
    volatility = shared.recent / shared.usual if shared.usual > 0 else 1.0
    return math.sqrt(lead.recent) * math.sqrt(lead.usual * volatility)


@kernel
def _inflation(shared: Any, lead: Any, head: Any, spread: float) -> float:
    """Errors are larger where the experts disagree more than usual, and where an amount is larger than usual."""
    factor = 1 + SPREAD_SHARE * (min(spread / lead.spread, LARGEST_SURPRISE) - 1) if lead.spread > 0 else 1.0
    if lead.size > 0 and not shared.support & shape.NEGATIVE:
        factor *= 1 + SIZE_SHARE * (min(abs(head.centre) / lead.size, LARGEST_SURPRISE) - 1)
    return float(factor)


@kernel
def _guess_ratio(shared: Any) -> float:
    """The usual ratio of an error to its guess."""
    prior = GUESS_PRIOR * max(shared.leads, 1.0)
    return float((shared.ratios + prior * GUESS_RATIO) / (shared.guessed + prior))


@kernel
def _batch(shared: Any) -> float:
    """How many outcomes tell as much as one independent one: those that are awaited together err together."""
    return float(1 + 2 * shared.lateness)


@nan_kernel
def _follow_shape(state: Intervals, slot: int, head: Any) -> None:
    shared = state.shared[0]
    shared.lateness += (max(shared.learned - head.version, 0.0) - shared.lateness) / (1 + 5 * shared.leads)
    shared.learned += 1
    if not head.scale > 0 or (head.y == head.centre and not shared.support & shape.VARIED):
        return
    error = min(max((head.y - head.centre) / head.scale, shape.EDGES[1]), shape.EDGES[-2])
    # Where next to nothing can go wrong, as with sunshine at night, an error says little about the others.
    weight = min(head.scale / (QUIET * shared.usual), 1.0) if shared.usual > 0 else 1.0
    leads = max(shared.leads, 1.0)
    overlap = max(_batch(shared) / leads, 1.0)
    unit = overlap * math.sqrt(leads)  # the errors that count as one: an issue's leads are only partly independent
    shared.shaped = min(shared.shaped + weight, (SHAPE_MEMORY - SHAPE_PRIOR) * unit)
    shape.learn(state.shares, error, weight / (SHAPE_PRIOR * unit + shared.shaped))
    if state.paths.heads.size:
        totals.learn(state.paths, head.origin, slot, error, overlap)


@kernel
def _follow_scale(state: Intervals, slot: int, head: Any, spread: float) -> None:
    shared, lead, missed = state.shared[0], state.leads[slot], abs(head.y - head.centre)
    shared.support |= head.support | shape.support_of(head.y, shared.y if shared.outcomes else head.y)
    shared.y = head.y
    error = missed / _inflation(shared, lead, head, spread)
    if lead.outcomes == 0:
        lead.usual = lead.recent = _recent_error(shared, lead, slot) if shared.outcomes else error
        lead.size = abs(head.centre)
        shared.leads += 1
        shared.longest = max(shared.longest, slot + 1.0)
    if head.guess:
        kept = 1 - 1 / (GUESS_MEMORY * shared.leads)
        shared.ratios = kept * shared.ratios + min(missed / head.guess, LARGEST_SURPRISE * _guess_ratio(shared))
        shared.guessed = kept * shared.guessed + 1
    # One huge error is limited. A second in a row is believed.
    limit = max(LARGEST_SURPRISE * lead.recent / (1 - lead.zeros), lead.last)
    counted = min(error, limit) if lead.recent > 0 else error
    lead.last = error
    lead.outcomes += 1
    shared.outcomes += 1
    # Zeros say little about the size of what comes between them, so memories stretch with their share.
    lead.zeros += ((head.y == 0) - lead.zeros) / min(lead.outcomes + 1, USUAL_MEMORY)
    lead.zeros = min(lead.zeros, MOST_ZEROS)
    busy = 1 - lead.zeros
    pace = max(busy / (SHARED_MEMORY * _batch(shared)), 1 / shared.outcomes)
    shared.recent += pace * (counted - shared.recent)
    shared.usual += pace * (lead.usual - shared.usual)
    # At first the newer errors count for more, since experts improve quickly.
    early = 2 / (lead.outcomes + 3)
    pace = max(1 / USUAL_MEMORY, early)
    lead.usual += pace * (counted - lead.usual)
    lead.recent += max(busy / RECENT_MEMORY, early) * (counted - lead.recent)
    lead.size += max(1 / RECENT_MEMORY, early) * (abs(head.centre) - lead.size)
    if lead.spread > 0:
        lead.spread += pace * (min(spread, LARGEST_SURPRISE * lead.spread) - lead.spread)
    else:
        lead.spread = spread
