"""The facts of a stream of posted forecasts, which are found by their keys.

Such rounds have no times. Their `time` counts the stream's rounds, and their moments count its events: `origin` is the
number of the issue, and `known` that of the outcome.
"""

import functools
import itertools
import time
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from aggregator.core.book import Book
from aggregator.core.rounds import Rounds
from aggregator.numerics import Ints
from aggregator.state import facts
from streams.store import Fact, Journal, unpack
from streams.store.base import END

FACT_CELLS = 8192
"""Long lists are cut into facts of about so many numbers, so that finding one round never reads much."""


def cut(
    kind: str, keys: list[str], revisions: list[int], rounds: Rounds, book: Book
) -> Iterator[tuple[Fact, list[str]]]:
    """The facts that these rows need, each with the keys that it mentions."""
    size = FACT_CELLS // (20 + 3 * rounds.given.shape[1] + rounds.notes.shape[1]) + 1
    start = 0
    while start < len(keys):
        stop = min(start + size, len(keys))
        while stop < len(keys) and keys[stop] == keys[stop - 1]:
            stop += 1
        part = rounds if stop - start == len(keys) else rounds.part(start, stop)
        posts = {"keys": keys[start:stop], "revisions": revisions[start:stop], "at": round(time.time())}
        fact = facts.of_issues(part, book, posts) if kind == facts.ISSUES else facts.of_outcomes(kind, part.head, posts)
        yield fact, list(dict.fromkeys(keys[start:stop]))
        start = stop


class Posts:
    """Where the posts of some keys lie among the rows of a table. A post has a row for each quantile level."""

    def __init__(self) -> None:
        self.last: dict[str, range] = {}
        self._each: list[dict[str, range]] = []
        self._revisions: list[int] = []

    def add(self, keys: list[str], revisions: list[int]) -> None:
        """The rows of one fact, which holds at most one post of a key."""
        start = len(self._revisions)
        stops = dict(zip(keys, itertools.count(start + 1)))
        rows = dict(zip(stops, map(range, [start, *stops.values()], stops.values()), strict=True))
        self.last |= rows
        self._each.append(rows)
        self._revisions += revisions

    @functools.cached_property
    def all(self) -> dict[str, dict[int, range]]:
        """Each key's rows by revision, oldest first."""
        found: dict[str, dict[int, range]] = {}
        for posts in self._each:
            for key, rows in posts.items():
                found.setdefault(key, {})[self._revisions[rows.start]] = rows
        return found

    def rows(self, keys: Iterable[str]) -> Ints:
        """Those of each key's last post."""
        return np.fromiter(itertools.chain.from_iterable(map(self.last.__getitem__, keys)), np.int64)

    def sizes(self, keys: Iterable[str]) -> list[int]:
        return [len(self.last[key]) for key in keys]


class Past:
    """All that has happened to some keys, before a position."""

    def __init__(self, journal: Journal, book: Book, keys: Sequence[str], before: int = END) -> None:
        self.issues, self.outcomes = Posts(), Posts()
        self.experts: list[int] = []
        """For each row of `rounds`, how many experts the stream had then."""
        wanted, tables, records = set(keys), [], []
        for fact in journal.mentioning(keys):
            if fact.position >= before:
                break
            plain, arrays = unpack(fact.payload)
            chosen = list(map(wanted.__contains__, plain["keys"]))
            own_keys, revisions = (list(itertools.compress(plain[name], chosen)) for name in ("keys", "revisions"))
            if fact.kind == facts.ISSUES:
                rounds = facts.as_issues(plain, arrays, book)
                tables.append(rounds if all(chosen) else rounds.where(np.array(chosen)))
                self.issues.add(own_keys, revisions)
                self.experts += [len(plain["experts"])] * len(own_keys)
            else:
                records.append(arrays["outcomes"][chosen])
                self.outcomes.add(own_keys, revisions)
        self.rounds = Rounds.concat(tables) if tables else book.nothing()
        self.records = np.concatenate(records) if records else _NO_OUTCOMES

    def issued(self, keys: Iterable[str]) -> Rounds:
        """Each key's last issue."""
        return self.rounds.take(self.issues.rows(keys))

    def settled(self, keys: Collection[str]) -> Rounds:
        """Each key's last issue, with its last outcome."""
        rounds = self.issued(keys)
        facts.give_outcomes(rounds.head, self.records[self.outcomes.rows(keys)])
        return rounds

    def keys_of_rows(self, keys: Iterable[str]) -> list[str]:
        """The key of each row that `issued` and `settled` give."""
        return [key for key in keys for _ in self.issues.last[key]]


_NO_OUTCOMES = np.empty(0, facts.OUTCOME)
