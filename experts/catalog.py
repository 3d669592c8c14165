"""The built-in families of experts, their settings, and the default pool."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from river import linear_model, optim, time_series, tree

from experts.features.seasons import WEEK, Seasons, for_setup, from_step
from experts.jit import Floats, Ints, Singles
from experts.local import (
    Baseline,
    Conditional,
    Forecasting,
    Grouping,
    Member,
    Needs,
    PriorFitted,
    PriorFittedOnCycle,
    Smoothing,
    Sparse,
    ViewRegression,
)
from experts.models.base import ArrayRegressor
from experts.models.boosting import BoostingRegressor
from experts.models.kalman import KalmanRegressor
from experts.models.lms import LMSRegressor
from experts.models.network import NetworkRegressor
from experts.models.smoothing import Smoother
from experts.models.sparse import SparseSmoother
from experts.models.trends import TrendSmoother
from experts.setup import DAY, Setup


class Setting(NamedTuple):
    """A numeric setting: the default pool's own value, and the bounds. It is whole where its default is an int."""

    default: float
    low: float
    high: float


class Family(NamedTuple):
    """`build(setup, seasons, **settings)` makes a member for one series."""

    build: Callable[..., Member]
    settings: dict[str, Setting]


class Builtin(NamedTuple):
    """A family with some of its settings chosen. The pool fills in the rest, and the seasons."""

    family: str
    settings: dict[str, Any]
    needs: Needs = Needs()

    def build(self, setup: Setup, seasons: Seasons) -> Member:
        if any(self.needs):
            return Conditional(partial(Builtin(self.family, self.settings).build, setup, seasons), self.needs)
        family = FAMILIES[self.family]
        defaults = {name: setting.default for name, setting in family.settings.items()}
        return family.build(setup, seasons, **defaults | self.settings)


class OnFirstColumns(ArrayRegressor):
    """A river regressor on the first few columns of a view. It is slow, so it learns from a fifth of a long batch."""

    def __init__(self, model: Any, width: int) -> None:
        self.model = model
        self.width = width
        self._batches = 0

    def learn_rows(self, x: Singles, y: Floats, groups: Ints) -> None:
        self._batches += 1
        rows = slice(self._batches % 5, None, 5) if len(x) >= 8 else slice(None)
        for row, score in zip(x[rows, : self.width].tolist(), y[rows].tolist(), strict=True):
            self.model.learn_one(dict(enumerate(row)), score)

    def predict_rows(self, x: Singles, groups: Ints) -> Floats:
        return np.array([self.model.predict_one(dict(enumerate(row))) for row in x[:, : self.width].tolist()], float)


def _baseline(level: str) -> Family:
    return Family(lambda setup, seasons: Baseline(level), {})


def _trend(method: str, *, logs: bool) -> Family:
    return Family(lambda setup, seasons: Smoothing(TrendSmoother(method, logs, setup.mean)), {})


def _holtwinters(setup: Setup, seasons: Seasons, alpha: float, beta: float, gamma: float) -> Member:
    if seasons.main == 1:
        return Forecasting(time_series.HoltWinters(alpha, beta), exogenous=False)
    # river takes a rate of 0 for a missing part, and then fails.
    return Forecasting(time_series.HoltWinters(alpha, beta or 1e-12, gamma or 1e-12, seasons.main), exogenous=False)


def _snarimax(setup: Setup, seasons: Seasons, p: int, q: int, rate: float) -> Member:
    model = time_series.SNARIMAX(p, 0, q, m=seasons.main, sd=1, regressor=LMSRegressor(rate))
    return Forecasting(model, exogenous=False)


def _smoother(setup: Setup, seasons: Seasons) -> Member:
    return Forecasting(Smoother(seasons.short, seasons.long, setup.horizon + max(setup.gap, 0)), exogenous=False)


def _kalman(
    setup: Setup, seasons: Seasons, prior: float, drift: float, spill: float, slots: int, view: str = "anomaly"
) -> Member:
    grouping = Grouping(setup, seasons, slots)
    return ViewRegression(KalmanRegressor(prior, drift, spill, grouping.count, setup.mean), view, grouping)


