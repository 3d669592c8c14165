"""A complete input. Its series are cut into partitions, which workers take through the passes; the parent commits."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from aggregator.engine.engine import Stage, Survey, are_joint, stages_of
from aggregator.engine.events import Issue
from aggregator.output.files import FileSink
from aggregator.runner import passes
from aggregator.runner.invocation import Invocation
from aggregator.runner.passes import Done, Parked, Task
from aggregator.settings import FileSettings
from aggregator.state.facts import InJournal
from aggregator.state.job import StoredJob
from streams.reshape import partitions
from streams.reshape.partitions import Codes, Map, Partition
from streams.sources.dataset import DataSet
from streams.table import Table

MOST_STORED_SERIES = 32
"""In one partition, since each brings all its facts and its checkpoint."""
ROUNDS_IN_MEMORY = 200_000
"""Between passes, a run without workers keeps so many drafted rounds at hand, and the rest in files."""


def run(invocation: Invocation, stack: contextlib.ExitStack) -> StoredJob | None:
    return _Run(invocation, stack).finish()


class _Run:
    def __init__(self, invocation: Invocation, stack: contextlib.ExitStack) -> None:
        self.invocation, self.table, self.source = invocation, invocation.table, invocation.source
        self.each: Map = map
        """Maps a function over tasks, here or in workers."""
        self.scratch: Path | None = None
        self.parts: Sequence[Partition | Table] = [self.table]
        self.faults: Mapping[str, str] = {}
        self.rows = 0
        self.stored: StoredJob | None = None
        grouped = self._group(stack) if self.table.series else None
        if invocation.journal and not self.stored:
            self._open_store()
        self.stages: list[Stage] = stages_of(self.source.plan)
        if stored := self.stored:
            if stored.position < stored.journal.position:  # live input was cut short, or the code has changed
                stored.marks = {}
            self.stages = stored.stages(self.stages)
            is_resumed = not (stored.is_new or stored.changes)
            if is_resumed and not all(stored.cache.has(stored.marks.get(name, b"")) for name in stored.steps):
                invocation.note_rebuild()
        invocation.expect(len(grouped.names) if grouped else 1)

    def finish(self) -> StoredJob | None:
        """Take all partitions through all passes, and put the results in the sinks and the store."""
        invocation, source = self.invocation, self.source
        try:
            parked = self._survey()
        except passes.Stale:
            assert self.stored
            self.stored.marks, self.stages = {}, stages_of(source.plan)
            parked = self._survey()
        tasks = self._tasks(self.stages, parked)
        if not self.table.series:
            done = passes.combine(source, (next(tasks), invocation.sinks), partial(invocation.progress, None))
            self._commit(done)
        else:
            forks = ((task, [sink.fork() for sink in invocation.sinks]) for task in tasks)
            for number, done in enumerate(self.each(partial(passes.combine, source), forks), 1):
                for sink, fork in zip(invocation.sinks, done.sinks, strict=True):
                    sink.merge(fork)
                self._commit(done)
                invocation.progress(number / len(self.parts))
        if self.stored:
            self.stored.end_input(self.rows, self.table.spelling)
            self.stored.keep_stages(self.stages)
        return self.stored

    def _survey(self) -> list[Parked | None]:
        """A pass for each stage. Returns each partition's drafts, where they were kept."""
        parked: list[Parked | None] = [None] * len(self.parts)
        if self.source.plan.settings.sums:
            from aggregator.engine.reconciliation import arrange
            from aggregator.runner.hierarchy import groups_of

            arrange(self.stages, groups_of(self.table), self.table.notes)
        for number, stage in enumerate(self.stages):
            jobs = ((task, stage.survey()) for task in self._tasks(self.stages[:number], parked))
            scratch = None if self.each is map else self.scratch
            results = self.each(partial(passes.survey, self.source, scratch), jobs)
            parked = []
            stage.take(self._surveys(results, parked))
        return parked

    def _surveys(
        self, results: Iterable[tuple[Survey, Parked | None]], parked: list[Parked | None]
    ) -> Iterator[Survey]:
        """Yield the workers' surveys one by one, so that a stage need not hold them all. Drafts go to `parked`."""
        rounds = 0
        for survey, drafts in results:
            if isinstance(drafts, list) and self.scratch:
                rounds += sum(len(event.head) for draft in drafts for event in draft.events if isinstance(event, Issue))
                drafts = drafts if rounds <= ROUNDS_IN_MEMORY else passes.park(drafts, self.scratch)
            parked.append(drafts)
            yield survey

    def _open_store(self) -> None:
        assert self.invocation.journal
        self.stored = StoredJob(self.invocation.journal, self.source.plan)
        self.source = dataclasses.replace(self.source, plan=self.stored.plan, first_row=self.stored.rows)

    def _group(self, stack: contextlib.ExitStack) -> partitions.Grouped:
        """Sort the rows by series, through temporary files."""
        invocation, table, settings = self.invocation, self.table, self.source.plan.settings
        assert isinstance(settings, FileSettings)
        if invocation.journal:
            self._open_store()
        scratch = self._start_workers(settings, stack)
        if settings.hierarchy:
            from aggregator.runner.hierarchy import prepare

            prepare(table, self.source.plan, self.stored)
        codes, columns = Codes(self.stored.steps if self.stored else ()), self.source.columns
        if isinstance(table, DataSet):
            grouped = partitions.group_parts(table, columns, codes, scratch, self.each if self.scratch else map)
            has_stored_step = self.source.plan.layout.clock.step and self.source.first_row
            if not (settings.step or has_stored_step):
                plan = self.source.plan._replace(layout=self.source.plan.layout.with_step(grouped.step))
                self.source = dataclasses.replace(self.source, plan=plan)
        else:
            grouped = partitions.group(table, columns, codes, scratch, partial(invocation.progress, 0.0))
        most = MOST_STORED_SERIES if self.stored else len(codes)
        self.parts = grouped.partitions(table.origin, most, scattered=isinstance(table, DataSet))
        self.faults = {grouped.names[code]: fault for code, fault in grouped.faults.items()}
        self.rows = int(grouped.counts.sum())
        return grouped

    def _start_workers(self, settings: FileSettings, stack: contextlib.ExitStack) -> Path:
        """Returns a temporary folder. It is also `self.scratch` if the workers can use it."""
        from aggregator.runner.workers import Cluster, workers

        files = [sink for sink in self.invocation.sinks if isinstance(sink, FileSink)]
        folder = next((sink.output.path for sink in files if sink.is_folder), None)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".aggregator-", dir=folder)))
        self.each = stack.enter_context(workers(settings))
        # A cluster's workers use this machine's files only if they both read and write a data set, and can see it.
        uses_data_sets = isinstance(self.table, DataSet) and folder is not None
        if not isinstance(self.each, Cluster) or (uses_data_sets and self.each.sees(scratch)):
            self.scratch = scratch
        for sink in files:
            sink.scratch = self.scratch
        return scratch

    def _tasks(self, stages: Sequence[Stage], parked: Sequence[Parked | None]) -> Iterator[Task]:
        stored = self.stored
        for rows, drafts in zip(self.parts, parked, strict=True):
            names = rows.names if isinstance(rows, Partition) else [""]
            faults = {name: self.faults[name] for name in names if name in self.faults}
            pasts = None
            if stored:
                pasts = {
                    name: stored.past(name, loaded=bool(self.table.series)) for name in names if name in stored.steps
                }
            # Parked drafts have had all verdicts but the last.
            verdicts = [stage.verdict(names) for stage in (stages if drafts is None else stages[-1:])]
            if isinstance(rows, Partition) and not self.scratch and drafts is None:
                rows = rows.loaded()
            yield Task(rows, faults, pasts, verdicts, drafts, are_joint(self.stages))

    def _commit(self, done: Done) -> None:
        self.invocation.failed |= done.failed
        if stored := self.stored:
            stored.add_series({name: one.step for name, one in done.stored.items()})
            for name, one in done.stored.items():
                InJournal(stored.journal, name).extend(one.facts)
                stored.keep_series(name, one.checkpoint)
