from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aggregator.numerics import LARGEST, Floats, Ints, accumulate, keep_leaders
from aggregator.rules.base import Banked, Outcome, Round

WINDOWS = 16
"""How many comparisons' windows may be open at once. A longer window is cut short, which keeps memory constant."""


class NOPAState(NamedTuple):
    exponent: float
    window: int
    lag: int
    t: Ints
    m: Ints
    """Comparisons made."""
    regret: Floats
    """A ring of sums over each open window."""
    present: Floats
    verdicts: Floats
    """A ring of the last lag + 1 comparisons' mean regrets. All ranks are kept, as the winner may be absent."""

    def weigh(self, round: Round) -> float:
        keep_leaders(round.weights, self.verdicts[round.bank, (self.m[round.bank] + 1) % (self.lag + 1)])
        return 0.0

    def update(self, round: Round, outcome: Outcome) -> None:
        self.t[round.bank] += 1
        t, m = self.t[round.bank], self.m[round.bank] + 1
        regret, present = self.regret[round.bank], self.present[round.bank]
        for later in range(m, m + WINDOWS):
            if t <= np.ceil(later**self.exponent) - self.window * later:
                break
            accumulate(regret[later % WINDOWS], outcome.r, 1.0)
            accumulate(present[later % WINDOWS], round.trust, 1.0)
        if t >= m**self.exponent:
            self.m[round.bank] = m
            verdict = self.verdicts[round.bank, m % (self.lag + 1)]
            total, count = regret[m % WINDOWS], present[m % WINDOWS]
            for k in range(verdict.size):
                verdict[k] = total[k] / count[k] if count[k] > 0 else -LARGEST
                total[k] = count[k] = 0.0


@dataclass(frozen=True, kw_only=True)
class NOPA(Banked):
    """Follow one expert, and seldom switch.

    Comparison m comes after round m^`exponent`, and picks the least mean loss over the last `window`·m rounds.
    Its choice takes effect `lag` comparisons later.

    Liu and Teytaud (2014), "Meta online learning: experiments on a unit commitment problem".

    >>> from aggregator import Aggregator
    >>> Aggregator(NOPA()).run([[10, 12, 17]] * 4, [10] * 4).round(1)
    array([13., 10., 10., 10.])
    """

    name = "nopa"
    exponent: float = 2.0
    window: int = 15
    lag: int = 0

    def __post_init__(self) -> None:
        self.require("exponent", 1 <= self.exponent <= 10, "from 1 to 10")
        self.require("window", 1 <= self.window <= 10**6 and self.window % 1 == 0, "a whole number from 1 to 1,000,000")
        self.require("lag", self.lag in range(101), "a whole number from 0 to 100")

    @property
    def linearised(self) -> bool:
        return False

    def start(self, experts: int, banks: int) -> NOPAState:
        t, m = (np.zeros(banks, np.int64) for _ in range(2))
        regret, present = (np.zeros((banks, WINDOWS, experts)) for _ in range(2))
        verdicts = np.full((banks, int(self.lag) + 1, experts), -LARGEST)
        return NOPAState(float(self.exponent), int(self.window), int(self.lag), t, m, regret, present, verdicts)
