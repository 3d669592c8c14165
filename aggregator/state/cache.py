"""Checkpoints that are pickles, kept in the user's own cache.

Pickles run code and break between versions, so none goes into a store. The store holds a random *mark* for each, from
which the file's name is derived. Each checkpoint gets a new mark, so a copy of a state file never reads a later one.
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
"""The attributes of a series that its checkpoint holds, beside its job."""
MOST_BYTES, MOST_DAYS = 10 * 2**30, 90
"""Beyond this size or age, other streams' pickles are deleted, the longest unused first."""
_OWNER = "owner"
"""The name of a link, in a stream's folder, to its state file."""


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
    """Without its settings, which each invocation brings anew."""
    bare = copy.copy(job)
    vars(bare).pop("settings")
    return dumps(bare)


def of_series(series: Series, job: bytes | None) -> bytes | None:
    """`job` is from `of_job`. It is pickled apart, since a job may have run ahead of its book."""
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
    """One stream's pickles. A mark is only ever hashed, so a state file from someone else cannot name a path."""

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
        """Note this stream's state file. Delete the pickles of those that are gone or replaced, or past the limits."""
        with contextlib.suppress(OSError):
            if owner:
                owner = owner.resolve()
                (self.folder / _OWNER).unlink(missing_ok=True)
                (self.folder / _OWNER).symlink_to(owner)
            others = [path for path in self.folder.parent.iterdir() if path != self.folder and _is_stream_folder(path)]
            last_used = {folder: folder.stat().st_mtime for folder in others}
            room = MOST_BYTES - _size(self.folder)
            expiry = time.time() - MOST_DAYS * 86_400
            for folder in sorted(others, key=last_used.__getitem__, reverse=True):
                room -= _size(folder)
                link = folder / _OWNER
                is_orphan = link.is_symlink() and (not link.exists() or link.readlink() == owner)
                if is_orphan or room < 0 or last_used[folder] < expiry:
                    shutil.rmtree(folder, ignore_errors=True)

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _path(self, mark: bytes) -> Path:
        return self.folder / f"{digest(bytes(mark), self.code, _libraries())}.pickle"


def _is_stream_folder(folder: Path) -> bool:
    return re.fullmatch("[0-9a-f]{24}", folder.name) is not None


def _size(folder: Path) -> int:
    return sum(file.lstat().st_size for file in folder.iterdir())


@functools.cache
def _libraries() -> list[str]:
    return [sys.version, *map(importlib.metadata.version, ("river", "numpy", "numba"))]
