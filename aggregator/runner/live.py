"""Live input: every series stays in memory, and each batch is committed before its forecasts are written."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from aggregator.engine.events import Arrival
from aggregator.errors import InputError
from aggregator.runner.invocation import Invocation
from aggregator.settings import RunSettings
from aggregator.state.facts import InJournal
from aggregator.state.job import StoredJob
from aggregator.state.record import Record
from aggregator.state.session import Session
from streams.excerpt import lined
from streams.reshape.partitions import Codes
from streams.store import StateFile
from streams.table import Batch


def follow(invocation: Invocation) -> StoredJob | None:
    table, settings, journal = invocation.table, invocation.source.plan.settings, invocation.journal
    if table.series and isinstance(settings, RunSettings) and settings.as_of is not None:
        raise InputError("with many series, --as-of needs a complete input: give a file")
    session = Session(invocation.source.plan, journal)
    session.failed = invocation.failed if table.series else None
    invocation.expect(1)
    if session.rebuilt:
        invocation.note_rebuild()
    if journal:  # the outputs begin with the stored record
        for name, series in session.engine.series.items():
            updates_so_far = Record(InJournal(journal, name)).updates(series.book)
            invocation.deliver((series, update) for update in updates_so_far)
    invocation.flush()
    for rows, arrivals in _turns(invocation, session):
        updates = list(session.feed(arrivals))
        session.flush(rows, table.spelling)
        if journal and isinstance(journal.store, StateFile):
            journal.store.commit()
        invocation.deliver((series, update) for series, update in updates if series.name not in invocation.failed)
        invocation.flush()
        invocation.progress(None)
    if journal:
        session.checkpoint()
    invocation.deliver(session.engine.finish(session.failed))
    _close(invocation, session)
    return session.stored


def _turns(invocation: Invocation, session: Session) -> Iterator[tuple[int, Mapping[str, Iterable[Arrival]]]]:
    """For each batch, how many rows it has, and what each series makes of its own."""
    table, source = invocation.table, invocation.source
    if not table.series:
        yield from ((0, {"": [arrival]}) for arrival in source.arrivals(session.series(), table))
        return
    source = dataclasses.replace(source, first_row=session.stored.rows if session.stored else 0)
    for batch in lined(table, source.columns):
        invocation.failed |= table.faults
        groups = {name: rows for name, rows in _by_series(batch, table.series) if name not in invocation.failed}
        yield len(batch), {name: source.arrivals(session.series(name), [rows]) for name, rows in groups.items()}
    invocation.failed |= table.faults


def _by_series(batch: Batch, column: str) -> Iterator[tuple[str, Batch]]:
    names = Codes()
    codes = names.of(batch.columns[column])
    groups = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
    return ((name, batch[rows]) for name, rows in zip(names, groups, strict=True))


def _close(invocation: Invocation, session: Session) -> None:
    for name, series in session.engine.series.items():
        if name in invocation.failed:
            continue
        try:
            for sink in invocation.sinks:
                sink.close(series)
        except InputError as mistake:
            if session.failed is None:
                raise
            invocation.failed[name] = str(mistake)
    for name in invocation.failed:
        for sink in invocation.sinks:
            sink.drop(name)
