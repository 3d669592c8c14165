"""Streams and the database are worked on in threads, and an answer waits for its commit.

One thread serves all quick requests, and those that are waiting share one transaction. A stream with slow work is set
apart: its requests go, in their order, to another thread and another connection, until none is left.
"""

import asyncio
import contextlib
import json
import logging
import queue
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from aggregator.errors import InputError
from aggregator.service import metrics
from aggregator.service.apart import QUICK, Slow, compile_for, go_apart
from aggregator.service.bodies import MAX_STREAMS, Refusal
from aggregator.service.database import beside
from aggregator.service.pooled import Pooled
from aggregator.service.posted import Posted
from aggregator.service.settings import of_epoch
from aggregator.service.sqlite import Overtaken
from aggregator.service.stream import Stream
from aggregator.settings import Settings
from aggregator.state import epochs
from aggregator.state.cache import Cache
from streams.store import Fact, Journal, Store

KINDS: dict[str, type[Stream]] = {"posted": Posted, "pooled": Pooled}
MAX_GROUP = 256
MAX_LINGER_SECONDS = 0.005
MAX_LAG = 512
"""A stream that is more facts behind than this is quicker to read from its checkpoint."""
MAX_WAITING = 4096
MAX_RESIDENT = 20_000
"""Beyond this weight of streams in memory, the least recently used are let go."""
MAX_APART = 4
"""So many streams' slow work runs at once."""
PROBE_BYTES = 2**20
T = TypeVar("T")


class _Task(NamedTuple):
    name: str
    work: Callable[[], Any]
    future: asyncio.Future[Any]


class _Lane(threading.local):
    """Each thread's connection, and the streams of its transaction as they stood at its start."""

    db: Store
    heads: dict[str, Journal]
    flush_seconds = 0.0


