"""NOPA, the noisy optimisation portfolio algorithm (Liu and Teytaud 2014), and its variant INOPA.

Solvers that all converge have nearly equal losses, so telling their current points apart costs more evaluations than
finding those points did. NOPA compares what they recommended earlier, and follows the winner's current point.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from aggregator.errors import InputError
from aggregator.portfolio.solver import Counts, Evaluating, Method, Seed, Solver, measure
from aggregator.portfolio.task import Floats, Task

MAX_COMPARISONS = 100_000


@dataclass(frozen=True)
class Iterations:
    """A lag that counts each solver's own iterations, where a plain function counts its evaluations.

    >>> Schedule(lag=Iterations(math.sqrt)).lag(100)
    10.0
    """

    lag: Callable[[int], float]

    def __call__(self, r: int) -> float:
        return self.lag(r)


@dataclass(frozen=True)
class Schedule:
    """When and how solvers are compared. The defaults are those of the paper's Table 1; values are rounded up.

    >>> Schedule().milestones(budget=100)
    [1, 8, 27, 64, 125]
    """

    comparisons: Callable[[int], float] = lambda n: n**3
    """rₙ: the evaluations that a solver has had by comparison n."""
    resamples: Callable[[int], float] = lambda n: 15 * n
    """sₙ: the evaluations on which each solver's point is judged in comparison n."""
    lag: Callable[[int], float] | None = Iterations(lambda r: r**0.1)
    """k(r): after r evaluations, compare the points recommended after k(r). None compares the current points."""

    def milestones(self, budget: int) -> list[int]:
        """r₁, r₂, … up to the first that reaches the budget."""
        found = [0]
        while found[-1] < budget:
            found.append(math.ceil(self.comparisons(len(found))))
            if found[-1] <= found[-2] or len(found) > MAX_COMPARISONS:
                raise InputError(
                    f"comparison {len(found) - 1:,} falls at {found[-1]:,} evaluations: the schedule must start above "
                    f"0, keep rising and reach the budget within {MAX_COMPARISONS:,} comparisons"
                )
        return found[1:]


@dataclass
class Sample:
    """The evaluations that comparisons have made of a point."""

    point: Floats
    count: int = 0
    total: float = 0.0

    def lacking(self, resamples: float) -> int:
        return max(math.ceil(resamples) - self.count, 1)


class Member:
    """A solver, and its recommendations at the lags that comparisons to come will need."""

    def __init__(self, solver: Solver, lags: Sequence[int], in_iterations: bool) -> None:
        self.solver = solver
        self.lagged: list[Floats] = []
        self._lags, self._in_iterations = deque(lags), in_iterations
        self.sample = Sample(solver.recommendation)

    def advance(self, most: int) -> Evaluating[None]:
        solver, before = self.solver, self.solver.iterations
        solver.tell((yield solver.ask(most)))
        reached = solver.iterations if self._in_iterations else solver.evaluations
        while solver.iterations > before and self._lags and self._lags[0] <= reached:
            self._lags.popleft()
            self.lagged.append(solver.recommendation)

    def sample_of(self, point: Floats) -> Sample:
        """A slow lag brings the same point to many comparisons, which need not start from nothing each time."""
        if point is not self.sample.point:
            self.sample = Sample(point)
        return self.sample


