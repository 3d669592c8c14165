"""Views: the features of one issue on a common scale, with the way from outcomes to scores and back."""

import math
from typing import NamedTuple

import numpy as np

from experts.features.lags import LEVELS
from experts.jit import Floats, Singles, compiled, inner

FEATURE_LIMIT, SCORE_LIMIT = 12.0, 20.0
GAUGE_MEMORY = 20_000
GRID = 2.0**16
GUIDES = ("guide", "guide_last", "guide_day1", "guide_day")
"""The levels that a forecast column adds."""


class Recipe(NamedTuple):
    """Sums of levels: a first guess at the outcome, and then the features, of which the first few fade with lead."""

    compressed: bool
    takes_prior: bool
    """Whether the prior-fitted network's forecast, where there is one, takes the first guess's place."""
    guess: str
    contrasts: tuple[str, ...]

    def matrix(self, guides: int) -> Floats:
        """One row for each level, one column for each sum. `base` stands for the guess, `drift` for the day's."""
        width = len(LEVELS) + guides * len(GUIDES)
        unit = np.eye(width)
        terms = dict(zip(LEVELS, unit, strict=False))

        def total(expression: str) -> Floats:
            words = expression.replace("- ", "-").replace("+ ", "").split()
            return sum((-terms[word[1:]] if word[0] == "-" else terms[word] for word in words), np.zeros(width))

        terms["drift"] = total("day - usual_day")
        terms["base"] = total(self.guess)
        sums = [terms["base"], *map(total, self.contrasts)]
        for start in range(len(LEVELS), width, len(GUIDES)):
            terms |= dict(zip(GUIDES, unit[start:], strict=False))
            sums += map(total, ("guide - base", "last - guide_last", "day1 - guide_day1", "day - guide_day"))
        return np.array(sums)


RECIPES = {
    "anomaly": Recipe(
        compressed=True,
        takes_prior=True,
        guess="usual + drift",
        contrasts=(
            "last - usual_last - drift",
            "last - usual_last - second + usual_second",
            "recent - usual_recent - drift",
            "drift",
            "day1 - usual_day1 - drift",
            "week - usual_week - drift",
            "week1 - usual - day_week_ago + usual_day",
            "usual - usual_day",
            "second - usual_second - third + usual_third",
            "day2 - usual_day2 - drift",
            "day3 - usual_day3 - drift",
            "days - usual_days - week + usual_week",
            "week2 - usual",
            "day_week_ago - usual_day",
            "last - usual_last - last_yesterday + usual_last_yesterday",
            "last_week_ago - usual_last_week_ago - day_week_ago + usual_day",
            "usual_days - usual",
            "usual_day1 - usual",
            "usual_last - usual_day",
            "usual_near - usual",
            "day1_near - day1",
            "high - day",
            "low - day",
            "last - second",
            "month - week",
            "analogue - base",
            "shifted_analogue - analogue",
            "median - base",
            "quarter2 - day",
            "quarter3 - day",
            "quarter4 - day",
            "day_before - day",
        ),
    ),
    "profile": Recipe(
        compressed=False,
        takes_prior=False,
        guess="day",
        contrasts=tuple(
            f"{level} - day"
            for level in (
                *("last", "second", "recent", "usual", "day1", "week1", "days", "week", "third", "last_yesterday"),
                *("last_week_ago", "usual_last", "usual_recent", "usual_day", "usual_week", "day_week_ago", "day2"),
                *("day3", "usual_day1", "usual_days", "week2", "usual_near", "day1_near", "high", "low"),
                *("analogue", "shifted_analogue", "median", "quarter2", "quarter3", "quarter4", "day_before"),
            )
        ),
    ),
}
FADING = 3


class View(NamedTuple):
    """Features `x`, and for each row of them a frame: the series' size, its bend, the first guess and the scale."""

    x: Singles
    frames: Floats


@inner
def _squash(value: float, bend: float) -> float:
    """Like a square root above `bend`, straight below it, and odd. No bend leaves the value alone."""
    return value / (math.sqrt(abs(value) + bend) + math.sqrt(bend)) if bend else value


@inner
def _rounded(value: float, limit: float) -> float:
    """Clip, and round to a grid, so that learners see the very same numbers whatever the unit of the series."""
    return np.floor(min(max(value, -limit), limit) * GRID + 0.4142) / GRID if value == value else 0.0


@compiled
def project(
    levels: Floats, context: Floats, sums: Floats, size: float, deviation: float, bend: float,
    gauge: Floats, x: Singles, frames: Floats,
) -> None:  # fmt: skip
    """Fill `x` with the fading contrasts, all contrasts, and the context; fill the frames.

    The context's last column says how much has not yet faded.
    `gauge` keeps each contrast's mean size, and last their count. Small contrasts are magnified halfway to the rest.
    """
    unit = size if size else 1.0
    spread = deviation / unit + 1e-9
    scale = spread / (2 * math.sqrt(1 + bend)) if bend else spread
    squashed = np.empty(levels.shape[1])
    for row in range(len(levels)):
        for k in range(len(squashed)):
            squashed[k] = _squash(levels[row, k] / unit, bend)
        for k in range(len(sums)):
            total = 0.0
            for level in range(len(squashed)):
                total += sums[k, level] * squashed[level]
            if k == 0:
                frames[row, 0], frames[row, 1], frames[row, 2], frames[row, 3] = size, bend, total, scale
                continue
            x[row, FADING + k - 1] = _rounded(total / scale, FEATURE_LIMIT)
            if k <= FADING:
                x[row, k - 1] = _rounded(context[row, -1] * total / scale, FEATURE_LIMIT)
            if k == 1:
                frames[row, 2] += context[row, -1] * total
        gauge[-1] = min(gauge[-1] + 1, GAUGE_MEMORY)
        for k in range(len(gauge) - 1):
            gauge[k] += (abs(x[row, k]) - gauge[k]) / gauge[-1]
            x[row, k] /= math.sqrt(2 * gauge[k] + 0.02)
        for k in range(context.shape[1]):
            x[row, FADING + len(sums) - 1 + k] = _rounded(context[row, k], FEATURE_LIMIT)


@compiled
def add_prior(prior: Floats, as_guess: bool, x: Singles, frames: Floats) -> None:
    """Put in the last feature how far the prior-fitted network's forecast lies from the first guess."""
    for row in range(len(frames) if frames[0, 0] else 0):
        value = _squash(prior[row] / frames[row, 0], frames[row, 1])
        x[row, -1] = _rounded((value - frames[row, 2]) / frames[row, 3], FEATURE_LIMIT)
        if as_guess:
            frames[row, 2] += x[row, -1] * frames[row, 3]


@compiled
def scores(frames: Floats, outcomes: Floats) -> Floats:
    """Outcomes as distances from the first guess, in units of the scale."""
    out = np.zeros(len(frames))
    for row in range(len(frames)):
        if frames[row, 0]:
            value = _squash(outcomes[row] / frames[row, 0], frames[row, 1])
            out[row] = _rounded((value - frames[row, 2]) / frames[row, 3], SCORE_LIMIT)
    return out


@compiled
def restore(frames: Floats, scores: Floats) -> Floats:
    """The inverse of `scores`."""
    out = np.zeros(len(frames))
    for row in range(len(frames)):
        value, bend = frames[row, 2] + frames[row, 3] * scores[row], frames[row, 1]
        out[row] = frames[row, 0] * (value * (abs(value) + 2 * math.sqrt(bend)) if bend else value)
    return out
