"""The regressors that all series share: the default pool's network, and the user's own.

Workers make the features, and send the parent a sample of the examples. It trains the models in order of time, and
sends them back as they stood before each origin. So no process holds all rows, however many series there are.
"""

import bisect
import zlib
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from aggregator.core.rounds import EARLIEST
from aggregator.engine.events import End, Event, Issue, Relearn, Resume
from aggregator.engine.layout import Layout
from aggregator.engine.series import Series
from aggregator.numerics import Floats, Ints
from aggregator.settings import PoolSettings
from experts.batch import BatchRegressor, Refitted
from experts.catalog import PANEL_NETWORK, panel_network
from experts.features.views import restore
from experts.jit import Column, Singles
from experts.models.network import NetworkRegressor

FIRST_BATCH, LARGEST_BATCH = 256, 32_768
"""Between these sizes, the models are trained again when the examples have grown by an eighth."""
MOST_PARTS = 4096
KEPT_FITS = 16
"""So many earlier states serve series that lag behind in a later input."""


Regressor = NetworkRegressor | BatchRegressor


def shared_regressors(settings: PoolSettings, layout: Layout) -> dict[str, Callable[[], Regressor]]:
    """What builds each, by name. A series' pool needs only the names."""
    if not settings.series or settings.borrow is False:
        return {}
    schedules = {name: Refitted.of(model) for name, model in settings.models.items()}
    shared = {name: one for name, one in schedules.items() if one and one.is_regressor and one.shared}
    regressors: dict[str, Callable[[], Regressor]] = {
        name: partial(BatchRegressor, one) for name, one in shared.items()
    }
    if settings.has_panel_network and PANEL_NETWORK not in (*settings.models, *layout.forecasts):
        regressors[PANEL_NETWORK] = partial(panel_network, mean=settings.aims_at_the_mean)
    return regressors


class Examples(NamedTuple):
    moments: Ints
    """The origin of the issue at which each came."""
    lots: Column
    """Random numbers that follow from the series and the moment, so that the sample is the same in any process."""
    x: Singles
    y: Floats

    def take(self, rows: Ints | slice) -> "Examples":
        return Examples(self.moments[rows], self.lots[rows], self.x[rows], self.y[rows])


