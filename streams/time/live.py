"""The order of live rows, which cannot be sorted."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from streams.arrow import Mask
from streams.table import Batch
from streams.time.clock import Span, commonest
from streams.time.order import Autumn, Keys, Progression


class Arrivals:
    """Rows with an outcome must come in time order. Rows without one may announce the future."""

    def __init__(self, autumn: Autumn, target: str | None, *, dated: bool) -> None:
        self._autumn, self._target = autumn, target
        self._outcomes = Progression(dated=dated)
        self._given: Progression | None = None
        self._restarts = 0

    @property
    def step(self) -> Span | None:
        return commonest(self._outcomes.steps)

    def admit(self, batch: Batch, keys: Keys, restarts: int) -> tuple[Batch, Mask]:
        """The new rows with their times, and which of them go back in time."""
        known = ~np.isnan(batch.columns[self._target]) if self._target else np.ones(len(batch), bool)
        if restarts != self._restarts:
            self._restarts, self._given = restarts, deepcopy(self._outcomes)
        batch.times, batch.repeated = self._autumn.place(keys, known)
        keys = replace(keys, times=batch.times)
        if self._given:  # a file that was written anew may hold rows that were given before
            origins, times = self._given.latest(keys.series)
            new = (keys.origins > origins) | ((keys.origins == origins) & (keys.times > times))
            batch, keys, known = batch[new], keys[new], known[new]
        checked, back = known & ~batch.repeated, np.zeros(len(batch), bool)
        back[checked] = self._outcomes.advance(keys[checked], count=not self._outcomes.steps)
        return batch, back
