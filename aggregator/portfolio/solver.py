"""Ask and tell, written once. A solver only describes one iteration, as a generator that yields points to evaluate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aggregator.errors import InputError
from aggregator.portfolio.task import Floats, Task

T = TypeVar("T")
Evaluating = Generator[Floats, Floats, T]
"""Yields rows of points, is sent a value for each, and returns a T."""

Counts = NDArray[np.int64]
Seed = int | np.random.Generator | None

BATCH = 1024


class Solver(ABC):
    """A noisy minimiser that can pause after any evaluation, even inside an iteration.

    `ask` gives the points to try. `recommendation` is the solver's estimate of the optimum, which it may never try.

    >>> from aggregator.portfolio import Evolution
    >>> solver = Evolution(Task([0.0], budget=2000), seed=0)
    >>> while solver.remaining:
    ...     solver.tell((solver.ask()[:, 0] - 3) ** 2)
    >>> solver.recommendation.round()
    array([3.])
    """

    max_dimension = 1000

    def __init__(self, task: Task, seed: Seed = None) -> None:
        if task.dimension > self.max_dimension:
            raise InputError(
                f"{type(self).__name__} takes at most {self.max_dimension:,} parameters, not {task.dimension:,}: "
                "search over fewer, or use the default method, which takes the most"
            )
        self.task = task
        self.rng = np.random.default_rng(seed)
        self.recommendation = task.start.copy()
        self.evaluations = 0
        self.iterations = 0
        self.offer: Floats | None = None
        """A point from which to start the next iteration, in place of the solver's own."""
        self._iteration: Evaluating[None] | None = None
        self._points = np.empty((0, task.dimension))
        self._values = np.empty(0)
        self._told = self._asked = 0
        """Of `_points`: how many have their values, and how many more are out with the caller."""

    @property
    def remaining(self) -> int:
        """The evaluations that are left of the budget."""
        return self.task.budget - self.evaluations

    @property
    def inside_iteration(self) -> bool:
        return self._iteration is not None

    def ask(self, most: int = BATCH) -> Floats:
        """Up to `most` points, one to a row; none once the budget is spent. Until `tell`, they stay the same."""
        if most < 1:
            raise InputError(f"ask for at least 1 point, not {most}")
        if not self.inside_iteration and self.remaining:
            if self.offer is not None:
                self._move_to(self.offer)
                self.offer = None
            self._iteration = self._iterate(self.iterations + 1)
            self._await(next(self._iteration))
        points = self._points[self._told : self._told + min(most, self.remaining)].copy()
        self._asked = len(points)
        return points

    def tell(self, values: ArrayLike) -> None:
        """Give the loss at each point just asked for. NaN or infinity says that the evaluation failed."""
        losses = np.asarray(values, dtype=float).ravel()
        if self._iteration is None or len(losses) != self._asked:
            raise InputError(f"got {len(losses)} values for the {self._asked} points asked for: give one for each")
        self._values[self._told : self._told + self._asked] = losses
        self._told += self._asked
        self.evaluations += self._asked
        self._asked = 0
        if self._told == len(self._points):
            try:
                self._await(self._iteration.send(self._values))
            except StopIteration:
                self._iteration = None
                self.iterations += 1

    def _await(self, points: Floats) -> None:
        self._points, self._values, self._told = points, np.empty(len(points)), 0

    @abstractmethod
    def _iterate(self, n: int) -> Evaluating[None]:
        """Run iteration `n`, counted from 1, and update `recommendation`."""

    def _move_to(self, point: Floats) -> None:
        self.recommendation = point


Method = Callable[[Task, Seed], Solver]


def usable(losses: Floats) -> NDArray[np.bool_]:
    """False for a failed evaluation: NaN, infinity, or a stand-in for it whose square would overflow."""
    return np.abs(losses) < 1e150


def measure(points: Floats, repeats: int | Counts = 1) -> Evaluating[Floats]:
    """The mean loss of each point over `repeats` evaluations, given for all or for each.

    A failed one counts as worse than all the others.
    """
    if isinstance(repeats, int) and repeats == 1 and len(points) <= BATCH:
        values = yield points
        failed = ~usable(values)
        return np.where(failed, _penalty(values[~failed]), values) if failed.any() else values

    count = len(points)
    ends = np.broadcast_to(repeats, count).cumsum()
    sums, failures = np.zeros(count), np.zeros(count)
    extremes = np.empty(0)  # the least and the greatest usable loss so far
    for first in range(0, ends[-1], BATCH):
        turns = np.arange(first, min(first + BATCH, ends[-1]))
        # Points with equal repeats take turns, so that noise that drifts affects them alike.
        rows = turns % count if np.ndim(repeats) == 0 else ends.searchsorted(turns, "right")
        values = yield points[rows]
        good = usable(values)
        sums += np.bincount(rows[good], values[good], count)
        failures += np.bincount(rows[~good], minlength=count)
        if good.any():
            seen = np.concatenate([extremes, values[good]])
            extremes = np.array([seen.min(), seen.max()])
    return (sums + failures * _penalty(extremes)) / repeats


def _penalty(losses: Floats) -> float:
    """The loss that a failure counts as: above the worst of these, by as much as they spread."""
    if not len(losses):
        return 0.0
    worst = float(losses.max())
    return worst + (worst - float(losses.min()) or abs(worst) or 1.0)
