"""Regret against each expert, and against quantiles of the experts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from aggregator.core.summary import RegretSummary
from aggregator.numerics import Floats, Ints

EPSILONS = 0.1, 0.25, 0.5


@dataclass(frozen=True)
class Regret:
    """How far we trail the experts, in the units of the loss. Below 0, we did better.

    >>> from aggregator import Aggregator
    >>> mix = Aggregator("mean")
    >>> mix({"gam": 10.0, "gbm": 14.0}, 10.0)
    12.0
    >>> mix.regret().experts
    {'gam': 4.0, 'gbm': -12.0}
    """

    experts: dict[str, float]
    """Our loss minus each expert's, summed over the rounds in which that expert was present."""
    quantiles: dict[float, float]
    """For each ε, the regret at rank ⌈εK⌉ from the largest."""
    bounds: dict[float, dict[str, float]] = field(default_factory=dict)
    """Where the rule's guarantee applies: the prior-weighted `mean` regret over those ranks, and its `bound`."""

    @staticmethod
    def of(
        names: Sequence[str], regrets: Floats, prior: Floats, bound: Callable[[Ints], float | None] = lambda _: None
    ) -> "Regret":
        """Rank the experts that have a prior, which are those that have been present."""
        seen = np.flatnonzero(prior).tolist()
        ranked = np.array(sorted(seen, key=lambda k: (-regrets[k], names[k])), dtype=np.int64)
        quantiles, bounds = {}, {}
        for epsilon in EPSILONS if seen else ():
            chosen = ranked[: math.ceil(round(epsilon * len(seen), 9))]
            quantiles[epsilon] = float(regrets[chosen[-1]])
            if (guarantee := bound(chosen)) is not None:
                mean = float(np.average(regrets[chosen], weights=prior[chosen]))
                bounds[epsilon] = {"mean": mean, "bound": guarantee}
        return Regret({names[k]: float(regrets[k]) for k in seen}, quantiles, bounds)

    @staticmethod
    def from_json(plain: RegretSummary) -> "Regret":
        quantiles = {float(epsilon): regret for epsilon, regret in plain["quantiles"].items()}
        bounds = {float(epsilon): bound for epsilon, bound in plain["bounds"].items()}
        return Regret(plain["experts"], quantiles, bounds)

    def as_json(self) -> RegretSummary:
        return {
            "experts": self.experts,
            "quantiles": {str(epsilon): regret for epsilon, regret in self.quantiles.items()},
            "bounds": {str(epsilon): bound for epsilon, bound in self.bounds.items()},
        }
