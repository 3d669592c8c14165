"""The values of one column by step: the latest of each, or every version."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from aggregator.core.rounds import look_up
from aggregator.numerics import Ints

Cells = NDArray[Any]
"""Numbers or text, with NaN for a blank."""


class _Rising:
    """Columns in order of the first, with room to grow at the end."""

    def __init__(self, *dtypes: type) -> None:
        self._buffers: list[Cells] = [np.empty(0, dtype) for dtype in dtypes]
        self._start = self._stop = 0

    def __getstate__(self) -> dict[str, Any]:
        return {"_buffers": self._columns(), "_start": 0, "_stop": self._stop - self._start}

    def _column(self, place: int) -> Cells:
        return self._buffers[place][self._start : self._stop]

    def _columns(self) -> list[Cells]:
        return [buffer[self._start : self._stop] for buffer in self._buffers]

    def _set(self, *columns: Cells) -> None:
        self._buffers, self._start, self._stop = list(columns), 0, len(columns[0])

    def _append(self, *columns: Cells) -> None:
        stop = self._stop + len(columns[0])
        if stop > len(self._buffers[0]) or columns[-1].dtype != self._buffers[-1].dtype:
            joined = [np.concatenate(pair) for pair in zip(self._columns(), columns, strict=True)]
            self._set(*(np.concatenate([column, column[: len(column) // 4], column[:1]]) for column in joined))
            self._stop = len(joined[0])
            return
        for buffer, column in zip(self._buffers, columns, strict=True):
            buffer[self._stop : stop] = column
        self._stop = stop

    def between(self, after: int, last: int) -> list[Cells]:
        """Each column's rows from beyond one key up to another."""
        start, stop = self._column(0).searchsorted([after, last], side="right").tolist()
        return [buffer[self._start + start : self._start + stop] for buffer in self._buffers]

    def keep(self, rows: Any) -> None:
        self._set(*(column[rows] for column in self._columns()))

    def forget(self, before: int) -> None:
        self._start += int(self._column(0).searchsorted(before))


class Values(_Rising):
    def __init__(self) -> None:
        super().__init__(np.int64, float)

    @property
    def steps(self) -> Ints:
        return self._column(0)

    @property
    def values(self) -> Cells:
        return self._column(1)

    def at(self, steps: Ints) -> Cells:
        """NaN where there is no value."""
        found = np.full(steps.size, np.nan, self._buffers[1].dtype)
        rows, values = look_up(steps, *self._columns())
        found[rows] = values
        return found

    def put(self, steps: Ints, values: Cells) -> None:
        """Add values. A later one replaces an earlier one for the same step."""
        follows = self._start == self._stop or not steps.size or steps[0] > self._buffers[0][self._stop - 1]
        self._append(steps, values)
        if not follows or (steps.size > 1 and (steps[1:] <= steps[:-1]).any()):
            _, last = np.unique(self.steps[::-1], return_index=True)
            self.keep(self.steps.size - 1 - last)


class Versions(_Rising):
    """Each value with the moment from which it may be used. Of those for one step, the last that is out holds."""

    def __init__(self) -> None:
        super().__init__(np.int64, np.int64, float)

    @property
    def moments(self) -> Ints:
        return self._column(0)

    @property
    def steps(self) -> Ints:
        return self._column(1)

    @property
    def values(self) -> Cells:
        return self._column(2)

    def put(self, moments: Ints, steps: Ints, values: Cells) -> None:
        self._append(moments, steps, values)
        joint = self.moments[-moments.size - 1 :]
        if np.count_nonzero(joint[1:] < joint[:-1]):
            self.keep(self.moments.argsort(kind="stable"))

    def at(self, moments: Ints, steps: Ints) -> Cells:
        """The value that came out for each step at exactly that moment."""
        places = find_rows([self.moments, self.steps], [moments, steps])
        return np.append(self.values, np.nan)[places]


def find_rows(stored: list[Cells], wanted: list[Cells]) -> Ints:
    """For each wanted row of these key columns, the last stored row that equals it, or −1."""
    groups, count = group_rows([np.concatenate(pair) for pair in zip(stored, wanted, strict=True)]), len(stored[0])
    last = np.full(groups.size, -1)
    last[groups[:count]] = np.arange(count)
    return last[groups[count:]]


def group_rows(keys: list[Cells]) -> Ints:
    """A number for each row, which equal rows share."""
    order = np.lexsort(keys[::-1])
    starts = np.logical_or.reduce([key[order][1:] != key[order][:-1] for key in keys])
    groups = np.zeros(order.size, np.int64)
    groups[order[1:]] = starts.cumsum()
    return groups


def differ(one: Cells, other: Cells) -> NDArray[np.bool_]:
    """Where two columns differ. Blanks are equal."""
    return np.asarray((one != other) & ((one == one) | (other == other)))


def with_nan(cells: Cells) -> Cells:
    """A column as a reader gives it, with NaN in place of None."""
    return np.where(cells == None, np.nan, cells) if cells.dtype == object else cells  # noqa: E711
