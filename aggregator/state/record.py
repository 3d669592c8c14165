"""The record of a series, folded from its facts. No rule and no expert is called."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from aggregator.core.book import Book, Update
from aggregator.core.rounds import LATEST, REPEATED, Records, Rounds, look_up
from aggregator.engine.series import Series
from aggregator.state import facts as stored
from aggregator.state.facts import Facts, InMemory
from streams.store import unpack

ROUNDS_AT_ONCE = 8192


class Record:
    def __init__(self, facts: Facts, *, as_learned: bool = False) -> None:
        """`as_learned` leaves out revisions, so that each round has its first outcome."""
        self.facts = facts
        self.revised = 0
        """How many outcomes have been revised."""
        self.count = 0
        """How many rounds `updates` has read, superseded ones included."""
        self.superseded = self._read(stored.SUPERSEDED)["serial"]
        self.outcomes = _standing(self._read(stored.OUTCOMES), self.superseded)
        newest_first = self.outcomes[:0] if as_learned else self._read(stored.REVISIONS)[::-1]
        _, latest = np.unique(newest_first["serial"], return_index=True)
        self.revisions = newest_first[latest]
        """Each revised round's latest outcome, in order of serial."""

    def updates(self, book: Book) -> Iterator[Update]:
        """All rounds in order of issue, and those scored in order of outcome, each with its latest outcome.

        Issues are read a part at a time, and a round is held in memory only until its last outcome has been given.
        """
        serials = self.outcomes["serial"]
        greatest_so_far = np.maximum.accumulate(serials)
        least_to_come = np.minimum.accumulate(np.append(serials, LATEST)[::-1])[::-1]
        held, first_held = book.nothing(), 0
        start = 0
        for issued in self._issues(book):
            self._revise(issued.head)
            held = Rounds.concat([held, issued])
            self.count = first_held + held.size
            stop = int(greatest_so_far.searchsorted(self.count))
            scored = held.take(serials[start:stop] - first_held)
            stored.give_outcomes(scored.head, self.outcomes[start:stop])
            self._revise(scored.head, scored=True)
            start = stop

            first_needed = min(int(least_to_come[stop]), self.count)
            held, first_held = held.part(first_needed - first_held), first_needed
            if self.superseded.size:
                issued = issued.where(~np.isin(issued.head["serial"], self.superseded))
            yield Update(issued, scored, book.nothing(), book.nothing())

    def rounds(self, book: Book, chooses: Callable[[Records], Any]) -> Rounds:
        """Those that a function chooses from their heads, each with its latest outcome if it was scored."""
        tables = [book.nothing()]
        for update in self.updates(book):
            unscored, scored = self._unscored(update.issued), update.scored
            tables.append(unscored.where(chooses(unscored.head)))
            tables.append(scored.where(chooses(scored.head) & (scored.head["role"] != REPEATED)))
        return Rounds.concat(tables)

    def restore(self, series: Series) -> None:
        """Give a new series its history, its accounts and its open rounds. It learns again when it is next fed."""
        book, job, unscored = series.book, series.job, []
        job.keeps_history = True
        for arrival in map(stored.as_arrival, self.facts.read(stored.OBSERVATIONS)):
            for _ in job.take(arrival):  # its events would correct the record, which has had them already
                pass
        job.resume()
        for update in self.updates(book):
            book.recall(update)
            job.recall(update)
            series.count_absences(update.issued)
            unscored.append(self._unscored(update.issued))
        book.open = Rounds.concat([book.nothing(), *unscored])
        book.issued, book.revisions = self.count, self.revised

    @functools.cached_property
    def _scored(self) -> Records:
        return np.unique(self.outcomes["serial"])

    def _unscored(self, issued: Rounds) -> Rounds:
        scored_rows, _ = look_up(issued.head["serial"], self._scored, self._scored)
        is_open = np.ones(issued.size, bool)
        is_open[scored_rows] = False
        return issued.where(is_open)

    def _read(self, kind: str) -> Records:
        parts = [np.empty(0, stored.OUTCOME)]
        for plain, arrays in map(unpack, self.facts.read(kind)):
            parts.append(arrays["outcomes"][list(stored.OUTCOME.names or ())].astype(stored.OUTCOME))
            self.revised = max(self.revised, plain["revised"])
        return np.concatenate(parts)

    def _issues(self, book: Book) -> Iterator[Rounds]:
        """Daily runs leave many small tables, which are quicker to hand on together."""
        tables, size = [], 0
        for payload in self.facts.read(stored.ISSUES):
            tables.append(stored.as_issues(*unpack(payload), book))
            size += tables[-1].size
            if size >= ROUNDS_AT_ONCE:
                yield self._joined(tables, book)
                tables, size = [], 0
        if tables:
            yield self._joined(tables, book)

    def _joined(self, tables: list[Rounds], book: Book) -> Rounds:
        rounds = Rounds.concat([book.nothing(), *tables])
        for tau in np.unique(rounds.head["tau"][rounds.head["tau"] > 0]).tolist():
            book.mixer.enrol_level(tau)
        return rounds

    def _revise(self, head: Records, *, scored: bool = False) -> None:
        """Give rounds their latest outcomes. The second outcome of autumn's repeated hour is never revised."""
        rows, revisions = look_up(head["serial"], self.revisions["serial"], self.revisions)
        applies = head["role"][rows] != REPEATED
        if scored:  # such a round has had another outcome since any withdrawal
            applies &= np.isfinite(revisions["y"])
        for name in "y", "loss", "suspect":
            head[name][rows[applies]] = revisions[name][applies]


def _standing(outcomes: Records, superseded: Records) -> Records:
    """The outcomes that stand: not those that were withdrawn later, nor those of superseded rounds."""
    if not (superseded.size or np.isnan(outcomes["y"]).any()):
        return outcomes
    withdrawn_at = np.full(max(outcomes["serial"].max(initial=0), superseded.max(initial=0)) + 1, -1)
    withdrawals = np.flatnonzero(np.isnan(outcomes["y"]))
    withdrawn_at[outcomes["serial"][withdrawals]] = withdrawals
    withdrawn_at[superseded] = outcomes.size
    return outcomes.compress(np.arange(outcomes.size) > withdrawn_at[outcomes["serial"]])


@dataclass(frozen=True)
class Archive:
    """Reads a series' old rounds back, from its stored facts and those that are still to be stored."""

    facts: Facts
    series: Series

    def __call__(self, chooses: Callable[[Records], Any]) -> Rounds:
        pending = stored.of_series(self.series.facts or [], self.series.book)
        return Record(InMemory(pending, earlier=self.facts)).rounds(self.series.book, chooses)
