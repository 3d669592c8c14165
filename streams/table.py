"""An input whose columns have their roles, and its rows in batches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from streams.arrow import Ints, Mask
from streams.time.clock import Clock
from streams.time.extent import Extent

ROWS_AT_ONCE = 1 << 16
"""The size of the batches that rows are given in once they have been sorted in memory."""


@dataclass
class Batch:
    times: Ints
    columns: dict[str, NDArray[Any]]
    """Numbers as float64 with NaN for missing, text as str or None, and the origin as times."""
    rows: Ints
    """Each row's position among the input's data rows."""
    repeated: Mask
    """The second pass through the hour that comes twice, where the zone is unknown. `times` steps back there."""

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: Any) -> "Batch":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Batch(self.times[rows], columns, self.rows[rows], self.repeated[rows])

    @classmethod
    def concat(cls, batches: Iterable["Batch"]) -> "Batch":
        parts = list(batches)
        if not parts:
            return cls(np.empty(0, np.int64), {}, np.empty(0, np.int64), np.empty(0, bool))
        return cls(
            np.concatenate([part.times for part in parts]),
            {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns},
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.repeated for part in parts]),
        )


def rows_by_value(values: NDArray[Any]) -> Iterator[tuple[Any, Ints]]:
    """Each distinct value, in rising order, with the rows that have it. Objects count as their text."""
    distinct, which = np.unique(values.astype(str) if values.dtype == object else values, return_inverse=True)
    rows = np.split(which.argsort(kind="stable"), np.bincount(which).cumsum()[:-1])
    return zip(distinct.tolist(), rows, strict=False)  # without any value, `split` still gives one part


@dataclass(frozen=True)
class Long:
    """The columns of a log that has a row for each model. What is left out is inferred."""

    model: str | None = None
    value: str | None = None
    quantile: str | None = None
    outcomes: Any = None
    """The target data that goes with hubverse model output."""
    output_type: str | None = None


@dataclass(frozen=True)
class Spelling:
    """How an input writes its times and numbers, where it has shown that."""

    dated: bool | None = None
    dayfirst: bool | None = None
    decimal: str | None = None
    part: str | None = None
    """The part of the year that its times number: quarter, month, iso or cdc weeks, or day of year."""
    step: str | None = None
    """What its leads count."""


@dataclass(frozen=True)
class Reading:
    """How to read an input. What is left out is inferred."""

    target: str | None = None
    time: tuple[str, ...] = ()
    tz: str | None = None
    dayfirst: bool | None = None
    decimal: str | None = None
    weeks: str | None = None
    missing: tuple[float, ...] | None = None
    """Codes for a missing value, in place of the nines that are found by default."""
    sheet: str | None = None
    encoding: str | None = None
    earlier: Spelling = field(default_factory=Spelling)
    """How the job's earlier input was written. It decides what this one leaves open."""
    series: str | None = None
    """A column of names, kept as text. Rows need only be in order within each series."""
    many: bool = False
    """Take a column named unique_id or series for the series, and let a bad row spoil only its own series."""
    long: Long | None = None
    """Where given, a log with a row for each model is read as if it had a column for each."""
    origin: str | None = None
    """A column of issue times. Rows then come in order of origin, then time."""
    find_origin: bool = False
    """Take the issue times from a column that holds them, or from one of leads."""
    versions: bool = False
    """The issue times say when each value came out, which may be after its own time."""
    step: str | None = None
    """What leads count, where the user has said."""
    ignored: tuple[str, ...] = ()
    """Columns that are given no role."""
    needs_target: bool = True
    columns: tuple[str, ...] | None = None
    """The only other columns that will be used. Bad cells in the rest are then no error."""
    follow: bool = False
    events: bool = False
    """The rows are to be gathered into periods, so they need keep no step."""
    lenient: bool = False
    """Only the target's numbers must be readable. What is wrong in other columns becomes a note."""


class Table(Protocol):
    """What `streams.reader.read` returns."""

    name: str
    target: str | None
    time: tuple[str, ...]
    origin: str | None
    series: str | None
    numeric: list[str]
    """The columns of numbers that have none of the roles above, in the input's order."""
    text: list[str]
    counters: list[str]
    """In a log, the columns of numbers that only count its rows or its time."""
    clock: Clock
    """On live input it gains its step once two times have come."""
    stamps: str | None
    """"start" or "end", where the input shows which end of its interval a time marks."""
    extent: Extent | None
    """How far a complete input of events reaches."""
    spelling: Spelling
    live: bool
    in_order: bool
    """False where the rows have to be sorted, which takes memory for all of them."""
    notes: list[str]
    """What was inferred or passed over. Reading the batches may add to it."""
    faults: dict[str, str]
    """Under `Reading.many`, what is wrong with each series that reading the batches has found a bad row in."""

    def find(self, name: str) -> str:
        """The column that a user means by `name`, or an error that lists the columns."""

    def progress(self) -> float | None:
        """The share of the rows that `batches` has given, where that can be known."""

    def line(self, row: int) -> int:
        """The line of the input that holds a data row."""

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        """The rows in time order, with the target, the series, the origin and `columns` (by default, all)."""
