"""The experts of one series: outcomes and announcements go in, and a column of forecasts for each comes out."""

import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from aggregator_errors import InputError
from experts.base import Forecasts, Status
from experts.catalog import Builtin, default_pool
from experts.features import cycles, seasons
from experts.features.calendars import Calendar, Wall
from experts.features.columns import Columns
from experts.features.decomposition import Decomposition
from experts.features.issue import Issue
from experts.features.lags import USUAL_WEEKS
from experts.features.panel import Lesson, PanelFeatures
from experts.features.track import Track
from experts.features.training import LabelBuffer
from experts.jit import Column, Floats, Ints, compiled
from experts.local import ColumnMember, Member, Vacancy
from experts.pretrained import CONTEXT, Pretrained, Prompt
from experts.setup import Setup
from experts.specs import MAX_EXPERTS, enrol

__all__ = ["Pool", "Setup"]

RESERVED = ("y", "time", "origin", "lead", "forecast", "series", "quantile")
DIVERGED = 100.0
"""A forecast has diverged if it lies this many ranges outside the outcomes seen."""
METER_RISES = 48
FIRST_SEARCH, FIRST_DATED_SEARCH, LAST_SEARCH = 12, 150, 20_000
"""Between these counts of outcomes, seasons are searched for at growing intervals."""


