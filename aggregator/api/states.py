"""The equals of `aggregator state show` and `aggregator state rewind`."""

import os
from pathlib import Path
from typing import Any

from aggregator.errors import InputError
from aggregator.state import format1, upkeep
from streams.store import Journal, StateFile


def show_state(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A state file's settings, epochs, series and size in bytes. The file is left as it is.

    >>> import tempfile, pandas, aggregator
    >>> folder = tempfile.TemporaryDirectory()
    >>> path = Path(folder.name, "job.db")
    >>> log = pandas.DataFrame({"time": [1, 2, 3], "y": [10, 12, 11], "gam": [9, 12, 12], "gbm": [12, 15, 10]})
    >>> _ = aggregator.replay(log, rule="mlpol", state=path)
    >>> show_state(path)["settings"]["rule"]
    'mlpol'
    >>> folder.cleanup()
    """
    with StateFile(path, format1.upgrade, write=False) as file:
        return upkeep.describe(_job(file)) | {"bytes": Path(path).stat().st_size}


def rewind_state(path: str | os.PathLike[str], to: Any, *, series: str | None = None) -> dict[str, Any]:
    """Go back to before anything later than `to` was observed or issued. What is undone is kept as superseded.

    >>> import tempfile, pandas, aggregator
    >>> folder = tempfile.TemporaryDirectory()
    >>> path = Path(folder.name, "job.db")
    >>> log = pandas.DataFrame({"time": [1, 2, 3], "y": [10, 12, 11], "gam": [9, 12, 12], "gbm": [12, 15, 10]})
    >>> _ = aggregator.replay(log, rule="mlpol", state=path)
    >>> rewind_state(path, 2)["superseded_rounds"]
    1
    >>> folder.cleanup()
    """
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no state file at {path}")
    with StateFile(path, format1.upgrade) as file:
        return upkeep.rewind(_job(file), to, series)


def _job(file: StateFile) -> Journal:
    if journal := file.journals([""]).get(""):
        return journal
    raise InputError(f"{file.name} holds no job; for a stream of the service, use /streams/NAME/state and /rewind")
