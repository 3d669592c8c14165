"""The answers to posted forecasts and outcomes. A post has a row for each quantile level, or one for a point."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from aggregator.core.intervals import interval_names
from aggregator.core.rounds import Rounds
from aggregator.numerics import Floats
from aggregator.service.bodies import Forecasts, Outcome

Answer = dict[str, Any]


def combined(
    items: Iterable[Forecasts], sizes: list[int], rounds: Rounds, names: list[str], levels: Sequence[float]
) -> list[Answer]:
    """`names` are the experts that the stream had when these rounds were issued."""
    head = rounds.head
    if head["tau"][0]:
        parts = (rounds.part(rows.start, rows.stop) for rows in _slices(sizes))
        return [_quantiles(item, part, names) for item, part in zip(items, parts, strict=True)]
    weights = map(dict, map(zip, itertools.repeat(names), rounds.weights.tolist()))
    rows = zip(items, head["forecast"].tolist(), head["offset"].tolist(), weights, strict=True)
    answers = [
        {"key": item["key"], "forecast": forecast, "offset": offset, "weights": own}
        for item, forecast, offset, own in rows
    ]
    for name, bounds in zip(interval_names(levels), rounds.bounds.T.tolist(), strict=True):
        for answer, bound in zip(answers, bounds, strict=True):
            answer[name] = bound
    return answers


def acknowledged(items: Iterable[Outcome], sizes: list[int], forecasts: Floats, losses: Floats) -> list[Answer]:
    """Quantiles have no one forecast, and their loss is the mean over the levels."""
    points, means = forecasts.tolist(), losses.tolist()
    if len(points) > len(sizes):
        points = [points[rows.start] if len(points[rows]) == 1 else None for rows in _slices(sizes)]
        means = [_mean_of_known(means[rows]) for rows in _slices(sizes)]
    return [
        {"key": item["key"], "y": item["y"], "forecast": forecast, "loss": loss}
        for item, forecast, loss in zip(items, points, means, strict=True)
    ]


def _quantiles(item: Forecasts, rounds: Rounds, names: list[str]) -> Answer:
    """The weights are means over the levels."""
    quantiles = {str(tau): forecast for tau, forecast in rounds.head[["tau", "forecast"]].tolist()}
    weights = dict(zip(names, rounds.weights.mean(axis=0).tolist(), strict=False))
    return {"key": item["key"], "quantiles": quantiles, "weights": weights}


def _slices(sizes: list[int]) -> Iterator[slice]:
    return itertools.starmap(slice, itertools.pairwise(itertools.accumulate(sizes, initial=0)))


def _mean_of_known(losses: list[float]) -> float:
    known = [loss for loss in losses if not math.isnan(loss)]
    return sum(known) / len(known) if known else math.nan
