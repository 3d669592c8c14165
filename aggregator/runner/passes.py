"""What a worker does with a partition: a pass for each stage, and a last one through the books.

A *draft* is a series with the events that its job has made. Drafting a log is cheap, so each pass does it again. A
pool's drafts cost its experts' work, so they are *parked* between the passes, in memory or in a file.
"""

import contextlib
import itertools
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cloudpickle

from aggregator.core.book import Update
from aggregator.engine.engine import Survey, Verdict
from aggregator.engine.events import Arrival, End, Event
from aggregator.engine.series import Series
from aggregator.errors import InputError
from aggregator.output.sinks import Sink
from aggregator.runner.inputs import Input
from aggregator.state import cache, facts
from aggregator.state.facts import Facts, InMemory
from aggregator.state.job import StoredSeries
from aggregator.state.record import Archive, Record
from streams.reshape.partitions import Partition
from streams.store import Fact
from streams.table import Batch, Table
from streams.time.clock import Span


class Stale(Exception):
    """A series has been corrected, and others have learned from it: all must start again."""


class Draft(NamedTuple):
    name: str
    step: Span | None
    """The step that the series began with."""
    series: Series
    events: Iterable[Event]
    fault: str | None = None


Parked = Path | list[Draft]


@dataclass(frozen=True)
class Task:
    rows: Partition | Table
    """A table is a single series, which stays in this process."""
    faults: Mapping[str, str] = field(default_factory=dict)
    """What the reader found wrong."""
    pasts: Mapping[str, StoredSeries] | None = None
    """With a store, those of the series that it has."""
    verdicts: Sequence[Verdict] = ()
    parked: Parked | None = None
    is_joint: bool = False
    """Whether the series learn from each other."""


class NewFacts(NamedTuple):
    """What a worker hands back of one series, for the parent to commit."""

    step: Span | None
    facts: list[Fact]
    checkpoint: bytes | None


class Done(NamedTuple):
    sinks: Sequence[Sink]
    failed: dict[str, str]
    stored: dict[str, NewFacts]


def survey(source: Input, scratch: Path | None, job: tuple[Task, Survey]) -> tuple[Survey, Parked | None]:
    """The pass of one stage: fill in its survey, and park the drafts that are costly to make."""
    task, survey = job
    parked = []
    for draft in _drafts(source, task):
        try:
            if draft.series.job.is_log:
                survey.take(draft.series, draft.events)
                continue
            # The survey sees each event as it is drafted, so that it can take out what is too large to keep.
            surveyed, kept = itertools.tee(draft.events)
            survey.take(draft.series, surveyed)
            parked.append(draft._replace(events=list(kept)))
            draft.series.archive = None
        except InputError as mistake:
            if not isinstance(task.rows, Partition):
                raise
            if not draft.series.job.is_log:  # a log meets the same mistake in the last pass
                parked.append(draft._replace(series=Series(source.plan, draft.name), events=(), fault=str(mistake)))
    return survey, park(parked, scratch) if parked and scratch else parked or None


def park(drafts: list[Draft], scratch: Path) -> Path:
    path = scratch / uuid.uuid4().hex
    path.write_bytes(cloudpickle.dumps(drafts))
    return path


def combine(source: Input, job: tuple[Task, Sequence[Sink]], progress: Callable[[], None] = lambda: None) -> Done:
    """The last pass: post each series' events to its book, and hand the updates to the sinks."""
    task, sinks = job
    done = Done(sinks, dict(task.faults), {})
    for draft in _drafts(source, task):
        name, past = draft.name, (task.pasts or {}).get(draft.name)
        own: Facts | None = None
        if task.pasts is not None:
            own = past.facts if past else InMemory()
        try:
            if draft.fault:
                raise InputError(draft.fault)
            checkpoint = _post(draft, own, sinks, progress)
            if own:
                new = own.new if isinstance(own, InMemory) else []  # a single series has written to the journal
                done.stored[name] = NewFacts(draft.step, new, checkpoint)
        except InputError as mistake:
            if not isinstance(task.rows, Partition):
                raise
            done.failed.setdefault(name, str(mistake))
            _drop(name, sinks)
            if past:
                done.stored[name] = NewFacts(draft.step, [], past.checkpoint)
                _output_stored(name, past, sinks)
    if isinstance(task.rows, Partition):
        for sink in sinks:
            sink.seal(task.rows.number)
    return done


