"""The default rule: a mixture within each group, a mixture across them, an offset, and a safety net.

A *bank* is a lead or a quantile level. An *issue* has a round for each bank. Their errors go together, so an issue
counts as one observation, and memories count issues. See docs/auto.md.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aggregator import losses
from aggregator.core.jit import kernel
from aggregator.numerics import TINY, Floats, Ints, dot
from aggregator.rules import auto_mixture, auto_net, auto_offset
from aggregator.rules.auto_offset import BLEND, CLIPPED, CORRECTED, MEAN, NOTES
from aggregator.rules.base import MAX_GROUPS, Outcome, Round, Rule


class AutoState(NamedTuple):
    groups: Ints
    """Each expert's group, from 1; 0 for one that stands alone."""
    within: auto_mixture.Mixture
    across: auto_mixture.Mixture
    """Of groups and lone experts. A group takes the column of its first member."""
    offset: auto_offset.Offset
    net: auto_net.Net
    scratch: Floats

    def weigh(self, round: Round) -> float:
        past, note, weights = self.offset.past[0], round.note, round.weights
        x, shares, members = self.scratch[0], self.scratch[1], self.scratch[2]
        present = total = 0.0
        for k in range(x.size):
            x[k], shares[k] = round.x[k], weights[k]
            present += round.trust[k] > 0
            total += x[k]
        for group in range(1, _count(self.groups) + 1):
            first, mass = _split_off(self.groups, group, shares, members)
            if mass > 0:
                x[first] = note[NOTES + group - 1] = auto_mixture.weigh(self.within, past, round, round.x, members)
                shares[first] = mass
                for k in range(x.size):
                    weights[k] = members[k] if self.groups[k] == group else weights[k]
        auto_mixture.weigh(self.across, past, round, x, shares)
        for group in range(1, _count(self.groups) + 1):
            _, share = _split_off(self.groups, group, shares, members)
            for k in range(x.size):
                shares[k] += share * weights[k] * (self.groups[k] == group)
        note[BLEND], note[MEAN] = dot(shares, round.x), total / present
        auto_offset.correct(self.offset, round)
        kept = auto_net.weigh(self.net, past.banks, round, shares, present)
        note[CLIPPED] *= kept
        for k in range(x.size):
            x[k] = shares[k] = members[k] = 0.0  # the state is left as it was found
        return float(kept * (note[CORRECTED] - note[BLEND]))

    def update(self, round: Round, outcome: Outcome) -> None:
        past, note, y = self.offset.past[0], round.note, outcome.y
        auto_net.update(self.net, round, outcome, note[MEAN], note[CORRECTED])
        auto_offset.update(self.offset, round, y)
        if past.unit <= TINY:
            return
        x, trust, members, own = self.scratch[0], self.scratch[1], self.scratch[2], self.scratch[3]
        for k in range(x.size):
            x[k], trust[k], own[k] = round.x[k], round.trust[k], outcome.losses[k]
        for group in range(1, _count(self.groups) + 1):
            first, confidence = _split_off(self.groups, group, trust, members)
            if confidence > 0:
                mixed = note[NOTES + group - 1]
                auto_mixture.update(self.within, past, round, x, members, own, mixed, y)
                x[first], trust[first], own[first] = mixed, confidence, losses.value(round.loss, mixed, y)
        auto_mixture.update(self.across, past, round, x, trust, own, note[BLEND], y)
        for k in range(x.size):
            x[k] = trust[k] = members[k] = own[k] = 0.0


@kernel
def _count(groups: Ints) -> int:
    count = 0
    for k in range(groups.size):
        count = max(count, groups[k])
    return min(count, MAX_GROUPS)


@kernel
def _split_off(groups: Ints, group: int, values: Floats, members: Floats) -> tuple[int, float]:
    """Move a group's values to `members`. Returns its first column and its largest value."""
    first, largest = groups.size - 1, 0.0
    for k in range(groups.size):
        members[k] = values[k] if groups[k] == group else 0.0
        values[k] -= members[k]
        first = min(first, k) if groups[k] == group else first
        largest = max(largest, members[k])
    return first, largest


@dataclass(frozen=True, kw_only=True)
class Auto(Rule):
    """A mixture of the experts and their groups, plus a forecast of its own error, with a regret bound.

    >>> from aggregator import Aggregator
    >>> forecasts = Aggregator(Auto()).run([[12, 13, 17]] * 200, [10] * 200)
    >>> round(forecasts[-1])  # although all three are too high
    10
    """

    name = "auto"
    version = 2
    needs_forecasts = takes_groups = True
    notes = NOTES + MAX_GROUPS

    @property
    def banked(self) -> bool:
        return True

    @property
    def banked_levels(self) -> bool:
        return True

    def start(self, experts: int, banks: int) -> AutoState:
        within, across = (auto_mixture.Mixture.start(experts, banks) for _ in range(2))
        offset, net = auto_offset.Offset.start(banks), auto_net.Net.start(experts)
        return AutoState(np.zeros(experts, np.int64), within, across, offset, net, np.zeros((4, experts)))

    def clipped(self, notes: Floats) -> Floats:
        return notes[:, CLIPPED]

    def bound(self, state: AutoState, prior: Floats, chosen: Ints) -> float | None:
        return auto_net.bound(state.net, float(prior[chosen].sum()))
