"""PostgreSQL, on which several processes serve the same streams. The tables lie in a schema of their own."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from aggregator_errors import InputError
from streams.store.base import APPLICATION_ID, LOCK_SECONDS, VERSION, Store, Upgrade

_TIMEOUTS = {"connect_timeout": 5, "tcp_user_timeout": 20_000, "keepalives_idle": 10, "keepalives_interval": 5}
_SETTINGS = {"search_path": "aggregator", "lock_timeout": f"{LOCK_SECONDS}s", "jit": "off"}
# Every query follows a primary key. Plans are kept, and one made while the tables were small would scan them.
_SETTINGS |= {f"enable_{plan}": "off" for plan in ("seqscan", "bitmapscan", "mergejoin", "hashjoin", "material")}
_CONFIGURE = f"""
    SELECT {", ".join(f"set_config('{name}', '{value}', true)" for name, value in _SETTINGS.items())},
        CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
"""
"""Applies the settings to one transaction only: behind a pooler, the session then goes to another application."""
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"


class Postgres(Store):
    name = "the database"
    EACH = "json_array_elements_text(?::json)"
    MENTIONING = f"""
        SELECT kind, payload, wanted.position FROM (
            SELECT DISTINCT position FROM {EACH},
            LATERAL (SELECT position FROM keys WHERE stream = ? AND key = value OFFSET 0) AS found
        ) AS wanted, LATERAL (
            SELECT kind, payload FROM facts WHERE stream = ? AND series = '' AND position = wanted.position OFFSET 0
        ) AS fact ORDER BY wanted.position
    """
    Error = psycopg.Error

    db: psycopg.Connection[Any]

    def __init__(self, url: str, upgrade: Upgrade) -> None:
        try:
            self.options: dict[str, Any] = _TIMEOUTS | conninfo_to_dict(url)
        except psycopg.Error:  # its message would quote the password
            raise InputError("--db is not a valid URL: write postgresql://user:password@host:port/database") from None
        try:
            self._connect()
            self._prepare(upgrade)
        except psycopg.Error as error:
            raise InputError(f"cannot use the PostgreSQL database: {str(error).splitlines()[0]}") from None

    def __copy__(self) -> "Postgres":
        """Another connection to the same database."""
        twin = object.__new__(Postgres)
        twin.options = self.options
        twin._connect()
        return twin

    def _connect(self) -> None:
        self.db = psycopg.connect(autocommit=True, **self.options)
        # A pooler reports a made-up process id. Behind one, prepared statements would stay in shared sessions.
        if self.execute("SELECT pg_backend_pid()").fetchone() != (self.db.info.backend_pid,):
            self.db.prepare_threshold = None

    def _prepare(self, upgrade: Upgrade) -> None:
        with self.transaction([""]):
            if self.execute("SELECT to_regclass('format')").fetchone() == (None,):
                self.execute("CREATE SCHEMA IF NOT EXISTS aggregator")
                self.execute("CREATE TABLE format AS SELECT 0 AS version")
            (version,) = self.execute("SELECT version FROM format").fetchone()
            if version != VERSION:
                self.lay_out(version, upgrade)
                self.execute("ALTER TABLE facts ALTER payload SET STORAGE EXTERNAL")  # payloads are compressed already
                self.execute(f"UPDATE format SET version = {VERSION}")

    def create_table(self, statement: str) -> None:
        self.execute(statement.removesuffix(" WITHOUT ROWID"))

    def execute(self, query: str, parameters: Sequence[Any] = ()) -> Any:
        return self.db.execute(query.replace("?", "%s"), parameters, binary=True)

    @contextmanager
    def transaction(self, names: Sequence[str]) -> Iterator[None]:
        try:
            self.execute(_BEGIN)
        except psycopg.OperationalError:
            self._connect()
            self.execute(_BEGIN)
        # All processes take their locks in one order, so that none can wait for another that waits for it.
        ordered = f"SELECT hashtext(value) AS number FROM {self.EACH} ORDER BY number"
        lock = f"SELECT pg_advisory_xact_lock({APPLICATION_ID}, number) FROM ({ordered}) AS names"
        try:
            with self.db.pipeline():  # writes are sent without waiting for their replies
                self.execute(_CONFIGURE)
                self.execute(lock, [json.dumps(names)])
                yield
            # A pipeline may end with a flush request. After the commit, a pooler would tie up a session for that.
            self.execute("COMMIT")
        except Exception:
            self.db.close()
            raise

    def close(self) -> None:
        self.db.close()

    def is_full(self, error: Exception) -> bool:
        return isinstance(error, psycopg.errors.DiskFull)
