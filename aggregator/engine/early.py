"""A job's first arrivals, which may yet show a finer step or a calendar."""

from dataclasses import dataclass, field, replace

import numpy as np

from aggregator.engine.events import EARLY_ROWS, Arrival
from aggregator.errors import InputError
from aggregator.numerics import Ints
from aggregator.settings import JobSettings
from streams.time.clock import DAY, WEEK, Clock, Span
from streams.time.fitting import better_step, find_step, misfit, refined

MOST_ROWS, LONGEST = 512, 4 * WEEK
"""The watch for a calendar ends by then. Opening hours take some nights and a weekend to show."""


@dataclass(frozen=True)
class Early:
    arrivals: tuple[Arrival, ...] = ()
    times: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """Distinct and rising."""
    earlier: int = 0
    """How many of the times came before the last arrival."""

    def after(self, arrival: Arrival) -> "Early":
        times = np.union1d(self.times, arrival.batch.times) if arrival.kind in ("rows", "live") else self.times
        return Early((*self.arrivals, arrival), times, self.times.size)

    def new_step(self, clock: Clock, settings: JobSettings) -> Span | None:
        """The finer step or the calendar that these rows show, if any. Rows that keep no step are refused."""
        times, step = self.times, clock.step
        is_young = self.earlier < EARLY_ROWS
        if times.size == self.earlier:
            return None
        if settings.step and step:  # a given step only learns where its periods start
            seen = refined(step, find_step(times, clock)) if times.size <= EARLY_ROWS else step
            return seen if seen.phase is not None and seen != step else None
        # The reader has found a complete input's step from all its rows, of which these may be only the first.
        is_whole_input = self.arrivals[-1].kind == "rows" and not self.earlier
        better = None if step and is_whole_input and times.size > EARLY_ROWS else better_step(times, clock)
        if better and step and not is_young and not _differ_in_hours(step, better):
            better = None  # after the first rows, only the opening hours may still change
        is_judged = is_whole_input or (is_young and times.size >= EARLY_ROWS)
        if is_judged and (fault := misfit(times, replace(clock, step=better or step), sparse=bool(settings.series))):
            raise InputError(fault)
        return better

    def is_over(self, clock: Clock, settings: JobSettings) -> bool:
        """Whether enough rows have come for the step and the calendar to be settled."""
        times, step = self.times, clock.step
        if times.size < EARLY_ROWS or step is None:
            return False
        if settings.step or not clock.dated or not 0 < step.micros < DAY or times.size >= MOST_ROWS:
            return True
        is_always_open = times[-1] - times[0] < times.size * step.micros
        return bool(times[-1] - times[0] >= (WEEK if is_always_open else LONGEST))


def _differ_in_hours(step: Span, other: Span) -> bool:
    return step.micros == other.micros and bool(step.weekly or other.weekly)
