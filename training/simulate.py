"""Random series that have a day and a week, like those of demand, traffic, prices, weather and machines.

Nothing here is fitted to data. Each series draws its own mix of seasons, holidays, drifts, shocks and noise.
"""

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

from experts.jit import Floats

DAYS = {1: 0.36, 2: 0.01, 4: 0.02, 8: 0.02, 12: 0.02, 24: 0.33, 48: 0.14, 96: 0.06, 144: 0.02, 288: 0.02}
"""The chance of each number of steps in a day."""


class Simulation:
    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        self.day = int(random.choice(list(DAYS), p=list(DAYS.values())))
        longest = 2200 if self.day == 1 else 600 if self.day <= 24 else 400 if self.day <= 48 else 100
        self.days = int(self.between(60 if self.chance(0.5) else longest / 2, longest))
        self.size = self.day * self.days
        self.night = self.between(0.02, 0.2) * self.day * (self.day > 1)

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def between(self, low: float, high: float) -> float:
        """Evenly in logarithms."""
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def series(self) -> Floats:
        """Seasons are of about unit size, and all else is drawn beside them."""
        weekly = self.between(0.1, 1.5) if self.chance(0.72) else 0.0
        unrest = self.between(0.03, 1.0) if self.day > 1 else self.between(0.04, 0.7)
        seasons = self.seasons(weekly, unrest)
        level = unrest * self.level()
        noise = unrest * self.between(*((0.03, 1.3) if self.day > 1 else (0.1, 2.5))) * self.shocks(self.size)
        return self.observed(seasons, level, noise, unrest)

    def shocks(self, size: int) -> Floats:
        """Independent, and perhaps heavy-tailed or skewed."""
        shocks = self.random.standard_normal(size)
        if self.chance(0.5):
            shocks *= np.exp(self.random.uniform(0.1, 0.7) * self.random.standard_normal(size))
        if self.chance(0.5):
            skew = self.random.normal(-0.1, 0.35)
            shocks = np.expm1(skew * shocks.clip(-5, 5)) / skew
        return (shocks - shocks.mean()) / shocks.std()

    def wander(self, size: int, memory: float, smoothness: float = 0.0, shocks: Floats | None = None) -> Floats:
        """An autoregression of unit size that forgets in about `memory` steps."""
        keep = np.exp(-1 / memory)
        shocks = self.shocks(size) if shocks is None else shocks
        path = lfilter([np.sqrt(1 - keep**2)], [1, -keep], shocks, zi=[self.random.normal()])[0]
        return lagged(path, smoothness * memory)

    def profile(self) -> Floats:
        """The shape of a day, from 0 to 1: waves, rush hours, or opening hours."""
        hours, kind = np.arange(self.day) * 24 / self.day, self.random.random()
        if self.day == 1:
            return np.ones(1)
        orders = np.arange(1, 13)[:, None]
        sizes = self.random.normal(size=orders.shape) / orders ** self.random.uniform(1, 3)
        shape = (sizes * np.cos(orders * hours * np.pi / 12 + self.random.uniform(0, 7, orders.shape))).sum(axis=0)
        if kind < 0.6:
            opens, closes, ramp = self.random.uniform(5, 10), self.random.uniform(15, 23), self.between(0.15, 2)
            shape = expit((hours - opens) / ramp) * expit((closes - hours) / ramp) + shape * self.between(0.01, 0.3)
        for _ in range(self.random.integers(1, 4) if kind < 0.3 else 0):
            peak = np.exp(-(((hours - self.random.uniform(6, 22)) / self.between(0.4, 3)) ** 2))
            shape = shape + self.between(0.2, 1.5) * peak
        return (shape - shape.min()) / np.ptp(shape)

    def yearly(self, harmonics: int) -> Floats:
        orders, years = np.arange(1, harmonics + 1)[:, None], np.arange(self.days) / 365.25
        sizes = self.random.normal(size=orders.shape) / orders ** self.random.uniform(0.7, 3)
        return (sizes * np.cos(2 * np.pi * orders * years + self.random.uniform(0, 7, orders.shape))).sum(axis=0)

    def rest(self) -> tuple[Floats, Floats]:
        """For each day, how far it is a day of rest; and how far it lies in a vacation."""
        week = self.random.normal(0, self.between(0.01, 0.25), 7)
        week[4:] += self.random.uniform(-0.1, 0.25), self.random.choice([1, self.random.uniform(-0.2, 1)]), 1
        rest, away = week[(np.arange(self.days) + self.random.integers(7)) % 7], np.zeros(self.days)
        bridges = self.chance(0.4)
        for _ in range(self.random.integers(0, 14)):
            holidays = self.anniversaries(self.random.choice([1, 1, 1, 2, 4]) if bridges else 1)
            for shift in (-1, 1) if bridges else ():  # people leave early, and come back late
                beside = (holidays + shift) % self.days
                rest[beside] += (1 - rest[beside]) * self.random.uniform(0, 1) ** 3
            rest[holidays] = self.random.uniform(0.7, 1.3)
        for _ in range(self.random.integers(0, 4)):
            away[self.anniversaries(int(self.between(3, 30)))] = self.random.uniform(0.15, 1)
        return rest, lagged(away, self.between(0.1, 2))

    def anniversaries(self, length: int) -> Floats:
        """The days of a holiday that keeps its date or its weekday, or moves."""
        years, kind = np.arange(-1, self.days // 365 + 1), self.random.random()
        starts = years * (365.25 if kind < 0.5 else 364) + self.random.integers(365)
        starts += self.random.integers(-25, 25, len(years)) * (kind > 0.8)
        days = (starts.astype(int)[:, None] + np.arange(length)).ravel()
        return days[(days >= 0) & (days < self.days)]

    def pattern(self, sizes: Floats, shape: Floats) -> Floats:
        """A day's shape, at each day's own size. The size changes during the night."""
        return lagged(sizes.repeat(self.day), self.night) * np.tile(shape, self.days)

    def seasons(self, weekly: float, unrest: float) -> Floats:
        """The daily and weekly pattern, which drifts and has holidays."""
        (rest, away), work, flat = self.rest(), self.profile(), np.ones(self.day)
        likeness = self.random.uniform(0, 1) ** 0.5
        idle = (likeness * work + (1 - likeness) * self.profile()) * self.random.uniform(0, 1) - self.between(0.01, 0.4)
        rest = rest + away * (1 - rest) * self.random.uniform(0, 0.9)
        rest *= np.exp(self.between(0.03, 0.6) * self.wander(self.days, self.between(3, 150), 0.1).clip(-2.5, 2.5))
        path = np.tile(work, self.days) + self.pattern(rest, weekly * (idle - work) * (1 if self.chance(0.8) else -0.6))
        for weekday in self.random.choice(7, 4 if weekly else 0, replace=False):
            own = self.random.normal() + self.between(0.1, 1.5) * self.wander(self.days, self.between(20, 300))
            path += self.pattern(0.1 * weekly * own * (np.arange(self.days) % 7 == weekday), self.profile() - 0.5)
        for share in rest, 1 - rest:  # days of rest may have a level of their own, and so may others
            if weekly and self.chance(0.3):
                own = self.between(0.5, 3) * unrest * self.wander(self.days, self.between(1, 60))
                path += self.pattern(own * share, flat if self.chance(0.5) else work)
        path += self.pattern(-weekly * self.random.normal(0.15, 0.25) * away, flat)
        if self.day > 1:
            path = self.shaped(path, unrest)
        return path * (1.0 if self.chance(0.87) else self.between(0.01, 0.5) * unrest)

    def shaped(self, path: Floats, unrest: float) -> Floats:
        """No two days have quite the same shape, size or timing."""
        for _ in range(3):
            drift = self.between(0.05, 1) * unrest * self.wander(self.days, self.between(0.5, 80))
            path = path + self.pattern(drift, self.profile() - 0.5)
        if self.chance(0.25):  # a new routine
            changes = self.random.normal(size=self.days) * (self.random.random(self.days) < 1 / self.between(10, 200))
            path += self.pattern(self.between(0.1, 0.7) * lagged(changes, 200, gain=True), self.profile() - 0.5)
        if self.day >= 96 and self.chance(0.4):  # a job that runs every hour or few
            period = self.day // self.random.choice([24, 24, 12, 6])
            job = self.random.exponential(size=period) ** self.random.uniform(1, 3)
            size = self.between(0.1, 3) * np.exp(self.between(0.02, 0.5) * self.wander(self.size, self.day))
            path += size * np.resize(job / job.max(), self.size)
        if self.chance(0.3):  # some parts of the day repeat with no smooth shape
            path += np.tile(self.random.normal(0, self.between(0.003, 0.15), self.day), self.days)
        swing = self.between(0.1, 1.5) * min(unrest, 0.4) * self.wander(self.days, self.between(0.3, 10))
        path *= self.pattern(np.exp(swing + self.between(0.01, 0.4) * self.yearly(2)), np.ones(self.day))
        hours = self.between(0.02, 0.4) * (self.wander(self.days, self.between(0.5, 100)) + self.yearly(1))
        if self.chance(0.15):  # the clocks change
            hours += (np.arange(self.days) + self.random.integers(365)) % 365 < 210
        steps = np.arange(self.size)
        path = np.interp(steps + self.pattern(hours, np.full(self.day, self.day / 24)), steps, path)
        inertia = self.between(0.02, 1.5) if self.chance(0.25) else 0.0
        return lagged(path, inertia * self.day) * np.sqrt(1 + 10 * inertia)

    def level(self) -> Floats:
        """Drifts at several speeds, the year, shifts, and events that pass."""
        steps = np.arange(self.size) / self.day
        calm = np.exp(self.between(0.05, 0.6) * self.wander(self.days, self.between(1, 60))).repeat(self.day)
        level = np.zeros(self.size)
        for low, high, chance in (0.03, 0.5, 0.7 * (self.day > 1)), (0.4, 5, 0.9), (5, 300, 0.8):
            if self.chance(chance):
                smoothness = self.between(0.02, 1) if self.chance(0.6) else 0.0
                memory, shocks = self.between(low, high) * self.day, self.shocks(self.size) * calm
                level += self.between(0.2, 1.5) * self.wander(self.size, memory, smoothness, shocks)
        for period, chance in (self.day, 0.4 * (self.day > 1)), (7 * self.day, 0.4):
            if self.chance(chance):
                level += self.between(0.15, 1.5) * self.echoes(period)
        daily = np.zeros(self.days)
        if self.chance(0.75):
            daily += self.between(0.3, 5) * self.yearly(self.random.choice([2, 6, 20]))
        if self.chance(0.4):
            daily += np.cumsum(self.between(0.001, 0.04) * self.wander(self.days, self.between(30, 1000)))
        level += np.interp(steps, np.arange(self.days), daily)
        if self.chance(0.35):
            level += lagged(self.jumps(self.between(15, 400), self.between(1, 6)), 300 * self.day, gain=True)
        for _ in range(self.random.integers(0, 4)):
            level += self.events()
        return level

    def echoes(self, period: int) -> Floats:
        """A seasonal autoregression: each deviation comes back a period later, a little weaker."""
        cycles, keep = self.size // period + 9, np.exp(-1 / self.between(0.7, 15))
        shocks = self.wander(cycles * period, self.between(0.03, 1) * self.day, self.between(0.01, 1))
        return lfilter([np.sqrt(1 - keep**2)], [1, -keep], shocks.reshape(cycles, period), axis=0).ravel()[-self.size :]

    def jumps(self, days_apart: float, size: float) -> Floats:
        jumps, count = np.zeros(self.size), self.random.poisson(self.days / days_apart)
        sign = self.random.choice([-1, 0, 1], p=[0.45, 0.25, 0.3])
        sizes = self.random.exponential(size, count) * (sign or self.random.choice([-1, 1], count))
        jumps[self.random.integers(self.size, size=count)] = sizes
        return jumps

    def events(self) -> Floats:
        """Spikes that fade, or spells that end at once."""
        jumps, length = self.jumps(self.between(5, 150), self.between(1, 6)), self.between(0.3, 5 * self.day)
        if self.chance(0.5):
            return lagged(jumps, length, gain=True)
        starts, spells = np.flatnonzero(jumps), np.zeros(self.size)
        for start, steps in zip(starts, self.random.exponential(length, len(starts)).astype(int), strict=True):
            spells[start : start + steps + 1] += jumps[start]
        return lagged(spells, self.between(0.01, 0.3) * length)

    def observed(self, seasons: Floats, level: Floats, noise: Floats, unrest: float) -> Floats:
        """The parts add or multiply, and the result may be bounded, or a count."""
        kind = self.random.random()
        if kind < 0.35:
            standard = (seasons - seasons.mean()) / (seasons.std() + 1e-9)
            bustle = np.exp(self.random.uniform(0, 0.6) * standard.clip(-2, 2))
            y = seasons + (level + noise) * (bustle if self.chance(0.3) else 1)
            y += self.between(0.1, 20) * y.std() - (y.min() if self.chance(0.75) else y.mean())
        elif kind < 0.45:  # a share of what is possible, such as sunshine
            most = np.maximum(seasons - np.quantile(seasons, self.random.uniform(0, 0.5)), 0) if self.day > 1 else 1.0
            most = most * np.exp(self.between(0.1, 1) * self.yearly(2)).repeat(self.day)
            spread = self.between(0.5, 2) / (level + noise).std()
            y = most * expit(self.random.uniform(0, 2) + spread * (level - lagged(level, 20 * self.day) + noise))
        elif kind < 0.8:
            base = np.logaddexp(0, 20 * (seasons - np.quantile(seasons, 0.02) + self.between(0.02, 2))) / 20
            y = base * np.exp((min(0.5 / unrest, 1) * self.between(0.3, 1) * (level + noise)).clip(-5, 4))
        elif kind < 0.93:
            y = np.exp((min(0.6 / unrest, 1) * self.between(0.2, 1.5) * (seasons + level + noise)).clip(-6, 6))
        else:
            y = seasons + level + noise
            y = np.maximum(y - np.quantile(y, self.random.uniform(0, 0.5)), 0)
        if y.min() >= 0 and self.chance(0.25):
            y = self.random.poisson(y * self.between(0.3, 500) / (y.mean() + 1e-9)).astype(float)
        return y


def lagged(values: Floats, steps: float, *, gain: bool = False) -> Floats:
    """Smooth exponentially. With `gain`, each value starts at its full size and fades."""
    keep = np.exp(-1 / max(steps, 1e-3))
    return lfilter([1 if gain else 1 - keep], [1, -keep], values, zi=[0 if gain else keep * values[0]])[0]
