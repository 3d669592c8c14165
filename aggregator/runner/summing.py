"""Rows of a hierarchy that come one at a time. Those of one time wait for each other, and are fed with their sums."""

import math
from collections.abc import Iterator

import numpy as np

from aggregator import kinds
from aggregator.core.book import Update
from aggregator.core.rounds import EARLIEST
from aggregator.engine.events import Arrival
from aggregator.engine.schedule import Grid
from aggregator.engine.series import Series
from aggregator.errors import InputError
from aggregator.runner.hierarchy import check
from aggregator.runner.rows import IS_REPEATED, OUTCOME, TIME, RowFeed, is_blank
from aggregator.state import facts
from aggregator.state.session import Session
from streams.reshape import groups
from streams.reshape.groups import TOTAL, Key
from streams.reshape.sums import GRACE, GRACE_STEPS, label
from streams.sources import records
from streams.sources.records import Record, Row

KEY = "\0key"
"""The column in which a series' first stored row names its groups."""


class SummingFeed(RowFeed):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        check(session.engine.plan)
        if not (self.settings.series and self.settings.time):
            raise InputError("hierarchy: each row needs its series and its time, so name them with series= and time=")
        self.chains = kinds.chains(self.settings.sums)
        self.columns = groups.levels_of(self.chains)[-1]
        self.keys = dict(self._stored_keys())
        session.engine.groups = groups.implied(self.chains, self.keys)
        self.held: dict[str, Row] = {}
        """Each series' row for `time`, until all have come."""
        self.time = self.start = EARLIEST
        """The time of the held rows, and that of the first row of all."""
        self.awaited: set[str] | None = None
        """The series whose rows for this time are still to come. Before the second time, nobody can tell."""

    def take(self, record: Record) -> Iterator[tuple[Series, Update]]:
        name = self.name_of(record)
        key = {column: cell for column in self.columns if (cell := label(records.cell(record, column)))}
        if name not in self.keys:
            groups.implied(self.chains, {name: key})  # refuses a blank column before the row is held
        if name in self.session.engine.groups or self.keys.get(name, key) != key:
            raise InputError(f"hierarchy: the series {name!r} is a sum, or has been in other groups before")
        row = self._read(name, record)
        self.keys[name] = key  # only now, so that a refused row adds no series to the sums
        if row[TIME] != self.time or name in self.held:
            yield from self.drain()
        if not self.held:
            self.time = row[TIME]
            if self.start == EARLIEST:
                self.start = self.time
            awaited = {one for one in self.keys if self._is_due(one) and math.isnan(self._outcome(one))}
            self.awaited = awaited if self.session.engine.series else None
        self.held[name] = row
        if self.awaited is not None and self.awaited <= self.held.keys():
            yield from self.drain()

    def drain(self, only: str | None = None) -> Iterator[tuple[Series, Update]]:
        if not self.held:
            return
        engine = self.session.engine
        if not self.held.keys() <= engine.series.keys():
            engine.groups = groups.implied(self.chains, self.keys)
        sums = {name: row for name, members in engine.groups.items() if (row := self._sum(members))}
        rows, self.held = sums | self.held, {}
        # Series without a row take part too, with the forecasts that they have already issued.
        arrivals = {name: self._arrivals(name, rows[name]) if name in rows else [] for name in [*engine.series, *rows]}
        for series, update in self.session.feed(arrivals):
            self.unstored += update.issued.size
            yield series, update
        self.unstored += len(rows)
        for name in rows:
            self._follow(name)

    def _sum(self, members: list[str]) -> Row | None:
        """As in a file: blank where one of its series is missing, but not where that has yet to begin, or has ended."""
        rows = {name: row for name in members if (row := self.held.get(name)) and not row[IS_REPEATED]}
        if not rows:
            return None
        due = [name for name in members if self._is_due(name) or (name in rows and _is_number(rows[name][OUTCOME]))]
        outcomes = [rows[name][OUTCOME] if name in rows else self._outcome(name) for name in due]
        cells = [sum(outcomes) if outcomes else math.nan]
        # Forecasts are summed like the outcome, and covariates are averaged.
        for place, column in enumerate(self.layout.ahead, OUTCOME + 1):
            given = {name: row[place] for name, row in rows.items() if _is_number(row[place])}
            if column in (*self.layout.forecasts, *self.layout.baselines):
                cells.append(sum(given.values()) if given and given.keys() >= {*due} else math.nan)
            else:
                cells.append(sum(given.values()) / len(given) if given else math.nan)
        return self.time, False, *cells

    def _is_due(self, name: str) -> bool:
        """Whether a series has had a value by this time, and has not ended."""
        if name not in self.session.engine.series:
            return False
        job = self._job(name)
        if job.schedule is None:
            return True
        axis, steps = job.schedule.axis, job.history.outcomes.steps
        if not steps.size:
            return False
        last_row = job.history.last_row
        first, last, some_steps_on = axis.times(np.array([steps[0], last_row, last_row + GRACE_STEPS])).tolist()
        end = max(some_steps_on, last + GRACE) if job.clock.dated else some_steps_on
        return bool(first <= self.time and (name in self.held or self.time <= end))

    def _outcome(self, name: str) -> float:
        """What a series has been fed for this time."""
        job = self._job(name)
        if not job.schedule:
            return math.nan
        steps = job.schedule.axis.nearest(np.array([self.time]))
        return float(job.history.outcomes.at(steps)[0])

    def _arrivals(self, name: str, row: Row) -> list[Arrival]:
        names = [self.layout.target, *self.layout.ahead]
        if name in self.session.engine.series:
            is_withdrawal = is_blank(row) and row[TIME] <= self._follow(name).last
            return [Arrival("withdrawn" if is_withdrawal else "live", records.as_batch([row], names))]
        # A new series begins with a blank row, if that is needed to bring its issues in step with the others'.
        first = self._last_start()
        blank = first, False, *[math.nan] * len(names)
        batch = records.as_batch([blank, row] if first < row[TIME] else [row], names)
        batch.columns[KEY] = np.full(len(batch), groups.name_of(self.keys.get(name, {})), dtype=object)
        return [Arrival("live", batch)]

    def _last_start(self) -> int:
        """The latest time at which a series can begin, and still issue with the others."""
        schedule = self._job(TOTAL).schedule if TOTAL in self.session.engine.series else None
        if not isinstance(schedule, Grid):
            return self.time if schedule else self.start
        steps = schedule.axis.nearest(np.array([self.time]))
        since_issue = steps[0] % schedule.every
        return int(schedule.axis.times(steps - since_issue)[0]) if since_issue else self.time

    def _stored_keys(self) -> Iterator[tuple[str, Key]]:
        stored = self.session.stored
        for name in stored.steps if stored else ():
            assert stored
            first = facts.as_arrival(next(facts.InJournal(stored.journal, name).read(facts.OBSERVATIONS)))
            if KEY not in first.batch.columns:
                raise InputError("hierarchy: this state was started without one, so start a new one")
            if key := groups.key_of(first.batch.columns[KEY][0], self.columns):
                yield name, key


def _is_number(cell: float | str) -> bool:
    return isinstance(cell, float) and not math.isnan(cell)
