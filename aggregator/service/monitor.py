"""The vitals of all streams. They are stored, and made again on request for streams that have changed."""

import asyncio
import contextlib
import functools
import time
from typing import NamedTuple

import orjson

from aggregator.report.vitals import Vitals
from aggregator.service.apart import go_apart
from aggregator.service.bodies import Refusal
from aggregator.service.committer import KINDS, Committer

VITALS = "vitals"
SHARE, MOST_SECONDS = 0.2, 6.0
"""Making them takes at most this share of the time, of which so much can be saved up."""
_ALL = f"""
    SELECT name, (SELECT max(position) + 1 FROM facts WHERE stream = id AND series = ''), position, payload
    FROM streams LEFT JOIN checkpoints ON stream = id AND component = '{VITALS}' AND series = ''
    WHERE kind IN ({", ".join("?" * len(KINDS))}) ORDER BY name
"""


class Checked(NamedTuple):
    vitals: dict[str, Vitals]
    behind: set[str]
    """The streams that have changed since their vitals were made, or that have none."""
    unreadable: set[str]


class Monitor:
    def __init__(self, committer: Committer) -> None:
        self.committer, self._lock = committer, asyncio.Lock()
        self._seconds, self._earned_at = MOST_SECONDS, time.monotonic()
        self._last = ""
        """Streams take their turns in order of name, from after this one."""

    async def check(self, seconds: float = MOST_SECONDS) -> Checked:
        async with self._lock:
            found, started = await self.committer.submit("/vitals", self._stored), time.monotonic()
            self._seconds = min(self._seconds + SHARE * (started - self._earned_at), MOST_SECONDS)
            self._earned_at, deadline = started, started + min(seconds, self._seconds)
            for name in sorted(found.behind, key=lambda name: (name <= self._last, name)):
                if time.monotonic() >= deadline:
                    break
                self._last = name
                made = self.committer.submit(name, functools.partial(self._make, name))
                try:
                    with contextlib.suppress(TimeoutError):  # a stream that is busy has its vitals stored later
                        found.vitals[name] = await asyncio.wait_for(made, 1)
                        found.behind.remove(name)
                except Refusal as refusal:
                    if refusal.status == 500:
                        found.unreadable.add(name)
            self._seconds -= time.monotonic() - started
        return found

    def _stored(self) -> Checked:
        go_apart()
        rows = self.committer.store.execute(_ALL, list(KINDS)).fetchall()
        vitals = {name: orjson.loads(payload or "{}") for name, _, _, payload in rows}
        return Checked(vitals, {name for name, position, made_at, _ in rows if position != made_at}, set())

    def _make(self, name: str) -> Vitals:
        go_apart()
        stream = self.committer.stream(name)
        stream.journal.keep(VITALS, orjson.dumps(vitals := stream.vitals("")))
        return vitals
