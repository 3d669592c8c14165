"""Losses: the settings that users name, and the kernels that give a loss's value and slope."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from aggregator import specs
from aggregator.core.callbacks import Callback, call_back
from aggregator.core.jit import nan_kernel
from aggregator.errors import InputError
from aggregator.numerics import LARGEST, Floats, choose

SQUARE, ABSOLUTE, PERCENTAGE, PINBALL, LOG, LINEAR, CUSTOM = range(7)
EDGE = 1e-12
"""How far log loss keeps a forecast from 0 and 1."""


@dataclass(frozen=True)
class Loss(specs.Named):
    kind: ClassVar[int]


@dataclass(frozen=True)
class Square(Loss):
    """(ŷ − y)²

    >>> from aggregator import Aggregator
    >>> mix = Aggregator("mean", Square())
    >>> _ = mix([12.0], 10.0)
    >>> round(mix.summary()["mean_loss"], 3)
    4.0
    """

    name, kind = "square", SQUARE


@dataclass(frozen=True)
class Absolute(Loss):
    """|ŷ − y|

    >>> from aggregator import Aggregator
    >>> mix = Aggregator("mean", Absolute())
    >>> _ = mix([12.0], 10.0)
    >>> round(mix.summary()["mean_loss"], 3)
    2.0
    """

    name, kind = "absolute", ABSOLUTE


@dataclass(frozen=True)
class Percentage(Loss):
    """|ŷ − y| / |y|. A round with y = 0 is not scored.

    >>> from aggregator import Aggregator
    >>> mix = Aggregator("mean", Percentage())
    >>> _ = mix([12.0], 10.0)
    >>> round(mix.summary()["mean_loss"], 3)
    0.2
    """

    name, kind = "percentage", PERCENTAGE


@dataclass(frozen=True)
class Pinball(Loss):
    """(1{y < ŷ} − τ)·(ŷ − y), whose best forecast is the τ-quantile.

    >>> from aggregator import Aggregator
    >>> mix = Aggregator("mean", Pinball(tau=0.75))
    >>> _ = mix([12.0], 10.0)
    >>> round(mix.summary()["mean_loss"], 3)
    0.5
    """

    name, kind = "pinball", PINBALL
    tau: float = 0.5

    def __post_init__(self) -> None:
        self.require("tau", 0 < self.tau < 1, "between 0 and 1")


@dataclass(frozen=True)
class Log(Loss):
    """−y·ln ŷ − (1 − y)·ln(1 − ŷ), for probabilities.

    >>> from aggregator import Aggregator
    >>> mix = Aggregator("mean", Log())
    >>> _ = mix([0.5], 1.0)
    >>> round(mix.summary()["mean_loss"], 3)
    0.693
    """

    name, kind = "log", LOG


@dataclass(frozen=True)
class Linear(Loss):
    """The forecast is the loss: the plain Hedge setting of `play`."""

    name, kind = "linear", LINEAR


@dataclass(frozen=True)
class CustomLoss(Loss):
    """A loss of your own: its value and its slope in the forecast, each a function of (forecast, outcome).

    >>> CustomLoss(lambda p, y: (p - y) ** 4, lambda p, y: 4 * (p - y) ** 3).name
    'custom'
    """

    name, kind = "custom", CUSTOM
    value: Callable[[float, float], float]
    slope: Callable[[float, float], float]

    def __str__(self) -> str:
        return self.name


LOSSES: dict[str, type[Loss]] = {loss.name: loss for loss in (Square, Absolute, Percentage, Pinball, Log)}


def as_loss(loss: Loss | str) -> Loss:
    if callable(loss):
        raise InputError("a loss of your own needs its slope too: pass CustomLoss(value, slope)")
    return loss if isinstance(loss, Loss) else specs.parse(loss, LOSSES, "loss")


class Scorer(NamedTuple):
    """A loss as kernels get it."""

    kind: int
    tau: float
    value_address: int
    slope_address: int


def bind(loss: Loss) -> tuple[Scorer, list[Callback]]:
    """A loss for kernels, and the callbacks that must outlive their calls."""
    callbacks = [Callback(loss.value), Callback(loss.slope)] if isinstance(loss, CustomLoss) else []
    addresses = [callback.address for callback in callbacks] or [0, 0]
    tau = loss.tau if isinstance(loss, Pinball) else 0.5
    return Scorer(loss.kind, float(tau), *addresses), callbacks


@nan_kernel
def _slopes(loss: Scorer, y: float) -> tuple[float, float]:
    """Absolute, percentage and pinball loss are straight on either side of y: the slopes below it and above it."""
    if loss.kind == PINBALL:
        return -loss.tau, 1 - loss.tau
    unit = 1 / abs(y) if loss.kind == PERCENTAGE else 1.0
    return -unit, unit


@nan_kernel
def _kinked(slopes: tuple[float, float], error: float) -> float:
    return float(error * choose(error > 0, slopes[1], slopes[0]))


@nan_kernel
def value(loss: Scorer, forecast: float, y: float) -> float:
    """The loss of a forecast: not finite where it is undefined."""
    if loss.kind == SQUARE:
        return (forecast - y) * (forecast - y)
    if loss.kind < LOG:
        return _kinked(_slopes(loss, y), forecast - y)
    if loss.kind == LOG:
        p = min(max(forecast, EDGE), 1 - EDGE)
        return -y * math.log(p) - (1 - y) * math.log1p(-p) if 0 <= y <= 1 else math.nan
    return forecast if loss.kind == LINEAR else call_back(loss.value_address, forecast, y)


@nan_kernel
def values(loss: Scorer, forecasts: Floats, y: float, out: Floats) -> bool:
    """Write each forecast's loss to `out`, and say whether all are defined."""
    total = 0.0
    if loss.kind == SQUARE:
        for k in range(forecasts.size):
            out[k] = (forecasts[k] - y) * (forecasts[k] - y)
        return True
    if loss.kind < LOG:
        slopes = _slopes(loss, y)
        for k in range(forecasts.size):
            out[k] = _kinked(slopes, forecasts[k] - y)
        return slopes[1] < LARGEST
    for k in range(forecasts.size):
        out[k] = value(loss, forecasts[k], y)
        total += abs(out[k])
    return total < LARGEST


@nan_kernel
def slope(loss: Scorer, forecast: float, y: float) -> float:
    """The loss's derivative in the forecast: 0 where it is undefined."""
    if loss.kind == SQUARE:
        found = 2 * (forecast - y)
    elif loss.kind < LOG:
        below, above = _slopes(loss, y)
        error = forecast - y
        at_zero = below if loss.kind == PINBALL else 0.0
        found = choose(error > 0, above, choose(error < 0, below, at_zero))
    elif loss.kind == LOG:
        p = min(max(forecast, EDGE), 1 - EDGE)
        found = (p - y) / (p * (1 - p))
    else:
        found = 1.0 if loss.kind == LINEAR else call_back(loss.slope_address, forecast, y)
    return found if abs(found) < LARGEST else 0.0


def pinball(forecasts: Floats, y: Floats, tau: Floats | float) -> Floats:
    """The pinball loss of whole arrays."""
    return ((y < forecasts) - tau) * (forecasts - y)
