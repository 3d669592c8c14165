"""A table of rounds: what was given, what was issued and how it turned out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aggregator.numerics import Floats, Ints

Records = NDArray[Any]
EARLIEST, LATEST = -(2**62), 2**62
"""Moments before and after all others."""

ISSUED, RELEARNED, RECORDED, REPEATED = range(4)
"""A round's role. One that is issued is scored and learned from. Where learning has been done again, each round has
two twins: the one on record is only scored, and the relearned one only learned from. A repeated one is scored
against a second outcome, in the hour that comes twice."""

UNJUDGED, BELIEVED, STALE, DOUBTED = range(4)
"""A job's verdict on a round's outcome. The loop judges those that have none. A stale round was forecast before a
change was confirmed or reversed, so it is scored and not learned from. A doubt's cause is added to `DOUBTED`."""

HEAD = np.dtype(
    [
        # Set by the caller.
        ("origin", "i8"),
        ("time", "i8"),  # EARLIEST where rounds have no times
        ("known", "i8"),  # the moment at which the outcome becomes known
        ("row", "i8"),  # the place in a log's input
        ("tau", "f8"),  # the quantile level; 0 for a point forecast
        ("y", "f8"),
        ("reconciled", "f8"),  # to be issued in place of the rule's own forecast; NaN for none
        ("guess", "f8"),  # the size of error that a young series' own past suggests; 0 for none
        ("support", "i8"),  # what `shape.support_of` has found in that past
        ("verdict", "i2"),
        ("cause", "i2"),  # set by the book, with `aside`
        ("era", "i4"),  # n from when the nth change of the series is put on trial, −n once that is reversed
        ("lead", "i4"),
        # Set by the book.
        ("role", "i4"),
        ("serial", "i8"),  # counts a book's rounds in order of issue
        ("newest", "i8"),  # the time of the newest outcome that was known at issue; LATEST until it is set
        ("aside", "i8"),  # the time of the latest outcome that had been set aside by then; EARLIEST for none
        ("bank", "i4"),  # the part of the rule's state that learns for this lead and level
        ("levels", "i4"),  # on the last of a time's quantile levels, in rising order: how many there are
        ("clipped", "f8"),  # how far the rule's limits moved its forecast
        # Set by the loop.
        ("present", "i4"),
        ("suspect", "i4"),  # 1 where the outcome is set aside
        ("version", "i8"),  # how many outcomes had been learned at issue
        ("low", "f8"),  # the least, greatest and mean forecast among those present
        ("high", "f8"),
        ("mean", "f8"),
        ("mixed", "f8"),  # the rule's own forecast
        ("forecast", "f8"),  # the one issued, which differs where quantiles were sorted or sums reconciled
        ("offset", "f8"),  # forecast − Σ weight·given
        ("loss", "f8"),
        # Set with the intervals.
        ("centre", "f8"),  # the point forecast that the distribution is built around
        ("scale", "f8"),  # the size of error that was expected; 0 for none
    ]
)
_UNSET = np.zeros(1, HEAD)
_UNSET["lead"], _UNSET["time"], _UNSET["newest"] = 1, EARLIEST, LATEST
_UNSET["reconciled"] = _UNSET["forecast"] = _UNSET["centre"] = _UNSET["loss"] = _UNSET["y"] = np.nan
_UNSET["aside"] = EARLIEST
_BYTES = np.dtype((np.void, HEAD.itemsize))  # numpy copies plain bytes many times faster than records


def blank_heads(count: int) -> Records:
    return _UNSET.view(_BYTES).repeat(count).view(HEAD)


def distinct(values: Ints) -> Ints:
    """`np.unique`, which hashes, and so is many times slower on values that are nearly in order."""
    rising = np.sort(values, kind="stable")
    return np.concatenate([rising[:1], rising[1:][rising[1:] != rising[:-1]]])


