from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aggregator.numerics import Floats, accumulate, keep_leaders
from aggregator.rules.base import Learner, Outcome, Round


class FTLState(NamedTuple):
    decay: float
    R: Floats

    def weigh(self, round: Round) -> float:
        keep_leaders(round.weights, self.R[round.bank])
        return 0.0

    def update(self, round: Round, outcome: Outcome) -> None:
        accumulate(self.R[round.bank], outcome.r, self.decay)


@dataclass(frozen=True, kw_only=True)
class FTL(Learner):
    """Follow the leader: the expert with the least loss so far, which is the one with the most regret.

    >>> from aggregator import Aggregator
    >>> Aggregator(FTL()).run([[10, 12, 17]] * 4, [10] * 4).round(1)
    array([13., 10., 10., 10.])
    """

    name = "ftl"

    @property
    def linearised(self) -> bool:
        return False

    def start(self, experts: int, banks: int) -> FTLState:
        return FTLState(self.decay, np.zeros((banks, experts)))
