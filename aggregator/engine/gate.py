"""The screen between a series' outcomes and all that learns from them."""

import bisect
from collections.abc import Iterator

import numpy as np

from aggregator.core.doubts import Verdicts
from aggregator.core.rounds import BELIEVED, DOUBTED
from aggregator.engine.schedule import Axis
from aggregator.numerics import Floats, Ints
from experts.features.screen import Screen, Turn, Value
from experts.features.seasons import Seasons


class Gate:
    """Each outcome is judged once, in order. What is believed waits here for the next issue."""

    def __init__(self, axis: Axis, seasons: Seasons, *, guarded: bool) -> None:
        self.axis, self.screen = axis, Screen(seasons) if guarded else None
        self.newest = -1
        """The last step that has been judged."""
        self._era = 0
        self._moments: list[int] = []
        self._news: list[Value | Turn] = []
        """What the pool is still to be told. `_moments` has the step at which each became known."""
        self._changes: dict[int, tuple[float, int] | None] = {}

    def judge(self, steps: Ints, y: Floats) -> Verdicts | None:
        """Take outcomes later than `newest`, and return what the book must know of them."""
        self.newest = int(steps[-1]) if steps.size else self.newest
        if not self.screen:
            self._moments += steps.tolist()
            self._news += map(Value, steps.tolist(), y.tolist())
            return None
        verdicts, eras = np.full(steps.size, BELIEVED), np.full(steps.size, self._era)
        for row, (step, outcome) in enumerate(zip(steps.tolist(), y.tolist(), strict=True)):
            for news in self.screen.take(step, outcome):
                self._moments.append(step)
                self._news.append(news)
                if isinstance(news, Value):
                    if news.step < step:
                        self._changes[news.step] = None
                elif news is not Turn.UPHELD:
                    eras[row:] = self._era = abs(self._era) + 1 if news is Turn.TRIAL else -self._era
            for value in self.screen.aside:
                self._changes[value.step] = value.y, value.cause
                if value.step == step:
                    verdicts[row] = DOUBTED + value.cause
        changed, self._changes = self._changes, {}
        times = self.axis.times(np.array(list(changed))).tolist() if changed else []
        return Verdicts(self.axis.times(steps), verdicts, eras, dict(zip(times, changed.values(), strict=True)))

    def delays(self) -> list[int]:
        """The steps at which something waiting became known, other than that step's own outcome."""
        pairs = zip(self._moments, self._news, strict=True)
        return [moment for moment, news in pairs if isinstance(news, Turn) or news.step < moment]

    def believed(self, after: int, last: int) -> tuple[Ints, Floats]:
        """Of the outcomes that wait here, those that came to be believed after one step and up to another."""
        span = slice(bisect.bisect(self._moments, after), bisect.bisect(self._moments, last))
        values = [news for news in self._news[span] if isinstance(news, Value)]
        return np.array([value.step for value in values], np.int64), np.array([value.y for value in values], float)

    def release(self, origin: int) -> Iterator[tuple[Ints, Floats, Turn | None]]:
        """All that is known at an origin: stretches of outcomes, each but the last with the turn that ends it."""
        count = bisect.bisect(self._moments, origin)
        known, self._news, self._moments = self._news[:count], self._news[count:], self._moments[count:]
        steps, y = [], []
        for news in (*known, None):
            if isinstance(news, Value):
                steps.append(news.step)
                y.append(news.y)
            else:
                yield np.array(steps, np.int64), np.array(y, float), news
                steps, y = [], []
