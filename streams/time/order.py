"""The order of rows in time: within each series, and through the hour that comes twice in autumn."""

from collections import Counter
from dataclasses import dataclass, fields

import numpy as np

from streams.arrow import NO_TIME, Ints, Mask
from streams.time import zones
from streams.time.clock import Span, count_steps
from streams.time.zones import DAY, HOUR


@dataclass
class Keys:
    """What orders rows. Where there is no series or no origin, those are all 0."""

    times: Ints
    offsets: Ints
    series: Ints
    origins: Ints

    def __getitem__(self, rows: Ints | Mask | slice) -> "Keys":
        return Keys(self.times[rows], self.offsets[rows], self.series[rows], self.origins[rows])

    @classmethod
    def concat(cls, parts: list["Keys"]) -> "Keys":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def rows_per_time(self) -> int:
        """How many rows usually share a series, an origin and a time: more than one in a log of quantiles."""
        _, counts = np.unique(np.stack([self.series, self.origins, self.times]), axis=1, return_counts=True)
        return int(np.bincount(counts).argmax()) if len(counts) > 2 else 1


class Autumn:
    """Turns readings into times. A reading that comes once too often in a night of change is the second pass."""

    def __init__(self, zone: str | None, *, dated: bool, ending: bool, rows_per_time: int) -> None:
        self._zone, self._dated, self._rows_per_time = zone, dated, rows_per_time
        self._nudge = int(ending)  # the end of an hour belongs to the hour before it
        self._seen: Counter[tuple[int, ...]] = Counter()

    def place(self, keys: Keys, counted: Mask | None = None) -> tuple[Ints, Mask]:
        """Each row's time, and whether it is a second pass that only the order of the rows can show.

        Where `counted` is given, the other rows are announcements, which the same reading may follow in any hour.
        """
        wall, repeated = keys.times, np.zeros(len(keys.times), bool)
        if self._zone is None:
            if self._dated:
                repeated[self._second_passes(keys, zones.may_repeat(wall), counted)] = True
            return wall, repeated
        naive = keys.offsets == NO_TIME
        if not naive.any():
            return wall - keys.offsets, repeated
        first, second = zones.both_passes(self._zone, wall - self._nudge)
        later = self._second_passes(keys, np.flatnonzero(naive & (second > first)), counted)
        times = np.minimum(first, second) if self._nudge else first
        times[later] = second[later]
        return np.where(naive, times + self._nudge, wall - keys.offsets), repeated

    def _second_passes(self, keys: Keys, rows: Ints, counted: Mask | None) -> list[int]:
        rows = rows if counted is None else rows[counted[rows]]
        readings = np.stack([keys.series[rows], keys.origins[rows], keys.times[rows]], axis=1).tolist()
        later = []
        for row, reading in zip(rows.tolist(), map(tuple, readings), strict=True):
            self._seen[reading] += 1
            if self._seen[reading] > self._rows_per_time:
                later.append(row)
        return later


class Progression:
    """Follows each series from chunk to chunk: which rows go back in time, and by what steps the others go on."""

    def __init__(self, *, dated: bool) -> None:
        self.steps: Counter[Span] = Counter()
        self._dated = dated
        self._latest = np.empty((2, 0), np.int64)  # the origin and the time of each series' last row

    def latest(self, series: Ints) -> Ints:
        if (lacking := int(series.max(initial=0)) + 1 - self._latest.shape[1]) > 0:
            self._latest = np.hstack([self._latest, np.full((2, lacking), NO_TIME)])
        return self._latest.take(series, axis=1)

    def advance(self, keys: Keys, *, count: bool) -> Mask:
        """Which rows come before the one above them in their series."""
        if not len(keys.times):
            return np.zeros(0, bool)
        order = np.argsort(keys.series, kind="stable") if keys.series.any() else slice(None)
        series, now = keys.series[order], np.stack([keys.origins[order], keys.times[order]])
        firsts = np.flatnonzero(np.diff(series, prepend=-1))
        before = np.roll(now, 1, axis=1)
        before[:, firsts] = self.latest(series[firsts])
        self._latest[:, series[firsts]] = now[:, np.append(firsts[1:], len(series)) - 1]
        (origins, times), (origins_before, times_before) = now, before
        if count:
            self.steps += count_steps(np.where(times_before == NO_TIME, times, times_before), times, dated=self._dated)
        back = np.empty(len(series), bool)
        back[order] = (origins < origins_before) | ((origins == origins_before) & (times < times_before))
        return back


def sort(keys: Keys, autumn: Autumn) -> tuple[Ints, Ints, Mask]:
    """The order of all rows by origin and time, then their times and second passes as `Autumn.place` gives them."""
    moves = np.sign(np.diff(keys.times[np.argsort(keys.series, kind="stable")]))
    is_newest_first = moves.sum() < -len(moves) / 2
    direction = slice(None, None, -1 if is_newest_first else 1)
    times, repeated = autumn.place(keys[direction])
    times, repeated = times[direction], repeated[direction]
    # A second pass comes after the last reading of the first.
    rank = times.copy()
    for night in np.unique(times[repeated] // DAY):
        rows = repeated & (times // DAY == night)
        rank[rows] = np.minimum(times[rows].max(), times[rows] + HOUR - 1)
    return np.lexsort((times, repeated, rank, keys.origins)), times, repeated


def skipped(zone: str, wall: Ints, offsets: Ints, *, ending: bool) -> Mask:
    """Which readings the zone's clocks jump over in spring. A date always exists, and an hour may end at the jump."""
    absent: Mask = offsets == NO_TIME
    for reading in (wall, wall - 1) if ending else (wall,):
        if absent.any():
            first, second = zones.both_passes(zone, reading)
            absent &= (second < first) & (wall % DAY != 0)
    return absent
