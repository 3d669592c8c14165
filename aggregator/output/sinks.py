"""Where rounds go. Every sink takes any number of series, and a worker fills a fork of it, which is then merged."""

import copy
from typing import NamedTuple, Self

import numpy as np

from aggregator.core.book import Update
from aggregator.core.rounds import REPEATED, Records, Rounds, look_up
from aggregator.engine.series import Series
from aggregator.output.last_issue import LastIssue


class Sink:
    """Gets `take` for each update of a series, and then `close` or `drop`."""

    def take(self, series: Series, update: Update) -> None:
        raise NotImplementedError

    def close(self, series: Series) -> None:
        """The series has ended."""

    def drop(self, name: str) -> None:
        """The series has failed: forget what it has brought."""

    def clear(self) -> None:
        """Begin again with nothing taken."""

    def merge(self, fork: Self) -> None:
        """Take in a fork's series, which follow those so far."""
        raise NotImplementedError

    def fork(self) -> Self:
        """An empty sink of the same kind, which can be sent to a worker."""
        twin = copy.copy(self)
        twin.clear()
        return twin

    def seal(self, partition: int) -> None:
        """Called in the worker once it has filled this fork, which is about to be sent back."""

    def flush(self) -> None:
        """Write out what has been taken."""


class Collected:
    """Tables of one series' rounds, to be joined into one. The rule's notes are dropped, to save memory."""

    def __init__(self) -> None:
        self.tables: list[Rounds] = []
        self.size = 0
        self._amended: list[Records] = []

    def add(self, rounds: Rounds) -> None:
        if rounds.size:
            self.tables.append(rounds._replace(notes=np.empty((rounds.size, 0))))
            self.size += rounds.size

    def amend(self, amended: Rounds) -> None:
        """Some rounds' outcomes have since been corrected, restored or set aside."""
        if amended.size:
            self._amended.append(amended.head)

    def rounds(self, series: Series) -> Rounds:
        joined = Rounds.concat([series.book.nothing(), *self.tables])
        if self._amended:
            joined = joined._replace(head=joined.head.copy())
            amend(joined.head, np.concatenate(self._amended))
        self.tables, self._amended = [joined], []
        return joined


def amend(head: Records, amended: Records) -> None:
    """Give scored rounds the outcome and the verdict of their last amendment."""
    newest_first = amended[::-1]
    serials, latest = np.unique(newest_first["serial"], return_index=True)
    rows, found = look_up(head["serial"], serials, newest_first[latest])
    applies = head["role"][rows] != REPEATED  # the second outcome of autumn's repeated hour has the same serial
    for name in "y", "loss", "suspect":
        head[name][rows[applies]] = found[name][applies]


def in_input_order(rounds: Rounds) -> Rounds:
    rows = rounds.head["row"]
    return rounds.take(rows.argsort(kind="stable")) if (rows[1:] < rows[:-1]).any() else rounds


class Kept(NamedTuple):
    series: Series
    issued: Collected
    scored: Collected
    latest: LastIssue


class Keep(Sink):
    """Keeps each series and all its rounds, for a result in Python."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.kept: dict[str, Kept] = {}

    def take(self, series: Series, update: Update) -> None:
        kept = self._of(series)
        kept.issued.add(update.issued)
        kept.scored.add(update.scored)
        kept.scored.amend(update.amended)
        kept.latest.add(series, update.issued)

    def close(self, series: Series) -> None:
        self._of(series)

    def drop(self, name: str) -> None:
        self.kept.pop(name, None)

    def merge(self, fork: Self) -> None:
        self.kept |= fork.kept

    def _of(self, series: Series) -> Kept:
        if series.name not in self.kept:
            self.kept[series.name] = Kept(series, Collected(), Collected(), LastIssue())
        return self.kept[series.name]
