"""Weights that are learned across the series, leads and levels of a panel. Each series starts from them.

Scaled errors are summed over all series by the moment at which they become known. An expert's prior is then multiplied
by (its peers' errors / its own) to a power, which falls as the series gathers evidence of its own.
"""

import functools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from aggregator import losses
from aggregator.core.jit import entry, nan_kernel
from aggregator.core.rounds import RECORDED, Records, look_up
from aggregator.engine.events import End, Event, Issue, Outcomes, Relearn, Resume
from aggregator.engine.series import Plan, Series
from aggregator.losses import Loss, Scorer, as_loss
from aggregator.numerics import HUGE, LARGEST, Floats, Ints

GRAIN = 2.0**-16
"""Scaled errors are rounded to multiples of this, so that their sums are exact, and the same in any order."""
MEMORY = 80.0
"""Past errors fade by a factor of e over so many moments with an outcome."""
SHRINKAGE = 64.0
"""This is added to both sums of errors, so that a few rounds count for little."""
POWER = 10.0
FADE = 50
"""After so many issues of its own, a series takes half the power."""
LARGEST_SCORE = 50.0
"""A round's mean error counts as less than so many of its series' unit, so that none outweighs all others."""
ROUNDS_AT_ONCE = 20_000


class ScaledErrors(NamedTuple):
    names: list[str]
    moments: Ints
    sums: Floats
    """Moments × experts × 2. Over an expert's rounds: the mean scaled error of all those present, and its own."""

    @staticmethod
    def none() -> "ScaledErrors":
        return ScaledErrors([], np.empty(0, np.int64), np.empty((0, 0, 2)))

    @staticmethod
    def of(loss: Scorer, names: Sequence[str], known: Ints, *rounds: Floats) -> "ScaledErrors":
        """From some rounds' forecasts, outcomes, quantile levels (0 for none) and units."""
        moments = np.unique(known)
        sums = np.zeros((moments.size, len(names), 2))
        arrays: tuple[Any, ...] = (
            moments.searchsorted(known),
            *map(np.ascontiguousarray, rounds),
            np.empty(len(names)),
            sums,
        )
        entry(_add_rounds, loss, *arrays)(loss, *arrays)
        scored = sums.any(axis=(1, 2))
        return ScaledErrors(list(names), moments[scored], sums[scored])

    def plus(self, other: "ScaledErrors") -> "ScaledErrors":
        if not other.moments.size:
            return self
        names = list(dict.fromkeys([*self.names, *other.names]))
        places = {name: k for k, name in enumerate(names)}
        moments = np.union1d(self.moments, other.moments)
        sums = np.zeros((moments.size, len(names), 2))
        sums[moments.searchsorted(self.moments), : len(self.names)] = self.sums
        sums[moments.searchsorted(other.moments)[:, None], [places[name] for name in other.names]] += other.sums
        return ScaledErrors(names, moments, sums)


class Borrowing:
    is_joint = True

    def __init__(self, plan: Plan) -> None:
        settings, layout = plan
        self.loss = as_loss(settings.loss or ("pinball" if layout.quantile else "square"))
        if settings.kind != "replay" and self.loss.kind == losses.PINBALL:
            self.loss = losses.Absolute()  # a pool's rule learns the median
        # Errors count from just after their moment: on live input, other series have yet to bring theirs.
        self.lag = int(settings.kind != "replay" or layout.origin is not None)
        self.scores, self.is_new = ScaledErrors.none(), True
        self.units: dict[str, float] = {}
        """Of each series: how far its experts lay apart, in the first round that was scored."""
        self._factors = PriorFactors(self.scores)

    def survey(self) -> "ErrorSurvey":
        return ErrorSurvey(self.loss, self.lag, self.units, counts_the_past=self.is_new)

    def take(self, surveys: Iterable["ErrorSurvey"]) -> None:
        for survey in surveys:
            self.scores = self.scores.plus(survey.total())
            self.units |= survey.new_units
        self.is_new, self._factors = False, PriorFactors(self.scores)

    def verdict(self, names: Collection[str]) -> "PriorFactors":
        return self._factors


