"""Rows that come one at a time as mappings, from a callback or a request."""

import math
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from aggregator_errors import InputError
from streams.infer.header import TIME_NAMES
from streams.sources.base import listing
from streams.table import Batch
from streams.time import zones
from streams.time.clock import Clock

Record = Mapping[str, Any]
Row = tuple[Any, ...]
"""A time, whether it is a second pass through autumn's hour, and then the cells."""


def find_time(record: Record, target: str) -> str | None:
    return next((name for name in TIME_NAMES if name in record and name != target), None)


def cell(record: Record, name: str) -> Any:
    try:
        return record[name]
    except KeyError:
        names = list(map(str, record.keys()))
        close = get_close_matches(name, names, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"it has {listing(names)}"
        raise InputError(f"the row has no {name!r}; {hint}") from None


def number(value: Any, name: str, largest: float) -> float:
    """NaN for a blank, and for what is not below `largest`."""
    try:
        found = float(value)
    except (TypeError, ValueError):
        if value is None or str(value).strip() in ("", "<NA>"):
            return math.nan
        raise InputError(f"{name!r} must be a number or None, not {value!r}") from None
    return found if abs(found) < largest else math.nan


def number_or_text(value: Any, name: str, largest: float) -> float | str:
    try:
        return number(value, name, largest)
    except InputError:
        return str(value)


def second_pass(clock: Clock, time: int, written: Any) -> tuple[int, bool]:
    """A time that comes again is the same time, unless it has no zone and lies in the hour that repeats."""
    if not clock.dated or Clock.of(written).zone:
        return time, False
    wall = clock.wall(np.array([time]))
    if clock.zone:
        return int(zones.instants(clock.zone, wall, second_pass=True)[0]), False
    return time, bool(zones.may_repeat(wall).size)


def as_batch(rows: Sequence[Row], names: Sequence[str]) -> Batch:
    times, repeated, *cells = zip(*rows, strict=True)
    columns = dict(zip(names, map(_column, cells), strict=True))
    return Batch(np.array(times), columns, np.zeros(len(rows), np.int64), np.array(repeated))


def _column(cells: tuple[float | str, ...]) -> Any:
    if str in map(type, cells):
        return np.array([str(cell) if cell == cell else None for cell in cells], dtype=object)
    return np.array(cells)