def look_up(wanted: Ints, keys: Ints, values: NDArray[Any]) -> tuple[Ints, NDArray[Any]]:
    """Which of `wanted` are among the sorted keys, and those keys' values."""
    if not keys.size:
        return keys, values
    places = keys.searchsorted(wanted)
    rows = (keys.take(places, mode="clip") == wanted).nonzero()[0]
    return rows, values[places[rows]]


class Rounds(NamedTuple):
    """Each array has a row for each round. `given`, `trust`, `weights` and `status` have a column for each expert."""

    head: Records
    given: Floats
    """The experts' forecasts; NaN for none."""
    trust: Floats
    """Confidences from 0 to 1. Issuing a round zeroes those of absent and wild forecasts."""
    weights: Floats
    """Before issue, a factor on each expert's prior; after it, the weights played."""
    status: NDArray[np.uint8]
    """What each expert said of its own forecast: an `experts.base.Status`, of which 0 is no remark."""
    notes: Floats
    """What the rule keeps from issue to outcome."""
    bounds: Floats
    """The ends of each interval, and the quantiles. In the last round of a pool's issue, those of its totals follow."""
    rivals: Floats
    """Forecasts that are scored beside ours and not mixed in: other rules', then baselines."""

    @staticmethod
    def of(head: Records, given: Floats, notes: int, bounds: int, rivals: int) -> "Rounds":
        """New rounds, which take `head` and `given` as they are."""
        count, shape = len(head), given.shape
        confidence, factors, status = np.ones(shape), np.ones(shape), np.zeros(shape, np.uint8)
        intervals, others = np.full((count, bounds), np.nan), np.full((count, rivals), np.nan)
        return Rounds(head, given, confidence, factors, status, np.zeros((count, notes)), intervals, others)

    @staticmethod
    def concat(tables: Sequence["Rounds"]) -> "Rounds":
        """One table of them all, as wide as the widest: the only one that has rows itself, or else a copy."""
        filled = [table for table in tables if len(table.head)] or tables[:1]
        widths = {table.given.shape[1] for table in tables}
        if len(widths) > 1:
            filled = [table.widened(max(widths)) for table in filled]
        if len(filled) == 1:
            return filled[0]
        heads, *others = zip(*filled, strict=True)
        return Rounds(np.concatenate([head.view(_BYTES) for head in heads]).view(HEAD), *map(np.concatenate, others))

    @property
    def size(self) -> int:
        return len(self.head)

    @property
    def wild(self) -> NDArray[np.bool_]:
        """Which forecasts of issued rounds the guards set aside."""
        return np.asarray(np.isfinite(self.given) & (self.trust == 0))

    def take(self, rows: NDArray[Any]) -> "Rounds":
        """A copy of the rows at these indices."""
        return Rounds._make([array.take(rows, 0) for array in self])

    def where(self, keep: NDArray[np.bool_]) -> "Rounds":
        """A copy of the rows that a mask keeps."""
        return self.take(keep.nonzero()[0])

    def copy(self) -> "Rounds":
        return self.take(np.arange(self.size))

    def part(self, start: int, stop: int | None = None) -> "Rounds":
        """A view of consecutive rows."""
        return Rounds._make([array[start:stop] for array in self])

    def widened(self, experts: int) -> "Rounds":
        """These issued rounds with more experts, who were absent from them."""
        if experts == self.given.shape[1]:
            return self
        absent = np.zeros((self.size, experts - self.given.shape[1]))
        return self._replace(
            given=np.hstack([self.given, absent + np.nan]),
            trust=np.hstack([self.trust, absent]),
            weights=np.hstack([self.weights, absent]),
            status=np.hstack([self.status, absent.astype(np.uint8)]),
        )

    def fill(self, field: str, keys: Ints, y: Floats) -> Ints:
        """Give each round whose `field` is among the sorted keys that key's outcome. Returns which they are."""
        rows, outcomes = look_up(self.head[field], keys, y)
        self.head["y"][rows] = outcomes
        return rows
