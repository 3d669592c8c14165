"""What a table holds, found in one pass: its range, gaps, duplicates and missing values."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streams.arrow import NO_TIME, Ints
from streams.table import Batch, Table, rows_by_value
from streams.time.clock import Clock
from streams.time.fitting import better_step, misfit, own_step


@dataclass
class _Series:
    """How far one series has come."""

    start: int
    last_time: int
    clock: Clock
    last_step: int = -1


@dataclass
class Survey:
    table: Table
    clock: Clock
    step_is_given: bool
    rows: int = 0
    values: int = 0
    total: float = 0.0
    first: tuple[int, float] | None = None
    """The time and the value of the earliest outcome."""
    last: tuple[int, float] | None = None
    start: int = -NO_TIME
    end: int = NO_TIME
    gaps: int = 0
    missing_steps: int = 0
    longest_gap: tuple[int, int] = (0, 0)
    """Its missing steps, and the time at which the rows go on."""
    duplicates: int = 0
    closed: int = 0
    """Outcomes at times that the calendar does not have."""
    misfit: str | None = None
    """Why the times keep no step."""
    repeated: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    series: dict[str | None, _Series] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, clock: Clock, *, step_is_given: bool = False) -> "Survey":
        survey = cls(table, clock, step_is_given)
        for batch in table.batches():
            survey._add(batch)
        return survey

    def _add(self, batch: Batch) -> None:
        self.rows += len(batch)
        self.repeated += int(batch.repeated.sum())
        self.start, self.end = min(self.start, int(batch.times.min())), max(self.end, int(batch.times.max()))
        for name, values in batch.columns.items():
            self.missing[name] += int(_is_missing(values).sum())
        if self.table.target:
            self._add_outcomes(batch.times, batch.columns[self.table.target])
        if self.clock.step is None:  # live input
            self.clock = replace(self.clock, step=self.table.clock.step)
        once = batch[~batch.repeated]
        if self.table.series is None:
            self._add_times(None, once)
            return
        for name, rows in rows_by_value(once.columns[self.table.series]):
            self._add_times(name, once[rows])

    def _add_outcomes(self, times: Ints, values: Any) -> None:
        known = np.isfinite(values)
        times, values = times[known], values[known]
        if not len(times):
            return
        self.values += len(values)
        with np.errstate(over="ignore"):
            self.total += float(values.sum())
        first, last = times.argmin(), len(times) - 1 - times[::-1].argmax()
        if self.first is None or times[first] < self.first[0]:
            self.first = int(times[first]), float(values[first])
        if self.last is None or times[last] >= self.last[0]:
            self.last = int(times[last]), float(values[last])

    def _begin(self, times: Ints) -> _Series:
        """A series with the step that `run` would give it."""
        clock, is_one = self.clock, self.table.series is None
        if not self.step_is_given and not is_one:
            clock = replace(clock, step=own_step(times, clock))
        elif not self.step_is_given and not self.table.origin:
            if self.table.live:  # whose reader has only seen its first rows
                clock = self.clock = replace(clock, step=better_step(np.unique(times), clock) or clock.step)
            self.misfit = misfit(np.unique(times), clock)
        return _Series(int(times[0]), NO_TIME, clock)

    def _add_times(self, name: str | None, batch: Batch) -> None:
        if not len(batch):
            return
        series = self.series[name] = self.series.get(name) or self._begin(batch.times)
        clock = series.clock if series.clock.step else self.clock
        is_open = clock.is_open(batch.times, series.start)
        if self.table.target:
            self.closed += int(np.isfinite(batch.columns[self.table.target][~is_open]).sum())
        times = batch.times[is_open]
        if not len(times):
            return
        steps = clock.nearest(times, series.start)
        missing = np.diff(steps, prepend=series.last_step) - 1
        self.duplicates += int((np.diff(times, prepend=series.last_time) == 0).sum())
        self.gaps += int((missing > 0).sum())
        self.missing_steps += int(missing[missing > 0].sum())
        if missing.max() > self.longest_gap[0]:
            self.longest_gap = int(missing.max()), int(times[missing.argmax()])
        series.last_time, series.last_step = int(times[-1]), int(steps[-1])


def _is_missing(values: Any) -> Any:
    return np.equal(values, np.array(None)) if values.dtype == object else ~np.isfinite(values)
