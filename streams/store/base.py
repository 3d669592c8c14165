"""A store of named streams, each with a journal of facts and some checkpoints, on any SQL database."""

import json
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

from aggregator_errors import InputError

APPLICATION_ID = 0x46414747  # "FAGG"
VERSION = 2
STREAMS = (
    "CREATE TABLE streams (name TEXT PRIMARY KEY, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, settings TEXT NOT NULL)"
)
TABLES = (
    "CREATE TABLE facts (stream TEXT NOT NULL, series TEXT NOT NULL, position BIGINT NOT NULL, kind TEXT NOT NULL,"
    " earliest BIGINT, latest BIGINT, payload BYTEA NOT NULL, PRIMARY KEY (stream, series, position, kind))",
    # Which facts mention a key, so that the service can find any past round.
    "CREATE TABLE keys (stream TEXT NOT NULL, key TEXT NOT NULL, position BIGINT NOT NULL,"
    " PRIMARY KEY (stream, key, position)) WITHOUT ROWID",
    "CREATE TABLE checkpoints (stream TEXT NOT NULL, component TEXT NOT NULL, series TEXT NOT NULL,"
    " position BIGINT NOT NULL, payload BYTEA NOT NULL, PRIMARY KEY (stream, component, series))",
)
_MENTIONING_ONE = """
    SELECT kind, payload, k.position FROM keys AS k CROSS JOIN facts AS f
    WHERE key = ? AND k.stream = ? AND f.stream = ? AND series = '' AND f.position = k.position ORDER BY k.position
"""
LOCK_SECONDS = 30
PAGE = 32
"""Facts are read so many at a time."""
END = 2**62


class Fact(NamedTuple):
    kind: str
    payload: bytes
    earliest: int | None = None
    latest: int | None = None
    """The range of the times that it is about."""
    position: int = -1
    """Its place among all the stream's facts, once it is stored."""


class Store:
    """A database of streams. Subclasses give the connection and their dialect. Queries mark parameters with `?`."""

    name: str
    """What messages call it."""
    Error: type[Exception]
    EACH: str
    """SQL for a table with the column `value`, from a parameter that is a JSON list."""
    MENTIONING: str
    """SQL for a stream's own facts that mention any key in a JSON list. Each query planner needs its own hints."""

    def execute(self, query: str, parameters: Sequence[Any] = ()) -> Any:
        raise NotImplementedError

    def transaction(self, names: Sequence[str]) -> AbstractContextManager[None]:
        """No other process can write to these streams during it. Leaving it commits, and an error undoes it."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def is_full(self, error: Exception) -> bool:
        raise NotImplementedError

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Inside a transaction: undo this block alone if it raises. An error of the database ends the transaction."""
        self.execute("SAVEPOINT request")
        try:
            yield
        except self.Error:
            raise
        except Exception:
            self.execute("ROLLBACK TO request")
            raise
        self.execute("RELEASE request")

    def journals(self, names: Sequence[str]) -> dict[str, "Journal"]:
        """Those of these streams that exist, as they stand now."""
        query = f"""
            SELECT name, id, kind, settings,
                coalesce((SELECT max(position) + 1 FROM facts WHERE stream = id AND series = ''), 0)
            FROM streams WHERE name IN ({", ".join("?" * len(names))})
        """
        return {name: Journal(self, name, *rest) for name, *rest in self.execute(query, names).fetchall()}

    def find(self, name: str, kind: str) -> "Journal | None":
        journal = self.journals([name]).get(name)
        if journal and journal.kind != kind:
            raise InputError(f"{self.name} holds the state of {journal.kind!r}, not of {kind!r}: choose another path")
        return journal

    def existing(self, name: str, kind: str) -> "Journal":
        if journal := self.find(name, kind):
            return journal
        raise InputError(f"{self.name} holds no state of {kind!r}")

    def create(self, name: str, kind: str) -> "Journal":
        row = name, uuid.uuid4().hex, kind, "{}"
        self.execute("INSERT INTO streams VALUES (?, ?, ?, ?)", row)
        return Journal(self, *row, 0)

    def emptied(self, name: str, kind: str) -> "Journal":
        """A stream without facts, which keeps the id of any earlier one of this name."""
        if not (journal := self.find(name, kind)):
            return self.create(name, kind)
        journal.clear()
        return journal

    def count(self) -> int:
        return int(self.execute("SELECT count(*) FROM streams").fetchone()[0])

    def listing(self, kinds: Sequence[str], after: str, containing: str, limit: int) -> list[tuple[str, str, Any]]:
        """Names, kinds and current epochs, in order of name."""
        query = f"""
            SELECT name, kind, settings FROM streams
            WHERE name > ? AND kind IN ({", ".join("?" * len(kinds))}) AND lower(name) LIKE ? ESCAPE '!'
            ORDER BY name LIMIT ?
        """
        pattern = "%" + re.sub("[%_!]", r"!\g<0>", containing.lower()) + "%"
        rows = self.execute(query, (after, *kinds, pattern, limit))
        return [(name, kind, json.loads(epoch)) for name, kind, epoch in rows]

    def lay_out(self, version: int, upgrade: "Upgrade") -> None:
        """Inside a transaction: bring a database of this format, or an empty one (0), to today's."""
        if version > VERSION:
            raise InputError(
                f"{self.name} has format {version}, newer than this release's {VERSION}: upgrade to open it"
            )
        if version == VERSION:
            return
        for statement in TABLES if version else (STREAMS, *TABLES):
            self.create_table(statement)
        if version == 1:
            upgrade(Format1(self))
            self.execute("DROP TABLE entries")
            self.execute("DROP TABLE mentions")

    def create_table(self, statement: str) -> None:
        self.execute(statement)


