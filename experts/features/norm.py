"""What a column has shown of itself: its season, how far it strays from that, and whether it is ever 0 or constant."""

import copy
import math
from array import array

from experts.features.seasons import Seasons

LEAST, LEAST_LENIENT = 0.4, 4.0
"""No smaller surprise is doubted. Surprises are logarithms of ratios, so 0.4 is half as much again."""
MARGIN = 1.5
"""A surprise is doubted when it is this many times the largest recent one."""
FEW = 80
"""The largest of few surprises says little: after so many values, the margin is still twice as wide."""
YOUTH = 7.0
"""After n values other than 0, the limit is wider by this over n: a thousandfold after the first."""
SMALL = 0.1
"""Below this share of the usual size, ratios say little and differences count."""
CHANCE = 1e-3
"""A run of repeats that is less likely than this is stuck."""
COUNTS = 1000
"""Whole numbers below this often come twice in a row by chance."""


class Norm:
    def __init__(self, seasons: Seasons, *, lenient: bool = False) -> None:
        self.short, self.long, self.main, self.lenient = seasons.short, seasons.long, seasons.main, lenient
        self.seasons = seasons
        self._fade = 0.5 ** (1 / max(4 * self.long, 200))
        self._ring = array("d", [math.nan]) * (2 * self.long)
        """The latest value at each place of two long seasons."""
        self._last, self._last_step, self._growth = math.nan, 0, 1.0
        self._seen = self._zeros = 0
        self._size = self._rise = self._fall = 0.0
        """The mean size of the `_seen` values other than 0, and the largest recent surprises up and down."""
        self._previous = math.nan
        self._run = self._longest_run = self._repeats = self._chances = 0

    def began_wild(self, y: float) -> bool:
        """Whether a value shows up the first few, which nothing had judged."""
        return self._seen <= 3 and 0 < 1e6 * abs(y) < self._size

    def copy(self) -> "Norm":
        return copy.deepcopy(self)

    def distance(self, y: float, other: float) -> float:
        """About log(y / other), and finite at 0 and below."""
        unit = self._size if self.lenient else SMALL * self._size
        return math.asinh(y / unit) - math.asinh(other / unit) if unit else 0.0

    def surprise(self, step: int, y: float) -> float:
        """The distance above the highest value that the past suggests for a step, or below the lowest."""
        low, high = self._expected(step)
        return self.distance(y, high) if y > high else self.distance(y, low) if y < low else 0.0

    def limit(self, surprise: float) -> float:
        """The largest surprise in that direction which is believed."""
        least = LEAST_LENIENT if self.lenient else LEAST
        seen, largest = max(self._seen, 1), self._rise if surprise > 0 else self._fall
        return max(least, MARGIN * min(1 + FEW / seen, 3) * largest) + YOUTH / seen

    def is_idle(self, step: int) -> bool:
        """Whether next to nothing is expected, as of the sun at night. A fault does not show then."""
        return max(map(abs, self._expected(step))) < SMALL * self._size

    def is_never_zero(self, surprise: float) -> bool:
        """Whether a 0 of this surprise is doubtful for being 0."""
        return not self.lenient and self._zeros < 3 and surprise < -LEAST - 10 * YOUTH / max(self._seen, 1)

    def is_stuck(self, step: int, y: float) -> bool:
        """Count a value towards a run of repeats, and say whether that is too long. Seasonal repeats do not count."""
        is_repeat, self._previous = y == self._previous, y
        if not is_repeat:
            self._run = 0
        if not is_repeat or self.lenient or self._is_seasonal(step, y):
            return False
        self._run += 1
        # A repeat counts for more where the season called for a clear move.
        due = self._ring[(step - self.main) % len(self._ring)] * self._growth
        is_chance = self._run == 1 and y % 1 == 0 and abs(y) < COUNTS
        run = self._run + (self.main > 1 and not is_chance and abs(self.distance(y, due)) > LEAST / 2)
        rate = (self._repeats + 1) / (self._chances + 1)
        return run > max(1.5 * self._longest_run, 1) and min(rate, 1.0) ** run < CHANCE

    def believe(self, step: int, y: float, surprise: float) -> None:
        if not self._is_seasonal(step, y):
            self._chances += 1
            self._repeats += y == self._last
            self._longest_run = max(self._longest_run, self._run)
        if y:
            self._seen += 1
            self._size += (abs(y) - self._size) * max(1 / self._seen, 1 - self._fade)
            self._rise *= self._fade
            self._fall *= self._fade
        self._zeros += 3 * (y <= 0)
        if surprise:
            self._rise, self._fall = max(self._rise, surprise), max(self._fall, -surprise)
        ring, unit = self._ring, SMALL * self._size
        before = ring[(step - self.main) % len(ring)]
        self._growth = (abs(y) + unit) / (abs(before) + unit) if unit and before == before else 1.0
        ring[step % len(ring)] = self._last = y
        self._last_step = step

    def tolerate(self, y: float, surprise: float, *, is_stuck: bool) -> None:
        """Widen the limits a little towards a value that was dropped."""
        self._zeros += y == 0
        if is_stuck:
            self._longest_run += 1
        elif surprise > 0:
            self._rise = max(1.2 * self._rise, LEAST / MARGIN)
        else:
            self._fall = max(1.2 * self._fall, LEAST / MARGIN)

    def _is_seasonal(self, step: int, y: float) -> bool:
        return self.main > 1 and y == self._ring[(step - self.main) % len(self._ring)]

    def _expected(self, step: int) -> tuple[float, float]:
        """The range of the last value, and those of earlier seasons as they were and as the series has grown."""
        ring, size = self._ring, len(self._ring)
        recent = ring[(step - self.main) % size]
        is_fresh = self.short == 1 or step - self._last_step <= 2 or recent != recent
        low = high = self._last if is_fresh else recent
        for value in recent, recent * self._growth, ring[(step - self.long) % size], ring[step % size]:
            if value < low:
                low = value
            elif value > high:
                high = value
        return low, high