class _Forecasts(NamedTuple):
    """Rounds that wait for their outcomes."""

    names: list[str]
    head: Records
    values: Floats


class ErrorSurvey:
    """Scores each round once, as soon as it has an outcome. Many series' rounds are scored together, for speed."""

    def __init__(self, loss: Loss, lag: int, units: Mapping[str, float], *, counts_the_past: bool) -> None:
        """`counts_the_past` is for a new stage, which has not seen the rounds that a series learns again."""
        self.loss, self.lag, self.units, self.counts_the_past = loss, lag, units, counts_the_past
        self.new_units: dict[str, float] = {}
        self._scores = ScaledErrors.none()
        self._waiting: dict[tuple[str, ...], list[tuple[Ints, Floats, Floats, Floats, Floats]]] = {}
        self._rounds = 0

    def take(self, series: Series, events: Iterable[Event]) -> None:
        unanswered: list[_Forecasts] = []
        has_books_rounds = self.counts_the_past  # a new stage meets them again among the events
        skipping = False
        for event in events:
            if isinstance(event, End):
                break
            if isinstance(event, Relearn | Resume):
                skipping = isinstance(event, Relearn) and not self.counts_the_past
            elif isinstance(event, Issue) and not skipping and len(event.head) and not event.again:
                y = event.head["y"] if event.first is None else event.first
                self._add(series.name, event.names, event.head, event.values, y)
                if (blank := np.isnan(y)).any():
                    unanswered.append(_Forecasts(event.names, event.head[blank], event.values[blank]))
            elif isinstance(event, Outcomes) and not skipping:
                if not has_books_rounds:
                    unanswered.insert(0, _unanswered(series))
                    has_books_rounds = True
                unanswered = [rest for rounds in unanswered if (rest := self._answer(series.name, rounds, event))]

    def total(self) -> ScaledErrors:
        scorer, _callbacks = losses.bind(self.loss)
        for names, parts in self._waiting.items():
            known, *rounds = map(np.concatenate, zip(*parts, strict=True))
            self._scores = self._scores.plus(ScaledErrors.of(scorer, names, known + self.lag, *rounds))
        self._waiting, self._rounds = {}, 0
        return self._scores

    def __getstate__(self) -> dict[str, Any]:
        self.total()
        return vars(self)

    def _add(self, series: str, names: Sequence[str], head: Records, values: Floats, y: Floats) -> None:
        unit = self.units.get(series) or self.new_units.get(series) or self._first_unit(series, head, values, y)
        units = np.full(len(head), unit)
        self._waiting.setdefault(tuple(names), []).append((head["known"], values, y, head["tau"], units))
        self._rounds += len(head)
        if self._rounds >= ROUNDS_AT_ONCE:
            self.total()

    def _first_unit(self, series: str, head: Records, values: Floats, y: Floats) -> float:
        """A series' unit, or 0 until it has a round with an outcome whose experts differ."""
        scorer, _callbacks = losses.bind(self.loss)
        order = head["known"].argsort(kind="stable")
        arrays = values[order], y[order], head["tau"][order], np.empty(values.shape[1])
        if unit := entry(_first_spread, scorer, *arrays)(scorer, *arrays):
            self.new_units[series] = unit
        return unit

    def _answer(self, series: str, rounds: _Forecasts, outcomes: Outcomes) -> _Forecasts | None:
        """Score the rounds that these outcomes answer. Returns the rest, if any."""
        names, head, values = rounds
        rows, y = look_up(head[outcomes.field], outcomes.keys, outcomes.y)
        self._add(series, names, head[rows], values[rows], y)
        return _Forecasts(names, np.delete(head, rows), np.delete(values, rows, 0)) if len(rows) < len(head) else None


