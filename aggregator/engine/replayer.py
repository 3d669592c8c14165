"""The job of `replay`: each row of a log is a round, with the experts' forecasts and perhaps its outcome."""

import dataclasses
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from typing import Any

import numpy as np

from aggregator.core import groups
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
    moment_of,
)
from aggregator.engine.job import UNDATED, Job, note_unused
from aggregator.engine.layout import Layout, find_columns, outcomes_of
from aggregator.engine.log_columns import experts_in, experts_of
from aggregator.engine.seen import Log, Seen, changed_cells, with_columns
from aggregator.engine.typos import Held
from aggregator.engine.vintages import Vintages
from aggregator.errors import InputError
from aggregator.numerics import Ints
from aggregator.settings import ReplaySettings
from streams.reshape.joins import Join, Lookup
from streams.reshape.versions import VERSIONS, unpacked
from streams.sources.base import listing
from streams.table import Batch, Table
from streams.time.clock import DAY, infer_step

CHUNK_FORECASTS = 50_000
SHORTEST_TYPO = 300 * DAY
"""Logs often pause for a season, so only a row this far ahead is held."""


class Replayer(Job):
    """Arrivals are new `rows`; `changed` rows or only their `outcomes`, named by `Batch.rows`; `versions`;
    `reissue` and `rewind`.

    What it has learned is always that of a fresh replay of its log. That is quick, so a correction starts it again.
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
        self.unissued = self.outdated = np.empty(0, np.int64)
        """The rows that are not on record; and those on record without an outcome whose forecasts have changed."""
        self.open_rows, self.open_until = np.empty(0, np.int64), np.empty(0, np.int64)
        """The rows whose outcome is not due yet, and the moments at which it is."""
        self._is_stale = False
        self._waiting = 0
        """About how many rounds are open. A book copies them for each event, so events are at least as large."""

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
        layout, experts = self.layout, experts_in(self.settings, self.layout, table, joins)
        wanted = [*experts, *layout.baselines]
        lookups = {
            name: Lookup(rows, name)
            for rows in (join.versions(wanted) for join in joins)
            for name in wanted
            if name in rows.columns and name not in table.numeric
        }
        roles = [name for name in (layout.quantile, "lead", "late_by") if name in table.numeric]
        table.notes.append(f"the experts are {listing(experts)}")
        table.notes += groups.describe(self.settings.grouping, experts)
        roles += [VERSIONS] if VERSIONS in table.text else []
        note_unused(table, [*wanted, *roles])
        first_row, seen, cursor, last = self.next_row, None, None, None
        batches = table.batches([name for name in wanted if name not in lookups] + roles)
        if VERSIONS in roles and len(whole := Batch.concat(batches)):
            yield Arrival("versions", unpacked(whole.times, whole.columns.pop(VERSIONS)))
            batches = iter([whole])
        for batch in batches:
            batch.rows = batch.rows + first_row
            batch.columns[layout.target] = outcomes_of(batch, layout.target)
            if layout.quantile and (blank := np.flatnonzero(~(batch.columns[layout.quantile] > 0))).size:
                line = table.line(int(batch.rows[blank[0]]) - first_row)
                raise InputError(f"{table.name}, line {line}: {layout.quantile!r} needs a level between 0 and 1")
            if lookups:
                cursor, moments, _, _ = (cursor or self._blocks_before(int(batch.times[0]))).advanced(batch)
                batch.columns |= {name: lookup.at(batch.times, moments) for name, lookup in lookups.items()}
                last = int(batch.times.max(initial=last or EARLIEST))
            if first_row and self.keeps_history and not self._follows(batch, strictly=True).all():
                seen = seen or Seen(self.log, first_row)
                batch = yield from self._changes(seen, batch, joined=lookups)
            if len(batch):
                yield Arrival("rows", batch)
        if later := [name for name, lookup in lookups.items() if last is not None and (lookup.times > last).any()]:
            table.notes.append(
                f"the later values of {listing(later)} are not combined, since {table.name} has no row for them: "
                f"add their times with a blank {layout.target!r}"
            )
        if self.settings.reissue:
            yield moment_of("reissue", EARLIEST)

    def take(self, arrival: Arrival) -> Iterator[Event]:
        kind, batch = arrival
        if kind == "rows":
            yield from self._find_step(batch)
            far = max(self.layout.silence, SHORTEST_TYPO if self.clock.dated else 0)
            for rows in self.held.admit(batch, np.ones(len(batch), bool), far) if self.keeps_history else [batch]:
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
        return (
            int(table.times[np.isfinite(table.columns[self.layout.target])].max(initial=EARLIEST))
            if len(table)
            else EARLIEST
        )

    def unlearn(self) -> None:
        self._is_stale = True

    def advance(self) -> Iterator[Event]:
        batches, self.undrafted = self.undrafted, []
        if self._is_stale:
            table = self.log.table()
            on_record = np.flatnonzero(~np.isin(table.rows, self.unissued))
            stop = int(on_record.max(initial=-1)) + 1
            self.blocks, self._issues, self._origin = Blocks(self.settings, self.layout), 0, EARLIEST
            self.open_rows = self.open_until = np.empty(0, np.int64)
            self.vintages = Vintages(self.vintages.versions)
            yield Relearn(self.layout, publish=self.unissued)
            yield from self._issues_of(table[:stop])
            yield Resume(None)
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

    def _blocks_before(self, time: int) -> Blocks:
        """As they stand after the stored rows that come before this time."""
        blocks, table = Blocks(self.settings, self.layout), self.log.table()
        if not self.keeps_history:
            return self.blocks
        return blocks.advanced(table[table.times < time])[0] if (table.times < time).any() else blocks

    def _follows(self, batch: Batch, *, strictly: bool = False) -> Any:
        """Which rows come after the log's last."""
        (origin, time), (origins, times, *_) = self.frontier, self.log.keys(batch)
        is_later = times > time if strictly else (times >= time) | batch.repeated
        return (origins > origin) | ((origins == origin) & is_later)

    def _changes(self, seen: Seen, batch: Batch, joined: Collection[str]) -> Generator[Arrival, None, Batch]:
        """Yields the stored rows that have changed, and returns the new ones."""
        places, target = seen.match(batch), self.layout.target
        again, stored = batch[places >= 0], seen.stored[places[places >= 0]]
        for name in stored.columns.keys() & joined:  # a joined file need not repeat what it has given
            again.columns[name] = np.where(np.isnan(again.columns[name]), stored.columns[name], again.columns[name])
        changed = changed_cells(stored, again, {*stored.columns, *again.columns}) if len(again) else places[:0] > 0
        is_shorter = not self.clock.dated and not self.layout.origin and len(batch) < len(seen.stored)
        if is_shorter and changed_cells(stored, again, [target]).sum() > max(len(batch) / 2, 1):
            raise InputError(UNDATED)
        if changed.any():
            yield Arrival("changed", dataclasses.replace(again, rows=stored.rows)[changed])
        return batch[places < 0]

    def _find_step(self, batch: Batch) -> Iterator[Event]:
        if self.clock.step is None:
            times = batch.times if self.frontier[1] == EARLIEST else np.append(self.frontier[1], batch.times)
            self.layout = self.blocks.layout = self.layout.with_step(infer_step(times, dated=self.clock.dated))
            self.open_rows = self.open_until = np.empty(0, np.int64)
            yield Retime(self.blocks.known)

    def _add(self, batch: Batch) -> None:
        self.undrafted.append(batch)
        if self.keeps_history:
            follows = self._follows(batch)
            self.log.add(batch, follows=follows.all())
            self.unissued = np.append(self.unissued, batch.rows)
            self._is_stale |= not follows.all()
            self.corrections.add("filled in", int((~follows).sum()))
        origins, times, *_ = self.log.keys(batch[-1:])
        self.frontier = max(self.frontier, (int(origins[0]), int(times[0])))

    def _change(self, batch: Batch, *, only_outcomes: bool) -> Iterator[Event]:
        target, batch = self.layout.target, batch[batch.rows.argsort()]
        stored = self.log.table()[self.log.find(batch.rows)]
        if only_outcomes:
            batch.columns = stored.columns | batch.columns
        others = {*stored.columns, *batch.columns} - {target}
        has_other_y, has_other_cells = changed_cells(stored, batch, [target]), changed_cells(stored, batch, others)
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
        """A row that was issued by then about a later time stays, without its outcome."""
        table, target = self.log.table(), self.layout.target
        is_later = table.times > moment
        is_undone = table.columns[self.layout.origin] > moment if self.layout.origin else is_later
        yield from self._supersede(table[is_undone])
        waiting = table[is_later & ~is_undone]
        waiting.columns[target][:] = np.nan
        self.log.keep(~is_undone)
        self.log.replace(waiting)
        yield from self._amend(waiting)
        origins, times, *_ = self.log.keys(table[~is_undone][-1:])
        self.frontier = (int(origins[0]), int(times[0])) if times.size else (EARLIEST, EARLIEST)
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
            stop = start + max(CHUNK_FORECASTS // len(batch.columns), self._waiting, 256)
            yield self._issue(batch[start:stop] if start or stop < len(batch) else batch)
            start = stop

    def _issue(self, batch: Batch) -> Issue:
        layout, columns, head = self.layout, batch.columns, blank_heads(len(batch))
        experts = [name for name in experts_of(self.layout, batch) if not layout.forecasts or name in layout.forecasts]
        self.blocks, origins, known, head["lead"] = self.blocks.advanced(batch)
        head["origin"], head["known"] = origins, known
        head["time"], head["row"], head["y"] = batch.times, batch.rows, columns[layout.target]
        if layout.quantile:
            head["tau"] = columns[layout.quantile]
        if self.keeps_history:
            rows, until = np.append(self.open_rows, batch.rows), np.append(self.open_until, known)
            self.open_rows, self.open_until = rows[until > self.blocks.origin], until[until > self.blocks.origin]
        waiting = int(np.count_nonzero(known > self.blocks.origin))
        self._waiting = waiting + self._waiting if waiting == len(batch) else waiting
        values = np.empty((len(batch), len(experts)))
        for place, name in enumerate(experts):
            values[:, place] = columns[name]
        rivals = list(with_columns(batch, layout.baselines).columns.values())
        baselines = np.array(rivals).T if rivals else None
        return Issue(head, experts, values, self.blocks.origin, baselines, ages=self._ages(origins))


def _among(rows: Ints) -> Callable[[Records], Any]:
    return lambda head: np.isin(head["row"], rows)
