"""Users' models that are fitted to many rows at once: scikit-learn's regressors, and statsforecast's models."""

import contextlib
import copy
import sys
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from aggregator_errors import InputError
from experts.features.issue import Issue
from experts.features.training import Examples
from experts.jit import Floats, Ints, Singles
from experts.local import Member, path_at
from experts.models.base import ArrayRegressor
from experts.models.buffer import RingBuffer

REGRESSION_WINDOW, SERIES_WINDOW = 20_000, 2048
FEWEST_EXAMPLES, FEWEST_STEPS = 32, 10


@dataclass(frozen=True)
class Refitted:
    """A scikit-learn regressor or a statsforecast model, with the schedule on which it is fitted.

    A bare model gets the defaults.

    >>> from sklearn.linear_model import Ridge
    >>> Refitted(Ridge(), every=500).next_fit(fitted=4000)
    4500
    """

    model: Any
    _: KW_ONLY
    every: int | None = None
    """New rows between fits. By default a quarter of those that the last fit had."""
    window: int | None = None
    """The latest rows that a fit gets. By default 20,000 for a regressor, and 2,048 for statsforecast."""
    shared: bool = True
    """Whether a regressor is one model for all series of a panel."""

    def __post_init__(self) -> None:
        if not (_is_regressor(self.model) or _is_statistical(self.model)):
            kind = type(self.model).__name__
            raise InputError(f"Refitted takes a scikit-learn regressor or a statsforecast model, not a {kind}")
        for name in "every", "window":
            if (rows := getattr(self, name)) is not None and not (isinstance(rows, int) and rows > 0):
                raise InputError(f"{name} is {rows!r}; give a whole number of rows, at least 1")

    @staticmethod
    def of(model: Any) -> "Refitted | None":
        """None for any other kind of expert."""
        if isinstance(model, Refitted):
            return model
        return Refitted(model) if _is_regressor(model) or _is_statistical(model) else None

    @property
    def is_regressor(self) -> bool:
        return not _is_statistical(self.model)

    @property
    def rows(self) -> int:
        return self.window or (REGRESSION_WINDOW if self.is_regressor else SERIES_WINDOW)

    def next_fit(self, fitted: int) -> int:
        """The count of rows at which a fit is due, after one at this count."""
        return fitted + (self.every or min(fitted, self.rows) // 4)


class BatchRegressor(ArrayRegressor):
    """Keeps the latest rows, and fits a fresh copy of a regressor to them when that is due."""

    def __init__(self, schedule: Refitted) -> None:
        self.schedule = schedule
        self._rows = RingBuffer(schedule.rows)
        self._due = FEWEST_EXAMPLES
        self._fitted: Any = None

    def learn_rows(self, x: Singles, y: Floats, groups: Ints) -> None:
        self._rows.add(x, y)
        if self._rows.count >= self._due:
            model = _seeded(copy.deepcopy(self.schedule.model))
            with contextlib.redirect_stdout(sys.stderr):  # LightGBM prints, and stdout may carry our forecasts
                model.fit(*(array[: len(self._rows)].copy() for array in self._rows.arrays))
            self._fitted, self._due = model, self.schedule.next_fit(self._rows.count)

    def predict_rows(self, x: Singles, groups: Ints) -> Floats:
        return np.full(len(x), np.nan) if self._fitted is None else np.ravel(self._fitted.predict(x)).astype(float)

    def frozen(self) -> Any:
        """The latest fit, which no later one changes."""
        return self._fitted


class Statistical(Member):
    """A statsforecast model. Between fits its parameters go `forward` over the new values, where it can do that."""

    def __init__(self, schedule: Refitted) -> None:
        self.schedule, self.model = schedule, copy.deepcopy(schedule.model)
        self.needs = min(max(FEWEST_STEPS, 2 * int(np.max(getattr(self.model, "season_length", 1)))), schedule.rows)
        self.due = self.width = 0

    def forecast(self, issue: Issue, examples: Examples) -> list[float] | None:
        y = issue.history.values[-self.schedule.rows :].copy()
        if len(y) < self.needs:
            return None
        table = issue.covariate_table(len(y))
        varies = np.ptp(table[:, : len(y)], axis=1) > 0  # a constant cannot be fitted
        table = table[varies & self.model.uses_exog]
        past, future = (table[:, : len(y)].T, table[:, len(y) :].T) if len(table) else (None, None)
        if not hasattr(self.model, "forward"):
            return path_at(self.model.forecast(y=y, h=issue.reach, X=past, X_future=future)["mean"], issue)
        if issue.history.accepted >= self.due or len(table) != self.width:
            self.model.fit(y=y, X=past)
            self.due, self.width = self.schedule.next_fit(issue.history.accepted), len(table)
        return path_at(self.model.forward(y=y, h=issue.reach, X=past, X_future=future)["mean"], issue)


def _is_regressor(model: Any) -> bool:
    return not isinstance(model, type) and all(hasattr(model, name) for name in ("fit", "predict", "get_params"))


def _is_statistical(model: Any) -> bool:
    return not isinstance(model, type) and all(hasattr(model, name) for name in ("fit", "forecast", "uses_exog"))


def _seeded(model: Any) -> Any:
    """Without a seed, a resumed job would not repeat a fresh one."""
    unseeded = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
    return model.set_params(**dict.fromkeys(unseeded, 0))
