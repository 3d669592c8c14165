"""Solvers and portfolios by name: the eleven of the paper's Table 1, and the default."""

from functools import partial

from aggregator.errors import InputError
from aggregator.portfolio.nopa import Portfolio, Schedule
from aggregator.portfolio.solver import Method, Seed, Solver
from aggregator.portfolio.solvers.evolution import Evolution
from aggregator.portfolio.solvers.fabian import Fabian
from aggregator.portfolio.solvers.newton import Newton
from aggregator.portfolio.solvers.rsaes import RSAES
from aggregator.portfolio.solvers.surface import Surface
from aggregator.portfolio.task import Task

PAPER_SOLVERS: dict[str, Method] = {
    "rsaes": RSAES,
    "fabian1": partial(Fabian, decay=0.49),
    "fabian2": partial(Fabian, decay=0.05),
    "newton1": partial(Newton, width=10, decay=1),
    "newton2": partial(Newton, width=100, decay=4),
}


def _numbered(digits: str) -> list[Method]:
    """The solvers that a name such as p12345 lists, by their numbers in the paper."""
    return [list(PAPER_SOLVERS.values())[int(digit) - 1] for digit in digits]


PAPER_PORTFOLIOS: dict[str, Method] = {
    f"p{digits}{suffix}": partial(Portfolio, members=_numbered(digits), sharing=bool(suffix))
    for digits in ("12345", "22", "222")
    for suffix in ("", "+sharing")
}


def _wide_evolution(task: Task, seed: Seed) -> Solver:
    return Evolution(Task(task.start, task.budget, bounds=(task.lower, task.upper), scale=3 * task.scale), seed)


def default_portfolio(task: Task, seed: Seed = None) -> Portfolio:
    """Two self-tuning solvers, compared when the leader has had 1/18, 1/6 and 1/2 of the budget.

    The other is kept at 40% of the leader's evaluations. `Surface` is preferred while the two cannot be told apart,
    since where a quadratic fits it is more precise than any comparison can show.
    """
    members: list[Method] = [Surface, Evolution]
    if task.dimension > Surface.max_dimension:
        members = [Evolution, _wide_evolution]

    def comparisons(n: int) -> float:
        return n + task.budget * 3.0**n / 54

    schedule = Schedule(comparisons, resamples=lambda n: 2 + comparisons(n) / 25, lag=lambda r: 0.4 * r)
    return Portfolio(task, seed, members=members, schedule=schedule, run_ahead=True, margin=2)


METHODS: dict[str, Method] = {
    "nopa": default_portfolio,
    "evolution": Evolution,
    "surface": Surface,
    **PAPER_SOLVERS,
    **PAPER_PORTFOLIOS,
    "inopa": partial(Portfolio, members=_numbered("12345"), run_ahead=True),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"there is no method {name!r}: choose one of {', '.join(METHODS)}")
    return METHODS[name]
