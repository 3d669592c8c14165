"""A loss on whole columns of forecasts, outside the compiled loop."""

import numpy as np

from aggregator import losses
from aggregator.losses import CustomLoss, Loss
from aggregator.numerics import Floats


class Scoring:
    """A loss against a whole column of outcomes. With `blur` > 0 the corner of a piecewise linear loss is rounded."""

    def __init__(self, loss: Loss, y: Floats, taus: Floats | None = None) -> None:
        self.loss, self.y = loss, y
        self.has_corner = loss.kind in (losses.ABSOLUTE, losses.PERCENTAGE, losses.PINBALL)
        # A loss with a corner is steepness·|error| + tilt·error.
        self.steepness: Floats | float = 1.0
        self.tilt: Floats | float = 0.0
        if isinstance(loss, losses.Pinball):
            self.steepness, self.tilt = 0.5, 0.5 - (loss.tau if taus is None else taus)
        elif loss.kind == losses.PERCENTAGE:
            self.steepness = np.divide(1, np.abs(y), out=np.full_like(y, np.nan), where=y != 0)

    def values(self, forecast: Floats, blur: float = 0.0) -> Floats:
        if isinstance(self.loss, CustomLoss):
            return np.array(list(map(self.loss.value, forecast.tolist(), self.y.tolist())), dtype=float)
        if self.loss.kind == losses.LOG:
            p = forecast.clip(losses.EDGE, 1 - losses.EDGE)
            return np.asarray(-self.y * np.log(p) - (1 - self.y) * np.log1p(-p))
        error = forecast - self.y
        if self.has_corner:
            return self.steepness * (np.sqrt(error**2 + blur**2) if blur else np.abs(error)) + self.tilt * error
        return error**2

    def derivatives(self, forecast: Floats, blur: float) -> tuple[Floats, Floats]:
        """The slope and the curvature in each forecast."""
        if self.loss.kind == losses.LOG:
            p = forecast.clip(losses.EDGE, 1 - losses.EDGE)
            inside = p == forecast
            return inside * (p - self.y) / (p * (1 - p)), inside * (self.y / p**2 + (1 - self.y) / (1 - p) ** 2)
        error = forecast - self.y
        if self.has_corner:
            square = error**2 + blur**2
            flatness = self.steepness / np.sqrt(square)
            return error * flatness + self.tilt, flatness * blur**2 / square
        return 2 * error, np.full_like(error, 2.0)
