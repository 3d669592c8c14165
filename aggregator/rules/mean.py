from dataclasses import dataclass
from typing import NamedTuple

from aggregator.rules.base import Outcome, Round, Rule


class MeanState(NamedTuple):
    def weigh(self, round: Round) -> float:
        return 0.0

    def update(self, round: Round, outcome: Outcome) -> None:
        pass


@dataclass(frozen=True, kw_only=True)
class Mean(Rule):
    """The mean of the forecasts present, weighted by their priors.

    >>> from aggregator import Aggregator
    >>> Aggregator(Mean()).run([[10, 12, 17]] * 4, [10] * 4).round(1)
    array([13., 13., 13., 13.])
    """

    name = "mean"

    def start(self, experts: int, banks: int) -> MeanState:
        return MeanState()
