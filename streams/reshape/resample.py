"""Events, such as sales lines, gathered into periods."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aggregator_errors import InputError
from streams.arrow import NO_TIME, Ints
from streams.excerpt import View
from streams.table import Batch, Table, rows_by_value
from streams.time.clock import DAY, Clock
from streams.time.extent import Extent

MAX_PERIODS, LONGEST_GAP = 1_000_000, 5 * 365 * DAY
FAR = 100
"""One event so many periods after the rest may be mistyped, and closes no period until a second follows it."""
_FIRST_DAY = 11_323 * DAY  # 1 January 2001, which starts a year and a week


@dataclass(frozen=True)
class Periods:
    """Days start at local midnight, weeks on Monday and months on the first."""

    clock: Clock
    ending: bool
    """Whether stamps mark the ends of their intervals. So do those of the periods, then."""

    def of(self, times: Ints) -> Ints:
        return self.clock.steps(times - self.ending, self._start)

    def stamps(self, periods: Ints) -> Ints:
        return self.clock.times(periods + self.ending, self._start)

    def first_unfinished(self, extent: Extent) -> int:
        times = np.array(extent.last)
        last = times[:1] if np.ptp(self.of(times)) > FAR else times[-1:]
        return int(self.of(last + 1 if self.ending else extent.end_of(last, self.clock))[0])

    @property
    def _start(self) -> int:
        return int(self.clock.instants(np.array([_FIRST_DAY]))[0]) if self.clock.dated else 0


class Gatherer:
    """One series. It holds the events of the open period, and of the one before, which late events may still join."""

    def __init__(self, periods: Periods, how: str, target: str, alike: Collection[str] = ()) -> None:
        """Columns that are `alike` are gathered as the target is. Other numbers get their mean, and text its last."""
        self.periods, self.how, self.target, self.alike = periods, how, target, {target, *alike}
        self.held: Batch | None = None
        """In order of arrival, with each event's period as its `rows`."""
        self.open = NO_TIME

    def take(self, events: Batch, until: int = NO_TIME) -> Batch:
        """The periods that these events finish, change or announce. All before `until` are finished."""
        events = replace(events, rows=self.periods.of(events.times))
        held = Batch.concat([self.held, events]) if self.held else events
        counted = held.rows[np.isfinite(held.columns[self.target])]
        start = int(counted.min(initial=-NO_TIME)) if self.open == NO_TIME else self.open
        if start == -NO_TIME:  # only announcements so far
            self.held = held
            return self._gathered(held, np.unique(events.rows), NO_TIME)
        # An event is sure if it is near the one before it, or if the next one does not go back.
        is_sure = (np.diff(counted, prepend=start) <= FAR) | (np.diff(counted, append=NO_TIME) >= 0)
        now_open = max(int(counted[is_sure].max(initial=start)), until)
        first = min(int(events.rows[np.isfinite(events.columns[self.target])].min(initial=start)), start)
        self._check_span(np.unique([first, now_open, *np.unique(counted[counted <= now_open])]))
        finished = np.arange(first, now_open)
        announced = np.unique(events.rows[(events.rows >= now_open) & np.isnan(events.columns[self.target])])
        has_other_columns = len(held.columns) > 1
        gathered = self._gathered(held, np.append(finished, announced) if has_other_columns else finished, now_open)
        self.open = now_open
        self.held = held[held.rows >= min(now_open - 1, int(counted.max(initial=start)))]
        return gathered

    def _check_span(self, periods: Ints) -> None:
        """A placeholder such as 1970-01-01 would bring decades of zeros."""
        gaps, stamps, clock = np.diff(periods), self.periods.stamps(periods), self.periods.clock
        if (long := np.flatnonzero((gaps > 10 * FAR) & (np.diff(stamps) > LONGEST_GAP) & clock.dated)).size:
            start, end = map(clock.text, stamps[long[0] : long[0] + 2])
            raise InputError(f"there is no row from {start} to {end}: correct the time, or leave out the earlier rows")
        if gaps.sum() > MAX_PERIODS:
            raise InputError(f"the rows span over {MAX_PERIODS:,} periods: look for a mistyped time, or raise --step")

    def _gathered(self, events: Batch, periods: Ints, now_open: int) -> Batch:
        events = events[np.isin(events.rows, periods)] if periods.size else events[:0]
        events = events[np.lexsort((events.times, events.repeated))]
        places = periods.searchsorted(events.rows)
        columns = {
            name: _reduced(values, places, periods.size, self.how if name in self.alike else "mean")
            for name, values in events.columns.items()
        }
        y = columns[self.target]
        if self.how == "sum":
            # A blank outcome is unknown, unless its row is there to announce other columns.
            has_rows = np.bincount(places, minlength=periods.size) > 0
            is_unknown = has_rows & (len(columns) == 1)
            y[np.isnan(y) & ~is_unknown] = 0.0
        y[periods >= now_open] = np.nan
        return Batch(self.periods.stamps(periods), columns, np.zeros_like(periods), np.zeros(periods.size, bool))


class Gathered(View):
    """A complete table's whole periods, with the target alone."""

    def __init__(self, table: Table, periods: Periods, how: str) -> None:
        super().__init__(table)
        self._periods, self._how = periods, how
        if table.target is None:
            raise InputError(f"{table.name}: say which column to gather with --target")
        self.clock, self.numeric, self.text = periods.clock, [], []

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        target, extent = str(self.target), Extent()
        gatherers: dict[Any, Gatherer] = {}
        for batch in self.table.batches(()):
            extent.add(batch.times, self.clock.wall(batch.times))
            names = batch.columns.pop(self.series) if self.series else np.zeros(len(batch))
            for name, rows in rows_by_value(names):
                gatherer = gatherers.setdefault(name, Gatherer(self._periods, self._how, target))
                yield from self._named(gatherer.take(batch[rows]), name)
        for name, gatherer in gatherers.items():
            yield from self._named(gatherer.take(batch[:0], self._periods.first_unfinished(extent)), name)

    def _named(self, rows: Batch, name: Any) -> Iterator[Batch]:
        if self.series:
            rows.columns[self.series] = np.full(len(rows), name, object)
        if len(rows):
            yield rows


def _reduced(values: NDArray[Any], places: Ints, size: int, how: str) -> NDArray[Any]:
    """Each place's sum, mean, greatest or last value, and a blank where it has none."""
    is_text = values.dtype == object
    given = np.array([cell is not None for cell in values], bool) if is_text else np.isfinite(values)
    values, places = values[given], places[given]
    found = np.full(size, None if is_text else np.nan, values.dtype)
    if is_text or how == "last":
        last = places.size - 1 - np.unique(places[::-1], return_index=True)[1]
        found[places[last]] = values[last]
    elif how == "max":
        np.fmax.at(found, places, values)
    else:
        counts = np.bincount(places, minlength=size)
        np.divide(np.bincount(places, values, size), counts if how == "mean" else 1, out=found, where=counts > 0)
    return found
