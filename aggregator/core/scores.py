"""The usual accuracy measures, of our forecasts, the experts' plain mean and each rival, from running sums."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aggregator.core.jit import entry, nan_kernel
from aggregator.core.rounds import Records, Rounds
from aggregator.numerics import HUGE, LARGEST, Floats

SUMS = np.dtype([(name, "f8") for name in ("rounds", "absolute", "square", "signed", "outcomes")])
Scores = dict[str, float | None]


class Scale(NamedTuple):
    """The errors of the forecast that repeats the outcome of `season` steps earlier."""

    season: int
    mae: float
    rmse: float


class Errors:
    def __init__(self, rivals: Sequence[str]) -> None:
        self.prefixes = ["", "plain_mean_", *(f"{name}_" for name in rivals)]
        self.sums = np.zeros((2, len(self.prefixes)), SUMS)
        """Rounds with a suspect outcome have a row of their own, as in the accounts."""

    def add(self, rounds: Rounds, score_from: int, sign: float) -> None:
        arguments = rounds.head, rounds.rivals, score_from, sign, self.sums
        entry(_add, *arguments)(*arguments)
        if sign < 0:  # leave no rounding errors behind
            self.sums[self.sums["rounds"] == 0] = 0

    def scores(self, scale: Scale) -> Scores:
        found: Scores = {}
        for prefix, sums in zip(self.prefixes, self.sums[0].tolist(), strict=True):
            rounds, absolute, square, signed, outcomes = sums
            mae, rmse = ratio(absolute, rounds), ratio(math.sqrt(max(square, 0)), math.sqrt(rounds))
            measures = {"mae": mae, "rmse": rmse, "mase": ratio(mae, scale.mae), "rmsse": ratio(rmse, scale.rmse)}
            measures |= {"wape": ratio(absolute, outcomes), "bias": ratio(signed, rounds)}
            found |= {prefix + name: value for name, value in ({"scored": round(rounds)} | measures).items()}
        return found


def ratio(amount: float | None, unit: float) -> float | None:
    return amount / unit if amount is not None and unit > 0 and abs(amount / unit) < LARGEST else None


def _add(heads: Records, rivals: Floats, score_from: int, sign: float, sums: Records) -> None:
    for i in range(heads.size):
        head = heads[i]
        is_point = head.tau == 0 or head.tau == 0.5
        if is_point and head.time >= score_from and abs(head.loss) < LARGEST:
            _enter(sums[head.suspect], 0, head.forecast, head.y, sign)
            _enter(sums[head.suspect], 1, head.mean, head.y, sign)
            for k in range(rivals.shape[1]):
                _enter(sums[head.suspect], 2 + k, rivals[i, k], head.y, sign)


@nan_kernel
def _enter(sums: Records, k: int, forecast: float, y: float, sign: float) -> None:
    if abs(forecast) < HUGE:
        own, error = sums[k], forecast - y
        own.rounds += sign
        own.absolute += sign * abs(error)
        own.square += sign * error * error
        own.signed += sign * error
        own.outcomes += sign * abs(y)
