"""The *cases* with the greatest loss, and their rounds. A case is a local day, or an issue if steps are longer."""

import numpy as np

from aggregator.core.rounds import Rounds, distinct
from aggregator.numerics import Floats, Ints
from aggregator.report.latest import first_and_last_issues, most_rounds
from streams.time.clock import DAY

MOST_WORST = 10


class Worst:
    rounds: Rounds
    """Those of the worst cases, and of the latest, which may yet grow."""

    def __init__(self, *, by_day: bool) -> None:
        self.by_day = by_day
        self._cases: Ints = np.zeros(0, np.int64)
        """For each round, its local day or its origin."""

    def add(self, rounds: Rounds, walls: Ints) -> None:
        cases = np.append(self._cases, walls // DAY if self.by_day else rounds.head["origin"])
        rounds = Rounds.concat([self.rounds, rounds]) if self._cases.size else rounds
        head = rounds.head[["time", "origin", "loss", "lead"]]
        rows = np.lexsort((head["origin"], head["time"]))
        if self.by_day:
            rows = rows[first_and_last_issues(head[rows])[1]]
        growing = 2 if self.by_day else 2 * int(head["lead"].max())  # so many cases may still get more rounds
        worst = _ranked(cases[rows], head["loss"][rows])
        kept = np.append(worst, distinct(cases)[-growing:])
        rows = rows[np.isin(cases[rows], kept)][-most_rounds(rounds, overhead=10) :]
        self.rounds, self._cases = rounds.take(rows), cases[rows]

    def cases(self) -> list[Rounds]:
        """From the greatest total loss. Each is in order of time."""
        ranked = _ranked(self._cases, self.rounds.head["loss"])
        return [self.rounds.where(self._cases == case) for case in ranked]


def _ranked(cases: Ints, losses: Floats) -> Ints:
    """The worst cases, from the greatest total loss."""
    each, which = np.unique(cases, return_inverse=True)
    totals = np.bincount(which, np.nan_to_num(losses))
    least = np.partition(totals, -MOST_WORST)[-MOST_WORST] if totals.size > MOST_WORST else 0.0
    chosen = np.flatnonzero((totals >= least) & (totals > 0))
    return np.asarray(each[chosen[np.argsort(-totals[chosen], kind="stable")[:MOST_WORST]]])
