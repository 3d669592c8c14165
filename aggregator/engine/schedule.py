"""When `run` issues forecasts, what it knows then, and which steps they are for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from aggregator.core.book import MAX_OPEN
from aggregator.engine.layout import Layout
from aggregator.errors import InputError
from aggregator.kinds import TIME_OF_DAY, Length, length
from aggregator.numerics import Ints
from aggregator.settings import PoolSettings
from streams.arrow import Mask
from streams.time.calendars import Weekly
from streams.time.clock import DAY, HOUR, MINUTE, Clock, Span

MAX_STEPS = 20_000
"""The limit on the horizon, on the steps between issues and on the delay."""
EVERY_DAY = Weekly(DAY, tuple(range(0, 7 * DAY, DAY)))


class Issues(NamedTuple):
    origin: Ints
    """The last step whose outcome is known."""
    first: Ints
    size: Ints
    """The forecasts are for `size` steps from `first`."""
    moment: Ints
    """The time of issue."""

    def part(self, start: int, stop: int) -> "Issues":
        return Issues._make([array[start:stop] for array in self])


@dataclass(frozen=True)
class Axis:
    """The clock's steps, numbered from the first row."""

    clock: Clock
    start: int
    stamps: str

    def times(self, steps: Ints) -> Ints:
        return self.clock.times(steps, self.start)

    def nearest(self, times: Ints) -> Ints:
        return self.clock.nearest(times, self.start)

    def is_open(self, times: Ints) -> Mask:
        return self.clock.is_open(times, self.start)

    def ended_by(self, moments: Ints) -> Ints:
        """The last step whose interval is over at each moment."""
        if self._open_for:
            return self.clock.steps(self.clock.instants(self.clock.wall(moments) - self._open_for), self.start)
        return self.clock.steps(moments, self.start) - self._marks_starts

    def end_of(self, step: int) -> int:
        if self._open_for:
            return int(self.clock.instants(self.clock.wall(self.times(np.array([step]))) + self._open_for)[0])
        return int(self.times(np.array([step + self._marks_starts]))[0])

    def describe(self) -> str:
        step = self.clock.step
        return f"; the calendar is '{step}'" if step and (step.on or step.zone) else ""

    @property
    def _marks_starts(self) -> bool:
        return self.stamps == "start" and self.clock.dated

    @property
    def _open_for(self) -> int:
        """How long an interval lasts after its stamp, where it may end before the next one starts."""
        step = self.clock.step
        return step.micros if step and step.weekly and self._marks_starts else 0


@dataclass(frozen=True)
class Grid:
    """After steps N−1, 2N−1, …, forecast the next H. Outcomes of the last `delay` steps are not known yet."""

    axis: Axis
    horizon: int
    every: int
    delay: int

    def issues(self, start: int, stop: int) -> Issues:
        return self._after(np.arange(start + 1, stop + 1) * self.every - 1)

    def known_by(self, moment: int) -> int:
        return int(self.axis.ended_by(np.array([moment]))[0]) - self.delay

    def issued_by(self, moment: int) -> int:
        """How many issues are due at this moment."""
        return (self.known_by(moment) + self.delay + 1) // self.every

    def extra(self, known: int, done: int) -> Issues | None:
        """One more issue where the input ends off the grid, so that the user always gets the future."""
        now = known + self.delay
        return self._after(np.array([now])) if now > done * self.every - 1 else None

    def describe(self) -> str:
        late = f"with outcomes known {_steps(self.delay)} late" if self.delay else "knowing all outcomes so far"
        ahead = "step is" if self.horizon == 1 else f"{self.horizon} steps are"
        often = "step" if self.every == 1 else f"{self.every} steps"
        return f"the next {ahead} forecast every {often}, {late}{self.axis.describe()}"

    def _after(self, now: Ints) -> Issues:
        return Issues(now - self.delay, now + 1, np.full(now.size, self.horizon), self.axis.times(now))


