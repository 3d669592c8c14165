"""A series in memory, on any stretch of which an expert can be run as `aggregator run` would run it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from aggregator.core.rounds import BELIEVED
from aggregator.engine.feeder import new_pool
from aggregator.engine.forecaster import Forecaster
from aggregator.engine.gate import Gate
from aggregator.engine.layout import outcomes_of
from aggregator.engine.schedule import schedule_of
from aggregator.errors import InputError
from aggregator.evaluate.scoring import Scoring
from aggregator.losses import as_loss
from aggregator.numerics import Floats, Ints
from aggregator.settings import RunSettings
from experts.features import seasons
from experts.pool import Pool
from streams.table import Batch, Table

MAX_STEPS = 200_000
"""Only this many of a series' last steps are used."""


class Losses(NamedTuple):
    """For each forecast: the step that it was about, and its loss, or NaN without a forecast or an outcome."""

    steps: Ints
    losses: Floats


class Backtest:
    def __init__(self, table: Table, settings: RunSettings) -> None:
        layout = Forecaster.layout_of(settings, table, [])
        rows, start = _last_rows(table, layout.known)
        y = outcomes_of(rows, layout.target)
        if len(np.unique(rows.times)) < 0.9 * len(rows):
            raise InputError(f"{table.name} has many rows for one time: keep the rows of one series")
        if start is None or np.isfinite(y).sum() < 2:
            raise InputError(f"{table.name} has fewer than two values of {layout.target!r}: give a longer series")

        self._settings, self._layout = settings, layout.with_step(table.clock.step)
        self.loss = as_loss(settings.loss or "square")
        self.schedule = schedule_of(settings, self._layout, start)
        steps = self.schedule.axis.nearest(rows.times)
        self.stop = int(steps[np.isfinite(y)].max()) + 1
        kept = (self.stop - MAX_STEPS <= steps) & (steps < self.stop) & ~rows.repeated
        self.first = int(steps[kept & np.isfinite(y)].min())
        self._steps = steps[kept]
        self._known = {name: rows.columns[name][kept] for name in layout.known}
        self._y = np.full(self.stop - self.first, np.nan)
        kept &= np.isfinite(y)
        self._y[steps[kept] - self.first] = y[kept]
        self.doubted = self._blank_doubted() if settings.guards else 0
        """How many outcomes the guards have set aside."""

    def time(self, step: int) -> str:
        return self._layout.clock.text(self.schedule.axis.times(np.array([step]))[0])

    def seasons(self, stop: int) -> seasons.Seasons:
        """The seasons that the series' step implies or, without dates, that its values before `stop` show."""
        if self._layout.clock.dated:
            return seasons.from_step(self._pool(None).setup)
        past = self._y[: stop - self.first]
        return seasons.detect(past[np.isfinite(past)][-seasons.SEARCHED_STEPS :])

    def run(self, expert: Any, first: int, stop: int) -> Losses:
        """Start an expert cold at step `first`, and score its forecasts of the steps before `stop`."""
        pool, every = self._pool({"expert": expert}), self.schedule.every
        rows = slice(*self._steps.searchsorted([first, stop]))
        pool.announce(self._steps[rows], {name: values[rows] for name, values in self._known.items()})
        issues = self.schedule.issues(first // every, stop // every + 1)
        wanted = (issues.origin >= first) & (issues.first < stop)
        origins, firsts, sizes = issues.origin[wanted], issues.first[wanted], issues.size[wanted]
        y = self._y[first - self.first : stop - self.first]
        seen = np.flatnonzero(np.isfinite(y))
        forecasts = pool.advance(first + seen, y[seen], np.column_stack([origins, firsts, sizes])).values[:, 0]

        targets = np.arange(len(forecasts)) + np.repeat(firsts + sizes - sizes.cumsum(), sizes)
        inside = targets < stop
        return Losses(targets[inside], Scoring(self.loss, y[targets[inside] - first]).values(forecasts[inside]))

    def _blank_doubted(self) -> int:
        """Blank the outcomes that `run` would doubt when they come. Later verdicts would be a look ahead."""
        places = np.flatnonzero(np.isfinite(self._y))
        gate = Gate(self.schedule.axis, seasons.for_setup(self._pool(None).setup), guarded=True)
        judged = gate.judge(self.first + places, self._y[places])
        assert judged
        doubted = places[judged.verdicts != BELIEVED]
        self._y[doubted] = np.nan
        return len(doubted)

    def _pool(self, experts: dict[str, Any] | None) -> Pool:
        return new_pool(replace(self._settings, experts=experts), self._layout, self.schedule)


def _last_rows(table: Table, columns: Sequence[str]) -> tuple[Batch, int | None]:
    """Up to `MAX_STEPS` rows, and the time of the table's first."""
    rows, start = Batch.concat([]), None
    for batch in table.batches(columns):
        if start is None:
            start = int(batch.times[0])
        rows = Batch.concat([rows, batch]) if len(rows) else batch
        rows = rows[-MAX_STEPS:]
    return rows, start
