"""The round loop. The same compiled code serves one round and a million, for every rule and interface.

Absent experts, the gradient trick, late outcomes, the guards and the accounts are handled here, outside the rules.
"""

from typing import Any, NamedTuple

import numpy as np

from aggregator import losses
from aggregator.core import guards
from aggregator.core.accounts import Accounts, enter
from aggregator.core.jit import kernel, nan_kernel
from aggregator.core.rounds import DOUBTED, RECORDED, RELEARNED, STALE, UNJUDGED, Records, Rounds
from aggregator.losses import Scorer
from aggregator.numerics import HUGE, LARGEST, Floats, Ints, choose, larger, smaller
from aggregator.rules.base import Outcome, Round, State, update, weigh

COUNTS = np.dtype(
    [(name, "i8") for name in ("experts", "learned", "late", "limited", "rescored", "latest_lead", "latest_bank")]
)


class Terms(NamedTuple):
    """How rounds are scored and learned from."""

    loss: Scorer
    guarded: bool
    linearised: bool
    score_from: int
    """Rounds about earlier times are learned from, and left out of the accounts."""


class Memory(NamedTuple):
    """All that the loop remembers, beside the rule's state."""

    accounts: Accounts
    guard: Records
    counts: Records
    mass: Floats
    """The priors as the user gave them."""
    prior: Floats
    """`mass` for the experts that have been present, 0 for the rest."""
    wild: Floats
    """How many of each expert's forecasts the guards have set aside."""
    apart: Floats
    """How far each expert has lately been from the mix."""
    latest: Floats
    """The forecasts and the trust of the last round that was issued with somebody present."""
    scratch: Floats

    @staticmethod
    def start(experts: int) -> "Memory":
        return Memory(
            accounts=Accounts.start(experts),
            guard=np.zeros(1, guards.GUARD),
            counts=np.zeros(1, COUNTS),
            mass=np.ones(experts),
            prior=np.zeros(experts),
            wild=np.zeros(experts),
            apart=np.zeros(experts),
            latest=np.zeros((2, experts)),
            scratch=np.zeros((3, experts)),
        )


def advance(state: State, terms: Terms, memory: Memory, rounds: Rounds, events: Ints) -> int:
    """Take events in order: i issues round i, and ~i settles it with its outcome.

    Returns 0, or how many events were taken when the guards ask for the rule to start afresh.
    """
    latest, stopped = -1, 0
    for position in range(events.size):
        i = events[position]
        if i >= 0:
            _issue(state, terms, memory, rounds, i)
            latest = i if rounds.head[i].present else latest
        elif _settle(state, terms, memory, rounds, ~i):
            memory.counts[0].limited = max(memory.counts[0].limited, 1)  # the fault counts as set aside
            stopped = position + 1
            break
    if latest >= 0:
        counts = memory.counts[0]
        counts.latest_lead, counts.latest_bank = rounds.head[latest].lead, rounds.head[latest].bank
        for k in range(memory.prior.size):
            memory.latest[0, k], memory.latest[1, k] = rounds.given[latest, k], rounds.trust[latest, k]
    return stopped


def judge(terms: Terms, memory: Memory, rounds: Rounds) -> None:
    """Mark the outcomes that the guards would now take for suspect. Nothing is learned."""
    for i in range(rounds.head.size):
        head = rounds.head[i]
        head.suspect = terms.guarded and abs(head.y) < HUGE and guards.strangeness(memory.guard[0], head) > 1


def score(terms: Terms, memory: Memory, rounds: Rounds, sign: float) -> None:
    """Add settled rounds to the accounts, or with sign −1 take them out. Nothing is learned."""
    for i in range(rounds.head.size):
        head = rounds.head[i]
        if abs(head.y) < HUGE and _is_scored(terms, head):
            x = memory.scratch[0]
            for k in range(x.size):
                x[k] = _recall(rounds.given[i, k], rounds.trust[i, k], head.mixed)
            enter(memory.accounts, _scorer(terms, head), head, x, rounds.trust[i], memory.scratch[1], sign)


