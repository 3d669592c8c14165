"""`aggregator search`: direct policy search on a simulated problem."""

import json
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from aggregator.cli.common import check_distinct, followed_by, say
from aggregator.cli.options import Json
from aggregator.errors import InputError
from aggregator.progress import progress_bar

if TYPE_CHECKING:
    from aggregator.portfolio.problems.problem import Problem

search = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Find a plan or a policy for a simulated, noisy problem."
)

Method = Annotated[
    str, typer.Option(metavar="NAME", help="A solver or a portfolio, such as nopa, fabian2, rsaes, p12345 or inopa.")
]
Budget = Annotated[int, typer.Option(metavar="N", help="Evaluations to spend.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same result.")]
Out = Annotated[str | None, typer.Option(metavar="FILE", help="The plan or policy. Default: stdout, unless --json.")]
Convergence = Annotated[
    str | None, typer.Option(metavar="FILE", help="The expected loss of the recommendation as the search went on.")
]


class _Case(NamedTuple):
    problem: "Problem"
    labels: dict[str, Any] | None = None
    """Columns to put before those of the solution."""
    inputs: Sequence[str] = ()


def _run(
    case: _Case,
    method: Method = "nopa",
    budget: Budget = 100_000,
    seed: Seed = 0,
    out: Out = None,
    convergence: Convergence = None,
    as_json: Json = False,
) -> None:
    import numpy as np

    from streams.writer import Writer

    problem, out = case.problem, out or (None if as_json else "-")
    check_distinct({"--out": out, "--convergence": convergence, "--json": "-" if as_json else None})
    with ExitStack() as stack:
        plan_file, convergence_file = (
            stack.enter_context(Writer(path, inputs=case.inputs)) if path else None for path in (out, convergence)
        )
        with progress_bar("Searching", budget) as progress:
            result = problem.search(method, budget, seed, progress)
        plan = {name: np.asarray(values) for name, values in ((case.labels or {}) | problem.table(result.x)).items()}
        if plan_file:
            plan_file.write(plan)
        if convergence_file:
            counts, points = zip(*result.history, strict=True)
            losses, errors = np.transpose([problem.score(point, batches=1) for point in points])
            convergence_file.write({"evaluations": np.array(counts), "loss": losses, "standard_error": errors})

    before, after = problem.score(problem.start), problem.score(result.x)
    if as_json:
        summary = {
            "method": method,
            "evaluations": result.evaluations,
            "start_loss": before.mean,
            "loss": after.mean,
            "standard_error": after.error,
            "solution": {name: values.tolist() for name, values in plan.items()},
        }
        print(json.dumps(summary, indent=2))
    else:
        print(
            f"{method} took the expected loss from {before.mean:.4g} to {after.mean:.4g} "
            f"(standard error {after.error:.2g}) in {result.evaluations:,} evaluations",
            file=sys.stderr,
        )


@search.command()
@followed_by(_run)
def sphere(
    dimension: Annotated[int, typer.Option(max=10_000, help="d, the number of parameters.")] = 5,
    z: Annotated[float, typer.Option(help="0 for additive noise, 2 for multiplicative.")] = 0,
    p: Annotated[float, typer.Option(help="0 is well conditioned, 2 is not.")] = 0,
    noise: Annotated[float, typer.Option(help="D, the strength of the noise.")] = 1,
) -> _Case:
    """Find the bottom of a noisy quadratic bowl."""
    from aggregator.portfolio.problems.sphere import Sphere

    return _Case(Sphere(dimension, z=z, p=p, noise=noise))


@search.command()
@followed_by(_run)
def cart_pole(
    neurons: Annotated[int, typer.Option(max=1000, help="Hidden neurons, of 4 weights each.")] = 2,
) -> _Case:
    """Train a neural policy to balance a pole on a cart."""
    from aggregator.portfolio.problems.cart_pole import CartPole

    return _Case(CartPole(neurons))


@search.command()
@followed_by(_run)
def unit_commitment(
    demand: Annotated[
        str | None, typer.Option(metavar="FILE", help="Plan for the last origin of the --out file of `run`.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(max=10_000, help="T, the steps of a made-up demand, without --demand. Default: 21.")
    ] = None,
    stocks: Annotated[int, typer.Option(max=100, help="St, the number of reservoirs.")] = 3,
    water: Annotated[float, typer.Option(help="The water expected, as a share of the total demand.")] = 0.3,
    thermal: Annotated[float, typer.Option(help="The thermal capacity, as a share of the mean demand.")] = 1.0,
) -> _Case:
    """Plan the release of stored water, beside a thermal plant, against uncertain demand and inflows."""
    from aggregator.portfolio.problems.forecasts import latest_demand
    from aggregator.portfolio.problems.unit_commitment import Demand, UnitCommitment
    from streams.reader import read
    from streams.table import Reading

    if demand is None:
        needs = Demand.cyclic(21 if steps is None else steps)
        when: dict[str, Any] = {"step": range(1, len(needs.median) + 1)}
    elif steps is None:
        table = read(demand, Reading("forecast", find_origin=True))
        needs, rows = latest_demand(table)
        when = {"time": table.clock.format(rows.times).to_pylist()}
        say(*table.notes)
    else:
        raise InputError("--demand sets the number of steps: leave out --steps, or give `run` another --horizon")
    return _Case(UnitCommitment(needs, stocks, water=water, thermal=thermal), when, [demand] if demand else [])
