"""The protocol of an expert that works on batches, which may span series and quantile levels."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from experts.jit import Column, Floats, Ints


class Status(IntEnum):
    """Why a forecast is missing. States hold these numbers."""

    NO_REMARK = 0
    RAISED = 1
    DIVERGED = 2


class Observations(NamedTuple):
    """Outcomes, a row for each, in time order within a series."""

    series: Column
    """Each row's series, by name. A single series is named ""."""
    step: Ints
    """Counted from the series' first row."""
    time: Ints
    """Microseconds since 1970, or a plain number where the rows have no dates."""
    y: Floats
    known: Floats
    """A column for each known covariate, with NaN for text and for what is missing."""


class Requests(NamedTuple):
    """The forecasts that are wanted, a row for each."""

    series: Column
    step: Ints
    time: Ints
    origin: Ints
    """The last step whose outcome may be used."""
    level: Floats
    """The quantile level; 0 for a point forecast."""
    known: Floats


class Forecasts(NamedTuple):
    """An expert's answers to its requests. `Forecasts.of(values)` makes them with no remarks."""

    values: Floats
    """A row for each request, with NaN for none."""
    status: NDArray[np.uint8]

    @staticmethod
    def of(values: Floats | Sequence[float]) -> "Forecasts":
        return Forecasts(np.asarray(values, dtype=float), np.zeros(np.shape(values), np.uint8))


@runtime_checkable
class Expert(Protocol):
    """One model for all series. It is taken through the origins in order, and learns all that is known at each first.

    Its forecasts must not depend on how the observations are cut into calls, and asking for them must teach it nothing.

    >>> from aggregator import Pipeline
    >>> class Latest:
    ...     def learn(self, observations):
    ...         self.y = observations.y[-1]
    ...     def forecast(self, requests):
    ...         return Forecasts.of([self.y] * requests.step.size)
    >>> Pipeline(horizon=1, experts={"latest": Latest()}, rule="mean")({"y": 3.0})[0].forecast
    3.0
    """

    def learn(self, observations: Observations) -> None: ...

    def forecast(self, requests: Requests) -> Forecasts: ...


Rows = TypeVar("Rows", Observations, Requests)


def concat(parts: Sequence[Rows]) -> Rows:
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


def take(rows: Rows, which: Column | slice) -> Rows:
    columns: list[Column] = [np.asarray(column)[which] for column in rows]
    return type(rows)(*columns)
