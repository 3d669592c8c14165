"""Where tasks run: in this process, in local processes, or on a Dask cluster."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

from aggregator.errors import InputError
from aggregator.settings import FileSettings, PoolSettings
from streams.reshape.partitions import Map

PATIENCE_SECONDS = 30


@contextlib.contextmanager
def workers(settings: FileSettings) -> Iterator[Map]:
    jobs = settings.jobs or 1
    if settings.scheduler:
        with _cluster(settings.scheduler) as each:
            yield each
    elif jobs > 1:
        # A fork starts at once, but a library that the user's own models bring may not survive it.
        has_own_models = isinstance(settings, PoolSettings) and settings.experts
        method = "fork" if sys.platform == "linux" and not has_own_models else "spawn"
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context(method), _follow_parent)
        try:
            yield partial(_map, pool, lambda: jobs)
        except BrokenExecutor:
            raise OSError("a worker process was killed, perhaps for lack of memory: try fewer --jobs") from None
        finally:
            pool.shutdown(cancel_futures=True)
    else:
        yield map


@contextlib.contextmanager
def _cluster(address: str) -> Iterator[Map]:
    try:
        import distributed
    except ImportError:
        raise InputError(
            '--scheduler needs Dask: run `pip install ".[dask]"` in a clone of this project, or use --jobs'
        ) from None
    try:
        client = distributed.Client(address, timeout=PATIENCE_SECONDS / 3, set_as_default=False)
    except (OSError, ValueError) as fault:
        raise InputError(f"no Dask scheduler answers at {address} ({fault}): start one with `dask scheduler`") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=PATIENCE_SECONDS)
        except TimeoutError:
            raise InputError(f"the scheduler has no workers: start some with `dask worker {address}`") from None
        try:
            yield Cluster(client)
        except distributed.KilledWorker:
            raise OSError("one task killed several workers in turn: give each worker more memory") from None


class Cluster:
    """Maps a function over tasks on Dask's workers."""

    def __init__(self, client: Any) -> None:
        self.client = client

    def __call__(self, function: Any, tasks: Iterable[Any]) -> Iterator[Any]:
        return _map(self.client.get_executor(pure=False), self._threads, function, tasks, self._result)

    def sees(self, path: Path) -> bool:
        """Whether every worker finds this file."""
        return all(self.client.run(os.path.exists, path).values())

    def _threads(self) -> int:
        return sum(self.client.nthreads().values())

    def _result(self, future: Future[bytes]) -> bytes:
        """Wait for a result, but give up once no worker is left, where Dask would wait for ever."""
        while not wait([future], timeout=1).done:
            if not self._threads():
                note = f"the last worker has gone: waiting {PATIENCE_SECONDS} s for another"
                print(note, file=sys.stderr, flush=True)
                try:
                    self.client.wait_for_workers(1, timeout=PATIENCE_SECONDS)
                except TimeoutError:
                    raise OSError("the cluster has no workers left: start some, and run the command again") from None
        return future.result()


def _map(
    executor: Executor,
    slots: Callable[[], int],
    function: Any,
    tasks: Iterable[Any],
    result: Callable[[Future[bytes]], bytes] = Future.result,
) -> Iterator[Any]:
    """`map`, in order. Only a few tasks for each worker are submitted ahead, since a task may carry its rows."""
    submitted: deque[Future[bytes]] = deque()
    pickled_function = cloudpickle.dumps(function)
    most = 4 * max(slots(), 2)
    for task in tasks:
        submitted.append(executor.submit(_call, pickled_function, cloudpickle.dumps(task)))
        if len(submitted) >= most:
            yield pickle.loads(result(submitted.popleft()))
    while submitted:
        yield pickle.loads(result(submitted.popleft()))


def _call(function: bytes, task: bytes) -> bytes:
    """cloudpickle can carry the user's own functions and models, which pickle cannot."""
    return bytes(cloudpickle.dumps(pickle.loads(function)(pickle.loads(task))))


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
