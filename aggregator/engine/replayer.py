"""The job of `replay`: each row of a log is a round, with the experts' forecasts and perhaps its outcome."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from aggregator.core.book import Update
from aggregator.core.rounds import EARLIEST, LATEST, Records, blank_heads
from aggregator.core.summary import Summary
from aggregator.engine.blocks import Blocks
from aggregator.engine.events import (
    Arrival,
    Event,
    Issue,
    Outcomes,
    Recall,
    Relearn,
    Resume,
    Retime,
    Supersede,
)
from aggregator.engine.job import Job
from aggregator.engine.layout import Layout, find_columns
from aggregator.engine.log_columns import experts_of
from aggregator.engine.log_news import LogNews
from aggregator.engine.seen import Log, changed_cells, with_columns
from aggregator.engine.typos import Held
from aggregator.engine.vintages import Vintages
from aggregator.numerics import Ints
from aggregator.settings import ReplaySettings
from streams.reshape.joins import Join
from streams.table import Batch, Table
from streams.time.clock import DAY, infer_step

CHUNK_FORECASTS = 50_000
"""About so many of the experts' forecasts go into one event."""
SHORTEST_TYPO = 300 * DAY
"""Logs often pause for a season, so only a row this far ahead is held as perhaps mistyped."""


class Replayer(Job):
    """What it has learned is always that of a fresh replay of its log. That is quick, so a correction starts it again.

    The kinds of arrival are: new `rows`; stored rows that have `changed`, or only their `outcomes`, named by
    `Batch.rows`; the outcomes' `versions`; and the instructions `reissue` and `rewind`.
    """

    settings: ReplaySettings
    is_log, absence = True, "no forecast"

    def __init__(self, settings: ReplaySettings, layout: Layout) -> None:
        super().__init__(settings, layout)
        self.blocks = Blocks(settings, layout)
        self.vintages = Vintages()
        self.next_row = 0
        self.frontier = EARLIEST, EARLIEST
        """The stated origin and the time of the last row."""
        self.log = Log(layout)
        self.undrafted: list[Batch] = []
        """The rows that have been taken, and wait for `advance`."""
        self.unissued: Ints = np.empty(0, np.int64)
        """The numbers of the rows that are not on record."""
        self.outdated: Ints = np.empty(0, np.int64)
        """Those of the rows that are on record without an outcome, and whose forecasts have changed since."""
        self.open_rows, self.open_until = np.empty(0, np.int64), np.empty(0, np.int64)
        """Those of the rows whose outcome is not due yet, and the moments at which it is."""
        self._is_stale = False
        self._open_rounds = 0
        """A rough count. A book copies its open rounds for each event, so events are made at least as large."""

    @staticmethod
    def layout_of(settings: ReplaySettings, table: Table, joins: Sequence[Join]) -> Layout:
        named = settings.quantile or ("quantile" if "quantile" in table.numeric else None)
        return Layout.of(
            str(table.target),
            table.clock,
            table.stamps,
            settings,
            forecasts=find_columns(settings.forecasts, "--forecasts", table, joins),
            baselines=find_columns(settings.baseline, "--baseline", table, joins),
            origin=table.origin,
            quantile=find_columns([named], "--quantile", table, ())[0] if named else None,
        )

    @staticmethod
    def resolve(plain: dict[str, Any], layout: Layout) -> dict[str, Any]:
        return plain | {"delay": layout.in_steps(plain["delay"], "--delay")}

    def arrivals(self, table: Table, joins: Sequence[Join]) -> Iterator[Arrival]:
        yield from LogNews(self, table, joins).arrivals()

    def take(self, arrival: Arrival) -> Iterator[Event]:
        kind, batch = arrival
        if kind == "rows":
            yield from self._find_step(batch)
            far = max(self.layout.silence, SHORTEST_TYPO if self.clock.dated else 0)
            admitted = self.held.admit(batch, np.ones(len(batch), bool), far) if self.keeps_history else [batch]
            for rows in admitted:
                self._add(rows)
            self.next_row = max(self.next_row, int(batch.rows.max()) + 1)
        elif kind in ("changed", "outcomes"):
            yield from self._change(batch, only_outcomes=kind == "outcomes")
        elif kind == "versions":
            self.vintages.take(batch, self.layout.in_steps(self.settings.delay, "--delay") * self.layout.step)
        elif kind == "reissue" and self.outdated.size:
            table = self.log.table()
            later = np.arange(len(table)) >= self.log.find(self.outdated).min()
            yield from self._supersede(table[later & np.isnan(table.columns[self.layout.target])])
        elif kind == "rewind":
            yield from self._rewind(int(batch.times[0]))

    def recall(self, update: Update) -> None:
        self.unissued = self.unissued[~np.isin(self.unissued, update.issued.head["row"])]
        self._is_stale |= update.issued.size > 0

    @property
    def is_stale(self) -> bool:
        return self._is_stale and self.blocks.time > EARLIEST

    @property
    def newest_outcome(self) -> int:
        table = self.log.table()
        if not len(table):
            return EARLIEST
        has_outcome = np.isfinite(table.columns[self.layout.target])
        return int(table.times[has_outcome].max(initial=EARLIEST))

    def unlearn(self) -> None:
        self._is_stale = True

    def advance(self) -> Iterator[Event]:
        batches, self.undrafted = self.undrafted, []
        if self._is_stale:
            table = self.log.table()
            on_record = np.flatnonzero(~np.isin(table.rows, self.unissued))
            stop = int(on_record.max(initial=-1)) + 1
            yield from self._relearn(table[:stop])
            batches = [table[stop:]]
        self._is_stale, self.unissued = False, np.empty(0, np.int64)
        for batch in batches:
            yield from self._issues_of(batch)

    def finish(self) -> Iterator[Event]:
        for batch in self.held.batches:
            yield from self._issues_of(batch)
        yield Issue(blank_heads(0), [], np.empty((0, 0)), LATEST)

    def notices(self) -> Iterator[str]:
        yield from super().notices()
        if self.outdated.size:
            count = f"{self.outdated.size:,} open round{'s' * (self.outdated.size > 1)}"
            yield f"the forecasts of {count} have changed since their issue, which stands: --reissue makes it again"

    def report(self, summary: Summary) -> None:
        super().report(summary)
        summary["timing"] = self.blocks.describe()

    def follows(self, batch: Batch, *, strictly: bool = False) -> Any:
        """Which rows come after the log's last, in order of origin and time."""
        last_origin, last_time = self.frontier
        origins, times, *_ = self.log.keys(batch)
        is_later = times > last_time if strictly else (times >= last_time) | batch.repeated
        return (origins > last_origin) | ((origins == last_origin) & is_later)

    def _last_key(self, batch: Batch) -> tuple[int, int]:
        """The stated origin and the time of the last row."""
        origins, times, *_ = self.log.keys(batch[-1:])
        return (int(origins[0]), int(times[0])) if times.size else (EARLIEST, EARLIEST)

    def _relearn(self, past: Batch) -> Iterator[Event]:
        """Start afresh, and go over these rows in another book."""
        self.blocks, self.vintages = Blocks(self.settings, self.layout), Vintages(self.vintages.versions)
        self._issues, self._origin = 0, EARLIEST
        self.open_rows = self.open_until = np.empty(0, np.int64)
        yield Relearn(self.layout, publish=self.unissued)
        yield from self._issues_of(past)
        yield Resume(None)

    def _find_step(self, batch: Batch) -> Iterator[Event]:
        if self.clock.step is None:
            _, last_time = self.frontier
            times = batch.times if last_time == EARLIEST else np.append(last_time, batch.times)
            self.layout = self.blocks.layout = self.layout.with_step(infer_step(times, dated=self.clock.dated))
            self.open_rows = self.open_until = np.empty(0, np.int64)
            yield Retime(self.blocks.known)

    def _add(self, batch: Batch) -> None:
        self.undrafted.append(batch)
        if self.keeps_history:
            follows = self.follows(batch)
            self.log.add(batch, follows=follows.all())
            self.unissued = np.append(self.unissued, batch.rows)
            self._is_stale |= not follows.all()
            self.corrections.add("filled in", int((~follows).sum()))
        self.frontier = max(self.frontier, self._last_key(batch))

    def _change(self, batch: Batch, *, only_outcomes: bool) -> Iterator[Event]:
        """Take new values for stored rows. A row that had no forecast at all is issued again; others stand."""
        target = self.layout.target
        batch = batch[batch.rows.argsort()]
        stored = self.log.table()[self.log.find(batch.rows)]
        if only_outcomes:
            batch.columns = stored.columns | batch.columns
        others = {*stored.columns, *batch.columns} - {target}
        has_other_y = changed_cells(stored, batch, [target])
        has_other_cells = changed_cells(stored, batch, others)
        is_due = has_other_y & ~np.isin(batch.rows, self.open_rows)
        self.log.replace(batch)
        self._is_stale |= bool(is_due.any() or has_other_cells.any() or self.undrafted)
        y, before = batch.columns[target], stored.columns[target]
        self.corrections.add_outcomes(before[is_due], y[is_due])
        blanks = [np.isnan(stored.columns[name]) for name in experts_of(self.layout, stored)]
        was_blank = has_other_cells & np.logical_and.reduce(blanks)
        self.corrections.add("with other forecasts", int((has_other_cells & ~was_blank).sum()))
        self.outdated = np.union1d(self.outdated, batch.rows[has_other_cells])
        self.outdated = np.setdiff1d(self.outdated, batch.rows[np.isfinite(y)])
        yield from self._supersede(batch[was_blank])
        yield from self._amend(batch[has_other_y])

    def _amend(self, batch: Batch) -> Iterator[Event]:
        if len(batch):
            batch = batch[batch.rows.argsort()]
            yield Recall(_among(batch.rows), int(batch.times.min()))
            yield Outcomes("row", batch.rows, batch.columns[self.layout.target], overdue=True)

    def _supersede(self, batch: Batch) -> Iterator[Event]:
        """Take these rows off the record, to be issued again."""
        if len(batch):
            self.unissued, self._is_stale = np.union1d(self.unissued, batch.rows), True
            self.outdated = np.setdiff1d(self.outdated, batch.rows)
            yield Recall(_among(batch.rows), int(batch.times.min()))
            yield Supersede(_among(batch.rows))

    def _rewind(self, moment: int) -> Iterator[Event]:
        """Undo the rows issued after a moment. One that was issued by then about a later time loses its outcome."""
        table, target = self.log.table(), self.layout.target
        is_later = table.times > moment
        is_undone = table.columns[self.layout.origin] > moment if self.layout.origin else is_later
        yield from self._supersede(table[is_undone])
        waiting = table[is_later & ~is_undone]
        waiting.columns[target][:] = np.nan
        self.log.keep(~is_undone)
        self.log.replace(waiting)
        yield from self._amend(waiting)
        self.frontier = self._last_key(table[~is_undone])
        self.held, self.undrafted, self._is_stale = Held(), [], True
        self.held.newest = int(table.times[~is_undone].max(initial=EARLIEST))

    def _issues_of(self, batch: Batch) -> Iterator[Issue]:
        if not len(batch):
            return
        if self.vintages.versions:
            origins = batch.columns[str(self.layout.origin)]
            for rows in np.split(np.arange(len(batch)), np.flatnonzero(np.diff(origins)) + 1):
                yield from self.vintages.events(self._issue(batch[rows]))
            return
        start = 0
        while start < len(batch):
            stop = start + max(CHUNK_FORECASTS // len(batch.columns), self._open_rounds, 256)
            yield self._issue(batch[start:stop] if start or stop < len(batch) else batch)
            start = stop

    def _issue(self, batch: Batch) -> Issue:
        layout, columns, head = self.layout, batch.columns, blank_heads(len(batch))
        experts = [name for name in experts_of(self.layout, batch) if not layout.forecasts or name in layout.forecasts]
        self.blocks, (origins, known, leads) = self.blocks.advanced(batch)
        head["origin"], head["known"], head["lead"] = origins, known, leads
        head["time"], head["row"], head["y"] = batch.times, batch.rows, columns[layout.target]
        if layout.quantile:
            head["tau"] = columns[layout.quantile]
        self._note_open(batch.rows, known)
        values = np.empty((len(batch), len(experts)))
        for place, name in enumerate(experts):
            values[:, place] = columns[name]
        rivals = list(with_columns(batch, layout.baselines).columns.values())
        baselines = np.array(rivals).T if rivals else None
        return Issue(head, experts, values, self.blocks.origin, baselines, ages=self._ages(origins))

    def _note_open(self, rows: Ints, known: Ints) -> None:
        """Follow which rounds are open, now that these rows have been issued."""
        now = self.blocks.origin
        still_open = int(np.count_nonzero(known > now))
        self._open_rounds = still_open + (self._open_rounds if still_open == rows.size else 0)
        if self.keeps_history:
            rows, known = np.append(self.open_rows, rows), np.append(self.open_until, known)
            self.open_rows, self.open_until = rows[known > now], known[known > now]


def _among(rows: Ints) -> Callable[[Records], Any]:
    return lambda head: np.isin(head["row"], rows)
