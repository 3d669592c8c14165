"""Checkpoints that are pickles, in the user's own cache.

Pickles run code and break between versions, so a store holds only a mark for each. That is new each time, so that
copies of a state file cannot be confused.
"""

import contextlib
import copy
import functools
import importlib.metadata
import pickle
import re
import shutil
import sys
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cloudpickle
import platformdirs

from aggregator.engine.job import Job
from aggregator.engine.series import Series
from aggregator.state.code import digest

_KEPT = "book", "absences", "errors", "factors", "naive", "snapshots"
MOST_BYTES, MOST_DAYS = 10 * 2**30, 90
"""Past either, other streams' pickles go, the longest unused first."""
_OWNER = "owner"
"""A link to the stream's state file."""


def dumps(component: Any) -> bytes | None:
    """None where it cannot be pickled, as a user's model may not be. It is then rebuilt when it is next needed."""
    with contextlib.suppress(Exception):
        return bytes(cloudpickle.dumps(component))
    return None


def loads(checkpoint: bytes | None) -> Any:
    with contextlib.suppress(Exception):  # a broken pickle can fail in any way
        return pickle.loads(checkpoint) if checkpoint else None
    return None


def of_job(job: Job) -> bytes | None:
    bare = copy.copy(job)
    vars(bare).pop("settings")
    return dumps(bare)


def of_series(series: Series, job: bytes | None) -> bytes | None:
    series.book.shed()
    return job and dumps((job, {name: getattr(series, name) for name in _KEPT}))


def resume(series: Series, checkpoint: bytes | None) -> bool:
    """Give a new series what a checkpoint holds, if that can be read."""
    job, kept = loads(checkpoint) or (None, {})
    if (job := loads(job)) is None:
        return False
    job.settings = series.job.settings
    job.resume()
    vars(series).update(kept, job=job)
    return True


class Cache:
    """One stream's pickles. What a store says is only ever hashed, so that someone else's file cannot point at one."""

    def __init__(self, stream: str, code: str = "") -> None:
        self.folder, self.code = platformdirs.user_cache_path("forecast-aggregator") / digest(stream), code

    def has(self, mark: bytes) -> bool:
        return self._path(mark).is_file()

    def read(self, mark: bytes) -> bytes | None:
        with contextlib.suppress(OSError):
            return self._path(mark).read_bytes()
        return None

    def write(self, checkpoint: bytes | None) -> bytes:
        """Returns the mark. A home that cannot be written to is no fault."""
        mark = uuid.uuid4().bytes
        if checkpoint:
            with contextlib.suppress(OSError):
                self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
                self._path(mark).write_bytes(checkpoint)
        return mark

    def keep_only(self, marks: Iterable[bytes]) -> None:
        with contextlib.suppress(OSError):
            for stale in set(self.folder.iterdir()) - {self.folder / _OWNER, *map(self._path, marks)}:
                stale.unlink()

    def sweep(self, owner: Path | None) -> None:
        """Delete the pickles of state files that are gone or replaced, and those past the limits."""
        with contextlib.suppress(OSError):
            link = self.folder / _OWNER
            if owner:
                link.unlink(missing_ok=True)
                link.symlink_to(owner := owner.resolve())
            others = {
                folder: folder.stat().st_mtime for folder in self.folder.parent.iterdir() if folder != self.folder
            }
            room, oldest = MOST_BYTES - _size(self.folder), time.time() - MOST_DAYS * 86_400
            for folder in sorted(filter(_is_a_streams, others), key=others.__getitem__, reverse=True):
                link, room = folder / _OWNER, room - _size(folder)
                is_orphan = link.is_symlink() and not link.exists()
                is_replaced = link.is_symlink() and link.readlink() == owner
                if is_orphan or is_replaced or room < 0 or others[folder] < oldest:
                    shutil.rmtree(folder, ignore_errors=True)

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _path(self, mark: bytes) -> Path:
        return self.folder / f"{digest(bytes(mark), self.code, _libraries())}.pickle"


def _is_a_streams(folder: Path) -> bool:
    return re.fullmatch("[0-9a-f]{24}", folder.name) is not None


def _size(folder: Path) -> int:
    return sum(file.lstat().st_size for file in folder.iterdir())


@functools.cache
def _libraries() -> list[str]:
    return [sys.version, *map(importlib.metadata.version, ("river", "numpy", "numba"))]
