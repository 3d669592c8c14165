"""Outcomes at times when a job's calendar is closed. They are set aside, until they show that the hours have grown."""

from dataclasses import replace

import numpy as np

from aggregator.numerics import Ints
from streams.table import Batch
from streams.time.calendars import MONDAY, Weekly
from streams.time.clock import DAY, WEEK, Clock, Span
from streams.time.fitting import LATELY, meets_changes


class Strays:
    def __init__(self) -> None:
        self.times: Ints = np.empty(0, np.int64)
        """Of all that are set aside, rising."""
        self.recent = Batch.concat([])

    def add(self, rows: Batch, now: int) -> None:
        self.times = np.union1d(self.times, rows.times)
        if self.recent.columns.keys() == rows.columns.keys():
            rows = Batch.concat([self.recent[~np.isin(self.recent.times, rows.times)], rows])
        self.recent = rows[rows.times > now - LATELY]

    def drop(self, times: Ints) -> None:
        if self.times.size:
            self.times = np.setdiff1d(self.times, times)
            self.recent = self.recent[~np.isin(self.recent.times, times)]

    def wider_step(self, clock: Clock, start: int) -> Span | None:
        """The step with a wider calendar, which opens each period of the week that has lately had two strays."""
        if not (clock.step and (weekly := clock.step.weekly)):
            return None
        length = weekly.step
        # How far the times lie into their periods, such as a daily calendar's time of day.
        offset = clock.wall(clock.times(np.zeros(1, np.int64), start))[0] % length
        periods = np.unique((clock.wall(self.recent.times) - offset - MONDAY + length // 2) // length)
        recurring = np.flatnonzero(np.bincount(periods % (WEEK // length)) > 1)
        slots = recurring * length + (offset if length < DAY else 0)
        wider = Weekly(length, tuple(sorted({*weekly.slots, *slots.tolist()})))
        if wider == weekly:
            return None
        if len(wider.slots) * length == WEEK or meets_changes(wider, clock.local):  # then there is no calendar
            return replace(clock.step, on="", zone=clock.step.zone if length == DAY else "")
        return clock.step.following(wider)
