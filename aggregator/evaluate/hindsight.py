"""The optimisers behind the oracles.

One Newton method serves every loss. As a linear program, absolute loss on 20,000 rows of 10 experts takes HiGHS over
500 times as long.
"""

from typing import NamedTuple

import numpy as np

from aggregator import losses
from aggregator.evaluate.scoring import Scoring
from aggregator.numerics import Floats

TOLERANCE = 1e-7
"""The share of the loss that a mixture may leave ungained."""
_BLOCK = 8_192


def best_mixture(forecasts: Floats, scoring: Scoring, start: Floats, *, convex: bool) -> Floats:
    """The weights with the least loss on K×T forecasts.

    Newton's method needs a smooth loss, so a loss with a corner is blurred, and then less and less so.
    """
    at_start = scoring.values(start @ forecasts).sum()
    typical = float(np.mean(np.abs(start @ forecasts - scoring.y)))
    if typical == 0:
        return start
    experts, rows = forecasts.shape
    # Under log loss, certain forecasts have no slope to follow: begin inside.
    weights = 0.5 * (start + 1 / experts) if convex and scoring.loss.kind == losses.LOG else start
    for share in 0.1 ** np.arange(8):
        weights = _descend(forecasts, scoring, weights, share * typical, convex)
        # Blurring costs about its width on each row near the corner, where the optimum puts K rows.
        if not scoring.has_corner or share * (share + experts / rows) < 20 * TOLERANCE:
            break
    return weights if scoring.values(weights @ forecasts).sum() < at_start else start


def _descend(forecasts: Floats, scoring: Scoring, weights: Floats, blur: float, convex: bool) -> Floats:
    """Newton's method with a backtracking line search, at one width of blur."""
    mixed = weights @ forecasts
    total = scoring.values(mixed, blur).sum()
    for _ in range(50):
        slope, curvature = scoring.derivatives(mixed, blur)
        gradient, hessian = np.zeros(weights.size), np.zeros((weights.size, weights.size))
        for first in range(0, mixed.size, _BLOCK):
            rows = slice(first, first + _BLOCK)
            # A convex step sums to 0, so subtracting the mixture changes nothing but the rounding, which shrinks.
            block = forecasts[:, rows] - mixed[rows] if convex else forecasts[:, rows]
            gradient += block @ slope[rows]
            hessian += (block * curvature[rows]) @ block.T
        step = _simplex_step(hessian, gradient, weights) if convex else _solve(hessian, -gradient)
        if -gradient @ step <= 1e-3 * TOLERANCE * total:
            break
        change, before = step @ forecasts, total
        for length in 0.5 ** np.arange(40):
            total = scoring.values(mixed + length * change, blur).sum()
            if total < before + 0.1 * length * (gradient @ step):
                break
        else:
            break
        weights, mixed = weights + length * step, mixed + length * change
        if before - total <= TOLERANCE * total and length == 1:
            break
    return weights


def _solve(matrix: Floats, target: Floats) -> Floats:
    """Solve a positive semidefinite system whose rows may differ greatly in scale, or repeat."""
    scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0))
    steadied = matrix / np.outer(scale, scale) + 1e-13 * np.eye(scale.size)
    return np.asarray(np.linalg.solve(steadied, target / scale) / scale)


def _simplex_step(hessian: Floats, gradient: Floats, start: Floats) -> Floats:
    """The step from `start` to the minimum of a quadratic over convex weights, by the active set method."""
    weights, free = start.copy(), start > 0
    for _ in range(4 * start.size + 20):
        slope = gradient + hessian @ (weights - start)
        # The largest weight takes up the others' changes.
        pivot = int(weights.argmax())
        others = np.flatnonzero(free & (np.arange(start.size) != pivot))
        cross = hessian[others, pivot]
        reduced = hessian[np.ix_(others, others)] - cross - cross[:, None] + hessian[pivot, pivot]
        step = np.zeros(start.size)
        step[others] = _solve(reduced, slope[pivot] - slope[others])
        step[pivot] = -step.sum()
        room = np.divide(weights, -step, out=np.full(start.size, np.inf), where=step < 0)
        weights = np.maximum(weights + min(room.min(), 1.0) * step, 0.0)
        if room.min() < 1:
            weights[room.argmin()], free[room.argmin()] = 0.0, False
            continue
        slope = gradient + hessian @ (weights - start)
        gain = np.where(free, 0.0, slope[pivot] - slope)
        if gain.max() <= 1e-10 * abs(gradient @ (weights - start)):
            break
        free[gain.argmax()] = True
    return np.asarray(weights / weights.sum() - start)


class Spell(NamedTuple):
    """From this time on, this expert is followed."""

    start: int
    expert: int


def best_sequence(suffered: Floats, switches: int) -> list[Spell]:
    """From K×T losses, the best sequence of experts with at most so many switches.

    With C the cumulative losses, the least loss before t with one more switch is the minimum over k and s ≤ t of
    least[s] + C[k, t] − C[k, s], which is a running minimum.
    """
    experts, times = suffered.shape
    floor = suffered.min(axis=0)
    # No loss above the best expert's total is ever chosen. Capping them keeps the cumulative sums precise.
    cap = 2 * (suffered.sum(axis=1).min() - floor.sum()) or 1.0
    cumulative = np.zeros((experts, times + 1))
    for k in range(experts):
        np.minimum(suffered[k] - floor, cap).cumsum(out=cumulative[k, 1:])
    least = [np.where(np.arange(times + 1) == 0, 0.0, np.inf)]
    for _ in range(min(switches, times - 1)):
        improved = least[-1].copy()
        for row in cumulative:
            np.minimum(improved, row + np.minimum.accumulate(least[-1] - row), out=improved)
        least.append(improved)
    # Trace the best sequence back from the end.
    spells: list[Spell] = []
    end = times
    while end:
        before = least.pop()[:end]
        starts = [int((before - row[:end]).argmin()) for row in cumulative]
        totals = before[starts] + cumulative[:, end] - cumulative[np.arange(experts), starts]
        expert = int(totals.argmin())
        end = starts[expert]
        if spells and spells[0].expert == expert:
            del spells[0]
        spells.insert(0, Spell(end, expert))
    return spells
