"""The demand to plan for, from the forecasts and intervals that `aggregator run` wrote."""

import re
from statistics import NormalDist

import numpy as np

from aggregator.errors import InputError
from aggregator.portfolio.problems.unit_commitment import Demand
from streams.table import Batch, Table


def latest_demand(table: Table) -> tuple[Demand, Batch]:
    """The demand that the last origin forecast, and that origin's rows.

    Its two halves are the normal distributions that meet the ends of the widest interval.
    """
    rows = Batch.concat([])
    for batch in table.batches():
        rows = Batch.concat([rows, batch]) if len(rows) else batch
        if table.origin:
            rows = rows[rows.columns[table.origin] == rows.columns[table.origin][-1]]
    if len(np.unique(rows.times)) < len(rows):
        raise InputError(f"{table.name} has several forecasts for one time: keep the rows of one series")
    median = rows.columns[str(table.target)]
    if np.isnan(median).any():
        line = table.line(rows.rows[np.isnan(median).argmax()])
        raise InputError(f"{table.name}, line {line}: the forecast is blank. Forecast again from a longer past")

    levels = [name.removeprefix("lo_") for name in table.numeric if re.fullmatch(r"lo_[1-9]\d?(\.\d+)?", name)]
    level = max((level for level in levels if f"hi_{level}" in table.numeric), key=float, default=None)
    spreads = np.full((2, len(rows)), np.nan)
    if level:
        spreads = np.array([median - rows.columns[f"lo_{level}"], rows.columns[f"hi_{level}"] - median])
        spreads /= NormalDist().inv_cdf(0.5 + float(level) / 200)
    if unknown := (~np.isfinite(spreads)).any(axis=0).sum():
        table.notes.append(f"demand is taken as certain at {unknown} of {len(rows)} steps, which have no interval")
    below, above = np.nan_to_num(spreads, posinf=0).clip(0)
    return Demand(median, below, above), rows