class Committer:
    def __init__(self, db: Store) -> None:
        self.db = db
        self.resident: OrderedDict[str, Stream] = OrderedDict()
        self.is_failing = False
        """Whether the last failed transaction has not been followed by a write that got through."""
        self._weight, self._lane = 0, _Lane()
        self._tasks: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()
        self._apart: dict[str, list[_Task]] = {}
        """The streams that are set apart, with their waiting requests."""
        self._waiting = 0
        self._lock = threading.RLock()
        """Guards `resident` and `_apart`."""
        self._connections = [db]
        self._slow = ThreadPoolExecutor(MAX_APART, "apart")
        self._thread = threading.Thread(target=self._serve, name=QUICK, daemon=True)
        self._thread.start()

    @property
    def store(self) -> Store:
        """The connection of the work in hand."""
        return self._lane.db

    def submit(self, name: str, work: Callable[[], T]) -> asyncio.Future[T]:
        """Do some work on a stream, in another thread. The result comes once the work is durable."""
        if len(self._apart.get(name, ())) >= MAX_WAITING // 4 or self._waiting >= MAX_WAITING:
            raise Refusal(503, "too many requests are waiting: try again later")
        future = asyncio.get_running_loop().create_future()
        self._waiting += 1
        self._tasks.put(_Task(name, work, future))
        return future

    def close(self) -> None:
        self._tasks.put(None)
        self._thread.join()
        self._slow.shutdown()
        for db in self._connections:
            db.close()

    async def check(self) -> None:
        """Refuses unless the database takes writes. After a failure, only a real one shows that."""

        def probe(size: int) -> None:
            self.store.execute("DELETE FROM facts WHERE stream = ''")
            if size:
                Journal(self.store, "", "", "probe", "{}", 0).append(Fact("probe", bytes(size)))

        size = PROBE_BYTES * self.is_failing
        await self.submit("", lambda: probe(size))
        if size:
            self.is_failing = False

    def stream(self, name: str) -> Stream:
        """The stream, brought up to date with the store."""
        head, stream = self._head(name), self.resident.get(name)
        try:
            if stream is None:
                stream = self._admit(self.store.journals([name])[name])  # this transaction may have written to it
            stream.journal.store = self.store
            if stream.journal.position < head.position:
                stream.catch_up(head.position)
        except InputError as error:
            self._forget(name)
            raise Refusal(500, f"the stream {name} cannot be read: {error}") from None
        with contextlib.suppress(KeyError):  # another thread may have let it go
            self.resident.move_to_end(name)
        return stream

    def create(self, name: str, settings: Settings) -> Settings:
        """Returns the settings as the stream has them."""
        if name in self._lane.heads:
            stream = self.stream(name)
            if not (changes := stream.differences(settings)):
                return stream.settings
            setting, stored, _ = changes[0]
            has = f"{name} exists, with {json.dumps(stored)}"
            advice = "delete it first" if setting in epochs.IDENTITY else "change that with PATCH"
            raise Refusal(409, f"{setting}: the stream {has}; {advice}, or use another name")
        if settings.kind == "pooled":
            go_apart()
        compile_for(settings)
        if self.store.count() >= MAX_STREAMS:
            raise Refusal(409, f"name: the limit of {MAX_STREAMS:,} streams is reached; delete some")
        head = self._lane.heads[name] = self.store.create(name, settings.kind)
        head.begin(epochs.of_settings(settings))
        return self.stream(name).settings

    def rework(self, name: str, work: Callable[[Stream], T]) -> T:
        """Do work that may begin an epoch, after which the stream is read again. If that fails, the work is undone."""
        go_apart()
        stream = self.stream(name)
        with self.store.all_or_nothing():
            self._forget(name)
            result = work(stream)
            self._lane.heads[name] = self._admit(self.store.journals([name])[name]).journal
        return result

    def delete(self, name: str) -> None:
        head = self._head(name)
        head.delete()
        Cache(head.id).discard()
        self._forget(name)
        del self._lane.heads[name]

    def listing(self, after: str, containing: str, limit: int) -> list[tuple[str, Settings]]:
        found = self.store.listing(list(KINDS), after, containing, limit)
        return [(name, of_epoch(kind, epoch)) for name, kind, epoch in found]

    def _head(self, name: str) -> Journal:
        if (head := self._lane.heads.get(name)) is None:
            raise Refusal(404, f"name: there is no stream {name!r}; create it with PUT /streams/{name}")
        if head.kind not in KINDS:
            raise Refusal(409, f"name: {name!r} is the state of a command in this database; use another name")
        return head

    def _serve(self) -> None:
        self._lane.db, expected = self.db, 0
        while task := self._tasks.get():
            # Clients that have just been answered tend to come straight back, and waiting for them saves a flush.
            group, deadline = [task], time.monotonic() + min(self._lane.flush_seconds, MAX_LINGER_SECONDS)
            with contextlib.suppress(queue.Empty):
                while len(group) < MAX_GROUP:
                    patience = deadline - time.monotonic() if len(group) < expected else 0
                    if not (task := self._tasks.get(timeout=max(patience, 0))):
                        break
                    group.append(task)
            if group := self._quick_ones(group):
                self._serve_quickly(group)
            expected = len(group) + self._tasks.qsize()
            if task is None:
                return

    def _quick_ones(self, group: list[_Task]) -> list[_Task]:
        """The others are set apart."""
        quick = []
        with self._lock:
            for task in group:
                if task.name in self._apart or isinstance(self.resident.get(task.name), Pooled):
                    self._set_apart(task)
                else:
                    quick.append(task)
        return quick

    def _serve_quickly(self, group: list[_Task]) -> None:
        done = list(zip(group, self._commit(group), strict=True))
        with self._lock:
            for task, result in done:
                if isinstance(result, Slow):
                    self._set_apart(task)
        self._reply([pair for pair in done if not isinstance(pair[1], Slow)])

    def _set_apart(self, task: _Task) -> None:
        if task.name not in self._apart:
            self._apart[task.name] = []
            self._slow.submit(self._serve_apart, task.name)
        self._apart[task.name].append(task)

    def _serve_apart(self, name: str) -> None:
        """One request a transaction, since on SQLite the next could only read this one's writes under the lock."""
        while True:
            with self._lock:
                if not self._apart[name]:
                    del self._apart[name]
                    return
                task = self._apart[name].pop(0)
            self._reply([(task, self._commit([task])[0])])

    def _reply(self, done: list[tuple[_Task, Any]]) -> None:
        if done:
            with contextlib.suppress(RuntimeError):  # the server has stopped
                done[0][0].future.get_loop().call_soon_threadsafe(self._answer, done)

    def _answer(self, done: list[tuple[_Task, Any]]) -> None:
        self._waiting -= len(done)
        for task, result in done:
            if task.future.cancelled():
                continue
            if isinstance(result, Exception):
                task.future.set_exception(result)
            else:
                task.future.set_result(result)

    def _commit(self, group: list[_Task]) -> list[Any]:
        """Each task's result or exception."""
        names, lane = list({task.name for task in group}), self._lane
        try:
            if not hasattr(lane, "db"):
                lane.db = beside(self.db)
                self._connections.append(lane.db)
            with lane.db.transaction(names):
                lane.heads = lane.db.journals(names)
                for name in names:
                    self._forget_if_stale(name)
                results = [self._attempt(task) for task in group]
                started = time.monotonic()
            lane.flush_seconds = time.monotonic() - started
        except Exception as error:
            # Whether or not the commit got through, the store is right: these streams are read from it again.
            for name in names:
                self._forget(name)
            if isinstance(error, Overtaken):
                return self._commit(group)
            self.is_failing = True
            cause = str(error).partition("\n")[0]
            logging.getLogger("aggregator").error("the database failed: %s", cause)
            status, trouble = (507, "is full") if self.db.is_full(error) else (503, "failed")
            return [Refusal(status, f"the database {trouble} ({cause}); it is safe to send this again") for _ in group]
        metrics.COMMITS.inc()
        metrics.RESIDENT.set(len(self.resident))
        return results

    def _attempt(self, task: _Task) -> Any:
        try:
            return task.work()
        except self.db.Error:
            raise
        except Exception as error:
            if not isinstance(error, Refusal | Slow):  # the stream may be half changed
                self._forget(task.name)
            return error

    def _admit(self, journal: Journal) -> Stream:
        stream = KINDS[journal.kind](journal)
        with self._lock:
            self.resident[journal.name] = stream
            self._weight += stream.weight
            while self._weight > MAX_RESIDENT:
                self._forget(next(iter(self.resident)))
        return stream

    def _forget_if_stale(self, name: str) -> None:
        """Another process may have replaced the stream, begun an epoch or got far ahead, or a backup been restored."""
        head, stream = self._lane.heads.get(name), self.resident.get(name)
        if stream and not (head and head.continues(stream.journal, MAX_LAG)):
            self._forget(name)

    def _forget(self, name: str) -> None:
        with self._lock:
            if stream := self.resident.pop(name, None):
                self._weight -= stream.weight