def _drafts(source: Input, task: Task) -> Iterator[Draft]:
    drafts = _fresh_drafts(source, task) if task.parked is None else _unparked(task.parked)
    return (draft._replace(events=_judged(draft, task.verdicts)) if task.verdicts else draft for draft in drafts)


def _fresh_drafts(source: Input, task: Task) -> Iterator[Draft]:
    parts: Iterable[tuple[str, Table | Iterable[Batch]]]
    if isinstance(task.rows, Partition):
        parts = ((name, () if name in task.faults else batches) for _, name, batches in task.rows.series())
    else:
        parts = [("", task.rows)]
    for name, rows in parts:
        if past := (task.pasts or {}).get(name):
            plan, series = past.plan, past.open(name)
            series.archive = Archive(past.facts, series)
        elif name in task.faults:
            continue
        else:
            plan, rows = source.fitted(rows) if isinstance(rows, Iterable) else (source.plan, rows)
            series = Series(plan, name)
            if task.pasts is not None:
                series.start_recording()
        series.job.takes_snapshots = not task.is_joint
        yield Draft(name, plan.layout.clock.step, series, _events(series, source.arrivals(series, rows), task.is_joint))


def _events(series: Series, arrivals: Iterable[Arrival], is_joint: bool = False) -> Iterator[Event]:
    yield from series.take(arrivals)
    series.job.stop_waiting()
    if is_joint and series.job.is_stale:
        raise Stale
    yield from series.job.advance()
    yield End(None if series.facts is None else cache.of_job(series.job))
    yield from series.job.finish()


def _unparked(parked: Parked) -> list[Draft]:
    if not isinstance(parked, Path):
        return parked
    drafts = pickle.loads(parked.read_bytes())
    return list(drafts)


def _judged(draft: Draft, verdicts: Sequence[Verdict]) -> Iterator[Event]:
    """A draft's events, with what the earlier stages have filled in."""
    for event in draft.events:
        for verdict in verdicts:
            verdict.apply(draft.series, event)
        yield event


def _post(draft: Draft, own: Facts | None, sinks: Sequence[Sink], progress: Callable[[], None]) -> bytes | None:
    """Take a series to its end. Returns its checkpoint.

    With a store, the sinks are fed from its facts, so that after a crash no row of the output is lost or doubled.
    """
    series, checkpoint = draft.series, None
    series.archive = Archive(own, series) if own else None
    for event in draft.events:
        update = series.post(event)
        updates: Iterable[Update] = [update] if update and series.facts is None else []
        if own and series.facts:
            own.extend(facts.of_series(series.facts, series.book))
            series.facts = []
        if own and isinstance(event, End):
            checkpoint, series.facts = cache.of_series(series, event.job), None
            updates = Record(own).updates(series.book)
        for update in updates:
            for sink in sinks:
                sink.take(series, update)
        progress()
    series.archive = None
    for sink in sinks:
        sink.close(series)
    return checkpoint


def _drop(name: str, sinks: Sequence[Sink]) -> None:
    for sink in sinks:
        sink.drop(name)


def _output_stored(name: str, past: StoredSeries, sinks: Sequence[Sink]) -> None:
    """A series that has failed keeps its stored rows in the outputs."""
    assert isinstance(past.facts, InMemory)
    past = past._replace(facts=InMemory(past.facts.stored))
    series = past.open(name)
    with contextlib.suppress(InputError):
        _post(Draft(name, None, series, _events(series, ())), past.facts, sinks, lambda: None)
        return
    _drop(name, sinks)
