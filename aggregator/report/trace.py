"""What the pages need from a stream of scored rounds, in constant memory."""

import itertools
import operator
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from aggregator.core.intervals import MAX_LEADS
from aggregator.core.mixer import Mixer
from aggregator.core.rounds import EARLIEST, Records, Rounds, distinct
from aggregator.engine.season import Season
from aggregator.evaluate.scoring import Scoring
from aggregator.numerics import Floats, Ints
from aggregator.output.sinks import amend
from aggregator.report.latest import latest
from aggregator.report.naive import Naive
from aggregator.report.tally import Tally
from aggregator.report.worst import Worst
from streams.time.calendars import MONDAY
from streams.time.clock import DAY, HOUR, Clock

MAX_BUCKETS = 400
MAX_SUSPECTS = 200
HELD_ROUNDS = 1024
"""So many rounds wait to be summed, since later outcomes may yet restore theirs or set them aside."""
WIDTHS = list(itertools.accumulate([1, *[2, 5] * 6, *[5, 3, 2, 2] * 2, 24, 7, *[2] * 23], operator.mul))
"""The widths that buckets may have. Each divides the next, so that buckets can merge. In microseconds they pass
through a second, a minute, an hour, a day and a week, of which the last two average out a season."""
ROWS, ROUNDS, OUR_LOSS, THEIR_LOSS = range(4)
"""The last axis of the sums `duels` and `shared`, which are over the rounds that we and a yardstick both forecast."""
NAIVE, MEAN = -2, -1
"""The places of two yardsticks. The baselines come before them."""
PLAIN_MEAN = "the plain mean"


