"""The scale of MASE and RMSSE: how far a series' outcomes lie from those of a season earlier."""

import math

import numpy as np

from aggregator.core.doubts import Verdicts
from aggregator.core.rounds import EARLIEST, LATEST, Records
from aggregator.core.scores import Scale
from aggregator.engine.layout import Layout
from aggregator.engine.season import season_length
from aggregator.engine.values import Values
from aggregator.numerics import HUGE, Floats, Ints
from aggregator.settings import JobSettings
from streams.time.clock import Clock

TIDY_EVENTS, TIDY_ROUNDS = 64, 1024
"""Old outcomes are summed after so many events, or after one with so many rounds."""


class NaiveErrors:
    """The seasonal naive forecast's errors on the outcomes that the guards believe.

    Outcomes are kept while their value or their verdict may change. Older ones are summed, so memory is bounded.
    """

    def __init__(self) -> None:
        self._new: list[tuple[Ints, Floats]] = []
        self._recent = Values()
        self._aside: set[int] = set()
        """The times of the recent outcomes that are set aside."""
        self._sums = np.zeros((2, 3))
        """The errors' count, absolute sum and sum of squares: before `score_from`, and in all."""
        self._summed_until = EARLIEST
        self._events = 0

    def add(self, times: Ints, y: Floats) -> None:
        self._new.append((times, y))

    def add_scored(self, head: Records) -> None:
        """Take a log's outcomes, which its book has judged."""
        if len(head):
            self.add(head["time"].copy(), np.where(head["suspect"], np.nan, head["y"]))

    def obey(self, verdicts: Verdicts) -> None:
        for time, change in verdicts.changes.items():
            if change:
                self._aside.add(time)
            else:
                self._aside.discard(time)

    def tidy(self, now: int, rounds: int, settings: JobSettings, layout: Layout) -> None:
        """Call this after each event, with its number of rounds. All outcomes up to `now` must have been judged."""
        self._events += 1
        if self._events < TIDY_EVENTS and rounds < TIDY_ROUNDS:
            return
        self._events = 0
        times, y = self._believed()
        until = min(now, int(times.max(initial=EARLIEST))) - layout.patience
        if until <= self._summed_until or not (old := int(times.searchsorted(until, side="right"))):
            return
        self._sums = self._summed(times[:old], y[:old], settings, layout)
        self._summed_until = until
        first_needed = int(times[max(old - season_length(settings, layout), 0)])
        self._recent.forget(first_needed)
        self._aside = {time for time in self._aside if time >= first_needed}

    def scale(self, settings: JobSettings, layout: Layout) -> Scale:
        """From the outcomes before `score_from`. Where there are too few, from all."""
        before, whole = self._summed(*self._believed(), settings, layout)
        count, absolute, square = (before if before.any() else whole).tolist()
        count = max(count, 1)
        return Scale(season_length(settings, layout), absolute / count, math.sqrt(square / count))

    def _believed(self) -> tuple[Ints, Floats]:
        """The times and values of the recent outcomes that are not set aside."""
        if self._new:
            times, y = map(np.concatenate, zip(*self._new, strict=True))
            usable = (np.abs(y) < HUGE) & (times > self._summed_until)
            self._recent.put(times[usable], y[usable])
            self._new = []
        times, y = self._recent.steps, self._recent.values
        if not self._aside:
            return times, y
        believed = ~np.isin(times, list(self._aside))
        return times[believed], y[believed]

    def _summed(self, times: Ints, y: Floats, settings: JobSettings, layout: Layout) -> Floats:
        """The sums with these outcomes' errors too. They are added in turn, so no digit depends on the batches."""
        later, earlier = _a_season_apart(times, season_length(settings, layout), layout.clock)
        errors, times = np.abs(y[later] - y[earlier]), times[later]
        terms = np.stack([np.ones(errors.size), errors, errors**2])
        first = times.searchsorted(self._summed_until, side="right")
        start = LATEST if settings.score_from is None else layout.moment(settings.score_from, "--score-from")
        parts = terms[:, first : times.searchsorted(start)], terms[:, first:]
        return np.array([np.column_stack(pair).cumsum(axis=1)[:, -1] for pair in zip(self._sums, parts, strict=True)])


def _a_season_apart(times: Ints, season: int, clock: Clock) -> tuple[Ints, Ints]:
    """The places of the times that have another one a season earlier, and those of the others.

    Without a season, each time is paired with the one before, however long ago that was.
    """
    steps = clock.nearest(times, int(times[0])) if season > 1 and times.size else np.arange(times.size)
    earlier = steps.searchsorted(steps - season)
    later = np.flatnonzero(steps[earlier] == steps - season)
    return later, earlier[later]
