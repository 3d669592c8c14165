"""SQLite has one lock for all writers. These connections take it in turn, and one for slow work only at its end."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from aggregator.state import format1
from streams.store.sqlite import SharedFile

MOST_REHEARSED = 32
"""With more writes waiting than this, a read takes the lock for good."""


class Overtaken(sqlite3.OperationalError):
    """Another process wrote to a stream during slow work on it."""


class InTurn(SharedFile):
    def __init__(self, path: Path, turn: "threading.Lock | None" = None) -> None:
        self.turn = turn or threading.Lock()
        """SQLite's own wait for its lock is by sleeping, in which a busy neighbour would take it again."""
        with self.turn:
            super().__init__(path, format1.upgrade)

    @contextmanager
    def transaction(self, names: Sequence[str]) -> Iterator[None]:
        with self.turn, super().transaction(names):
            yield


class _Rows(list[Any]):
    """Stands in for a cursor."""

    def fetchall(self) -> list[Any]:
        return self

    def fetchone(self) -> Any:
        return self[0] if self else None


class Deferring(InTurn):
    """Writes wait in memory until the commit, which fails if the streams have changed meanwhile."""

    _writes: list[tuple[str, Sequence[Any]]] | None = None
    _was_overtaken = False

    @contextmanager
    def transaction(self, names: Sequence[str]) -> Iterator[None]:
        if self._was_overtaken:  # a second try holds the lock throughout, and so gets through
            self._was_overtaken = False
            with super().transaction(names):
                yield
            return
        self._names, self._heads = names, self._positions(names)
        try:
            with ExitStack() as self._until_commit:
                self._writes = []
                yield
                if self._writes is not None:
                    self._until_commit.enter_context(self._written())
        finally:
            self._writes = None

    def execute(self, query: str, parameters: Sequence[Any] = ()) -> Any:
        writes = self._writes
        if writes is not None and not query.lstrip().startswith(("SELECT", "WITH")):
            writes.append((query, parameters))
            return _Rows()
        if not writes or all(write.startswith("SAVEPOINT") for write, _ in writes):
            return self.db.execute(query, parameters)
        if len(writes) <= MOST_REHEARSED:
            with self._written():  # a read must see the writes before it, which are then undone
                rows = _Rows(self.db.execute(query, parameters))
                self._undo()
            self._writes = writes
            return rows
        self._until_commit.enter_context(self._written())
        return self.db.execute(query, parameters)

    @contextmanager
    def _written(self) -> Iterator[None]:
        writes, self._writes = self._writes or [], None
        with super().transaction(self._names):
            if self._positions(self._names) != self._heads:
                self._was_overtaken = True
                raise Overtaken("another process wrote to the stream meanwhile")
            for query, parameters in writes:
                self.db.execute(query, parameters)
            yield

    def _undo(self) -> None:
        self.db.rollback()
        self.db.execute("BEGIN")

    def _positions(self, names: Sequence[str]) -> dict[str, tuple[str, int]]:
        return {name: (journal.id, journal.position) for name, journal in self.journals(names).items()}
