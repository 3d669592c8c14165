"""Stochastic unit commitment: when to release stored water, so that a thermal plant meets the rest cheaply."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from aggregator.errors import InputError
from aggregator.portfolio.problems.problem import Problem
from aggregator.portfolio.solver import BATCH
from aggregator.portfolio.task import Floats

SHORTAGE_PRICE = 10.0


class Demand(NamedTuple):
    """Each step's median, and the standard deviations of the normal halves below and above it."""

    median: Floats
    below: Floats
    above: Floats

    @classmethod
    def cyclic(cls, steps: int) -> "Demand":
        """A cycle of 7 steps that swings by 40% around 1, uncertain by 10%."""
        if steps < 1:
            raise InputError(f"a plan needs at least 1 step, not {steps}")
        median = 1 - 0.4 * np.cos(2 * np.pi * np.arange(steps) / 7)
        return cls(median, median / 10, median / 10)


class UnitCommitment(Problem):
    """A conformant plan gives, for each step and stock, the share of its turbine's power to release if there is water.

    Over the horizon the stocks get `water` times the demand: half at the start, and half as inflows, uniform from 0 to
    twice their mean. Stock i has a share proportional to i, and spills above 1.5 times its first level. The turbines
    are equal and can together meet the mean demand. In units of the mean demand, thermal power g costs g², up to the
    capacity `thermal`, and shortage costs 10 a unit. The loss is the mean cost of a step.
    """

    bounds = (0.0, 1.0)

    def __init__(self, demand: Demand, stocks: int = 3, *, water: float = 0.3, thermal: float = 1.0) -> None:
        self.unit = float(demand.median.mean())
        if not self.unit > 0:
            raise InputError(f"the mean demand is {self.unit:g}: there is nothing to plan for unless it is above 0")
        if stocks < 1 or not (0 <= water < np.inf and thermal >= 0):
            raise InputError("unit commitment needs at least 1 stock, and water and thermal of at least 0")
        self.demand, self.stocks, self.steps, self.thermal = demand, stocks, len(demand.median), float(thermal)
        self.start = np.full(self.steps * stocks, 0.5)
        sizes = np.arange(1.0, stocks + 1)
        self._inflows = water / 2 * sizes / sizes.sum()

    def simulate(self, points: Floats, rng: np.random.Generator) -> Floats:
        losses, _unmet = self._episodes(points, rng)
        return losses

    def table(self, point: Floats) -> dict[str, ArrayLike]:
        """In the units of demand: the releases asked for, and the thermal power and shortage to expect."""
        releases = point.reshape(self.steps, self.stocks) * self.unit / self.stocks
        _, residual = self._episodes(np.tile(point, (BATCH, 1)), np.random.default_rng(0))
        return {
            "demand": self.demand.median,
            **{f"release_{i + 1}": releases[:, i] for i in range(self.stocks)},
            "thermal": residual.clip(0, self.thermal).mean(axis=0) * self.unit,
            "shortage": (residual - self.thermal).clip(0).mean(axis=0) * self.unit,
        }

    def _episodes(self, plans: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Each plan's loss, and the demand that water left unmet at each step."""
        shocks = rng.standard_normal((len(plans), self.steps))
        median, below, above = self.demand
        unmet = (median + shocks * np.where(shocks < 0, below, above)) / self.unit
        losses = np.empty(len(plans))
        _dispatch(plans, unmet, rng.random(plans.shape), self._inflows, self.thermal, losses)
        return losses, unmet


@njit(cache=True)  # type: ignore[untyped-decorator]
def _dispatch(plans: Floats, unmet: Floats, rain: Floats, inflows: Floats, capacity: float, losses: Floats) -> None:
    steps, stocks = unmet.shape[1], len(inflows)
    turbine = 1 / stocks
    levels = np.empty(stocks)
    for row in range(len(plans)):
        for i in range(stocks):
            levels[i] = steps * inflows[i]
        cost = 0.0
        for step in range(steps):
            for i in range(stocks):
                at = step * stocks + i
                level = levels[i] + 2 * inflows[i] * rain[row, at]
                release = min(plans[row, at] * turbine, level)
                levels[i] = min(level - release, 1.5 * steps * inflows[i])
                unmet[row, step] -= release
            thermal = min(max(unmet[row, step], 0.0), capacity)
            cost += thermal**2 + SHORTAGE_PRICE * max(unmet[row, step] - capacity, 0.0)
        losses[row] = cost / steps