class Portfolio(Solver):
    """Runs `members` side by side on equal numbers of evaluations, and recommends the chosen one's current point.

    The point compared is the one recommended at the end of a solver's k-th iteration, or of the iteration that holds
    its k-th evaluation; a solver that has not got that far sits out. The chosen solver gets all that is left after the
    last comparison. With `sharing`, the others start their next iteration from the winner's current point. With
    `run_ahead` (INOPA), only the chosen solver goes further than the comparison needs. With a `margin`, the winner is
    the first member whose loss is within that many standard errors of the lowest, on fresh evaluations.

    >>> from functools import partial
    >>> from aggregator.portfolio import Evolution, Surface, minimize
    >>> minimize(lambda x: (x[0] - 3) ** 2, [0.0], method=partial(Portfolio, members=[Evolution, Surface])).x.round()
    array([3.])
    """

    max_dimension = 10_000

    def __init__(
        self,
        task: Task,
        seed: Seed = None,
        *,
        members: Sequence[Method],
        schedule: Schedule | None = None,
        sharing: bool = False,
        run_ahead: bool = False,
        margin: float = 0,
    ) -> None:
        super().__init__(task, seed)
        self.schedule, self.sharing, self.run_ahead, self.margin = schedule or Schedule(), sharing, run_ahead, margin
        lag = self.schedule.lag
        if not members:
            raise InputError("a portfolio needs at least one member")
        if run_ahead and lag is None:
            raise InputError("run_ahead keeps the other solvers at the lag: give the schedule a lag")
        self._milestones = self.schedule.milestones(task.budget)
        lags = [math.ceil(lag(r)) for r in self._milestones] if lag else []
        self.solvers = [method(task, rng) for method, rng in zip(members, self.rng.spawn(len(members)), strict=True)]
        self._members = [Member(solver, lags, isinstance(lag, Iterations)) for solver in self.solvers]
        self.chosen = self.solvers[0]

    def _iterate(self, n: int) -> Evaluating[None]:
        target = self._milestones[n - 1]
        members = sorted(self._members, key=lambda member: member.solver is not self.chosen)
        if not self.run_ahead and self._cost_of_reaching(n) > self.remaining:
            members, target = members[:1], self.task.budget  # with no comparison to come, the others are of no use
        for member in members:
            while self.remaining and (allowed := self._allowance(member, target, n)) > 0:
                yield from member.advance(min(allowed, self.remaining))
                self.recommendation = self.chosen.recommendation
        yield from self._compare(n)

    def _cost_of_reaching(self, n: int) -> int:
        """The evaluations that it takes to bring all members to comparison n, and to judge the points they have now."""
        running = sum(max(self._milestones[n - 1] - solver.evaluations, 0) for solver in self.solvers)
        return running + sum(member.sample.lacking(self.schedule.resamples(n)) for member in self._members)

    def _allowance(self, member: Member, target: int, n: int) -> int:
        if self.run_ahead and member.solver is not self.chosen and len(member.lagged) >= n:
            return 0
        return target - member.solver.evaluations

    def _compare(self, n: int) -> Evaluating[None]:
        if self.schedule.lag is None:
            entries = {member: member.solver.recommendation for member in self._members if member.solver.iterations}
        else:
            entries = {member: member.lagged[n - 1] for member in self._members if len(member.lagged) >= n}
        samples = [member.sample_of(point) for member, point in entries.items()]
        resamples = max(math.ceil(self.schedule.resamples(n)), 1)
        lacking = np.array([sample.lacking(resamples) for sample in samples])
        if len(entries) == 1:
            winner = 0
        elif not entries or lacking.sum() > self.remaining:
            return
        elif self.margin:
            winner = yield from self._first_within_margin(np.array(list(entries.values())), resamples)
        else:
            winner = yield from self._lowest(samples, lacking)
        self.chosen = list(entries)[winner].solver
        self.recommendation = self.chosen.recommendation
        if self.sharing:
            for solver in self.solvers:
                solver.offer = None if solver is self.chosen else self.recommendation

    @staticmethod
    def _lowest(samples: list[Sample], lacking: Counts) -> Evaluating[int]:
        means = yield from measure(np.array([sample.point for sample in samples]), lacking)
        for sample, mean, count in zip(samples, means, lacking, strict=True):
            sample.count += count
            sample.total += mean * count
        return int(np.argmin([sample.total / sample.count for sample in samples]))

    def _first_within_margin(self, points: Floats, resamples: int) -> Evaluating[int]:
        groups = min(resamples, 10)
        means = yield from measure(np.tile(points, (groups, 1)), resamples // groups)
        means = means.reshape(groups, len(points))
        losses = means.mean(axis=0)
        best = losses.argmin()
        errors = (means - means[:, [best]]).std(axis=0) / math.sqrt(max(groups - 1, 1))
        return int((losses <= losses[best] + self.margin * errors).argmax())

    def _move_to(self, point: Floats) -> None:
        super()._move_to(point)
        for solver in self.solvers:
            solver.offer = point
