"""All that went into one issued forecast, as plain data."""

import math
from collections.abc import Sequence
from typing import Any

from aggregator.core.intervals import interval_names
from aggregator.core.rounds import Rounds


def explain(
    rounds: Rounds, i: int, names: Sequence[str], levels: Sequence[float] = (), quantiles: Sequence[float] = ()
) -> dict[str, Any]:
    """Round i, whose `forecast` is `offset` plus the sum of weight × value over its `experts`."""
    head = rounds.head[i]
    cells = zip(names, rounds.given[i].tolist(), rounds.trust[i].tolist(), rounds.weights[i].tolist(), strict=False)
    experts: dict[str, dict[str, float]] = {}
    absent: dict[str, str] = {}
    for name, value, trust, weight in cells:
        if trust > 0:
            experts[name] = {"value": value, "weight": weight}
        else:
            absent[name] = f"wild: {value:g}" if math.isfinite(value) else "no forecast"
    bounds = zip(interval_names(levels, quantiles), rounds.bounds[i].tolist(), strict=False)
    forecasts = [("forecast", float(head["forecast"])), *bounds]
    found = {name: value if math.isfinite(value) else None for name, value in forecasts}
    return found | {"offset": float(head["offset"]), "experts": experts, "absent": absent}


def explain_levels(rounds: Rounds, names: Sequence[str], levels: Sequence[float] = ()) -> dict[str, Any]:
    """One round: a point forecast, or under `quantiles` each of its levels."""
    rows = [explain(rounds, i, names, levels) for i in range(rounds.size)]
    taus = rounds.head["tau"].tolist()
    return {"quantiles": dict(zip(map(str, taus), rows, strict=True))} if taus[0] else rows[0]
