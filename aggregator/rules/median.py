from dataclasses import dataclass
from typing import NamedTuple

from aggregator.numerics import weighted_quantile
from aggregator.rules.base import Outcome, Round, Rule


class MedianState(NamedTuple):
    def weigh(self, round: Round) -> float:
        x, w = round.x, round.weights
        lower, upper = weighted_quantile(x, w, 0.5 - 1e-12), weighted_quantile(x, w, 0.5 + 1e-12)
        at_lower = at_upper = 0.0
        for k in range(w.size):
            at_lower += w[k] if x[k] == lower else 0.0
            at_upper += w[k] if x[k] == upper else 0.0
        for k in range(w.size):
            w[k] *= 1 / at_lower if x[k] == lower else 1 / at_upper if x[k] == upper else 0.0
        return 0.0

    def update(self, round: Round, outcome: Outcome) -> None:
        pass


@dataclass(frozen=True, kw_only=True)
class Median(Rule):
    """The middle forecast, or the mean of the two in the middle.

    >>> from aggregator import Aggregator
    >>> Aggregator(Median()).run([[10, 12, 17]] * 4, [10] * 4).round(1)
    array([12., 12., 12., 12.])
    """

    name = "median"
    needs_forecasts = True

    def start(self, experts: int, banks: int) -> MedianState:
        return MedianState()
