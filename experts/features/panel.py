"""What a series shows to the model that all series share: its targets' features, free of its unit, and their outcomes.

The model learns how far outcomes lie from the series' own experts, so it starts as good as they are.
"""

import math
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from experts.features.issue import Issue
from experts.features.lags import LEVELS
from experts.features.seasons import YEAR
from experts.features.training import chosen_targets
from experts.features.views import View, scores
from experts.jit import Column, Floats, Ints, Singles, compiled, inner
from experts.setup import Setup

GUIDES = "theta", "ets", "ets_log", "reverting", "smoother", "kalman", "kalman_pooled", "kalman_slow", "sparse", "pfn"
"""The experts whose forecasts are features."""
COMPARED = np.array(
    [
        LEVELS.index(name)
        for name in (
            *("last", "second", "third", "recent", "day", "week", "month", "high", "low", "day_before"),
            *("day1", "day2", "days", "usual", "usual_near", "week1", "week2", "median"),
            *("usual_last", "usual_recent", "usual_day"),
        )
    ]
)
SPANS = 1, 2, 3, 5, 8, 13, 26, 52, 104
"""The adjusted values are averaged over so many of the latest steps."""
DESCRIPTORS, PHASES, CATEGORIES, MOST_COVARIATES = 9, 26, 64, 16


class Lesson(NamedTuple):
    """One issue of one series."""

    origin: int
    size: int
    floor: float
    """No forecast may be lower."""
    view: View | None
    """Its targets, unless the series has no outcome yet."""
    x: Singles
    y: Floats
    """Earlier targets whose outcomes have come since the last issue."""


class Statics:
    """The first value of each column that describes the series."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self._first: dict[str, tuple[int, Any]] = {}

    def announce(self, steps: Ints, columns: Mapping[str, Column]) -> None:
        for name in columns.keys() & self.names:
            given = zip(steps.tolist(), columns[name].tolist(), strict=True)
            first = next(((step, value) for step, value in given if value not in (None, "") and value == value), None)
            if first and first[0] < self._first.get(name, (math.inf,))[0]:
                self._first[name] = first

    def features(self, last: int) -> Floats:
        """Each value marks two places that its hash picks. A number also gives its order of size."""
        row = np.zeros(len(self.names) + CATEGORIES if self.names else 0)
        for k, name in enumerate(self.names):
            step, value = self._first.get(name, (math.inf, ""))
            if step <= last:
                is_number = not isinstance(value, str)
                row[k] = np.clip(np.arcsinh(value) / 4, -5, 5) if is_number else 0.0
                code = zlib.crc32(f"{name}={float(value) if is_number else value}".encode())
                row[len(self.names) + np.array([code, code >> 16]) % CATEGORIES] = 1.0
        return row


class PanelFeatures:
    def __init__(self, setup: Setup, names: list[str]) -> None:
        self.setup = setup
        self.statics = Statics(setup.static)
        self._guides = np.array([names.index(name) if name in names else -1 for name in GUIDES])
        self._issues = 0
        self._waiting: list[tuple[Ints, View]] = []
        self._outcomes: dict[int, float] = {}

    def answer(self, step: int, outcome: float) -> None:
        self._outcomes[step] = outcome

    def lesson(self, origin: int, issue: Issue, forecasts: Floats, floor: float) -> Lesson:
        x, y = self._examples(origin)
        if not issue.history:
            return Lesson(origin, len(forecasts), floor, None, x, y)
        view = self._view(issue, forecasts)
        self._issues += 1
        rows = np.array(chosen_targets(len(view.x), self._issues, self.setup.every))
        kept = view if len(rows) == len(view.x) else View(view.x[rows], view.frames[rows])
        self._waiting.append((issue.steps[0] + rows, kept))
        return Lesson(origin, len(forecasts), floor, view, x, y)

    def _examples(self, origin: int) -> tuple[Singles, Floats]:
        """An issue is learned from once the time of its last target has passed."""
        features, targets = [], []
        while self._waiting and self._waiting[0][0][-1] <= origin:
            steps, (x, frames) = self._waiting.pop(0)
            y = np.array([self._outcomes.get(step, np.nan) for step in steps.tolist()])
            usable = (y == y) & (frames[:, 3] > 0)
            features.append(x[usable])
            targets.append(scores(frames[usable], y[usable]))
        oldest = min((steps[0] for steps, _ in self._waiting), default=origin + 1)
        self._outcomes = {step: y for step, y in self._outcomes.items() if step >= oldest} if self._waiting else {}
        if not features:
            return np.empty((0, 0), np.float32), np.empty(0)
        return np.concatenate(features), np.concatenate(targets)

    def _view(self, issue: Issue, forecasts: Floats) -> View:
        (adjusted, effects, logs, _), values = issue.adjusted, issue.history.values
        covariates, origin = issue.covariates
        covariates, statics = covariates[:MOST_COVARIATES], self.statics.features(issue.steps[-1])
        own = len(GUIDES) + len(COMPARED) + len(SPANS) + DESCRIPTORS
        x = np.zeros((len(forecasts), own + 3 * len(covariates) + PHASES + len(statics)), np.float32)
        frames = np.zeros((len(forecasts), 4))
        _compare(values, adjusted, effects, logs, issue.leads, forecasts, self._guides, issue.levels, x, frames)
        # Until a series has shown its own year twice, it takes the time of year from the others.
        is_young = len(values) * (self.setup.step_seconds or math.inf) < 2 * YEAR
        _describe(covariates, origin, issue.leads, issue.span.dates[:, 2], is_young, x[:, own:])
        x[:, x.shape[1] - len(statics) :] = statics
        return View(x, frames)


@inner
def _softened(value: float) -> float:
    """Like the value near 0 and like its root far out. It is rounded, so that the series' unit does not show."""
    value = min(max(value, -100.0), 100.0)
    return math.floor(value / math.sqrt(1 + abs(value)) * 4096 + 0.4142) / 4096 if value == value else 0.0


