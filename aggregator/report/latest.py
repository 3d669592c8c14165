"""The latest rounds, which the pages show in full."""

import math
from typing import Any

import numpy as np

from aggregator.core.rounds import Records, Rounds, distinct

LATEST_TIMES = 400
MOST_CELLS = 2_000_000


def latest(rounds: Rounds, times: int = LATEST_TIMES) -> Rounds:
    """In order of time, the first and the last issue for each of the latest times."""
    head = rounds.head
    if not rounds.size:
        return rounds
    earliest = distinct(head["time"])[-times:][0]
    rows = np.flatnonzero(head["time"] >= earliest)
    rows = rows[np.lexsort((head["origin"][rows], head["time"][rows]))]
    first, last = first_and_last_issues(head[["time", "origin"]][rows])
    return rounds.take(rows[first | last][-most_rounds(rounds, overhead=50) :])


def most_rounds(rounds: Rounds, overhead: int) -> int:
    """How many such rounds may be kept. Each counts as a cell for each expert, and `overhead` more."""
    return math.ceil(MOST_CELLS / (int(rounds.given.shape[1]) + overhead))


def first_and_last_issues(head: Records) -> tuple[Any, Any]:
    """Among rounds in order of time and origin, those of each time's first issue, and those of its last."""
    times, origins = head["time"], head["origin"]
    first_rows = times.searchsorted(times)
    last_rows = times.searchsorted(times, "right") - 1
    return origins == origins[first_rows], origins == origins[last_rows]


def last_issues(rounds: Rounds) -> Rounds:
    """Of rounds in order of time and origin, each time's last issue."""
    return rounds.where(first_and_last_issues(rounds.head)[1])
