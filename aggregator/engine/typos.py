"""Mistyped times. A row far ahead of the rest is held until later rows confirm that time has moved on so far."""

import numpy as np
from numpy.typing import NDArray

from aggregator.core.rounds import EARLIEST
from streams.table import Batch

CONFIRMING_TIMES = 3
"""So many times that lie near each other confirm a gap."""
SCATTERED_TIMES = 8
"""So many times confirm a gap, however far apart they lie."""


class Held:
    def __init__(self) -> None:
        self.batches: list[Batch] = []
        self.newest = EARLIEST
        """The time of the newest row that was admitted."""
        self.dropped = 0
        """How many rows were held until the series went on without them."""

    @property
    def times(self) -> list[int]:
        return sorted({time for batch in self.batches for time in batch.times.tolist()})

    def admit(self, batch: Batch, moves: NDArray[np.bool_], far: int) -> list[Batch]:
        """The rows that may be taken now, with any held ones that they confirm.

        Only the rows that `moves` marks are judged. One is held if it lies more than `far` beyond the newest.
        """
        times = batch.times[moves]
        if not times.size:
            return [batch]
        first = int(times[0]) if self.newest == EARLIEST else self.newest
        if not self.batches and times.size == 1 and times[0] - first <= far:  # live rows come one by one
            self.newest = max(first, int(times[0]))
            return [batch]
        reached = np.maximum.accumulate(np.append(first, times))
        if not self.batches and np.diff(reached).max() <= far:
            self.newest = int(reached[-1])
            return [batch]
        return self._judge(batch, moves.nonzero()[0], first, far)

    def _judge(self, batch: Batch, rows: NDArray[np.intp], newest: int, far: int) -> list[Batch]:
        earlier = [held[~np.isin(held.times, batch.times[rows])] for held in self.batches]
        # Each held time, with its rows in this batch. Those that were held earlier have none.
        waiting: dict[int, list[int]] = {time: [] for held in earlier for time in held.times.tolist()}
        confirmed: list[int] = []
        is_taken = np.ones(len(batch), bool)
        for row, time in zip(rows.tolist(), batch.times[rows].tolist(), strict=True):
            if time - newest > far:
                waiting.setdefault(time, []).append(row)
                is_taken[row] = False
                before = sorted(other for other in waiting if other <= time)
                is_near = len(before) >= CONFIRMING_TIMES and time - before[-CONFIRMING_TIMES] <= far
                if is_near or len(before) >= SCATTERED_TIMES:
                    for other in before:
                        is_taken[waiting.pop(other)] = True
                    confirmed += before
                    newest = time
            elif time > newest:  # the series goes on where it was, so the held times were mistyped
                self.dropped += sum(len(own) or 1 for own in waiting.values())
                waiting, newest = {}, time
        self.newest = newest
        still = [held[np.isin(held.times, list(waiting))] for held in [*earlier, batch[~is_taken]]]
        self.batches = [held for held in still if len(held)]
        taken = [held[np.isin(held.times, confirmed)] for held in earlier] + [batch[is_taken]]
        return [rows for rows in taken if len(rows)]
