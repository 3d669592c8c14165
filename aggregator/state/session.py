"""An engine that holds all its series in memory, and whose facts go to a journal if there is one.

Live input, `Pipeline` and the service's pools each feed one.
"""

import json
from collections.abc import Iterable, Iterator, Mapping

from aggregator.core.book import Update
from aggregator.engine.engine import Engine, stages_of
from aggregator.engine.events import Arrival
from aggregator.engine.series import Plan, Series
from aggregator.state import cache, facts
from aggregator.state.facts import InJournal
from aggregator.state.job import INPUT, SERIES, StoredJob
from aggregator.state.record import Archive
from streams.store import Journal
from streams.table import Spelling


class Session:
    def __init__(self, plan: Plan, journal: Journal | None = None) -> None:
        self.stored = StoredJob(journal, plan) if journal else None
        self.engine = Engine(self.stored.plan if self.stored else plan)
        self.failed: dict[str, str] | None = None
        """Set it to a dict, and a mistake ends only its own series."""
        self.rebuilt = False
        """Whether the checkpoint was lost, so that all was learned again from the facts."""
        self._unflushed: dict[str, None] = {}
        """The series with facts that are not in the journal yet, in order."""
        self._unsaved: set[str] = set()
        """Those whose checkpoint is behind the journal."""
        if self.stored and not self.stored.is_new:
            self._resume(self.stored)

    def series(self, name: str = "") -> Series:
        """The series of this name, which starts if it is new."""
        if name not in self.engine.series:
            self._add(Series(self.engine.plan, name))
        return self.engine.series[name]

    def forget(self, name: str) -> None:
        """Drop a new series whose first input was refused."""
        del self.engine.series[name], self._unflushed[name]

    def feed(self, arrivals: Mapping[str, Iterable[Arrival]]) -> Iterator[tuple[Series, Update]]:
        for name in arrivals:
            self.series(name)
            self._unflushed[name] = None
        for series, update in self.engine.feed(arrivals, self.failed):
            self._unflushed[series.name] = None
            yield series, update

    def flush(self, rows: int = 0, spelling: Spelling | None = None) -> None:
        """Put what has been fed in the journal, except for series that have failed."""
        names = [name for name in self._unflushed if name not in (self.failed or ())]
        self._unflushed = {}
        if self.stored is None or not names:
            return
        self.stored.add_series(dict.fromkeys(names, self.engine.plan.layout.clock.step))
        for series in map(self.series, names):
            InJournal(self.stored.journal, series.name).extend(facts.of_series(series.facts or [], series.book))
            series.facts = []
        self.stored.end_input(rows, spelling, names)
        self._unsaved.update(names)

    def checkpoint(self, elsewhere: StoredJob | None = None) -> None:
        """Keep what has been learned, in the store or in a copy of it."""
        self.flush()
        stored = elsewhere or self.stored
        assert stored
        failed = self.failed or {}
        outdated = self.engine.series if elsewhere else {*self._unsaved, *failed}
        for name in stored.steps.keys() & outdated:
            series = self.series(name)
            stored.keep_series(name, None if name in failed else cache.of_series(series, cache.of_job(series.job)))
        stored.keep_stages(self.engine.stages)
        self._unsaved = set()

    def catch_up(self, start: int) -> Iterator[tuple[Series, Update]]:
        """Feed again the commits that the journal has had from this position on, and store nothing."""
        stored = self.stored
        assert stored
        for fact in stored.journal.read([SERIES, INPUT], start=start):
            if fact.kind == SERIES:
                stored.note_series(fact)
                continue
            arrivals = {}
            for name in json.loads(fact.payload)["series"]:
                observations = stored.journal.read([facts.OBSERVATIONS], name, start, fact.position)
                arrivals[name] = [facts.as_arrival(one.payload) for one in observations]
            yield from self.feed(arrivals)
            for series in map(self.series, self._unflushed):
                series.start_recording()  # which drops its new facts, since the journal has them
            self._unsaved.update(self._unflushed)
            self._unflushed, start = {}, fact.position

    def _add(self, series: Series) -> None:
        self.engine.add(series)
        if self.stored:
            series.start_recording()
            series.archive = Archive(InJournal(self.stored.journal, series.name), series)

    def _resume(self, stored: StoredJob) -> None:
        self.engine.stages = stored.stages(self.engine.stages)
        cached = [Series(stored.plan, name) for name in stored.steps if name in stored.marks]
        if not cached or not all(cache.resume(one, stored.cache.read(stored.marks[one.name])) for one in cached):
            self._rebuild(stored)
            return
        for series in cached:
            self._add(series)
        for _ in self.catch_up(stored.position):
            pass

    def _rebuild(self, stored: StoredJob) -> None:
        """Learn all again from the facts."""
        stored.marks = {}
        self.engine.stages = stages_of(self.engine.plan)
        self.rebuilt = not stored.changes
        for name in stored.steps:
            self._add(stored.past(name).open(name))
        for _ in self.feed(dict.fromkeys(self.engine.series, ())):
            pass
        self.flush()
