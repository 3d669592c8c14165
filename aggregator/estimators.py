"""The aggregator as river estimators: a regressor and a forecaster."""

import copy
import functools
import math
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from river import base, linear_model, optim, preprocessing
from river.time_series.base import Forecaster

from aggregator.api.aggregator import Aggregator
from aggregator.api.pipeline import Pipeline
from aggregator.core.regret import Regret
from aggregator.errors import InputError
from aggregator.losses import CustomLoss, Loss, Pinball
from aggregator.rules.base import Rule

AnyLoss = Loss | str | optim.losses.RegressionLoss | None
Features = Mapping[Any, Any]
_TARGET, _STEP = "outcome of the step", "number of the step"
"""Column names that no feature is likely to have."""
RELEARNED_ROWS = 10_000
"""When a new feature appears, a forecaster learns again from so many rows."""


class AggregatedRegressor(base.Ensemble[Any], base.Regressor):
    """Combines river regressors. It takes the arguments of river's `EWARegressor`, and any rule.

    >>> from river import dummy, stats
    >>> model = AggregatedRegressor([dummy.StatisticRegressor(s) for s in (stats.Mean(), stats.Max())], rule="mlpol")
    >>> for y in range(10):
    ...     model.learn_one({}, y)
    >>> model.predict_one({}), model.weights
    (9.0, [0.0, 1.0])

    A `learning_rate` chooses exponential weights with that rate. A model that raises sits the round out.
    """

    def __init__(
        self,
        models: Iterable[Any],
        loss: AnyLoss = None,
        learning_rate: float | None = None,
        rule: Rule | str | None = None,
    ) -> None:
        super().__init__(models)
        if learning_rate is not None and rule is not None:
            raise InputError("learning_rate chooses the rule hedge: give it or rule, not both")
        self.loss, self.learning_rate, self.rule = loss, learning_rate, rule
        chosen = rule if learning_rate is None else f"hedge:eta={learning_rate},gradient=false"
        self._mix = Aggregator(chosen, _as_our_loss(loss), max_open=1)
        self._has_learned = False

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        regressors = linear_model.LinearRegression(intercept_lr=0.1), linear_model.PARegressor()
        yield {"models": [preprocessing.StandardScaler() | regressor for regressor in regressors]}

    @property
    def weights(self) -> list[float]:
        """The models' weights, in their order."""
        weights = self._mix.weights
        return [weights.get(str(k), 0.0 if weights else 1 / len(self)) for k in range(len(self))]

    def regret(self) -> Regret:
        """The models are named by their places: "0", "1"…"""
        return self._mix.regret()

    def predict_one(self, x: Features) -> float:
        return self._mix.predict(self._forecasts(x))

    def learn_one(self, x: Features, y: float) -> None:
        self.learn_predict_one(x, y)

    def learn_predict_one(self, x: Features, y: float) -> float:
        """Learn, and return what was predicted before."""
        if y is None or not math.isfinite(y):
            return self.predict_one(x)
        # Before their first outcome regressors predict 0, so that round is not scored.
        forecast = self._mix(self._forecasts(x), y if self._has_learned else None)
        self._has_learned = True
        for model in self:
            _attempt(model.learn_one, x, y)
        return forecast

    def _forecasts(self, x: Features) -> dict[str, Any]:
        return {str(k): _attempt(model.predict_one, x) for k, model in enumerate(self)}


class _Unsaved(Pipeline):
    """A pipeline that keeps no history to save, since the forecaster is copied for each long forecast."""

    can_save = False


