"""The store on SQLite: a state file for one writer, a scratch file, and the service's database."""

import os
import sqlite3
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from aggregator_errors import InputError
from streams.store.base import APPLICATION_ID, LOCK_SECONDS, VERSION, Store, Upgrade


class SQLite(Store):
    EACH = "json_each(?)"
    MENTIONING = """
        SELECT kind, payload, position FROM (
            SELECT DISTINCT position FROM json_each(?) CROSS JOIN keys AS k ON stream = ? AND k.key = value
            ORDER BY position
        ) CROSS JOIN facts USING (position) WHERE stream = ? AND series = '' ORDER BY position
    """
    Error = sqlite3.Error

    def __init__(self, place: Path | str, timeout: float) -> None:
        self.name = str(place)
        self.db = sqlite3.connect(place, timeout=timeout, isolation_level=None, check_same_thread=False)
        self.db.execute("PRAGMA trusted_schema = OFF")

    def execute(self, query: str, parameters: Sequence[Any] = ()) -> sqlite3.Cursor:
        return self.db.execute(query, parameters)

    def close(self) -> None:
        self.db.close()

    def is_full(self, error: Exception) -> bool:
        return getattr(error, "sqlite_errorname", "") == "SQLITE_FULL"

    def _prepare(self, upgrade: Upgrade) -> None:
        (application,) = self.execute("PRAGMA application_id").fetchone()
        (version,) = self.execute("PRAGMA user_version").fetchone()
        is_empty = application == 0 and not self.execute("SELECT 1 FROM sqlite_master").fetchone()
        if application != APPLICATION_ID and not is_empty:
            raise InputError(f"{self.name} is another program's database, not a state file: choose another path")
        if version != VERSION or is_empty:
            self.lay_out(0 if is_empty else version, upgrade)
            self.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            self.execute(f"PRAGMA user_version = {VERSION}")


class Scratch(SQLite):
    """A store that lives as long as this object: in memory while it is small, and then in a temporary file."""

    def __init__(self, image: bytes | None = None) -> None:
        super().__init__("", 0)
        weakref.finalize(self, self.db.close)
        self.execute("PRAGMA journal_mode = MEMORY")
        if image is None:
            self._prepare(lambda _: None)
            return
        source = sqlite3.connect(":memory:")
        source.deserialize(image)
        source.backup(self.db)
        source.close()

    @staticmethod
    def copy_of(other: SQLite) -> "Scratch":
        scratch = Scratch()
        other.execute("COMMIT")
        other.db.backup(scratch.db)
        other.execute("BEGIN")
        return scratch

    def __reduce__(self) -> tuple[Any, ...]:
        return Scratch, (self.db.serialize(),)


class StateFile(SQLite):
    """An open state file, as a context manager. Leaving it commits; an error or a crash undoes all since `commit`.

    A writer holds the file's lock until it leaves, so a second one is refused. A reader works on a copy.
    """

    def __init__(self, path: str | os.PathLike[str], upgrade: Upgrade, *, write: bool = True) -> None:
        self.path, self.name, self.upgrade, self.write = Path(path), str(path), upgrade, write

    def __enter__(self) -> Self:
        if not self.write and not self.path.is_file():
            raise FileNotFoundError(f"there is no state file at {self.path}")
        try:
            super().__init__(self.path, timeout=0.2)
        except sqlite3.Error as error:
            raise self._refusal(error) from None
        try:
            if not self.write:
                self._work_on_copy()
            self.execute("PRAGMA locking_mode = EXCLUSIVE")
            self.execute("BEGIN EXCLUSIVE")
            if (verdict := self.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])
            self._prepare(self.upgrade)
        except Exception as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if isinstance(error, sqlite3.Error):
                raise error
            if error is None:
                self.execute("COMMIT")
        except sqlite3.Error as failure:
            raise self._refusal(failure) from None
        finally:
            self.close()

    def commit(self) -> None:
        self.execute("COMMIT")
        self.execute("BEGIN EXCLUSIVE")

    def _work_on_copy(self) -> None:
        """Switch to a temporary copy, so that reading a file of an older format does not upgrade it."""
        self.execute("BEGIN")
        self.execute("SELECT 1 FROM sqlite_master")  # fails at once on a locked file, where the copy would wait
        copy = sqlite3.connect("", isolation_level=None)
        copy.execute("PRAGMA trusted_schema = OFF")
        self.db.backup(copy)
        self.db.close()
        self.db = copy

    def _refusal(self, error: sqlite3.Error) -> Exception:
        """What to tell the user of one of SQLite's errors."""
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith("SQLITE_BUSY"):
            return InputError(f"{self.path} is in use by another process: wait for it to end, or use another file")
        if name.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_FULL", "SQLITE_IOERR")):
            return OSError(f"cannot use the state file {self.path}: {error}; check its folder, permissions and space")
        return InputError(f"{self.path} is damaged or is no state file ({error}): restore it, or choose another path")


class SharedFile(SQLite):
    """The service's database, which other processes may write to in turn."""

    def __init__(self, path: Path, upgrade: Upgrade) -> None:
        try:
            super().__init__(path, LOCK_SECONDS)
            self.db.executescript("PRAGMA synchronous = FULL; BEGIN IMMEDIATE")
            self._prepare(upgrade)
            self.db.executescript("PRAGMA journal_mode = WAL; PRAGMA fullfsync = ON")
            self.db.executescript("PRAGMA cache_size = -131072; PRAGMA wal_autocheckpoint = 16384")  # 128 and 64 MiB
        except sqlite3.Error as error:
            raise InputError(f"cannot use {path} as the database: {error}; check the path, or choose another") from None
        self.path, self.file = path, path.stat()

    @contextmanager
    def transaction(self, names: Sequence[str]) -> Iterator[None]:
        # SQLite would go on writing to a deleted file, and all of that would be lost.
        if not (self.path.exists() and os.path.samestat(self.file, self.path.stat())):
            raise sqlite3.OperationalError("its file has been removed or replaced")
        try:
            self.execute("BEGIN IMMEDIATE")
            yield
            self.execute("COMMIT")
        finally:
            self.db.rollback()
