"""What is new in a log: its rows as arrivals, without those that a job has already seen unchanged."""

import dataclasses
from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from aggregator.core import groups
from aggregator.core.rounds import EARLIEST
from aggregator.engine.blocks import Blocks
from aggregator.engine.events import Arrival, moment_of
from aggregator.engine.job import UNDATED, note_unused
from aggregator.engine.layout import outcomes_of
from aggregator.engine.log_columns import find_experts
from aggregator.engine.seen import Seen, changed_cells
from aggregator.errors import InputError
from streams.reshape.joins import Join, Lookup
from streams.reshape.versions import VERSIONS, unpacked
from streams.sources.base import listing
from streams.table import Batch, Table

if TYPE_CHECKING:
    from aggregator.engine.replayer import Replayer


class LogNews:
    """Reads one input for a job, which must take each arrival before the next is asked for."""

    def __init__(self, job: "Replayer", table: Table, joins: Sequence[Join]) -> None:
        self.job, self.table, self.layout = job, table, job.layout
        self.first_row = job.next_row
        self.experts = find_experts(job.settings, self.layout, table, joins)
        self.wanted = [*self.experts, *self.layout.baselines]
        self.lookups = {
            name: Lookup(rows, name)
            for rows in (join.versions(self.wanted) for join in joins)
            for name in self.wanted
            if name in rows.columns and name not in table.numeric
        }
        """The wanted columns that come from joined files."""
        self._blocks: Blocks | None = None
        self._seen: Seen | None = None
        self._last_time = EARLIEST

    def arrivals(self) -> Iterator[Arrival]:
        job, table = self.job, self.table
        roles = [name for name in (self.layout.quantile, "lead", "late_by") if name in table.numeric]
        if VERSIONS in table.text:
            roles.append(VERSIONS)
        table.notes.append(f"the experts are {listing(self.experts)}")
        table.notes += groups.describe(job.settings.grouping, self.experts)
        note_unused(table, [*self.wanted, *roles])

        batches = table.batches([name for name in self.wanted if name not in self.lookups] + roles)
        if VERSIONS in roles and len(whole := Batch.concat(batches)):
            yield Arrival("versions", unpacked(whole.times, whole.columns.pop(VERSIONS)))
            batches = iter([whole])
        for batch in batches:
            self._check_levels(batch)
            batch.rows = batch.rows + self.first_row
            batch.columns[self.layout.target] = outcomes_of(batch, self.layout.target)
            if self.lookups:
                self._join(batch)
            if self.first_row and job.keeps_history and not job.follows(batch, strictly=True).all():
                batch = yield from self._changes(batch)
            if len(batch):
                yield Arrival("rows", batch)
        self._note_later_values()
        if job.settings.reissue:
            yield moment_of("reissue", EARLIEST)

    def _check_levels(self, batch: Batch) -> None:
        column = self.layout.quantile
        if column and (wrong := np.flatnonzero(~(batch.columns[column] > 0))).size:
            line = self.table.line(int(batch.rows[wrong[0]]))
            raise InputError(f"{self.table.name}, line {line}: {column!r} needs a level between 0 and 1")

    def _join(self, batch: Batch) -> None:
        """Give each row the joined values that were out at its origin."""
        blocks = self._blocks or self._blocks_before(int(batch.times[0]))
        self._blocks, timing = blocks.advanced(batch)
        batch.columns |= {name: lookup.at(batch.times, timing.origins) for name, lookup in self.lookups.items()}
        self._last_time = int(batch.times.max(initial=self._last_time))

    def _blocks_before(self, time: int) -> Blocks:
        """As they stand after the stored rows that come before this time."""
        job = self.job
        if not job.keeps_history:
            return job.blocks
        blocks, stored = Blocks(job.settings, job.layout), job.log.table()
        if (is_earlier := stored.times < time).any():
            blocks, _ = blocks.advanced(stored[is_earlier])
        return blocks

    def _changes(self, batch: Batch) -> Generator[Arrival, None, Batch]:
        """Yields the stored rows that have changed, and returns the new ones."""
        seen = self._seen = self._seen or Seen(self.job.log, self.first_row)
        places = seen.match(batch)
        is_stored = places >= 0
        again, stored = batch[is_stored], seen.stored[places[is_stored]]
        for name in stored.columns.keys() & self.lookups:  # a joined file need not repeat what it has given
            again.columns[name] = np.where(np.isnan(again.columns[name]), stored.columns[name], again.columns[name])
        # Rows without times are matched by their place, which is wrong for a file that has only the newest.
        is_shorter = not self.layout.clock.dated and not self.layout.origin and len(batch) < len(seen.stored)
        if is_shorter and changed_cells(stored, again, [self.layout.target]).sum() > max(len(batch) / 2, 1):
            raise InputError(UNDATED)
        if len(again) and (changed := changed_cells(stored, again, {*stored.columns, *again.columns})).any():
            yield Arrival("changed", dataclasses.replace(again, rows=stored.rows)[changed])
        return batch[~is_stored]

    def _note_later_values(self) -> None:
        later = [name for name, lookup in self.lookups.items() if (lookup.times > self._last_time).any()]
        if later and self._last_time > EARLIEST:
            self.table.notes.append(
                f"the later values of {listing(later)} are not combined, since {self.table.name} has no row for them: "
                f"add their times with a blank {self.layout.target!r}"
            )
