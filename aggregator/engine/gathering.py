"""The job of `run` on events, which `--resample` gathers into periods."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from aggregator.core.summary import Summary
from aggregator.engine.events import Arrival, Event
from aggregator.engine.forecaster import Forecaster
from aggregator.engine.layout import Layout, outcomes_of
from aggregator.errors import InputError
from aggregator.settings import PoolSettings
from streams.arrow import NO_TIME
from streams.excerpt import View
from streams.reshape.joins import Join
from streams.reshape.resample import Gatherer, Periods
from streams.table import Batch, Table
from streams.time.extent import Extent


class Gathering(Forecaster):
    """Adds two kinds of arrival to the `rows`, which here are whole periods.

    `events` are live rows. `held` has the rows at the end of a complete input, whose period is not whole yet.
    """

    def __init__(self, settings: PoolSettings, layout: Layout) -> None:
        super().__init__(settings, layout)
        periods = Periods(layout.clock, layout.stamps == "end")
        gathered_like_target = [*layout.forecasts, *layout.baselines]
        self.gatherer = Gatherer(periods, str(settings.resample), layout.target, gathered_like_target)
        self._seen: tuple[int, int] | None = None
        """For live input: the last time that an earlier invocation had, and how many rows at it may come again."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_seen": None}

    def arrivals(self, table: Table, joins: Sequence[Join]) -> Iterator[Arrival]:
        gatherer = copy.copy(self.gatherer)  # the job's own changes only when it takes an arrival
        periods = _Mapped(table, lambda events: self._whole_periods(events, table, gatherer) if not table.live else ())
        closing = []  # instructions, which must follow all rows
        for arrival in super().arrivals(periods, joins):
            if arrival.kind in ("reissue", "as_of"):
                closing.append(arrival)
            else:
                yield arrival
        if table.live:
            unseen = (self._unseen_events(events) for events in self._events(table.batches(periods.asked)))
            yield from (Arrival("events", events) for events in unseen if len(events))
        elif gatherer.held and gatherer.open >= self.gatherer.open:
            yield Arrival("held", replace(gatherer.held, rows=np.full(len(gatherer.held), gatherer.open)))
            if not table.series and (note := self._unfinished()):
                table.notes.append(note)
        yield from closing

    def take(self, arrival: Arrival) -> Iterator[Event]:
        kind, batch = arrival
        gatherer = self.gatherer
        if kind == "held":
            # The arrival's `rows` all name the open period, and the gatherer's name each event's own.
            gatherer.open = int(batch.rows[0])
            gatherer.held = replace(batch, rows=gatherer.periods.of(batch.times))
        elif kind == "events":
            if self._period_of(int(batch.times[0])) < gatherer.open - 1:
                raise InputError(
                    f"{self.clock.text(batch.times[0])} comes too late: rows join the open period or the one before"
                )
            yield from self._feed_periods(gatherer.take(batch))
        else:
            if kind == "rewind":
                self._forget_events_after(int(batch.times[0]))
            yield from super().take(arrival)

    def finish(self) -> Iterator[Event]:
        """Where a pipe ends, its last period may be whole, as a file's is."""
        if self._seen and (held := self.gatherer.held) and self.stated_as_of() is None:
            extent = Extent()
            extent.add(held.times, self.clock.wall(held.times))
            until = self.gatherer.periods.first_unfinished(extent)
            yield from self._feed_periods(self.gatherer.take(held[:0], until))
            yield from self.advance()
        if self.history.newest < 0:
            raise InputError(f"no period of {self.clock.step} is whole yet: give more rows, or a shorter --step")
        yield from super().finish()

    def report(self, summary: Summary) -> None:
        super().report(summary)
        summary["timing"] += f"; each step is the {self.settings.resample} of its rows"
        summary["unfinished"] = self._unfinished()

    def _feed_periods(self, periods: Batch) -> Iterator[Event]:
        if len(periods):
            yield from super().take(Arrival("live", periods))

    def _period_of(self, time: int) -> int:
        return int(self.gatherer.periods.of(np.array([time]))[0])

    def _forget_events_after(self, moment: int) -> None:
        """The period of this moment stays whole."""
        gatherer = self.gatherer
        following = self._period_of(moment) + 1
        if gatherer.held and following <= gatherer.open:
            gatherer.held, gatherer.open = None, following
        elif gatherer.held:
            gatherer.held = gatherer.held[gatherer.held.times <= moment]

    def _unfinished(self) -> str | None:
        """A note on the rows whose period is not whole yet, if there are any."""
        gatherer, held = self.gatherer, self.gatherer.held
        if not held:
            return None
        outcomes = held.columns[self.layout.target][held.rows >= gatherer.open]
        if not (count := np.isfinite(outcomes).sum()):
            return None
        period = self.clock.text(gatherer.periods.stamps(np.array([gatherer.open]))[0])
        return f"the period {period} is unfinished, so the {count:,} rows from there on are not used yet"

    def _events(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            batch.columns[self.layout.target] = outcomes_of(batch, self.layout.target)
            yield batch

    def _whole_periods(self, batches: Iterator[Batch], table: Table, gatherer: Gatherer) -> Iterator[Batch]:
        """The whole periods of a complete input, which takes the place of earlier inputs from its first row on."""
        periods, extent, whole_from = gatherer.periods, Extent(), NO_TIME
        for events in self._events(batches):
            if not extent.last:
                whole_from = self._reopen(gatherer, int(events.times[0]))
            extent.add(events.times, self.clock.wall(events.times))
            if len(rows := gatherer.take(events[periods.of(events.times) >= whole_from])):
                yield rows
        if gatherer.held:
            until = periods.first_unfinished(table.extent or extent) if table.extent or extent.last else NO_TIME
            if (as_of := self.stated_as_of()) is not None:
                # The moment of issue closes the open period, but no later one: stale data must not become zeros.
                present = self._period_of(as_of + periods.ending)
                until = max(until, min(present, gatherer.open + 1))
            if len(rows := gatherer.take(gatherer.held[:0], until)):
                yield rows

    def _reopen(self, gatherer: Gatherer, start: int) -> int:
        """Forget the events from `start` on. Returns the first period that can be whole, or `NO_TIME` if all can."""
        if not (held := gatherer.held):
            return NO_TIME
        period = self._period_of(start)
        if period >= held.rows.min():
            gatherer.held = held[held.times < start]
            gatherer.open = min(gatherer.open, period)
            return NO_TIME
        # This period's earlier events are no longer held. If the input starts inside it, its stored value stands.
        is_first = not self.schedule or period <= self._period_of(self.schedule.axis.start)
        starts_inside = not is_first and self._period_of(start - 1) == period
        gatherer.held = None
        gatherer.open = period + 1 if starts_inside else period
        return gatherer.open

    def _unseen_events(self, events: Batch) -> Batch:
        """Live input that starts again from earlier rows skips those that were counted."""
        if self._seen is None:
            held = self.gatherer.held
            times = held.times[np.isfinite(held.columns[self.layout.target])] if held else events.times[:0]
            last = int(times.max(initial=NO_TIME))
            starts_earlier = events.times[0] < last  # else its rows at that time are further ones, not repeats
            self._seen = last, int((times == last).sum()) if starts_earlier else 0
        last, count = self._seen
        repeats = np.flatnonzero(events.times == last)[:count]
        self._seen = last, count - repeats.size
        is_new = events.times >= last
        is_new[repeats] = False
        return events[is_new]


class _Mapped(View):
    """A table whose batches pass through a function."""

    def __init__(self, table: Table, through: Callable[[Iterator[Batch]], Any]) -> None:
        super().__init__(table)
        self._through = through

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        self.asked = columns or ()
        yield from self._through(self.table.batches(columns))