@compiled
def _compare(
    values: Floats, adjusted: Floats, effects: Floats, logs: bool, leads: Ints, forecasts: Floats, guides: Ints,
    levels: Floats, x: Singles, frames: Floats,
) -> None:  # fmt: skip
    """Fill the frames, and the features that say how far the guides, the levels and the past lie from the guess."""
    size = len(adjusted)
    plain = np.empty(size)
    for t in range(size):
        plain[t] = np.exp(adjusted[t]) if logs else adjusted[t]
    step = stride = lately = magnitude = zeros = weights = 0.0
    for t in range(size):
        weight = 0.98 ** (size - 1 - t)
        step += weight * abs(plain[t] - plain[max(t - 1, 0)])
        stride += weight * abs(plain[t] - plain[max(t - 4, 0)])
        magnitude += weight * abs(plain[t])
        zeros += weight * (values[len(values) - size + t] == 0)
        weights += weight
        lately += 0.2 * (abs(plain[t] - plain[max(t - 1, 0)]) - lately)
    step, stride, magnitude = step / weights, stride / weights, magnitude / weights
    unit = (step + stride) / 2 + magnitude * (1e-4 + 0.5 / size**2)
    means = np.zeros(len(SPANS))
    for k, span in enumerate(SPANS):
        for t in range(max(size - span, 0), size):
            means[k] += plain[t] / min(span, size)
    silence = 0
    while silence < len(values) and silence < 100 and values[len(values) - 1 - silence] == 0:
        silence += 1

    for row in range(len(leads)):
        effect = effects[leads[row] - 1]
        factor, shift = (np.exp(effect), 0.0) if logs else (1.0, effect)
        guess = present = 0.0
        for k in guides:
            if k >= 0 and forecasts[row, k] == forecasts[row, k]:
                guess += forecasts[row, k]
                present += 1
        guess = guess / present if present else values[-1]
        # Errors grow with the lead as far as changes have grown with the lag.
        growth = min(max(np.log((stride + 1e-3 * unit) / (step + 1e-3 * unit)) / np.log(4.0), 0.0), 1.0)
        scale = unit * factor * leads[row] ** (0.7 * growth) if unit else 0.0
        frames[row, 0], frames[row, 2], frames[row, 3] = 1.0, guess, scale
        if not scale:
            continue
        at = 0
        for k in guides:
            if k >= 0 and forecasts[row, k] == forecasts[row, k]:
                x[row, at] = _softened(2 * (forecasts[row, k] - guess) / scale)
            at += 1
        for k in COMPARED:
            x[row, at] = _softened((levels[row, k] - guess) / scale)
            at += 1
        for mean in means:
            x[row, at] = _softened((mean * factor + shift - guess) / scale)
            at += 1
        descriptors = (
            1.0,
            np.log(leads[row]) - 1.5,
            1 / leads[row],
            np.log(unit / magnitude) / 2 + 1,
            2 * growth - 1,
            lately / unit - 1,
            2 * zeros / weights,
            np.log1p(silence),
            min(abs(guess) / scale, 4.0) / 2,
        )
        for descriptor in descriptors:
            x[row, at] = _softened(descriptor)
            at += 1


@compiled
def _describe(covariates: Floats, origin: int, leads: Ints, fractions: Floats, annual: bool, x: Singles) -> None:
    """Each covariate at the target, the step before and the origin, beside its recent mean; and the time of year."""
    for k in range(len(covariates)):
        usual = 0.0
        for t in range(max(origin - 25, 0), origin + 1):
            usual += covariates[k, t] / min(origin + 1, 26)
        for row in range(len(leads)):
            for j, t in enumerate((origin + leads[row], origin + leads[row] - 1, origin)):
                x[row, 3 * k + j] = _softened(covariates[k, t] - usual)
    for row in range(len(leads) if annual else 0):
        place = fractions[row] * PHASES
        x[row, 3 * len(covariates) + int(place)] = 1 - place % 1
        x[row, 3 * len(covariates) + (int(place) + 1) % PHASES] = place % 1