def _overlaps(setup: Setup) -> bool:
    """Overlapping issues give several examples of each outcome, so each example needs less work."""
    return setup.horizon > 2 * setup.every


def _network(setup: Setup, seasons: Seasons, **settings: Any) -> Member:
    model = NetworkRegressor(rehearsals=6 if _overlaps(setup) else 8, mean=setup.mean, **settings)
    return ViewRegression(model, "profile")


def _boosting(setup: Setup, seasons: Seasons, **settings: Any) -> Member:
    model = BoostingRegressor(interval=171 if _overlaps(setup) else 64, mean=setup.mean, **settings)
    return ViewRegression(model, "profile")


def _linear(setup: Setup, seasons: Seasons, rate: float) -> Member:
    model = linear_model.LinearRegression(optim.SGD(rate), optim.losses.Huber(), intercept_lr=rate)
    return ViewRegression(OnFirstColumns(model, 12), "anomaly")


def _tree(setup: Setup, seasons: Seasons, depth: int, grace: int) -> Member:
    model = tree.HoeffdingTreeRegressor(grace_period=grace, max_depth=depth, leaf_prediction="mean")
    return ViewRegression(OnFirstColumns(model, 8), "anomaly")


FAMILIES = {
    "naive": _baseline("last"),
    "seasonal_naive": _baseline("week1"),
    "seasonal_mean": _baseline("usual"),
    "seasonal_median": _baseline("median"),
    "holtwinters": Family(
        _holtwinters, {"alpha": Setting(0.3, 0.001, 1), "beta": Setting(0.001, 0, 1), "gamma": Setting(0.2, 0, 1)}
    ),
    "snarimax": Family(_snarimax, {"p": Setting(2, 1, 24), "q": Setting(0, 0, 24), "rate": Setting(0.05, 1e-4, 1)}),
    "smoother": Family(_smoother, {}),
    "theta": _trend("theta", logs=False),
    "ets": _trend("ets", logs=False),
    "ets_log": _trend("ets", logs=True),
    "reverting": _trend("reverting", logs=True),
    "sparse": Family(lambda setup, seasons: Sparse(SparseSmoother(setup.mean)), {}),
    "pfn": Family(lambda setup, seasons: PriorFitted(), {}),
    "pfn_cycle": Family(lambda setup, seasons: PriorFittedOnCycle(), {}),
    "kalman": Family(
        _kalman,
        {
            "prior": Setting(0.2, 1e-4, 100),
            "drift": Setting(0.001, 0, 1),
            "spill": Setting(0.0, 0, 1),
            "slots": Setting(48, 1, 288),
        },
    ),
    "network": Family(
        _network, {"width": Setting(48, 3, 256), "rate": Setting(0.002, 1e-5, 0.05), "decay": Setting(0.2, 0, 5)}
    ),
    "boosting": Family(_boosting, {"rate": Setting(0.4, 0.001, 1), "trees": Setting(200, 10, 2000)}),
    "linear": Family(_linear, {"rate": Setting(0.01, 1e-5, 0.1)}),
    "tree": Family(_tree, {"depth": Setting(5, 1, 12), "grace": Setting(200, 10, 5000)}),
}

