"""Numbers that stand for a missing value, such as −999."""

import math
from collections.abc import Sequence

import numpy as np

from streams.arrow import Floats

_SIZES = np.array([float("9" * whole + "." + "9" * decimals) for whole in range(2, 13) for decimals in range(5)])
NINES = frozenset([*(-_SIZES).tolist(), *_SIZES[_SIZES > 100].tolist()])
"""Not 9.99 or 99, which are ordinary prices and counts."""
FAR = 4
"""A code is this many times larger than any other value of its sign."""
FIRST_VALUES = 8
"""A code at the start of a column is compared with so many values, where they are at hand."""


class Codes:
    """Finds one column's codes: those that are named, or else nines that lie far outside its earlier values."""

    def __init__(self, named: Sequence[float] | None = None) -> None:
        self.named = named
        self.found: set[float] = set()
        self._low, self._high = math.inf, -math.inf

    def blank(self, value: float) -> float:
        """The next value, or NaN if it is a code."""
        if self.named is None and self._low <= value <= self._high:
            return value
        is_code = self._is_far(value) if self.named is None else value in self.named
        if is_code:
            self.found.add(value)
            return math.nan
        if math.isfinite(value):
            self._low, self._high = min(self._low, value), max(self._high, value)
        return value

    def blank_all(self, values: Floats) -> Floats:
        """`blank` for many values. Only nines that lie outside the range so far are looked at one by one."""
        if self.named is not None:
            is_code = np.isin(values, self.named)
            self.found.update(np.unique(values[is_code]).tolist())
            return np.where(is_code, np.nan, values)
        outside = np.flatnonzero(((values < self._low) | (values > self._high)) & np.isfinite(values))
        if not outside.size:
            return values
        size = np.abs(values[outside])
        is_nines = _SIZES.take(_SIZES.searchsorted(size), mode="clip") == size
        others, rows = values[outside[~is_nines]], outside[is_nines]
        taken = 0
        if rows.size:
            values = values.copy()
        for row, earlier in zip(rows.tolist(), outside[~is_nines].searchsorted(rows).tolist(), strict=True):
            stop = max(earlier, FIRST_VALUES if self._is_empty else taken)
            self._widen(others[taken:stop])
            values[row], taken = self.blank(float(values[row])), stop
        self._widen(others[taken:])
        return values

    @property
    def _is_empty(self) -> bool:
        return self._low > self._high

    def _widen(self, values: Floats) -> None:
        self._low, self._high = float(values.min(initial=self._low)), float(values.max(initial=self._high))

    def _is_far(self, value: float) -> bool:
        if value not in NINES:
            return False
        if self._is_empty:
            return value <= -999
        if value < 0:
            return self._low >= 0 or value < FAR * self._low
        return value > FAR * max(self._high, -self._low)
