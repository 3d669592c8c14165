"""A series' last issue: the forecasts that a summary, a report or a caller wants to see."""

from typing import Any

import numpy as np

from aggregator.core.rounds import EARLIEST, Rounds
from aggregator.engine.series import Series
from aggregator.output import columns


class LastIssue:
    """Follows the rounds that a series issues, and keeps the last issue's. Under `as_of`, that is the one due then."""

    def __init__(self) -> None:
        self.rounds: Rounds | None = None

    def add(self, series: Series, issued: Rounds) -> None:
        if not issued.size:
            return
        if series.job.is_log:  # the rows of one origin may come in several updates
            earlier = self.rounds or series.book.nothing()
            self.rounds = _of_last_origin(Rounds.concat([earlier, _of_last_origin(issued)]))
            return
        starts = np.flatnonzero(issued.head["lead"] == 1)
        stops = np.append(starts[1:], issued.size)
        limit = series.job.latest_target()
        count = starts.size if limit is None else np.count_nonzero(issued.head["time"][starts] <= limit)
        if count:
            self.rounds = issued.part(starts[count - 1], stops[count - 1]).copy()

    def upcoming(self, series: Series) -> Rounds:
        """All of a run's, and those of a log whose outcome is still to come."""
        rounds = Rounds.concat([series.book.nothing(), self.rounds]) if self.rounds else series.book.nothing()
        return rounds.where(np.isnan(rounds.head["y"])) if series.job.is_log else rounds


def last_issue(series: Series) -> Rounds:
    """The open rounds of a series' last issue."""
    rounds = _of_last_origin(series.book.open_on_record())
    starts = np.flatnonzero(rounds.head["lead"] == 1)  # issues that are made from stale data share an origin
    return rounds.part(int(starts.max(initial=0)))


def whole_last_issue(series: Series) -> Rounds:
    """All rounds of a pool's last origin, also those that have had their outcomes."""
    rounds = _of_last_origin(series.book.recent())
    return rounds.take(rounds.head["serial"].argsort())


def upcoming(series: Series, rounds: Rounds) -> list[dict[str, Any]]:
    """Forecasts as a summary lists them under `next`."""
    if not rounds.size:
        return []
    found = columns.forecasts(series, rounds, series.job.clock.format)
    del found["origin"]
    leading = {name: found.pop(name) for name in ("time", "lead", "forecast")}
    return columns.as_records(leading | found)


def _of_last_origin(rounds: Rounds) -> Rounds:
    origins = rounds.head["origin"]
    return rounds.where(origins == origins.max(initial=EARLIEST))
