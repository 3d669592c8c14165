"""A book's side of the verdicts on outcomes: what was set aside, and the way back from a change that proved a fault."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from aggregator.core import trees
from aggregator.core.intervals import Intervals
from aggregator.core.mixer import Mixer
from aggregator.core.rounds import DOUBTED, EARLIEST, STALE, Records, Rounds, look_up
from aggregator.core.summary import LISTED, SetAsideValue
from aggregator.numerics import Ints

CAUSES = "far from all forecasts", "far from the usual values", "the series is not 0 otherwise", "stuck at one value"
"""The loop's own cause, and then those of a series' screen."""
KEPT = 2000
"""So many values stay known by their times, to be taken off the count if they are confirmed."""


class Verdicts(NamedTuple):
    """What a job has made of some outcomes, which its book obeys."""

    times: Ints
    verdicts: Ints
    eras: Ints
    changes: dict[int, tuple[float, int] | None]
    """By time: the value and the cause of each outcome that is now set aside, and None for each that is restored."""

    def mark(self, rounds: Rounds) -> None:
        head = rounds.head
        rows, places = look_up(head["time"], self.times, np.arange(self.times.size))
        if rows.size:
            head["verdict"][rows] = np.maximum(head["verdict"][rows], self.verdicts[places])
            head["era"][rows] = self.eras[places]

    def rejudged(self, settled: Rounds) -> Ints:
        """The rounds whose outcome has been restored or dropped since they were scored."""
        times = np.array(sorted(self.changes), np.int64)
        is_aside = np.array([self.changes[time] is not None for time in times.tolist()])
        rows, suspect = look_up(settled.head["time"], times, is_aside)
        head = settled.head[rows]
        return rows.compress((suspect != head["suspect"]) & np.isfinite(head["y"]))


class Doubts:
    def __init__(self) -> None:
        self.count = self._era = 0
        self._aside: dict[int, tuple[float, int]] = {}
        self._latest = EARLIEST, 0
        """The time and the cause of the latest outcome that was suspect when it was settled."""
        self._before: tuple[Any, Intervals, Any] | None = None
        """What had been learned when the latest trial began."""

    def note(self, changes: dict[int, tuple[float, int] | None]) -> None:
        for time, change in changes.items():
            self.count += (change is not None) - (self._aside.pop(time, None) is not None)
            if change:
                self._aside[time] = change
        if len(self._aside) > 2 * KEPT:
            self._aside = dict(sorted(self._aside.items())[-KEPT:])

    def follow(self, issued: Rounds, settled: Rounds) -> None:
        """Note the outcomes that the loop itself has set aside, and tell each new round the latest before it."""
        new, suspect = issued.head, settled.head["suspect"].nonzero()[0]
        if suspect.size:
            head = settled.head[suspect]
            self.note_own(head[head["verdict"] < DOUBTED])
            times = np.append(self._latest[0], head["time"])
            causes = np.append(self._latest[1], np.maximum(head["verdict"] - DOUBTED, 0))
            latest = head["known"].searchsorted(new["origin"], side="right")
            new["aside"], new["cause"] = times[latest], causes[latest]
            self._latest = int(times[-1]), int(causes[-1])
        elif self._latest[0] > EARLIEST:
            new["aside"], new["cause"] = self._latest

    def note_own(self, head: Records) -> None:
        """Note the loop's own verdicts on settled rounds."""
        cells = head[["time", "y", "suspect"]].tolist()
        self.note({time: (y, 0) if suspect else None for time, y, suspect in cells})

    def listed(self, text: Callable[[int], str]) -> list[SetAsideValue]:
        latest = sorted(self._aside.items())[-LISTED:]
        return [{"time": text(time), "value": y, "cause": CAUSES[cause]} for time, (y, cause) in latest]

    def advance(self, mixer: Mixer, rounds: Rounds, events: Ints) -> None:
        """`Mixer.advance`, with a stop wherever a trial begins or is reversed."""
        head = rounds.head
        while self._era or np.count_nonzero(head["era"]):
            eras = head["era"][np.where(events < 0, ~events, events)]
            turns = np.flatnonzero((events < 0) & (eras != 0) & (eras != self._era))
            if not turns.size:
                break
            mixer.advance(rounds, events[: turns[0]])
            events, former = events[turns[0] :], self._era
            self._era, time = int(eras[turns[0]]), int(head["time"][~events[0]])
            if self._era > 0:
                self._before = copy.deepcopy((mixer.state, mixer.intervals, mixer.memory.guard))
            elif self._before and self._era == -former:
                _go_back(mixer, *self._before)
            waiting = (head["origin"] < time) & (head["time"] >= time)
            head["verdict"][waiting] = np.maximum(head["verdict"][waiting], STALE)
        mixer.advance(rounds, events)


def _go_back(mixer: Mixer, state: Any, intervals: Intervals, guard: Any) -> None:
    leads = mixer.intervals.leads.size
    mixer.state, mixer.intervals = trees.grown(state, mixer.fresh_state()), intervals
    mixer.widen_intervals(leads)
    mixer.memory.guard[:] = guard
    mixer.memory.apart[:] = 0
    mixer.memory.counts["rescored"] += 1  # a rule's bound holds only for what it has learned
