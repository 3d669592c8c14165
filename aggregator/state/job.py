"""A job in a journal: its epochs, its series, and where their checkpoints are."""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from aggregator.engine.engine import Stage
from aggregator.engine.series import Plan, Series
from aggregator.state import cache, epochs
from aggregator.state.cache import Cache
from aggregator.state.code import digest
from aggregator.state.facts import KINDS, Facts, InJournal, InMemory
from aggregator.state.record import Record
from streams.store import Fact, Journal, StateFile
from streams.table import Spelling
from streams.time.clock import Span

SERIES, INPUT = "series", "input"
"""The kinds of a job's own facts: one lists the series that have joined, and the other ends each commit."""


class StoredSeries(NamedTuple):
    """All that a store has of one series."""

    plan: Plan
    facts: Facts
    checkpoint: bytes | None

    def open(self, name: str) -> Series:
        series = Series(self.plan, name)
        if not cache.resume(series, self.checkpoint):
            Record(self.facts).restore(series)
        series.start_recording()
        return series


def spelling_of(journal: Journal | None) -> Spelling:
    """How the job's input has been written so far."""
    if journal is None or "layout" not in journal.epoch:
        return Spelling()
    last = journal.last(INPUT)
    shown = json.loads(last.payload)["spelling"] if last else {}
    return Spelling(**shown | {"dated": journal.epoch["layout"]["clock"]["dated"]})


class StoredJob:
    def __init__(self, journal: Journal, plan: Plan, *, to_learn: bool = True) -> None:
        """With `to_learn=False`, the plan is taken as it is, and no epoch begins."""
        self.journal, self.is_new = journal, "layout" not in journal.epoch
        self.plan, self.changes = epochs.enter(journal, plan) if to_learn else (plan, [])
        self.cache = Cache(journal.id, digest(*map(journal.epoch.get, ("code", "own_code", "era"))))
        self.spelling = spelling_of(journal)
        last = journal.last(INPUT)
        self.rows: int = json.loads(last.payload)["rows"] if last else 0
        """How many rows the inputs so far have had."""
        self.steps: dict[str, Span | None] = {} if plan.settings.series else {"": self.plan.layout.clock.step}
        """Each series, in order of appearance, with the step that it began with."""
        for fact in journal.read([SERIES]) if plan.settings.series else ():
            self.note_series(fact)
        self.marks = journal.checkpoints(SERIES)
        """For each series, the mark of its checkpoint in the cache."""
        self.position, self.mark = journal.checkpoint("job") or (0, b"")
        """The journal's position when the checkpoints were taken, and the mark of the stages' one."""

    @property
    def notice(self) -> str:
        return f"a new epoch has {epochs.said(self.changes)}. The past is learned again, and its record stands"

    def note_series(self, fact: Fact) -> None:
        self.steps |= {name: step and Span(**step) for name, step in json.loads(fact.payload).items()}

    def stages(self, fresh: list[Stage]) -> list[Stage]:
        """The checkpoint's stages, or else the fresh ones. If any checkpoint is lost, all series must learn again."""
        if not fresh:
            return fresh
        is_whole = self.marks and all(map(self.cache.has, self.marks.values()))
        if is_whole and (stages := cache.loads(self.cache.read(self.mark))):
            return list(stages)
        self.marks = {}
        return fresh

    def past(self, name: str, *, loaded: bool = False) -> StoredSeries:
        """`loaded` reads the facts now, for a worker."""
        facts = InMemory(self.journal.read(KINDS, name)) if loaded else InJournal(self.journal, name)
        plan = self.plan._replace(layout=self.plan.layout.with_step(self.steps[name]))
        return StoredSeries(plan, facts, self.cache.read(self.marks[name]) if name in self.marks else None)

    def add_series(self, steps: Mapping[str, Span | None]) -> None:
        if steps := {name: step for name, step in steps.items() if name not in self.steps}:
            self.steps |= steps
            plain = {name: step and dataclasses.asdict(step) for name, step in steps.items()}
            self.journal.append(Fact(SERIES, json.dumps(plain).encode()))

    def end_input(self, rows: int, spelling: Spelling | None = None, series: Iterable[str] = ()) -> None:
        """End a commit. Name the `series` that it fed, for `Session.catch_up`, unless a checkpoint follows."""
        shown = {name: value for name, value in vars(spelling or Spelling()).items() if value is not None}
        self.rows += rows
        self.spelling = dataclasses.replace(self.spelling, **shown)
        plain = {"rows": self.rows, "spelling": vars(self.spelling), "series": list(series)}
        self.journal.append(Fact(INPUT, json.dumps(plain).encode()))

    def keep_series(self, name: str, checkpoint: bytes | None) -> None:
        self.marks[name] = self.cache.write(checkpoint)
        self.journal.keep(SERIES, self.marks[name], name)

    def keep_stages(self, stages: Sequence[Stage]) -> None:
        """Complete a checkpoint. Every series' own must be up to date by now."""
        self.position = self.journal.position
        self.mark = self.cache.write(cache.dumps(stages) if stages else None)
        self.journal.keep("job", self.mark)

    def prune(self) -> None:
        """Delete the pickles that the checkpoint has replaced, once it is committed."""
        self.cache.keep_only([self.mark, *self.marks.values()])
        store = self.journal.store
        self.cache.sweep(store.path if isinstance(store, StateFile) else None)
