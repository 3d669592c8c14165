"""What a solver is told about a problem: where to start, how far to look and how much to spend."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aggregator.errors import InputError

Floats = NDArray[np.float64]
Bounds = tuple[ArrayLike, ArrayLike]

MAX_BUDGET = 10**9


class Task:
    """A start, a budget of evaluations, and optionally `bounds=(lower, upper)`, each a number or one per parameter.

    `scale` is the size of a first step in each parameter. It defaults to a quarter of the range between the bounds,
    or without them to the size of the start, at least 1.

    >>> Task([0, 0], budget=1000, bounds=(-2, 6)).scale
    array([2., 2.])
    """

    def __init__(
        self, x0: ArrayLike, budget: int, *, bounds: Bounds | None = None, scale: ArrayLike | None = None
    ) -> None:
        self.start: Floats = np.array(x0, dtype=float, ndmin=1)
        self.dimension = len(self.start)
        if self.start.ndim != 1 or not self.dimension or not np.isfinite(self.start).all():
            raise InputError("x0 must be a flat, non-empty list of finite numbers")
        if not isinstance(budget, int | np.integer) or not 1 <= budget <= MAX_BUDGET:
            raise InputError(f"budget must be a whole number from 1 to {MAX_BUDGET:,}, not {budget!r}")
        self.budget: int = int(budget)

        if bounds is not None and len(bounds) != 2:
            raise InputError("bounds must be a pair (lower, upper), each a number or one number per parameter")
        lower, upper = (-np.inf, np.inf) if bounds is None else bounds
        self.lower: Floats = self._per_parameter("the lower bound", lower)
        self.upper: Floats = self._per_parameter("the upper bound", upper)
        wrong = ~((self.lower <= self.start) & (self.start <= self.upper) & (self.lower < self.upper))
        if wrong.any():
            i = wrong.argmax()
            raise InputError(
                f"x0[{i}] is {self.start[i]:g} and its bounds are {self.lower[i]:g} and {self.upper[i]:g}: "
                "give bounds=(lower, upper), with lower below upper and x0 between them"
            )

        if scale is None:
            span = self.upper - self.lower
            scale = np.where(np.isfinite(span), span / 4, np.maximum(np.abs(self.start), 1))
        self.scale: Floats = self._per_parameter("scale", scale)
        if not (np.isfinite(self.scale) & (self.scale > 0)).all():
            raise InputError("scale must be finite and above 0")

    def clip(self, points: Floats) -> Floats:
        return np.minimum(np.maximum(points, self.lower), self.upper)

    def box_around(self, point: Floats, reach: Floats) -> tuple[Floats, Floats]:
        """The centre and half-widths of the box `point` ± `reach`, moved and if need be shrunk to fit the bounds."""
        reach = np.minimum(reach, (self.upper - self.lower) / 2)
        return np.minimum(np.maximum(point, self.lower + reach), self.upper - reach), reach

    def free(self, point: Floats, gradient: Floats) -> NDArray[np.bool_]:
        """Which parameters can move downhill without crossing a bound."""
        return np.where(gradient > 0, point > self.lower, point < self.upper)

    def _per_parameter(self, name: str, given: ArrayLike) -> Floats:
        values = np.asarray(given, dtype=float)
        if values.shape not in ((), self.start.shape):
            raise InputError(f"{name} has shape {values.shape}: give one number, or {self.dimension} as in x0")
        return np.full(self.dimension, values)