class Trace:
    """Sums by bucket of local time, the latest rounds, and the worst. Buckets merge as the stream grows.

    Losses are summed over *sound* rounds: those scored on an outcome that was not suspect. The *yardsticks* are the
    baselines, the seasonal naive forecast and the plain mean.
    """

    def __init__(self, mixer: Mixer, clock: Clock | None = None, baselines: Sequence[str] = ()) -> None:
        """The baselines are the rounds' last rivals. Without a clock, times are plain numbers."""
        self.mixer, self.clock, self.baselines = mixer, clock or Clock(dated=False), list(baselines)
        self.season = Season.of(self.clock)
        self._naive = Naive(self.season)
        self.yardsticks = [*(f"the baseline {name}" for name in baselines), self._naive.name, PLAIN_MEAN]
        self.count = 0
        """How many rounds have been summed."""
        self.width = 1
        """Of a bucket, in the unit of the times."""
        self.buckets = Tally()
        self.profiles: defaultdict[str, Tally] = defaultdict(Tally)
        """Sums by lead or quantile level, and by hour, weekday and month."""
        self.recent = mixer.blank(0, len(baselines))
        self.worst = Worst(by_day=self.clock.dated and bool(self.clock.step) and self.season.step < DAY)
        self.suspects: dict[int, float] = {}
        """The latest suspect outcomes, by time."""
        self.last_present: Ints = np.zeros(0, np.int64)
        self.last_wild: Ints = np.zeros(0, np.int64)
        """For each expert, the last time at which it took part, and at which it was wild."""
        self.keys: dict[int, str] = {}
        """What the times are called, where rounds have keys."""
        self._waiting: list[Rounds] = []
        self._waiting_rounds = 0

    def add(self, scored: Rounds, keys: Mapping[int, str] | None = None, amended: Rounds | None = None) -> None:
        """Take in rounds that have their outcome. The caller may reuse the table.

        `amended` rounds have since been corrected, restored or set aside. They may be among these or earlier ones,
        but those that have been summed stay as they were.
        """
        if scored.size:
            rivals = scored.rivals[:, scored.rivals.shape[1] - len(self.baselines) :]
            self._waiting.append(scored._replace(notes=scored.notes[:, :0], rivals=rivals).copy())
            self._waiting_rounds += scored.size
            self.keys |= keys or {}
        if amended is not None and amended.size:
            for table in self._waiting:
                amend(table.head, amended.head)
        if self._waiting_rounds >= 2 * HELD_ROUNDS:
            self.flush(HELD_ROUNDS)

    def flush(self, held: int = 0) -> None:
        """Bring the sums up to date, except for so many of the latest rounds."""
        self._widen()
        if not self._waiting:
            return
        rounds = self._release(held)
        is_timeless = self._number_timeless(rounds.head)
        has_outcome = np.isfinite(rounds.head["y"])
        if not has_outcome.all():
            rounds = rounds.where(has_outcome)
        walls = self.clock.wall(rounds.head["time"].copy())
        naive = np.full(rounds.size, np.nan) if self.mixer.taus else self._naive.forecasts(rounds.head, walls)
        counted = is_timeless[has_outcome] | (rounds.head["time"] >= self.mixer.score_from)
        if not counted.any():
            return
        if not counted.all():
            rounds, walls, naive = rounds.where(counted), walls[counted], naive[counted]
        self._sum(rounds, walls, naive)
        self._remember(rounds, walls)

    @property
    def has_scores(self) -> bool:
        self.flush()
        return bool(self.buckets.keys.size and self.buckets["sound"].any())

    @property
    def bucket_times(self) -> Floats:
        return self.buckets["time"] / self.buckets["rounds"]

    def start_of(self, bucket: int) -> int:
        """The time at which the bucket at this place begins."""
        wall = self.buckets.keys[bucket] * self.width + self._first_wall
        return int(self.clock.instants(np.array([wall]))[0])

    def when(self, time: int) -> str:
        return when(time, self.clock, self.keys)

    def moment(self, time: Any) -> int:
        """Parse a time that a summary has written."""
        return self.clock.parse(time) if self.clock.dated else int(time)

    def _release(self, held: int) -> Rounds:
        """The rounds that wait, except the last `held`."""
        rounds = Rounds.concat([table.widened(len(self.mixer.names)) for table in self._waiting])
        stop = rounds.size - held
        self._waiting = [rounds.part(stop).copy()] if held else []
        self._waiting_rounds = held
        return rounds.part(0, stop)

    def _number_timeless(self, head: Records) -> Any:
        """Give rounds without a time their number for one. Returns which they are."""
        is_timeless = head["time"] == EARLIEST
        numbers = self.count + np.flatnonzero(is_timeless)
        head["time"][is_timeless] = head["known"][is_timeless] = numbers
        head["origin"][is_timeless] = numbers - 1
        self.count += len(head)
        return is_timeless

    def _widen(self) -> None:
        """Make room for experts that have joined. They were absent so far."""
        if not (joined := len(self.mixer.names) - self.last_wild.size):
            return
        self.last_present = np.pad(self.last_present, (0, joined), constant_values=EARLIEST)
        self.last_wild = np.pad(self.last_wild, (0, joined), constant_values=EARLIEST)
        if sums := self.buckets.sums:
            for name in "weight", "absent", "wild", "judged", "own", "regret":
                sums[name] = np.pad(sums[name], ((0, 0), (0, joined)))
            sums["absent"][:, -joined:] = sums["rounds"][:, None]

    def losses(self, head: Records, forecasts: Floats, counted: Any) -> Floats:
        """The loss of each forecast, in a column for each forecaster. It is 0 where the forecast is not counted."""
        rows: Any = counted.any(axis=1)
        rows = slice(None) if rows.all() else rows  # which needs no copies
        scoring = Scoring(self.mixer.loss, head["y"][rows], head["tau"][rows] if self.mixer.taus else None)
        filled = np.where(counted, forecasts, head["forecast"][:, None])  # so that a user's loss never gets NaN
        losses = np.zeros(forecasts.shape)
        for k, column in enumerate(filled[rows].T):
            losses[rows, k] = scoring.values(column)
        return np.where(counted, losses, 0.0)

    def _sum(self, rounds: Rounds, walls: Ints, naive: Floats) -> None:
        head = rounds.head
        sound = np.isfinite(head["loss"]) & (head["suspect"] == 0)
        y, forecast, loss = (np.where(sound, head[name], 0.0) for name in ("y", "forecast", "loss"))
        whole = sound & ((head["tau"] == 0) | (head["levels"] > 0))  # the levels of one time are one round
        yardsticks = np.column_stack([rounds.rivals, naive, head["mean"]])
        paired = np.isfinite(yardsticks) & sound[:, None]
        theirs = self.losses(head, yardsticks, paired)
        duels = np.stack([paired, paired & whole[:, None], paired * loss[:, None], theirs], axis=2)
        terms = {"sound": sound, "loss": loss, "duels": duels}
        for name, keys in self._groups(head, walls).items():
            below = {"below": sound & (y <= forecast), "under": sound & (y < forecast)} if name == "level" else {}
            self.profiles[name].add(keys, terms | below)

        terms |= {"rounds": np.ones(rounds.size), "whole": whole, "time": head["time"], "y": y, "forecast": forecast}
        # The same duels on the rounds that all yardsticks have forecast. Quantiles have no naive forecast.
        is_shared = (np.delete(paired, NAIVE, axis=1) if self.mixer.taus else paired).all(axis=1)
        terms["shared"] = duels * is_shared[:, None, None]

        # These have a column for each expert.
        present, wild = rounds.trust > 0, rounds.wild
        judged = rounds.trust * sound[:, None]
        own = self.losses(head, rounds.given, judged > 0) * judged
        terms |= {"weight": rounds.weights, "absent": ~(present | wild), "wild": wild}
        terms |= {"judged": judged, "own": own, "regret": loss[:, None] * judged - own}
        self.buckets.add(self._buckets_of(walls), terms)
        for last, was in (self.last_present, present), (self.last_wild, wild):
            if was.any():
                np.maximum(last, np.where(was.T.copy(), head["time"], EARLIEST).max(axis=1), out=last)

    def _groups(self, head: Records, walls: Ints) -> dict[str, Ints]:
        """For each profile, the key of each round."""
        if self.mixer.taus:
            groups = {"level": self.mixer.level_places(head["tau"])}
        else:
            groups = {"lead": np.minimum(head["lead"], MAX_LEADS)}
        if self.clock.dated and self.season.step < DAY:
            groups["hour"] = walls // HOUR % 24
        if self.clock.dated and self.season.step < 7 * DAY:
            groups["weekday"] = (walls - MONDAY) // DAY % 7
        if self.clock.dated:
            groups["month"] = walls.astype("M8[us]").astype("M8[M]").astype(np.int64) % 12
        return groups

    def _buckets_of(self, walls: Ints) -> Ints:
        """The bucket of each local time. Buckets first grow as wide as it takes to stay within `MAX_BUCKETS`."""
        offsets = walls - self._first_wall
        keys = distinct(np.append(self.buckets.keys, offsets // self.width))
        factors = (width // self.width for width in WIDTHS if width >= self.width)
        factor = next(one for one in factors if np.count_nonzero(np.diff(keys // one)) < MAX_BUCKETS)
        self.buckets.keys //= factor
        self.width *= factor
        return np.asarray(offsets // self.width)

    @property
    def _first_wall(self) -> int:
        """Where bucket 0 starts, so that weekly buckets start on Mondays."""
        return MONDAY if self.clock.dated else 0

    def _remember(self, rounds: Rounds, walls: Ints) -> None:
        """Keep the rounds that the pages show in full, and the keys that they need."""
        self.recent = latest(Rounds.concat([self.recent, rounds]))
        is_suspect = rounds.head["suspect"] != 0
        suspects = rounds.head[is_suspect][["time", "y"]][-MAX_SUSPECTS:].tolist()
        rounds.head["loss"][is_suspect] = np.nan  # rankings leave them out
        self.worst.add(rounds, walls)
        self.suspects = dict(sorted((self.suspects | dict(suspects)).items())[-MAX_SUSPECTS:])
        if self.keys:
            shown = [self.recent.head["time"], self.worst.rounds.head["time"], self.last_present, self.last_wild]
            wanted = {*np.concatenate(shown).tolist(), *self.suspects}
            self.keys = {time: key for time, key in self.keys.items() if time in wanted or time % self.width == 0}


def when(time: int, clock: Clock, keys: Mapping[int, str] | None = None) -> str:
    """A time for people to read, or its round's key."""
    if keys and time in keys:
        return keys[time]
    return readable(clock.text(time)) if clock.dated else f"step {time:,}"


def readable(time: object) -> str:
    """ISO text without its T, its offset and empty seconds. Pages name their zone once."""
    return re.sub(r"^(\d{4}-\d\d-\d\d)T(\d\d:\d\d)(?::00(?!\.)|(:[\d.]+))?(?:Z|[+-]\d\d:\d\d)?$", r"\1 \2\3", str(time))