def _unanswered(series: Series) -> _Forecasts:
    """The rounds that a series' book will learn from, and that have no outcome."""
    rounds = series.book.open
    rounds = rounds.where(np.isnan(rounds.head["y"]) & (rounds.head["role"] != RECORDED))
    return _Forecasts(series.book.mixer.names[: rounds.given.shape[1]], rounds.head, rounds.given)


class PriorFactors:
    def __init__(self, scores: ScaledErrors) -> None:
        self.scores = scores

    @functools.cached_property
    def logs(self) -> Floats:
        """For each moment and expert, the logarithm of the factor that the scores so far put on its prior.

        A first row stands for the time before any score, and a last column for an expert without one.
        """
        recent = self.scores.sums.copy()
        entry(_discounted_sums, recent)(recent)
        peers, own = np.moveaxis(recent + SHRINKAGE, -1, 0)
        return np.pad(POWER * np.log(peers / own), ((1, 0), (0, 1)))

    def apply(self, series: Series, event: Event) -> None:
        if not isinstance(event, Issue) or event.ages is None:
            return
        places = {name: k for k, name in enumerate(self.scores.names)}
        moments = self.scores.moments.searchsorted(event.head["origin"], side="right")
        logs = self.logs[moments][:, [places.get(name, -1) for name in event.names]]
        event.factors = np.exp(logs * (FADE / (FADE + event.ages[:, None] - 1)))


@nan_kernel
def _errors(loss: Scorer, tau: float, given: Floats, y: float, own: Floats) -> float:
    """Write each expert's error to `own`. Returns their mean; 0 where they are undefined, or all forecasts agree."""
    scorer = Scorer(loss.kind, tau if tau > 0 else loss.tau, loss.value_address, loss.slope_address)
    present, total, least, low, high = 0, 0.0, 0.0, LARGEST, -LARGEST
    for k in range(own.size):
        own[k] = 0.0
        if abs(given[k]) < HUGE and abs(y) < HUGE:
            error = losses.value(scorer, given[k], y)
            own[k] = math.sqrt(error) if loss.kind == losses.SQUARE else error
            present, total = present + 1, total + own[k]
            least = min(least, own[k])  # a user's loss may be negative
            low, high = min(low, given[k]), max(high, given[k])
    for k in range(own.size):
        own[k] -= least
    return total / present - least if high - low > 1e-9 * abs(high) and abs(total) < LARGEST else 0.0


def _first_spread(loss: Scorer, given: Floats, y: Floats, taus: Floats, own: Floats) -> float:
    """The experts' mean error against their own mean, in the first round with an outcome where that is not 0."""
    for i in range(y.size):
        present = total = 0.0
        for k in range(own.size):
            if abs(given[i, k]) < HUGE:
                present, total = present + 1, total + given[i, k]
        spread = _errors(loss, taus[i], given[i], total / present, own)
        if spread > 0 and abs(y[i]) < HUGE:
            return spread
    return 0.0


def _add_rounds(
    loss: Scorer, slots: Ints, given: Floats, y: Floats, taus: Floats, units: Floats, own: Floats, sums: Floats
) -> None:
    for i in range(slots.size):
        mean = _errors(loss, taus[i], given[i], y[i], own)
        if mean > 0:
            grains = 1 / (units[i] + mean / LARGEST_SCORE) / GRAIN
            for k in range(own.size):
                if abs(given[i, k]) < HUGE:
                    sums[slots[i], k, 0] += np.rint(mean * grains) * GRAIN
                    sums[slots[i], k, 1] += np.rint(own[k] * grains) * GRAIN


def _discounted_sums(sums: Floats) -> None:
    """In place: add to each moment's errors what is left of the earlier ones."""
    for t in range(1, sums.shape[0]):
        for k in range(sums.shape[1]):
            sums[t, k, 0] += (1 - 1 / MEMORY) * sums[t - 1, k, 0]
            sums[t, k, 1] += (1 - 1 / MEMORY) * sums[t - 1, k, 1]