class Pool:
    """The experts of one series, on a clock of integer steps.

    `wall` maps steps to local wall-clock microseconds, or is None for undated rows. `experts` replace the default
    pool unless `default` is true; their models are copied. Results do not depend on how the stream is cut into calls.
    """

    def __init__(
        self, setup: Setup, wall: Wall | None, experts: Mapping[str, Any] | None = None, default: bool | None = None
    ) -> None:
        self.setup = setup
        own = dict(experts or {})
        if default or (default is None and not own):
            taken = {*own, *setup.forecasts}
            own = {name: model for name, model in default_pool(setup).items() if name not in taken} | own
        own |= dict.fromkeys(setup.shared, Vacancy())
        self.names = [*own, *setup.forecasts]
        _check(self.names)

        found = seasons.for_setup(setup)
        self._is_dated = bool(setup.step_seconds or setup.step_months)
        self._next_search = math.inf if setup.seasons else FIRST_DATED_SEARCH if self._is_dated else FIRST_SEARCH
        self._repairs = 0
        length = max(
            found.year + 3 * found.long,
            3 * max(setup.seasons, default=0),
            (USUAL_WEEKS + 3) * found.long,
            seasons.SEARCHED_STEPS,
        )
        self._calendar = Calendar(setup, wall)
        self._history = Track(found, length)
        self._columns = Columns(setup, self._calendar, found, length + setup.horizon + max(setup.gap, 0))
        self._decomposition = self._decompose(found)
        self._panel = PanelFeatures(setup, self.names) if setup.shared else None
        self.lessons: list[Lesson] = []
        """What the issues have for the models that all series share. Whoever takes them empties the list."""
        self.prompts: list[Prompt | None] = []
        """The same for pretrained models."""
        contexts = [model.context or CONTEXT for model in own.values() if isinstance(model, Pretrained)]
        self._context = max(contexts, default=0)
        self._last, self._rises = -math.inf, 0.0
        """The newest outcome, and how many have exceeded the one before. One fall cancels them for ever."""
        self._gauges: dict[str, Floats] = {}
        self._labels = LabelBuffer(setup)
        self._builtins = {k: model for k, model in enumerate(own.values()) if isinstance(model, Builtin)}
        self._members: list[Member] = [
            model.build(setup, found) if isinstance(model, Builtin) else enrol(name, model)
            for name, model in own.items()
        ]
        self._members += map(ColumnMember, self._columns.forecasts.values())
        self._ours = np.array([k in self._builtins for k in range(len(self.names))])
        self._errors: dict[int, str] = {}
        self._seconds = [0.0] * len(self.names)

    def announce(self, steps: Ints, columns: dict[str, Column]) -> None:
        """Give values of the known and forecast columns. A later value replaces an earlier one; a blank leaves it."""
        self._columns.announce(steps, columns)
        if self._panel:
            self._panel.statics.announce(steps, columns)

    def advance(self, steps: Ints, y: Floats, issues: Ints) -> Forecasts:
        """Learn new outcomes, and answer each (origin, first, count) after those at or before its origin.

        Returns a row for each target and a column for each expert, NaN where it is absent. The regressions later
        learn from the targets that they were asked about, so ask a copy of the pool what it must not learn from.
        """
        requests = issues.tolist()
        forecasts = np.full((sum(count for _, _, count in requests), len(self.names)), np.nan)
        outcomes = list(zip(steps.tolist(), y.tolist(), strict=True))[::-1]
        status, row = np.zeros(forecasts.shape, np.uint8), 0
        for origin, first, count in requests:
            while outcomes and outcomes[-1][0] <= origin:
                self._observe(*outcomes.pop())
            if count:
                self._issue(origin, first, forecasts[row : row + count], status[row : row + count])
            row += count
        while outcomes:
            self._observe(*outcomes.pop())
        return Forecasts(forecasts, status)

    @property
    def errors(self) -> dict[str, str]:
        """The first exception of each expert that has raised one."""
        return {self.names[k]: error for k, error in self._errors.items()}

    @property
    def seconds(self) -> dict[str, float]:
        return dict(zip(self.names, self._seconds, strict=True))

    @property
    def missing_known(self) -> dict[str, int]:
        """For each known column, the targets that lacked it."""
        return dict(self._columns.missing)

    def _observe(self, step: int, outcome: float) -> None:
        history, before = self._history, self._history.newest
        if not history.put(self._calendar.place(step), outcome):
            return
        self._rises += -math.inf if outcome < self._last else outcome > self._last
        if self._rises >= METER_RISES and (gap := history.newest - before) > 1:  # it has gone on counting
            history.values[-gap:] = np.linspace(self._last, outcome, gap + 1)[1:][-len(history.values) :]
        self._last = outcome
        self._labels.answer(step, outcome)
        if self._panel:
            self._panel.answer(step, outcome)
        for column in self._columns.known.values():
            if column.is_text:
                column.credit(step, history.surprise())
        if history.repairs > self._repairs:
            self._repairs = history.repairs
            self._restart(history.seasons)
        if history.accepted >= self._next_search:
            self._search()

    def _search(self) -> None:
        """Undated rows show their seasons, and dated ones may show a cycle beside those of their step."""
        history, growth = self._history, 2 if self._is_dated else 1.5
        self._next_search = int(history.accepted * growth) if history.accepted < LAST_SEARCH else math.inf
        if self._is_dated:
            implied = self._decompose(history.seasons).periods
            if (cycle := cycles.find(history.values[-seasons.SEARCHED_STEPS :], implied)) != self._decomposition.cycle:
                self._decomposition = Decomposition(implied, cycle)
        elif (found := seasons.detect(history.values)) != history.seasons:
            self._restart(found)
            self._rehearse()

    def _decompose(self, found: seasons.Seasons) -> Decomposition:
        others = [period for period in self.setup.seasons if period not in found]
        return Decomposition(seasons.periods(self.setup, found), max(others, default=1))

    def _restart(self, found: seasons.Seasons) -> None:
        """Start the built-in experts afresh, because they have learned a wild value or the wrong seasons."""
        for track in (self._history, *(column.track for column in self._columns.all)):
            track.seasons = found
        self._decomposition = self._decompose(found)
        for k, builtin in self._builtins.items():
            self._members[k] = builtin.build(self.setup, found)

    def _rehearse(self) -> None:
        """Take the built-in experts through the history that is kept, which undated rows number by step."""
        history, labels = self._history, LabelBuffer(self.setup)
        past, start = Track(history.seasons, history.length), history.newest - len(history.values) + 1
        for step, outcome in enumerate(history.values[:-1].tolist(), start):
            past.put(step, outcome)
            labels.answer(step, outcome)
            first = step + 1 + max(self.setup.gap, 0)
            if (step + 1) % self.setup.every == 0 and first + self.setup.horizon <= history.newest:
                issue, examples = self._prepare(first, self.setup.horizon, past), labels.drain()
                for k in self._builtins:
                    self._members[k].forecast(issue, examples)
                labels.keep(issue)

    def _prepare(self, first: int, count: int, history: Track) -> Issue:
        span = self._calendar.span(first, count)
        return Issue(span, history, self._columns, self._decomposition, self._gauges, self.setup)

    def _issue(self, origin: int, first: int, out: Floats, status: Column) -> None:
        self._history.bridge(self._calendar.place(origin))
        issue = self._prepare(first, len(out), self._history)
        self._columns.reveal(origin, issue.steps)
        examples = self._labels.drain()
        started = time.perf_counter()
        for k, member in enumerate(self._members):
            try:
                if (forecast := member.forecast(issue, examples)) is not None:
                    out[:, k] = forecast
            except Exception as error:
                out[:, k], status[:, k] = np.nan, Status.RAISED
                self._errors.setdefault(k, f"{type(error).__name__}: {error}")
            finished = time.perf_counter()
            self._seconds[k] += finished - started
            started = finished
        self._labels.keep(issue)
        least = self._least()
        models = len(self.names) - len(self.setup.forecasts)  # a column's forecasts are for the guards to judge
        _screen(out, status, *self._history.bounds(DIVERGED), self._ours[:models], least)
        if self._panel:
            self.lessons.append(self._panel.lesson(origin, issue, out, least))
        if self._context:
            self.prompts.append(Prompt.of(issue, self._context, least) if issue.history else None)

    def _least(self) -> float:
        """A meter that has only ever risen will not fall, nor will a series that has never been negative turn so."""
        if self._rises >= METER_RISES:
            return float(self._history.values[-1])
        return 0.0 if self._history.low >= 0 else -math.inf


@compiled
def _screen(out: Floats, status: Column, floor: float, ceiling: float, ours: Column, least: float) -> None:
    """Blank what has diverged, and keep our own forecasts from going below the least."""
    for row in range(out.shape[0]):
        for k in range(ours.size):
            value = out[row, k]
            if value < floor or value > ceiling:
                out[row, k], status[row, k] = np.nan, Status.DIVERGED.value
            elif ours[k] and value < least:
                out[row, k] = least


def _check(names: list[str]) -> None:
    if not 0 < len(names) <= MAX_EXPERTS:
        raise InputError(f"the pool has {len(names)} experts; give from 1 to {MAX_EXPERTS}")
    for name in names:
        if not isinstance(name, str) or name in RESERVED or name.startswith(("lo_", "hi_")):
            raise InputError(f"an expert cannot be named {name!r}, which is not text or is an output column; rename it")
        if names.count(name) > 1:
            raise InputError(f"{name!r} names both an expert and a forecast column; rename one of them")
