"""Members: the ways in which a model, a function or a column takes part in a pool."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from river import compose, time_series

from aggregator_errors import InputError
from experts.features.columns import Announced
from experts.features.days import FEWEST_DAYS
from experts.features.decomposition import WINDOW
from experts.features.issue import Issue
from experts.features.seasons import Seasons
from experts.features.training import Examples
from experts.features.views import restore
from experts.jit import Floats, Ints, compiled
from experts.models import pfn
from experts.models.base import ArrayRegressor
from experts.models.sparse import SparseSmoother
from experts.models.trends import WindowForecaster
from experts.setup import Setup


class Member:
    """An expert as the pool sees it. `forecast` learns the examples, and forecasts each target or is cold (None)."""

    def forecast(self, issue: Issue, examples: Examples) -> Any:
        raise NotImplementedError


class Needs(NamedTuple):
    """What a series must show for an expert to take part."""

    outcomes: int = 0
    season: bool = False
    demands: float = 0.0
    """Where demand is sparse, the least share of steps that have some."""

    def are_met(self, issue: Issue) -> bool:
        if issue.history.accepted < max(self.outcomes, 1):
            return False
        return issue.demands >= self.demands and (not self.season or issue.adjusted.is_seasonal)


class Conditional(Member):
    """A member that costs nothing while its needs are not met."""

    def __init__(self, build: Callable[[], Member], needs: Needs) -> None:
        self.build = build
        self.needs = needs
        self.member: Member | None = None

    def forecast(self, issue: Issue, examples: Examples) -> Any:
        if not self.needs.are_met(issue):
            return None
        self.member = self.member or self.build()
        return self.member.forecast(issue, examples)


class Smoothing(Member):
    """A forecaster of the adjusted series, which all such members share."""

    def __init__(self, model: WindowForecaster) -> None:
        self.model = model

    def forecast(self, issue: Issue, examples: Examples) -> Floats | None:
        return self.model.path(issue.adjusted)[issue.leads - 1] if issue.history else None


class Sparse(Member):
    """Takes part only while demand is sparse."""

    def __init__(self, model: SparseSmoother) -> None:
        self.model = model

    def forecast(self, issue: Issue, examples: Examples) -> float | None:
        return self.model.level(issue.history.values[-WINDOW:]) if issue.is_sparse else None


class Vacancy(Member):
    """Keeps the column of an expert that all series share, which is asked once for them all."""

    def forecast(self, issue: Issue, examples: Examples) -> None:
        return None


class Baseline(Member):
    """One of the shared levels, such as the last value, taken as the forecast."""

    def __init__(self, level: str) -> None:
        self.level = level

    def forecast(self, issue: Issue, examples: Examples) -> Floats | None:
        return issue.level(self.level) if issue.history else None


class PriorFitted(Member):
    """The prior-fitted network. Where a series has no week, it takes the adjusted values for days."""

    def forecast(self, issue: Issue, examples: Examples) -> Floats | None:
        if issue.seasons.has_week or len(issue.history.values) < FEWEST_DAYS:
            return issue.prior
        values, effects, logs, _ = issue.adjusted
        path = pfn.predict(np.exp(values) if logs else values, issue.leads, 1, mean=issue.mean)
        ahead = effects[issue.leads - 1]
        return np.asarray(path * np.exp(ahead) if logs else path + ahead)


class PriorFittedOnCycle(Member):
    """Takes a cycle that was found in the data for the day, where it is the shorter."""

    def forecast(self, issue: Issue, examples: Examples) -> Floats | None:
        cycle = issue.decomposition.cycle
        return issue.prior_for(cycle) if 1 < cycle < issue.seasons.short else None


class ColumnMember(Member):
    """Somebody else's forecast, as it was announced."""

    def __init__(self, column: Announced) -> None:
        self.column = column

    def forecast(self, issue: Issue, examples: Examples) -> list[float]:
        return [math.nan if value is None else value for value in map(self.column.at, issue.steps)]


class Grouping:
    """Sorts targets into groups that share a linear model: by time of day, and by lead where that is not implied."""

    def __init__(self, setup: Setup, seasons: Seasons, slots: int) -> None:
        self.period = seasons.main
        self.slots = min(self.period, slots) if seasons.short > 1 or self.period <= 7 else 1
        tied = self.slots > 1 and setup.every % self.period == 0
        edges = [self.period, 3 * self.period] if tied else [4, 64]
        self.edges = np.array([edge + setup.gap for edge in edges if edge < setup.horizon], np.int64)
        self.count = self.slots * (len(self.edges) + 1)

    def __call__(self, places: Ints, leads: Ints) -> Ints:
        return _groups(places, leads, self.period, self.slots, self.edges)


@compiled
def _groups(places: Ints, leads: Ints, period: int, slots: int, edges: Ints) -> Ints:
    groups = np.empty(len(places), np.int64)
    for row in range(len(places)):
        groups[row] = places[row] % period * slots // period
        for edge in edges:
            groups[row] += slots * (leads[row] > edge)
    return groups