def sample(parts: list[Examples], earlier: int) -> Examples:
    """In order of moments. One gives at most 16,384 examples, and fewer the more moments have come, down to 512."""
    examples = Examples._make(map(np.concatenate, zip(*parts, strict=True)))
    order = np.lexsort((examples.lots, examples.moments))
    _, starts, ranks = np.unique(examples.moments[order], return_index=True, return_inverse=True)
    quotas = np.maximum(2**18 // (earlier + ranks + 16), 512)
    return examples.take(order[np.arange(len(order)) - starts[ranks] < quotas])


class Lessons:
    def __init__(self, *, counts_the_past: bool) -> None:
        self.counts_the_past = counts_the_past
        self.parts: list[Examples] = []
        self.latest = EARLIEST

    def take(self, series: Series, events: Iterable[Event]) -> None:
        is_provisional = is_repeated = False
        taught = []
        for event in events:
            is_provisional |= isinstance(event, End)
            if isinstance(event, Relearn | Resume):
                is_repeated = isinstance(event, Relearn) and not self.counts_the_past
            elif isinstance(event, Issue):
                for moment, lesson in event.lessons:
                    self.latest = max(self.latest, moment)
                    if len(lesson.y) and not (is_provisional or is_repeated):
                        taught.append((np.full(len(lesson.y), moment), np.arange(len(lesson.y)), lesson.x, lesson.y))
        if taught:
            moments, rows, x, y = map(np.concatenate, zip(*taught, strict=True))
            self.parts.append(Examples(moments, _lots(series.name, moments + rows * 2**40), x, y))


class History(NamedTuple):
    """The models' fits by name, each set with the last moment that it has learned from. A failed one is its error."""

    moments: list[int]
    fits: list[dict[str, Any]]

    def apply(self, series: Series, event: Event) -> None:
        if not isinstance(event, Issue) or not event.lessons:
            return
        row = 0
        for moment, lesson in event.lessons:
            # The origin's own moment is left out: on live input, other series have yet to bring it.
            known = bisect.bisect_left(self.moments, moment)
            for name, fit in self.fits[known - 1].items() if known and lesson.view else ():
                rows, column = slice(row, row + lesson.size), event.names.index(name)
                try:
                    if isinstance(fit, Exception):
                        raise fit.with_traceback(None)
                    forecasts = restore(lesson.view.frames, np.ravel(fit.predict(lesson.view.x)).astype(float))
                    event.values[rows, column] = np.maximum(forecasts, lesson.floor)
                except Exception as error:
                    event.fail(rows, name, error)
            row += lesson.size
        event.lessons = []


class SharedRegressors:
    is_joint = True

    def __init__(self, builders: dict[str, Callable[[], Regressor]]) -> None:
        self.regressors = {name: build() for name, build in builders.items()}
        self.history = History([], [])
        self.is_new = True
        self._waiting: list[Examples] = []
        self._kept = self._fresh = 0
        """How many of those have been through `sample`, and how many have not."""
        self._latest = self._checked = EARLIEST
        self._moments = self._examples = 0
        """How many have been learned."""

    def survey(self) -> Lessons:
        return Lessons(counts_the_past=self.is_new)

    def take(self, surveys: Iterable[Lessons]) -> None:
        self.history = History(self.history.moments[-KEPT_FITS:], self.history.fits[-KEPT_FITS:])
        for survey in surveys:
            self._latest = max(self._latest, survey.latest)
            self._waiting += survey.parts
            self._fresh += sum(len(part.y) for part in survey.parts)
            if self._fresh > 8 * LARGEST_BATCH or len(self._waiting) > MOST_PARTS:
                self._keep(sample(self._waiting, self._moments))
        self.is_new = False
        # Live input comes here with every row, so nothing is sorted until a batch may be due.
        if self._latest > self._checked and self._kept + self._fresh >= self._batch:
            self._checked = self._latest
            self._keep(self._learn(sample(self._waiting, self._moments)))

    def verdict(self, names: Collection[str]) -> History:
        return self.history

    @property
    def _batch(self) -> int:
        return min(max(self._examples // 8, FIRST_BATCH), LARGEST_BATCH)

    def _keep(self, examples: Examples) -> None:
        self._waiting, self._kept, self._fresh = [examples], len(examples.y), 0

    def _learn(self, examples: Examples) -> Examples:
        """Learn from the moments that are over, a batch at a time. Returns the rest."""
        moments, counts = np.unique(examples.moments[examples.moments < self._latest], return_counts=True)
        start = learned = 0
        for count, (moment, stop) in enumerate(zip(moments.tolist(), counts.cumsum().tolist(), strict=True), 1):
            if stop - start >= self._batch:
                self.history.moments.append(max([moment, *self.history.moments[-1:]]))
                self.history.fits.append(self._fit(examples.x[start:stop], examples.y[start:stop]))
                self._examples += stop - start
                start, learned = stop, count
        self._moments += learned
        return examples.take(np.arange(start, len(examples.y)))

    def _fit(self, x: Singles, y: Floats) -> dict[str, Any]:
        fits: dict[str, Any] = {}
        for name, regressor in self.regressors.items():
            try:
                regressor.learn_rows(x, y, np.zeros(len(y), int))
                fits[name] = regressor.frozen()
            except Exception as error:
                fits[name] = error
        return fits


def _lots(name: str, numbers: Ints) -> Column:
    """SplitMix64's hash."""
    mixed = numbers.astype(np.uint64) + np.uint64(zlib.crc32(name.encode()) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray(mixed ^ mixed >> np.uint64(31))