@dataclass(frozen=True)
class Deadline:
    """Each open day at one local time, forecast the next `days` open days, or else `horizon` steps from midnight."""

    axis: Axis
    horizon: int
    every: int
    at: int
    days: int | None
    delay: int
    """In the unit of the times. A negative one reaches at most to the end of the day of issue."""
    open_days: Weekly
    lag: int = 0
    """A delay in steps, under a calendar in which they are not equally far apart."""

    def issues(self, start: int, stop: int) -> Issues:
        days, instants = self._day(self.axis.start) + np.arange(start, stop), self.axis.clock.instants
        moments = instants(self.open_days.at(days) + self.at)
        first = self.axis.ended_by(instants(self.open_days.at(days + 1))) + 1
        end = first + self.horizon
        if self.days:
            end = self.axis.ended_by(instants(self.open_days.at(days + 1 + self.days))) + 1
        return Issues(np.minimum(self._known(moments), first - 1), first, end - first, moments)

    def known_by(self, moment: int) -> int:
        tomorrow = self.issues(self.issued_by(moment), self.issued_by(moment) + 1)
        return min(int(self._known(np.array([moment]))[0]), int(tomorrow.origin[0]) - 1)

    def issued_by(self, moment: int) -> int:
        """How many issues are due at this moment. One that comes before the day's deadline brings it forward."""
        return self._day(moment) - self._day(self.axis.start) + 1

    def extra(self, known: int, done: int) -> Issues | None:
        now = self.axis.end_of(known + self.lag) + self.delay - 1
        return self.issues(done, done + 1) if self.issued_by(now) > done else None

    def describe(self) -> str:
        at = f"{self.at // HOUR:02}:{self.at % HOUR // MINUTE:02} {self.axis.clock.local or 'local time'}"
        day = "day" if len(self.open_days.slots) == 7 else "open day"
        unit = "local day" if day == "day" else day
        ahead = {None: f"{_steps(self.horizon)} from midnight", 1: unit}.get(self.days, f"{self.days} {unit}s")
        late = self.delay or self.lag
        amount = _steps(abs(self.lag)) if self.lag else Span(abs(self.delay))
        known = f"{amount} {'before' if late > 0 else 'after'} that" if late else "then"
        known += self.axis.describe()
        return f"forecasts for the next {ahead} are issued each {day} at {at}, knowing outcomes up to {known}"

    def _known(self, moments: Ints) -> Ints:
        return self.axis.ended_by(moments - self.delay) - self.lag

    def _day(self, moment: int) -> int:
        """The number of the last open day that has begun."""
        return int(self.open_days.floor(self.axis.clock.wall(np.array([moment])))[0])


Schedule = Grid | Deadline


def schedule_of(settings: PoolSettings, layout: Layout, start: int) -> Schedule:
    """The schedule that the settings ask for, with step 0 at the time `start`."""
    axis, plain = Axis(layout.clock, start, layout.stamps), vars(settings)
    ahead = _ahead(settings.horizon, layout)
    horizon, every, delay = counts(plain, layout)
    for option, steps in ("--horizon", horizon), ("--every", every), ("--delay", abs(delay) or 1):
        if not 1 <= steps <= MAX_STEPS:
            raise InputError(f"{option} comes to {steps:,} steps, and must be from 1 to {MAX_STEPS:,}")
    if settings.issue_at is not None:
        if not _is_within_day(layout) or settings.every is not None:
            raise InputError(
                "--issue-at issues once a day: it needs dates with a step of at most a day, and no --every"
            )
        every = layout.in_steps("1d", "--issue-at")
    if open_rounds(horizon, every, delay) > 0.9 * MAX_OPEN:
        raise InputError(
            f"a horizon of {horizon:,} steps, issued every {every:,}, keeps more rounds open than the limit of "
            f"{MAX_OPEN:,}: raise --every, or shorten --horizon"
        )
    if settings.issue_at is None:
        return Grid(axis, horizon, every, max(delay, 0))
    span = length(ahead, "--horizon")
    is_whole_days = isinstance(span, Span) and not span.months and not span.micros % DAY
    weekly = layout.clock.step and layout.clock.step.weekly
    open_days = weekly.open_days(ending=layout.stamps == "end") if weekly else EVERY_DAY
    days = open_days.most_in(span.micros) if isinstance(span, Span) and is_whole_days else None
    hour, minute = map(int, TIME_OF_DAY.canonical(settings.issue_at, "--issue-at").split(":"))
    at = hour * HOUR + minute * MINUTE
    if weekly and isinstance(length(settings.delay, "--delay"), int):
        return Deadline(axis, horizon, every, at, days, 0, open_days, lag=delay)
    return Deadline(axis, horizon, every, at, days, _lateness(settings.delay, layout), open_days)


def counts(plain: Mapping[str, Any], layout: Layout) -> tuple[int, int, int]:
    """The horizon, the steps between issues and the delay."""
    horizon = layout.in_steps(_ahead(plain["horizon"], layout), "--horizon")
    every = horizon if plain["every"] is None else layout.in_steps(plain["every"], "--every")
    return horizon, every, layout.in_steps(plain["delay"], "--delay")


def resolve(plain: dict[str, Any], layout: Layout) -> dict[str, Any]:
    if plain["issue_at"] is None:
        return plain | dict(zip(("horizon", "every", "delay"), counts(plain, layout), strict=True))
    # Under a deadline, local days and a count of steps differ when the clocks change.
    return plain | {"horizon": _ahead(plain["horizon"], layout), "delay": str(Span(_lateness(plain["delay"], layout)))}


def open_rounds(horizon: int, every: int, delay: int) -> int:
    """About how many rounds wait for their outcome at any time."""
    return round(horizon * (horizon / 2 + max(delay, 0)) / every)


def _is_within_day(layout: Layout) -> bool:
    return layout.clock.dated and layout.step <= DAY


def _ahead(horizon: Length | None, layout: Layout) -> Length:
    if horizon is not None:
        return horizon
    if not _is_within_day(layout):
        return 1
    return next((span for span in ("1d", "1h", "1min", "1s") if layout.in_steps(span, "--horizon") <= MAX_STEPS), 1)


def _lateness(delay: Length, layout: Layout) -> int:
    amount = length(delay, "--delay")
    return amount * layout.step if isinstance(amount, int) else round(amount.seconds * 1e6)


def _steps(count: int) -> str:
    return "1 step" if count == 1 else f"{count} steps"