DEFAULT_POOL = {
    **{name: Builtin(name, {}) for name in ("naive", "seasonal_naive", "seasonal_mean", "seasonal_median")},
    **{name: Builtin(name, {}) for name in ("holtwinters", "snarimax", "smoother")},
    **{name: Builtin(name, {}) for name in ("theta", "ets", "ets_log", "reverting", "sparse", "pfn", "pfn_cycle")},
    "kalman": Builtin("kalman", {}),
    "kalman_slow": Builtin("kalman", {"prior": 0.7, "drift": 3e-5, "spill": 0.3, "view": "profile"}),
    "kalman_fast": Builtin("kalman", {"prior": 0.1, "drift": 0.02}),
    "kalman_pooled": Builtin("kalman", {"prior": 0.5, "drift": 1e-5, "slots": 1, "view": "profile"}),
    "network": Builtin("network", {}),
    "network_slow": Builtin("network", {"decay": 0.05, "memory": 40_000, "recency": 1.3, "seed": 1}),
    **{name: Builtin(name, {}) for name in ("boosting", "linear", "tree")},
}
PANEL_NETWORK = "panel_network"
SMOOTHERS = "theta", "ets", "ets_log", "reverting"
SEASONAL = "seasonal_naive", "holtwinters", "smoother"
QUICK_LEARNERS = "kalman", "kalman_slow", "kalman_pooled"
ONE_TARGET_AT_A_TIME = "snarimax", "linear", "tree"
NO_USE_BESIDE_PRIOR = "kalman_fast", "boosting"
SLOW_LEARNERS = "kalman_fast", "network", "network_slow", "boosting", *ONE_TARGET_AT_A_TIME
DEMANDS_FOR_MEAN = {
    **dict.fromkeys(("seasonal_mean", "seasonal_median", "holtwinters", "smoother", "linear", "tree"), 1.0),
    **dict.fromkeys(("snarimax", "reverting", "kalman", "network", "boosting", "pfn", "pfn_cycle"), 0.2),
}
"""Where sparse demand is rarer than this, a family takes it for outliers, and is no guide to its mean."""
DEMANDS_FOR_MEDIAN = dict.fromkeys((*SMOOTHERS, "holtwinters", "snarimax", "smoother", "linear", "tree"), 0.35)
"""Where it is rarer than this, its median is 0, and these families forecast its mean."""
LONG_IN_A_PANEL = 2000
"""Until a series has so many outcomes, the shared network stands in for its own slow learners."""


def default_pool(setup: Setup) -> dict[str, Builtin]:
    """The experts that suit a step. Each joins when the series has enough history for it."""
    step = setup.step_seconds or DAY  # undated rows may be anything
    is_fine, is_coarse = from_step(setup).short > 1, step > WEEK / 2 or setup.step_months > 0
    quick = slow = 200 if is_coarse else 0 if is_fine else 28
    if setup.panel:
        quick, slow = 0 if is_fine else LONG_IN_A_PANEL if is_coarse else 100, LONG_IN_A_PANEL
    unsuited = {*SMOOTHERS} if is_fine else {"pfn_cycle"}
    if is_coarse:
        unsuited |= {"seasonal_mean", "seasonal_median"}  # six years of trend lead them astray
    if setup.step_months:
        unsuited |= {*SLOW_LEARNERS, *(QUICK_LEARNERS if setup.panel or setup.step_months > 1 else ())}
    if setup.is_repetitive:
        unsuited |= {*ONE_TARGET_AT_A_TIME}
    if setup.affords_prior and for_setup(setup).has_week:
        unsuited |= {*NO_USE_BESIDE_PRIOR}
    else:  # the simulations have days, and weeks are enough like them
        unsuited |= {"pfn_cycle"} if is_coarse and not setup.step_months else {"pfn", "pfn_cycle"}

    demands = DEMANDS_FOR_MEAN if setup.mean else DEMANDS_FOR_MEDIAN

    def needs(name: str, family: str) -> Needs:
        outcomes = quick if name in QUICK_LEARNERS else slow if name in SLOW_LEARNERS else 0
        return Needs(outcomes, is_coarse and name in SEASONAL, demands.get(family, 0.0))

    suited = {name: model for name, model in DEFAULT_POOL.items() if name not in unsuited}
    return {name: model._replace(needs=needs(name, model.family)) for name, model in suited.items()}


def panel_network(*, mean: bool) -> NetworkRegressor:
    """Series share their shocks, so examples are worth less than their number, and the weights decay strongly."""
    return NetworkRegressor(decay=2.0, rehearsals=8, memory=60_000, recency=1.3, mean=mean)