def _one_group(places: Ints, leads: Ints) -> Ints:
    return np.zeros(len(places), np.int64)


class ViewRegression(Member):
    """An array regressor on one of the shared views."""

    def __init__(self, model: ArrayRegressor, view: str, grouping: Grouping | None = None) -> None:
        self.model = model
        self.view = view
        self.grouping = grouping or _one_group
        # A model of all slots has rows to spare, and does better without those of the first long season.
        self.restarts = grouping is None or grouping.slots == 1
        self.warm = False

    def forecast(self, issue: Issue, examples: Examples) -> Floats | None:
        if (batch := examples.batch) and batch.has(self.view):
            if self.restarts and batch.mature:
                self.model, self.restarts = self.model.clone(), False
            self.model.learn_rows(*batch.examples(self.view), self.grouping(batch.places, batch.leads))
            self.warm = True
        if not issue.history:
            return None
        x, frames = issue.view(self.view)  # also while cold, to have rows to learn from
        if not self.warm:
            return None
        return restore(frames, self.model.predict_rows(x, self.grouping(issue.span.places, issue.leads)))


class RowRegression(Member):
    """A user's regressor, on the features that each target had when it was forecast."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.warm = False

    def forecast(self, issue: Issue, examples: Examples) -> list[float] | None:
        rows = issue.rows if issue.history else []  # also while cold, to have rows to learn from
        prepare = _numeric if issue.columns.known else dict.copy
        for row, outcome in examples.rows:
            self.model.learn_one(prepare(row), outcome)
            self.warm = True
        return [self.model.predict_one(prepare(row)) for row in rows] if self.warm else None


class Forecasting(Member):
    """A river forecaster. It sees every place in order, gaps filled in, with the known columns as `x` if it is told."""

    def __init__(self, model: Any, exogenous: bool = True) -> None:
        self.model = model
        self.exogenous = exogenous
        self.needs = _warm_up(final_step(model))
        self.reached: int | None = None

    def forecast(self, issue: Issue, examples: Examples) -> list[float] | None:
        history = issue.history
        if not history:
            return None
        fresh = history.since(self.reached).tolist()
        self.reached = history.newest
        self.needs -= len(fresh)
        xs = self._covariates(issue, len(fresh))
        for y, x in zip(fresh, xs, strict=False):
            self.model.learn_one(y=y, x=x)
        if self.needs > 0:
            return None
        return path_at(self.model.forecast(horizon=issue.reach, xs=xs[len(fresh) :]), issue)

    def _covariates(self, issue: Issue, past: int) -> list[dict[str, float]]:
        xs: list[dict[str, float]] = [{} for _ in range(past + issue.reach)]
        for name, column in issue.columns.known.items() if self.exogenous else ():
            if column.track:
                for x, value in zip(xs, column.window(issue.anchor + issue.reach, len(xs)).tolist(), strict=True):
                    x[name] = value
        return xs


class HistoryFunction(Member):
    """A function of the recent values, and perhaps of the number of steps to forecast."""

    def __init__(self, function: Callable[..., Any], takes_horizon: bool) -> None:
        self.function = function
        self.takes_horizon = takes_horizon

    def forecast(self, issue: Issue, examples: Examples) -> Any:
        if not issue.history:
            return None
        history = issue.history.values.copy()
        path = self.function(history, issue.reach) if self.takes_horizon else self.function(history)
        return path if path is None or np.ndim(path) == 0 else path_at(path, issue)


class RowFunction(Member):
    """A function of one target's features."""

    def __init__(self, function: Callable[[dict[str, Any]], Any]) -> None:
        self.function = function

    def forecast(self, issue: Issue, examples: Examples) -> list[Any] | None:
        return [self.function(row.copy()) for row in issue.rows] if issue.history else None


def final_step(model: Any) -> Any:
    return final_step(list(model.steps.values())[-1]) if isinstance(model, compose.Pipeline) else model


def path_at(path: Any, issue: Issue) -> list[Any]:
    """Pick the targets from a forecast of every step after the newest outcome."""
    if len(path) < issue.reach:
        raise InputError(f"returned {len(path)} values for a horizon of {issue.reach}; return one for each step")
    values = list(path)
    return [values[lead - 1] for lead in issue.lead_list]


def _warm_up(model: Any) -> int:
    """The values that a forecaster needs first: until then Holt-Winters raises, and SNARIMAX forecasts 0."""
    if isinstance(model, time_series.HoltWinters):
        return max(model.seasonality, 2)
    if isinstance(model, time_series.SNARIMAX):
        return model.d + model.m * model.sd + model.p + 1
    return 1


def _numeric(row: dict[str, Any]) -> dict[str, float]:
    """A copy of the row in which a category is an indicator, named `column=category`."""
    numeric = row.copy()
    for name, value in row.items():
        if isinstance(value, str):
            numeric[f"{name}={numeric.pop(name)}"] = 1.0
    return numeric
