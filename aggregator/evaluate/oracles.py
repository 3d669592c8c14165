"""Oracles: what could have been done with hindsight, on the rows that the rules were scored on.

An absent expert is taken to have given the plain mean of those present. So every oracle forecasts every row, and none
can win by sitting out the hard ones.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from aggregator import losses
from aggregator.errors import InputError
from aggregator.evaluate.hindsight import best_mixture, best_sequence
from aggregator.evaluate.scoring import Scoring
from aggregator.losses import Loss
from aggregator.numerics import HUGE, Floats

SWITCHES = 10
MAX_MIXED = 1_000
"""Mixtures of more experts than this are left out: their cost grows with the cube."""


def oracles(
    X: Floats, y: Floats, names: Sequence[str], loss: Loss, taus: Floats | None = None, switches: int | None = None
) -> list[dict[str, Any]]:
    """The best expert, convex mixture, linear mixture, and sequence of experts with at most `switches` changes.

    X is T×K in time order, with NaN for absent. `taus` is each row's quantile level, rising within a time. A loss of
    the user's own gets no mixtures, since it need not be convex.

    >>> found = oracles(np.array([[0.0, 4.0], [1.0, 5.0]]), np.array([1.0, 2.0]), ["a", "b"], losses.Square())
    >>> found[0]["expert"], round(found[1]["weights"]["a"], 6)
    ('a', 0.75)
    """
    switches = SWITCHES if switches is None else switches
    if switches < 0:
        raise InputError(f"the number of switches must be 0 or more, not {switches}")
    y = np.asarray(y, dtype=float)
    forecasts = np.array(np.transpose(X), dtype=float, order="C")
    present = np.abs(forecasts) < HUGE
    rows = np.flatnonzero(present.any(axis=0) & _scorable(loss, y))
    if not rows.size:
        return []
    seen = present.any(axis=1)
    if rows.size < y.size or not seen.all():
        forecasts, present = forecasts[seen].take(rows, axis=1), present[seen].take(rows, axis=1)
        names = [name for name, was in zip(names, seen, strict=True) if was]
    if not present.all():
        np.copyto(forecasts, forecasts.mean(axis=0, where=present), where=~present)
    levels = None if taus is None else np.asarray(taus, dtype=float)[rows]
    # The first row of each time. A level that does not rise begins a new time.
    starts = np.arange(rows.size) if levels is None else np.flatnonzero(np.diff(levels, prepend=2) <= 0)
    scoring = Scoring(loss, y[rows], levels)

    def result(name: str, forecast: Floats, **details: Any) -> dict[str, Any]:
        error = forecast - scoring.y
        return {
            "name": name,
            "mean_loss": float(scoring.values(forecast).mean()),
            "rmse": float(np.sqrt(np.mean(error**2))),
            "mae": float(np.abs(error).mean()),
            "rounds": rows.size,
        } | details

    suffered = np.array([scoring.values(forecast) for forecast in forecasts])
    best = int(suffered.sum(axis=1).argmin())
    found = [result("best expert", forecasts[best], expert=names[best], present=int(present[best].sum()))]

    if loss.kind != losses.CUSTOM and len(names) <= MAX_MIXED:
        weights = (np.arange(len(names)) == best).astype(float)
        for kind in "convex", "linear":
            weights = best_mixture(forecasts, scoring, weights, convex=kind == "convex")
            named = dict(zip(names, weights.tolist(), strict=True))
            found.append(result(f"best {kind} mixture", weights @ forecasts, weights=named))
        if starts.size < 10 * len(names):
            found[-1]["note"] = f"overfits: {len(names)} free weights for {starts.size} outcomes"

    by_time = suffered if levels is None else np.add.reduceat(suffered, starts, axis=1)
    spells = best_sequence(by_time, switches)
    firsts = [int(starts[time]) for time, _ in spells]
    followed = np.repeat([k for _, k in spells], np.diff([*firsts, rows.size]))
    sequence = [{"row": int(rows[first]), "expert": names[k]} for first, (_, k) in zip(firsts, spells, strict=True)]
    name = f"best with {switches} switch{'' if switches == 1 else 'es'}"
    return [*found, result(name, forecasts[followed, np.arange(rows.size)], switches=switches, sequence=sequence)]


def _scorable(loss: Loss, y: Floats) -> Any:
    """The outcomes for which the loss is defined."""
    if loss.kind == losses.LOG:
        return (y >= 0) & (y <= 1)
    return (np.abs(y) < HUGE) & ((y != 0) | (loss.kind != losses.PERCENTAGE))
