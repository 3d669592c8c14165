"""`minimize`: drive a solver against an objective until the budget is spent."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from aggregator.errors import InputError
from aggregator.portfolio.methods import method_named
from aggregator.portfolio.solver import Method, Seed, usable
from aggregator.portfolio.task import Bounds, Floats, Task

PATIENCE = 500
"""An objective that has not given one finite value after this many evaluations is taken to be broken."""


@dataclass(frozen=True)
class Result:
    """What `minimize` returns.

    >>> result = minimize(lambda x: abs(x[0] - 3), [0.0], budget=2000)
    >>> result.x.round(), result.evaluations, result.failures
    (array([3.]), 2000, 0)
    """

    x: Floats
    """The recommended point."""
    evaluations: int
    history: list[tuple[int, Floats]]
    """The recommendation after each count of evaluations, at counts at least 10% apart, and at the end."""
    failures: int
    """Evaluations that raised, or gave NaN or a size of 1e150 or more. Each counted as worse than those around it."""
    first_failure: str | None


class _Guarded:
    """An objective as a function of a batch, with exceptions turned into NaN and failures counted."""

    def __init__(self, objective: Callable[[Floats], Any], batch: bool) -> None:
        self._objective, self._batch = objective, batch
        self.failures = 0
        self.first_failure: str | None = None
        self.first_error: Exception | None = None

    def __call__(self, points: Floats) -> Floats:
        answers = self._attempt(points) if self._batch else [self._attempt(point) for point in points]
        try:
            losses = np.asarray(answers, dtype=float).reshape(len(points))
        except (TypeError, ValueError):
            raise InputError(
                "the objective must return one number for a point, or with batch=True one number for each row"
            ) from None
        failed = ~usable(losses)
        if failed.any():
            self.failures += int(failed.sum())
            self._note(f"gave {losses[failed][0]}", points[failed.argmax()])
        return losses

    def _attempt(self, x: Floats) -> Any:
        try:
            return self._objective(x)
        except Exception as error:
            self.first_error = self.first_error or error
            self._note(f"raised {error!r}", x)
            return np.full(x.shape[:-1], math.nan)

    def _note(self, what: str, x: Floats) -> None:
        if self.first_failure is None:
            self.first_failure = f"{what} at {np.array2string(x, precision=4, threshold=12)}"


def minimize(
    objective: Callable[[Floats], Any],
    x0: ArrayLike,
    budget: int = 10_000,
    method: str | Method = "nopa",
    seed: Seed = 0,
    *,
    bounds: Bounds | None = None,
    scale: ArrayLike | None = None,
    batch: bool = False,
    progress: Callable[[int], object] | None = None,
) -> Result:
    """Minimise the expectation of a noisy `objective(x)` in exactly `budget` evaluations.

    With `batch`, the objective takes points as rows and returns a loss for each. `progress` is called with the count of
    evaluations so far. `bounds` and `scale` are those of `Task`.

    >>> noise = np.random.default_rng(0).normal
    >>> minimize(lambda x: (x[0] - 3) ** 2 + noise(), [0.0]).x.round(1)
    array([3.])
    """
    make = method_named(method) if isinstance(method, str) else method
    solver = make(Task(x0, budget, bounds=bounds, scale=scale), seed)
    guarded = _Guarded(objective, batch)
    history = [(0, solver.recommendation)]
    while solver.remaining:
        solver.tell(guarded(solver.ask()))
        if guarded.failures == solver.evaluations >= min(PATIENCE, budget):
            raise InputError(
                f"the objective failed in all of its first {guarded.failures} evaluations; it first "
                f"{guarded.first_failure}. Mend it, or give an x0 and bounds within which it works"
            ) from guarded.first_error
        if solver.evaluations >= 1.1 * history[-1][0] or not solver.remaining:
            history.append((solver.evaluations, solver.recommendation))
        if progress:
            progress(solver.evaluations)
    return Result(solver.recommendation.copy(), solver.evaluations, history, guarded.failures, guarded.first_failure)
