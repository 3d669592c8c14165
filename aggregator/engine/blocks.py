"""When each row of a log was issued, and when its outcome became known."""

import copy
import dataclasses
from typing import NamedTuple

import numpy as np

from aggregator.core.rounds import EARLIEST, LATEST
from aggregator.engine.layout import Layout
from aggregator.errors import InputError
from aggregator.kinds import length
from aggregator.numerics import Ints
from aggregator.settings import ReplaySettings
from streams.table import Batch
from streams.time.clock import DAY, MINUTE, SECOND, Span


class Timing(NamedTuple):
    """For each row: when it was issued, when its outcome is known, and its lead."""

    origins: Ints
    known: Ints
    leads: Ints


class Blocks:
    """Follows a log from batch to batch. A *block* is the rows that were issued together, and so share an origin.

    Where the log states no origins, a block's origin is the moment just before its first time.
    """

    def __init__(self, settings: ReplaySettings, layout: Layout) -> None:
        self.layout = layout
        self.stated = None if settings.block is None else length(settings.block, "--block")
        self.delay = length(settings.delay, "--delay") if layout.in_steps(settings.delay, "--delay") else 0
        self.waits_for_end = settings.stamps == "start" and bool(settings.origin)
        """Whether an outcome is known only a step after its time, which marks the start of its interval."""
        if settings.block is not None and layout.origin:
            raise InputError(
                f"the column {layout.origin!r} already says which rows were issued together: leave out --block"
            )
        if settings.block is not None and layout.in_steps(settings.block, "--block") < 1:
            raise InputError(f"--block must be at least 1, not {settings.block}")
        self.first_day = EARLIEST
        """The log's first midnight, from which blocks of a duration are counted."""
        self.origin = self.start = self.time = EARLIEST
        """Of the last row: its origin, the start of its block, and its time."""
        self.count = 0
        """How many rows there have been, where blocks are a count of them. The levels of a time count as one."""

    @property
    def block(self) -> int | Span:
        """Most logs finer than daily are issued a day at a time, and learning within the day would flatter them."""
        by_day = self.layout.clock.dated and 15 * MINUTE <= self.layout.step < DAY and not self.delay
        return self.stated or (Span(DAY) if by_day else 1)

    def describe(self) -> str:
        layout, block = self.layout, self.block
        if layout.origin:
            issue = f"each row is combined knowing the outcomes up to its {layout.origin!r}"
        elif isinstance(block, Span):
            assumed = "" if self.stated else " (assumed from the step; --block 1 says otherwise)"
            issue = f"rows are issued {block} at a time{assumed}, knowing the outcomes before that"
        else:
            issue = "each time is combined" if block == 1 else f"{block} rows are issued together,"
            issue += " knowing all earlier outcomes"
        unit = "" if not isinstance(self.delay, int) else " step" if self.delay == 1 else " steps"
        return issue + (f", each of which is known {self.delay}{unit} late" if self.delay else "")

    def advanced(self, batch: Batch) -> tuple["Blocks", Timing]:
        """A copy that has passed these rows, and their timing."""
        after = copy.copy(self)
        return after, after._advance(batch)

    def _advance(self, batch: Batch) -> Timing:
        times, block, column = batch.times, self.block, self.layout.origin
        if column:
            origins = batch.columns[column]
            starts = _carried(times, np.diff(origins, prepend=self.origin) != 0, self.start)
            leads = self._leads(times, starts)
        elif isinstance(block, Span):
            starts = self._starts_by_clock(times, block)
            origins, leads = starts - 1, self._leads(times, starts)
        else:
            is_counted = np.diff(times, prepend=self.time) != 0 if self.layout.quantile else np.ones(len(times), bool)
            places = self.count + np.cumsum(is_counted) - 1
            starts = _carried(times, is_counted & (places % block == 0), self.start)
            origins, leads = starts - 1, places % block + 1
            self.count = int(places[-1]) + 1
        origins = np.maximum.accumulate(np.maximum(origins, self.origin))
        known = np.maximum(self.known(times), origins + 1)
        self.origin, self.start, self.time = int(origins[-1]), int(starts[-1]), int(times[-1])
        return self._as_stated(batch, Timing(origins, known, leads))

    def _starts_by_clock(self, times: Ints, block: Span) -> Ints:
        """When each time's block starts."""
        clock = self.layout.clock
        shift = int(self.layout.stamps == "end")  # midnight then belongs to the day before
        if self.first_day == EARLIEST:
            midnight = clock.wall(times[:1] - shift) // DAY * DAY
            self.first_day = int(clock.instants(midnight)[0])
        blocks = dataclasses.replace(clock, step=block)
        return blocks.times(blocks.steps(times - shift, self.first_day), self.first_day) + shift

    def _as_stated(self, batch: Batch, timing: Timing) -> Timing:
        """With what the log's own columns `late_by` and `lead` say."""
        origins, known, leads = timing
        if "late_by" in batch.columns:
            unit = SECOND if self.layout.clock.dated else 1
            late = np.nan_to_num(batch.columns["late_by"]).clip(0, 1e12) * unit
            known += late.round().astype(np.int64)
        if "lead" in batch.columns:
            stated = batch.columns["lead"]
            leads = np.where((stated >= 1) & (stated < 2**31), stated, leads).astype(np.int64)
            if self.layout.origin and not self.layout.quantile:
                # A ledger scores the forecast for autumn's repeated hour twice, but `run` learned from it only once.
                is_repeat = (np.diff(origins) == 0) & (np.diff(batch.times) == 0) & (np.diff(leads) == 0)
                known[1:][is_repeat] = LATEST
        return Timing(origins, known, leads)

    def _leads(self, times: Ints, starts: Ints) -> Ints:
        clock, step, start = self.layout.clock, self.layout.step, int(times[0])
        leads: Ints = (times - starts + step // 8) // step + 1  # an eighth allows for short months and days
        if clock.step and clock.step.on:  # under a calendar, only open steps count
            first = np.where(clock.is_open(starts, start), clock.nearest(starts, start), clock.steps(starts, start) + 1)
            leads = clock.nearest(times, start) - first + 1
        return leads.clip(1, 2**31 - 1)

    def known(self, times: Ints) -> Ints:
        """The moment from which each outcome may be used, which without a delay is its own time."""
        clock, step = self.layout.clock, self.layout.step
        steps = self.layout.in_steps(self.delay, "--delay") + self.waits_for_end
        if steps and clock.step and clock.step.on:
            start = int(times[0])
            own = clock.nearest(times, start)
            jitter: Ints = np.maximum(times - clock.times(own, start), 0)
            return clock.times(own + steps, start) + jitter
        if not steps or step < DAY:
            return times + steps * step
        if clock.step and clock.step.months:
            return clock.times(clock.steps(times, int(times[0])) + steps, int(times[0]))
        return clock.instants(clock.wall(times) + steps * step)


def _carried(values: Ints, is_first: np.ndarray, before: int) -> Ints:
    """At each row, the value of the latest row that `is_first`; `before` until there is one."""
    latest = np.maximum.accumulate(np.where(is_first, np.arange(1, values.size + 1), 0))
    carried: Ints = np.append(before, values)[latest]
    return carried