@kernel
def _is_scored(terms: Terms, head: Any) -> bool:
    return bool(head.time >= terms.score_from and head.role != RELEARNED)


@kernel
def _scorer(terms: Terms, head: Any) -> Scorer:
    loss = terms.loss
    return Scorer(loss.kind, head.tau if head.tau > 0 else loss.tau, loss.value_address, loss.slope_address)


@kernel
def _view(terms: Terms, memory: Memory, rounds: Rounds, i: int) -> Round:
    head, experts = rounds.head[i], memory.counts[0].experts
    arrays = memory.prior, memory.scratch[0], rounds.trust[i], rounds.weights[i], rounds.notes[i]
    return Round(np.int64(head.bank), np.int64(head.lead), experts, *arrays, _scorer(terms, head))  # type: ignore[arg-type]


@nan_kernel
def _issue(state: State, terms: Terms, memory: Memory, rounds: Rounds, i: int) -> None:
    head, given, trust, x = rounds.head[i], rounds.given[i], rounds.trust[i], memory.scratch[0]
    _survey(head, given, trust, x)
    if terms.guarded and head.present and _set_wild_aside(terms, memory, head, trust):
        _survey(head, given, trust, x)
    if terms.guarded and head.present > 1 and _set_strays_aside(terms, memory, head, trust):
        _survey(head, given, trust, x)
    head.version = memory.counts[0].learned
    if head.present:
        _mix(state, terms, memory, rounds, i)
        if abs(head.reconciled) < HUGE:
            head.forecast, head.offset = head.reconciled, head.offset + head.reconciled - head.mixed
    else:
        head.forecast = head.mixed = np.nan
        head.offset = 0.0
        for k in range(x.size):
            rounds.weights[i, k] = 0.0
    if head.levels > 1:
        _uncross(rounds.head, i + 1 - head.levels, i + 1)


@nan_kernel
def _usable(given: float, trust: float) -> tuple[float, float]:
    usable = (abs(given) < HUGE) & (trust > 0)
    return choose(usable, given, 0.0), choose(usable, trust, 0.0)


@kernel
def _survey(head: Any, given: Floats, trust: Floats, x: Floats) -> None:
    """Put the forecasts in x, zero both x and trust for the absent, and note the range and mean of the rest."""
    low, high, total, present = LARGEST, -LARGEST, 0.0, 0
    for k in range(x.size):
        value, confidence = _usable(given[k], trust[k])
        x[k], trust[k] = value, confidence
        low = smaller(low, choose(confidence > 0, value, LARGEST))
        high = larger(high, choose(confidence > 0, value, -LARGEST))
        total += value
        present += confidence > 0
    head.low, head.high, head.present, head.mean = low, high, present, total / max(present, 1)


@kernel
def _set_wild_aside(terms: Terms, memory: Memory, head: Any, trust: Floats) -> bool:
    guard, x = memory.guard[0], memory.scratch[0]
    if terms.loss.kind == losses.LOG:
        centre, allowed = 0.5, 0.5
    elif guards.plainly_sane(guard, head.low, head.high):
        return False
    else:
        centre, allowed = guard.last, guards.allowed_distance(guard, x, trust, memory.scratch[1], memory.scratch[2])
    for k in range(x.size):
        if trust[k] > 0 and abs(x[k] - centre) > allowed:
            trust[k] = 0.0
            memory.wild[k] += 1
    return True


@kernel
def _set_strays_aside(terms: Terms, memory: Memory, head: Any, trust: Floats) -> bool:
    guard, x = memory.guard[0], memory.scratch[0]
    # Experts' quantiles differ far more than their errors suggest, most of all in the tails.
    if terms.loss.kind == losses.LOG or head.tau > 0 or guards.plainly_together(guard, head, x, trust, memory.apart):
        return False
    middle = guards.middle(guard, x, trust, memory.scratch[1])
    for k in range(x.size):
        if trust[k] > 0 and guards.strays(guard, x[k], middle, memory.apart[k]):
            trust[k] = 0.0
            memory.wild[k] += 1
    return True