class Journal:
    """One stream's facts, in order, and its checkpoints.

    The facts of the stream as a whole have the series "". Each commit ends with one, so they show the next position.
    """

    def __init__(self, store: Store, name: str, id: str, kind: str, settings: str, position: int) -> None:
        self.store, self.name, self.id, self.kind, self._epoch = store, name, id, kind, settings
        self.position = position
        """That of the next fact."""

    @property
    def epoch(self) -> Any:
        """The current epoch, as plain data."""
        return json.loads(self._epoch)

    def continues(self, earlier: "Journal", most: int) -> bool:
        """Whether this is the same stream in the same epoch, with at most so many more facts."""
        return (self.id, self._epoch) == (earlier.id, earlier._epoch) and 0 <= self.position - earlier.position <= most

    def begin(self, epoch: Any) -> None:
        """Make this the current epoch, and append it as a fact."""
        self._epoch = json.dumps(epoch)
        self.store.execute("UPDATE streams SET settings = ? WHERE id = ?", (self._epoch, self.id))
        self.append(Fact("epoch", self._epoch.encode()))

    def append(self, fact: Fact, series: str = "", keys: Sequence[str] = ()) -> None:
        row = self.id, series, self.position, fact.kind, fact.earliest, fact.latest, fact.payload
        self.store.execute("INSERT INTO facts VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        if len(keys) == 1:
            self.store.execute("INSERT INTO keys VALUES (?, ?, ?)", (self.id, keys[0], self.position))
        elif keys:
            query = f"INSERT INTO keys SELECT ?, value, ? FROM {self.store.EACH}"
            self.store.execute(query, (self.id, self.position, json.dumps(keys)))
        self.position += 1

    def read(self, kinds: Sequence[str], series: str = "", start: int = 0, stop: int = END) -> Iterator[Fact]:
        """The facts of these kinds that there are now, oldest first. Others may be added meanwhile."""
        query = f"""
            SELECT kind, payload, earliest, latest, position FROM facts
            WHERE stream = ? AND series = ? AND position >= ? AND position < ?
                AND kind IN ({", ".join("?" * len(kinds))})
            ORDER BY position LIMIT {PAGE}
        """
        return self._pages(query, series, start, min(stop, self.position), kinds)

    def _pages(self, query: str, series: str, start: int, stop: int, kinds: Sequence[str]) -> Iterator[Fact]:
        while start < stop:
            page = self._facts(query, series, start, stop, *kinds)
            yield from page
            start = page[-1].position + 1 if len(page) == PAGE else stop

    def _facts(self, query: str, *parameters: Any) -> list[Fact]:
        return list(map(Fact._make, self.store.execute(query, (self.id, *parameters)).fetchall()))

    def last(self, kind: str) -> Fact | None:
        query = """
            SELECT kind, payload, earliest, latest, position FROM facts
            WHERE stream = ? AND series = '' AND kind = ? ORDER BY position DESC LIMIT 1
        """
        return next(iter(self._facts(query, kind)), None)

    def about(self, kind: str, series: str, time: int) -> list[Fact]:
        """The facts whose range holds this time."""
        query = """
            SELECT kind, payload, earliest, latest, position FROM facts
            WHERE stream = ? AND series = ? AND kind = ? AND ? BETWEEN earliest AND latest ORDER BY position
        """
        return self._facts(query, series, kind, time)

    def mentioning(self, keys: Sequence[str]) -> list[Fact]:
        """The stream's own facts that mention any of these keys, oldest first."""
        query, wanted = (_MENTIONING_ONE, keys[0]) if len(keys) == 1 else (self.store.MENTIONING, json.dumps(keys))
        found = self.store.execute(query, (wanted, self.id, self.id)).fetchall()
        return [Fact(kind, payload, position=position) for kind, payload, position in found]

    def checkpoint(self, component: str, series: str = "") -> tuple[int, bytes] | None:
        """The position at which it was taken, and its payload."""
        query = "SELECT position, payload FROM checkpoints WHERE stream = ? AND component = ? AND series = ?"
        return next(iter(self.store.execute(query, (self.id, component, series)).fetchall()), None)

    def checkpoints(self, component: str) -> dict[str, bytes]:
        query = "SELECT series, payload FROM checkpoints WHERE stream = ? AND component = ?"
        return dict(self.store.execute(query, (self.id, component)).fetchall())

    def keep(self, component: str, payload: bytes, series: str = "", position: int | None = None) -> None:
        """Store a checkpoint in place of the last."""
        query = """
            INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?) ON CONFLICT (stream, component, series)
            DO UPDATE SET position = excluded.position, payload = excluded.payload
        """
        position = self.position if position is None else position
        self.store.execute(query, (self.id, component, series, position, payload))

    def copy_from(self, other: "Journal") -> None:
        """Fill this empty journal with the facts of one in another store."""
        query = "SELECT series, position, kind, earliest, latest, payload FROM facts WHERE stream = ?"
        for row in other.store.execute(query, (other.id,)):
            self.store.execute("INSERT INTO facts VALUES (?, ?, ?, ?, ?, ?, ?)", (self.id, *row))
        self._epoch, self.position = other._epoch, other.position
        self.store.execute("UPDATE streams SET settings = ? WHERE id = ?", (self._epoch, self.id))

    def clear(self) -> None:
        for table in "keys", "facts", "checkpoints":
            self.store.execute(f"DELETE FROM {table} WHERE stream = ?", (self.id,))
        self.position = 0

    def delete(self) -> None:
        self.clear()
        self.store.execute("DELETE FROM streams WHERE id = ?", (self.id,))


class Format1:
    """The tables of format 1, while they are being converted. `streams` has the same columns as today."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def journals(self) -> list[Journal]:
        rows = self.store.execute("SELECT name, id, kind, settings, 0 FROM streams").fetchall()
        return [Journal(self.store, *row) for row in rows]

    def entries(self, journal: Journal, kind: str) -> Iterator[tuple[int, bytes]]:
        query = f"""
            SELECT position, payload FROM entries WHERE stream = ? AND kind = ? AND position >= ?
            ORDER BY position LIMIT {PAGE}
        """
        start = 0
        while page := self.store.execute(query, (journal.id, kind, start)).fetchall():
            yield from page
            last_position, _ = page[-1]
            start = last_position + 1


Upgrade = Callable[[Format1], None]
