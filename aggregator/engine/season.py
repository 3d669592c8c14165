"""The season that a clock suggests, for the naive forecasts that scores and pages compare with."""

from typing import NamedTuple

from aggregator import kinds
from aggregator.engine.layout import Layout
from aggregator.settings import JobSettings, PoolSettings
from streams.time.clock import DAY, SECOND, WEEK, Clock, Span

YEAR, YEAR_OF_WEEKS = 365.25 * DAY, 52 * WEEK


class Season(NamedTuple):
    step: float
    length: float
    """Both are in the unit of the times. The length is 0 where there is no season."""

    @staticmethod
    def of(clock: Clock) -> "Season":
        """The shortest of a day, a week and a year that holds a whole number of steps, and more than one."""
        if not (clock.dated and clock.step):
            return Season(clock.step.micros if clock.step else 1, 0)
        step = clock.step.seconds * SECOND
        follows_months = clock.step.months or clock.step.splits_months
        for length in [YEAR] if follows_months else [DAY, WEEK, YEAR_OF_WEEKS]:
            steps = length / step
            if steps > 1.5 and abs(steps - round(steps)) < 0.01:
                return Season(step, length)
        return Season(step, 0)

    @property
    def steps(self) -> int:
        return max(round(self.length / self.step), 1)


def season_length(settings: JobSettings, layout: Layout) -> int:
    """In steps, for the scores: the shortest that the user gives, or else the clock's."""
    if isinstance(settings, PoolSettings) and (given := kinds.seasons(settings.season)):
        return min(given)
    season, step = Season.of(layout.clock), layout.clock.step
    if season.length in (0, YEAR_OF_WEEKS):  # by custom, weekly data are scaled by the change from the last week
        return 1
    if step and step.weekly:  # closed periods are no steps
        return layout.in_steps(Span(int(season.length)), "--step")
    return season.steps