@kernel
def _mix(state: State, terms: Terms, memory: Memory, rounds: Rounds, i: int) -> None:
    head, trust, w, x, counts = rounds.head[i], rounds.trust[i], rounds.weights[i], memory.scratch[0], memory.counts[0]
    if counts.experts < x.size:
        for k in range(x.size):
            if trust[k] > 0 and memory.prior[k] == 0:
                memory.prior[k] = memory.mass[k]
                counts.experts += 1
    for k in range(x.size):
        w[k] *= memory.prior[k] * trust[k]
    head.offset = weigh(state, _view(terms, memory, rounds, i))
    total, mixed = _sums(w, x)
    if total <= 0:
        for k in range(x.size):
            w[k] = memory.prior[k] * trust[k]
        total, mixed = _sums(w, x)
    for k in range(x.size):
        w[k] /= total
    # Where all agree, rounding must not pass for regret: scale-free rules would magnify it.
    head.forecast = head.mixed = (head.low if head.low == head.high else mixed / total) + head.offset


@kernel
def _sums(w: Floats, x: Floats) -> tuple[float, float]:
    total = mixed = 0.0
    for k in range(x.size):
        total += w[k]
        mixed += w[k] * x[k]
    return total, mixed


@nan_kernel
def _uncross(head: Records, start: int, stop: int) -> None:
    """Sort the forecasts of one time's quantile levels, passing over blank ones."""
    for i in range(start + 1, stop):
        upper = i
        for lower in range(i - 1, start - 1, -1):
            if head[lower].forecast <= head[upper].forecast:
                break
            if head[lower].present and head[upper].present:
                head[lower].forecast, head[upper].forecast = head[upper].forecast, head[lower].forecast
                upper = lower
    for i in range(start, stop):
        if head[i].present:
            head[i].offset += head[i].forecast - head[i].mixed


@nan_kernel
def _recall(given: float, trust: float, mixed: float) -> float:
    """An expert's forecast. The absent are taken to have agreed with the rule, which gives them no regret."""
    return float(choose(trust > 0, given, mixed))


@nan_kernel
def _settle(state: State, terms: Terms, memory: Memory, rounds: Rounds, i: int) -> bool:
    """Score a round and learn from it. True when the guards ask for the rule to start afresh."""
    head, trust, guard, counts = rounds.head[i], rounds.trust[i], memory.guard[0], memory.counts[0]
    x, own, r = memory.scratch[0], memory.scratch[1], memory.scratch[2]
    y, loss = head.y, _scorer(terms, head)
    if not abs(y) < HUGE:
        return False
    watched = terms.guarded and loss.kind != losses.LOG
    learns = head.role != RECORDED
    if head.verdict != UNJUDGED:
        head.suspect = head.verdict >= DOUBTED
    elif learns:
        head.suspect = watched and guards.is_suspect(guard, head)
    else:
        head.suspect = watched and guards.strangeness(guard, head) > 1
    mixed = head.mixed
    slope = losses.slope(loss, mixed, y) if terms.linearised and head.present else 0.0
    for k in range(x.size):
        recalled = _recall(rounds.given[i, k], trust[k], mixed)
        x[k], r[k] = recalled, trust[k] * slope * (mixed - recalled)
    scored = enter(memory.accounts, loss, head, x, trust, own, 1.0 if _is_scored(terms, head) else 0.0)
    if not learns:
        return False
    is_stuck = head.suspect and guard.repeats > 0  # an expert that echoes such a value has foreseen nothing
    if watched and head.present and head.verdict != STALE and not is_stuck:
        guards.follow_experts(memory.apart, head, rounds.given[i], trust)
    if head.suspect:
        counts.limited += scored
        return False
    if head.verdict == STALE:
        guards.follow_level(guard, y)
        return False
    if scored:
        suffered = head.loss if mixed == head.forecast else losses.value(loss, mixed, y)
        if not terms.linearised:
            for k in range(x.size):
                r[k] = trust[k] * (suffered - own[k])
        update(state, _view(terms, memory, rounds, i), Outcome(y, mixed, suffered, own, r))
        counts.late += head.version != counts.learned
        counts.learned += 1
    return watched and guards.accept(guard, head, x, trust, own)
