"""The seasonal naive forecast, as a yardstick: the latest outcome known at issue that lies whole seasons earlier."""

import numpy as np

from aggregator.core.rounds import Records
from aggregator.engine.season import Season
from aggregator.numerics import Floats, Ints

MOST_KEPT = 100_000
_OUTCOME = np.dtype([("wall", "i8"), ("known", "i8"), ("y", "f8")])


class Naive:
    """Times are compared as local clocks show them (*walls*), so that a season keeps to the time of day."""

    def __init__(self, season: Season) -> None:
        self.season = season
        self.name = "the seasonal naive forecast" if season.length else "the naive forecast"
        self._past = np.zeros(0, _OUTCOME)

    def forecasts(self, head: Records, walls: Ints) -> Floats:
        """For scored rounds, which come in order of outcome. NaN where nothing was known."""
        season, past = self.season, self._with_outcomes(head, walls)
        if not past.size:
            return np.full(len(head), np.nan)
        by_moment = past.take(past["known"].argsort(kind="stable"))
        known_at_issue = by_moment["known"].searchsorted(head["origin"], side="right")
        newest = np.maximum.accumulate(by_moment["wall"])[known_at_issue - 1]
        wanted = newest.astype(float)
        if season.length:
            seasons_back = np.ceil((walls - newest - season.step / 2) / season.length).clip(1)
            wanted = walls - season.length * seasons_back
        places = places_of(wanted, past["wall"], season.step)
        is_known = (places >= 0) & (past["known"][places] <= head["origin"])

        oldest_needed = newest.min() - season.length - season.step if known_at_issue.all() else -np.inf
        self._past = past.compress(past["wall"] >= oldest_needed)[-MOST_KEPT:].copy()
        return np.where(is_known, past["y"][places], np.nan)

    def _with_outcomes(self, head: Records, walls: Ints) -> Records:
        """The past with these rounds' believed outcomes: one for each time, in order."""
        new = np.zeros(len(head), _OUTCOME)
        new["wall"], new["known"], new["y"] = walls, head["known"], head["y"]
        past = np.concatenate([self._past, new.compress(head["suspect"] == 0)])
        _, firsts = np.unique(past["wall"], return_index=True)
        return past.take(firsts)


def places_of(wanted: Floats, walls: Ints, step: float) -> Ints:
    """Where each wanted time is among these sorted ones, to within half a step, or −1."""
    places = np.minimum(walls.searchsorted(wanted - step / 2), walls.size - 1)
    return np.where(np.abs(walls[places] - wanted) <= step / 2, places, -1)
