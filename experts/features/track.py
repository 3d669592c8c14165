"""The recent past of one column, with gaps filled."""

import math

import numpy as np

from experts.features.seasons import Seasons
from experts.jit import Floats

FIRST_VALUES = 8
LARGEST = 1e100


class Track:
    """The last `length` places of a column, as one array without holes. Its values have passed a `Screen`."""

    def __init__(self, seasons: Seasons, length: int) -> None:
        self.seasons = seasons
        self.length = length
        self.newest = 0
        """The place of the last value, once there is one."""
        self.accepted = 0
        self.repairs = 0
        """How often a value that had been believed turned out to be wild."""
        self.low = math.inf
        self.high = -math.inf
        self._buffer = np.empty(16)
        self._size = 0
        self._first_sizes: list[float] = []

    def __bool__(self) -> bool:
        return self._size > 0

    @property
    def values(self) -> Floats:
        return self._buffer[max(self._size - self.length, 0) : self._size]

    def since(self, place: int | None) -> Floats:
        """The values after a place. Past the length of the track, whole seasons are left out."""
        values = self.values
        count = len(values) if place is None else self.newest - place
        if count > len(values):
            count = len(values) - (len(values) - count) % self.seasons.long
        return values[len(values) - count :]

    def surprise(self) -> float:
        """How far the last value lies from those of the seasons before, as a share of the range."""
        earlier = self.values[:: -self.seasons.long][:7].tolist()
        return float((earlier[0] - sum(earlier) / len(earlier)) / (self.high - self.low or 1))

    def put(self, place: int, value: float) -> bool:
        """Store a new or revised value, and say whether it is a usable number."""
        if not self.low <= value <= self.high:
            if not abs(value) <= LARGEST:
                return False
            self.low, self.high = min(self.low, value), max(self.high, value)
        self._write(place, value)
        self.accepted += 1
        if value and len(self._first_sizes) < FIRST_VALUES:
            self._drop_wild_start(abs(value))
        return True

    def fill_to(self, place: int) -> None:
        """Continue the column up to a place by repeating the season that fits it best."""
        missing = place - self.newest
        if missing <= 0:
            return
        values = self.values
        period = self._best_period()
        shift = values[-1] - values[-1 - period] if period > 1 else 0.0
        ahead = np.arange(max(missing - self.length, 0), missing)
        fading = shift * 0.5 ** (ahead / self.seasons.main)
        filled = np.minimum(np.maximum(values[-period:][ahead % period] + fading, self.low), self.high)
        self._reserve(len(filled))
        self._buffer[self._size : self._size + len(filled)] = filled
        self._size += len(filled)
        self.newest = place

    def bridge(self, origin: int) -> None:
        """Fill in a few hours that are missing before an issue, so that its leads are those that the experts know."""
        if self and origin - self.newest <= self.seasons.short // 4:
            self.fill_to(origin)

    def bounds(self, ranges: float) -> tuple[float, float]:
        """The limits that lie so many ranges outside the values seen. A range is at least the values' own size."""
        width = max(self.high - self.low, abs(self.low), abs(self.high)) if self else 0.0
        return (self.low - ranges * width, self.high + ranges * width) if width else (-LARGEST, LARGEST)

    def _best_period(self) -> int:
        values = self.values[-3 * self.seasons.long :]
        short, long, _ = self.seasons
        if len(values) <= long + short:
            return short if len(values) > short else 1
        misfit = [np.abs(values[long:] - values[long - period : -period]).sum() for period in (short, long)]
        return long if misfit[1] < 0.99 * misfit[0] else short

    def _write(self, place: int, value: float) -> None:
        if self._size and place <= self.newest:
            if self.newest - place < min(self._size, self.length):
                self._buffer[self._size - 1 - (self.newest - place)] = value
            return
        if self._size and place > self.newest + 1:
            self.fill_to(place - 1)
        self._reserve(1)
        self._buffer[self._size] = value
        self._size += 1
        self.newest = place

    def _reserve(self, extra: int) -> None:
        if self._size + extra > len(self._buffer):
            kept = self.values
            self._buffer = np.concatenate([kept, np.zeros(extra + len(kept) // 4 + 16)])
            self._size = len(kept)

    def _drop_wild_start(self, size: float) -> None:
        """The first values other than 0 had nothing to be judged against, so judge the largest against the others."""
        sizes = self._first_sizes = sorted([*self._first_sizes, size])
        if len(sizes) >= 3 and sizes[-1] > 1000 * sizes[-2]:
            sizes.pop()
            values = self.values
            wild = np.abs(values) > 10 * sizes[-1]
            if not wild.all():
                self.low, self.high = float(values[~wild].min()), float(values[~wild].max())
                values[wild] = np.median(values[~wild])
                self.repairs += 1