class AggregatedForecaster(Forecaster[Features]):
    """Forecasts a series with the default pool, or with `models`: river forecasters, regressors or functions.

    >>> model = AggregatedForecaster({"trend": lambda history: 2 * history[-1] - history[-2]}, rule="mean")
    >>> for y in 1.0, 2.0, 3.0:
    ...     model.learn_one(y)
    >>> model.forecast(2)
    [4.0, 5.0]

    Weights are learned for each lead up to `horizon`; a longer forecast goes on from its own values. The features
    are the covariates. Until some expert is warm the forecast is the last outcome, and before that NaN.
    """

    def __init__(
        self,
        models: Mapping[str, Any] | Sequence[Any] | None = None,
        horizon: int = 1,
        rule: Rule | str | None = None,
        loss: AnyLoss = None,
    ) -> None:
        if not isinstance(horizon, int) or horizon < 1:
            raise InputError(f"horizon is a count of steps from 1, not {horizon!r}")
        self.models, self.horizon, self.rule, self.loss = models, horizon, rule, loss
        self._rows: deque[tuple[float, Features | None]] = deque(maxlen=RELEARNED_ROWS)
        self._features: list[str] = []
        self._last = math.nan
        self._forget()

    def _forget(self) -> None:
        self._pipe: Pipeline | None = None
        self._steps = 0
        self._held: deque[Any] = deque()
        """The latest outcomes. Each waits for the covariates of the steps that will be forecast from it."""
        self._issued = [math.nan] * self.horizon

    def learn_one(self, y: float, x: Features | None = None) -> None:
        if new := [str(name) for name in x or () if str(name) not in self._features]:
            self._features += new
            self._forget()
            for row in self._rows:
                self._learn(*row)
        self._rows.append((y, dict(x) if x else None))
        self._last = y if y is not None and math.isfinite(y) else self._last
        self._learn(y, x)

    def _learn(self, y: float, x: Features | None) -> None:
        """Give the pipeline a row, whose outcome may have to wait in `_held`."""
        self._pipe = self._pipe or self._start(list(self._features))
        self._announce(self._steps, x)
        self._held.append(y)
        self._steps += 1
        self._release(keep=self.horizon if self._pipe.settings.known else 0)

    def forecast(self, horizon: int, xs: Sequence[Features | None] | None = None) -> list[float]:
        if xs is not None and len(xs) != horizon:
            raise InputError(f"xs has {len(xs)} rows for a horizon of {horizon}: give one for each step")
        return [self._last if math.isnan(value) else value for value in self._path(horizon, xs)]

    def _path(self, horizon: int, xs: Sequence[Features | None] | None) -> list[float]:
        """The next forecasts, with NaN for none. Beyond its own horizon, a copy takes its forecasts for outcomes."""
        if self._pipe is None:
            return [math.nan] * horizon
        if horizon <= self.horizon and not self._held:
            return self._issued[:horizon]
        twin = copy.deepcopy(self, memo={id(self._rows): None})  # without the rows, which it never needs
        for step, x in enumerate(xs or (), self._steps):
            twin._announce(step, x)
        path: list[float] = []
        while True:
            twin._release(keep=0)
            path += twin._issued
            if len(path) >= horizon:
                return path[:horizon]
            twin._held += twin._issued
            twin._steps += self.horizon

    @property
    def weights(self) -> dict[str, float]:
        """The experts' weights, by name."""
        return self._pipe.weights if self._pipe else {}

    def _start(self, known: list[str]) -> Pipeline:
        models = self.models
        if isinstance(models, Sequence):
            models = {
                f"{k}:{getattr(model, '__name__', type(model).__name__)}": model for k, model in enumerate(models)
            }
        loss = _as_our_loss(self.loss)
        return _Unsaved(
            _TARGET,
            _STEP,
            step=1,
            horizon=self.horizon,
            every=1,
            known=known,
            experts=models,
            rule=self.rule,
            loss=loss,
        )

    def _announce(self, step: int, x: Features | None) -> None:
        """Tell the pipeline a step's covariates, ahead of its outcome."""
        if self._pipe and self._pipe.settings.known and x:
            self._pipe({str(name): value for name, value in x.items()} | {_STEP: step, _TARGET: None})

    def _release(self, keep: int) -> None:
        """Hand the held outcomes to the pipeline, except the last `keep`."""
        while self._pipe and len(self._held) > keep:
            step = self._steps - len(self._held)
            issued = self._pipe({_STEP: step, _TARGET: self._held.popleft()})
            # A missing outcome brings no new issue, so the last one serves for a step longer.
            self._issued = [one.forecast for one in issued[-self.horizon :]] or [*self._issued[1:], self._issued[-1]]


def _attempt(method: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return method(*arguments)
    except Exception as error:
        warnings.warn(f"a model raised {type(error).__name__} and was passed over: {error}", stacklevel=1)
        return None


def _as_our_loss(loss: AnyLoss) -> Loss | str:
    if loss is None or isinstance(loss, optim.losses.Squared):
        return "square"
    if isinstance(loss, optim.losses.Absolute):
        return "absolute"
    if isinstance(loss, optim.losses.Quantile):
        return Pinball(tau=loss.alpha)
    if isinstance(loss, optim.losses.RegressionLoss):
        return CustomLoss(functools.partial(_swapped, loss), functools.partial(_swapped, loss.gradient))
    return loss


def _swapped(function: Callable[[float, float], Any], forecast: float, y: float) -> float:
    """river's losses take the outcome first."""
    return float(function(y, forecast))
