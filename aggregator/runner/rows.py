"""Rows that come one at a time, from a callback or a request, on their way into a session."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from aggregator.core.book import Update
from aggregator.core.rounds import EARLIEST
from aggregator.core.summary import Summary
from aggregator.engine.events import EARLY_ROWS, Arrival
from aggregator.engine.forecaster import Forecaster
from aggregator.engine.history import NOWHERE
from aggregator.engine.layout import Layout
from aggregator.engine.series import Plan, Series
from aggregator.errors import InputError
from aggregator.evaluate.total import Total
from aggregator.kinds import codes, split_names
from aggregator.numerics import HUGE
from aggregator.settings import PipelineSettings
from aggregator.state.session import Session
from streams.infer.codes import Codes
from streams.sources import records
from streams.sources.records import Record, Row
from streams.time.clock import HOUR, Clock, Span

MOST_WAITING = 1024
TIME, IS_REPEATED, OUTCOME = range(3)
"""Places in a `Row`. The columns that are known ahead follow the outcome."""


def plan_of(settings: PipelineSettings, first: Record) -> Plan:
    """The clock and the columns are those of the first row."""
    settings = dataclasses.replace(settings, time=settings.time or records.find_time(first, settings.target))
    clock = Clock.of(records.cell(first, settings.time), settings.tz) if settings.time else Clock(Span(1), dated=False)
    return _plan(settings, clock, list(first.keys()))


def replanned(settings: PipelineSettings, stored: Layout) -> Plan:
    """The stored clock, with the columns that these settings name."""
    return _plan(settings, stored.clock, stored.ahead)


def _plan(settings: PipelineSettings, clock: Clock, seen: Sequence[str]) -> Plan:
    given = {"known": settings.known, "forecasts": settings.forecasts, "baselines": settings.baseline}
    given["static"] = settings.static
    columns = {role: split_names(names, seen) for role, names in given.items()}
    layout = Layout.of(settings.target, clock, None, settings, **columns)
    if settings.target in layout.ahead:
        raise InputError(f"the target {settings.target!r} cannot also be known ahead")
    return Plan(settings, layout)


def is_blank(row: Row) -> bool:
    return all(cell != cell for cell in row[OUTCOME:])


@dataclass
class _Cursor:
    """Where a series stands, and its rows that have not been fed yet."""

    count: int = 0
    last: int = EARLIEST
    """The time of the newest outcome."""
    due: int = EARLIEST
    """An outcome from this time on brings about an issue."""
    step: int = 1
    waiting: list[Row] = field(default_factory=list)

    def can_wait(self, time: int, *, has_outcome: bool) -> bool:
        """Whether a row can neither bring about an issue nor be refused."""
        if has_outcome:
            return self.last < time < self.due and (time - self.last) % self.step == 0
        return time > self.last > EARLIEST


class RowFeed:
    """Feeding one row costs as much as feeding a hundred, so rows wait until one may bring an issue or be refused."""

    def __init__(self, session: Session, *, eager: bool = False, keyed: bool = False) -> None:
        """`eager` feeds each row at once. With `keyed`, a time that comes again is never autumn's repeated hour."""
        settings, self.layout = session.engine.plan
        assert isinstance(settings, PipelineSettings)
        self.session, self.settings, self.eager, self.keyed = session, settings, eager, keyed
        self._readers: list[tuple[str, Callable[..., float | str]]] = [
            (name, records.number_or_text if name in (*self.layout.known, *self.layout.static) else records.number)
            for name in self.layout.ahead
        ]
        self._codes: dict[str, dict[str, Codes]] = {}
        """For each series and column."""
        self._cursors: dict[str, _Cursor] = {}
        self._waiting: dict[str, _Cursor] = {}
        self.unstored = 0
        """About how many rows and rounds have been fed since the session's last flush."""

    def name_of(self, record: Record) -> str:
        if not self.settings.series:
            return ""
        name = records.cell(record, self.settings.series)
        if name is None or name != name or name == "":
            raise InputError(f"{self.settings.series!r} is blank: each row names its series")
        return str(name)

    def take(self, record: Record) -> Iterator[tuple[Series, Update]]:
        name = self.name_of(record)
        row = self._read(name, record)
        cursor, time = self._cursors[name], row[TIME]
        has_outcome = not math.isnan(row[OUTCOME])
        if not self.eager and cursor.can_wait(time, has_outcome=has_outcome) and len(cursor.waiting) < MOST_WAITING:
            cursor.waiting.append(row)
            cursor.count += 1
            if has_outcome:
                cursor.last = time
            self._waiting[name] = cursor
            return
        # Where series learn from each other, an issue needs all their rows.
        yield from self.drain(None if self.session.engine.is_joint else name)
        is_withdrawal = is_blank(row) and time <= cursor.last and (not self.keyed or record.get("revision"))
        yield from self._feed(name, [row], "withdrawn" if is_withdrawal else "live")

    def drain(self, only: str | None = None) -> Iterator[tuple[Series, Update]]:
        """Feed the rows that wait."""
        for name in list(self._waiting) if only is None else [only]:
            if cursor := self._waiting.pop(name, None):
                rows, cursor.waiting = cursor.waiting, []
                yield from self._feed(name, rows)

    def forget_positions(self) -> None:
        """The session has been fed by other means."""
        self._cursors = {}

    def summary(self) -> Summary:
        summary = self._summary()
        found: dict[str, list[float]] = {}
        for columns in self._codes.values():
            found |= {name: sorted({*found.get(name, ()), *own.found}) for name, own in columns.items() if own.found}
        if found:
            summary["missing_codes"] = found
        return summary

    def _read(self, name: str, record: Record) -> Row:
        target, column = self.layout.target, self.settings.time
        cursor = self._cursors.get(name) or self._follow(name)
        time = self.layout.clock.parse(records.cell(record, column)) if column else cursor.count
        columns = self._codes.get(name) or self._new_codes(name)
        y = columns[target].blank(records.number(records.cell(record, target), target, HUGE))
        repeated = False
        goes_back_within_an_hour = 0 <= cursor.last - time < HOUR and cursor.step <= HOUR
        if goes_back_within_an_hour and column and not self.keyed and not math.isnan(y):
            time, repeated = records.second_pass(self.layout.clock, time, record[column])
        cells = [(columns[ahead], read(record.get(ahead), ahead, HUGE)) for ahead, read in self._readers]
        return time, repeated, y, *[cell if isinstance(cell, str) else own.blank(cell) for own, cell in cells]

    def _summary(self) -> Summary:
        series = self.session.engine.series
        if not self.settings.series:
            return self.session.series().summary()
        if not series:
            return Series(self.session.engine.plan).summary() | {"series": {}}
        total = Total()
        for name, one in series.items():
            total.add(name, one.summary())
        return total.summary({})

    def _feed(self, name: str, rows: list[Row], kind: str = "live") -> Iterator[tuple[Series, Update]]:
        session, is_new = self.session, name not in self.session.engine.series
        kind = "events" if self.settings.resample else kind
        arrival = Arrival(kind, records.as_batch(rows, [self.layout.target, *self.layout.ahead]))
        try:
            for series, update in session.feed({name: [arrival]}):
                self.unstored += update.issued.size
                yield series, update
        except InputError:
            if is_new:
                session.forget(name)
            raise
        self.unstored += len(rows)
        self._follow(name)

    def _new_codes(self, name: str) -> dict[str, Codes]:
        named = codes(self.settings.missing)
        self._codes[name] = {column: Codes(named) for column in (self.layout.target, *self.layout.ahead)}
        return self._codes[name]

    def _job(self, name: str) -> Forecaster:
        job = self.session.series(name).job
        assert isinstance(job, Forecaster)
        return job

    def _follow(self, name: str) -> _Cursor:
        """Bring a series' cursor up to date with its job."""
        cursor = self._cursors.setdefault(name, _Cursor())
        if name in self.session.engine.series:
            job = self._job(name)
            cursor.count, cursor.step = job.history.last_row + 1, job.layout.step
            cursor.due = EARLIEST
            if job.issuer and job.history.newest >= 0:
                steps = np.array([job.history.newest, job.issuer.upcoming.origin[0]])
                cursor.last, due = job.issuer.schedule.axis.times(steps).tolist()
                # No row may wait while it could show another step, lie outside a calendar or confirm a held one.
                is_plain = job.early is None or job.early.times.size >= EARLY_ROWS
                is_plain &= not (job.clock.step and job.clock.step.on)
                if is_plain and job.history.changed == NOWHERE and not job.held.batches:
                    cursor.due = due - cursor.step // 2
        return cursor
