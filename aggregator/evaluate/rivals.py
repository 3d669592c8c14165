"""The main rules behind one type of state, so that comparing them all compiles the loop once, not once for each."""

from dataclasses import dataclass
from typing import NamedTuple

from aggregator.rules import as_rule
from aggregator.rules.base import Outcome, Round, Rule, State, update, weigh


class RivalState(NamedTuple):
    chosen: int
    """The place in `MAIN_RULES` of the rule that plays. The others' states are empty."""
    mean: State
    median: State
    hedge: State
    squint: State
    nopa: State
    mlpol: State
    boa: State

    def weigh(self, round: Round) -> float:
        if self.chosen == MEAN:
            return weigh(self.mean, round)
        if self.chosen == MEDIAN:
            return weigh(self.median, round)
        if self.chosen == HEDGE:
            return weigh(self.hedge, round)
        if self.chosen == SQUINT:
            return weigh(self.squint, round)
        if self.chosen == NOPA:
            return weigh(self.nopa, round)
        if self.chosen == MLPOL:
            return weigh(self.mlpol, round)
        return weigh(self.boa, round)

    def update(self, round: Round, outcome: Outcome) -> None:
        if self.chosen == HEDGE:
            update(self.hedge, round, outcome)
        elif self.chosen == SQUINT:
            update(self.squint, round, outcome)
        elif self.chosen == NOPA:
            update(self.nopa, round, outcome)
        elif self.chosen == MLPOL:
            update(self.mlpol, round, outcome)
        elif self.chosen == BOA:
            update(self.boa, round, outcome)


MAIN_RULES = RivalState._fields[1:]
MEAN, MEDIAN, HEDGE, SQUINT, NOPA, MLPOL, BOA = range(len(MAIN_RULES))


@dataclass(frozen=True, kw_only=True)
class Rival(Rule):
    """One of `MAIN_RULES`, with its default settings."""

    chosen: str

    @property
    def linearised(self) -> bool:
        return as_rule(self.chosen).linearised

    def start(self, experts: int, banks: int) -> RivalState:
        states = (as_rule(name).start(experts if name == self.chosen else 0, banks) for name in MAIN_RULES)
        return RivalState(MAIN_RULES.index(self.chosen), *states)
