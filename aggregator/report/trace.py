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
from aggregator.core.rounds import EARLIEST, Records, Rounds, look_up
from aggregator.engine.season import Season
from aggregator.evaluate.scoring import Scoring
from aggregator.numerics import Floats, Ints
from aggregator.report.latest import latest
from aggregator.report.naive import Naive
from aggregator.report.tally import Tally
from aggregator.report.worst import Worst
from streams.time.clock import DAY, HOUR, Clock

MAX_BUCKETS = 400
MAX_SUSPECTS = 200
HELD_ROUNDS = 1024
"""So many rounds wait to be summed, since later outcomes may yet restore theirs or set them aside."""
WIDTHS = list(itertools.accumulate([1, *[2, 5] * 6, *[5, 3, 2, 2] * 2, 24, 7, *[2] * 23], operator.mul))
"""Each divides the next. In microseconds they pass through an hour, a day and a week, which average out a season."""
MONDAY = 4 * DAY
"""The first one of 1970."""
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
        self.count, self.width = 0, 1
        self.buckets = Tally()
        self.profiles: defaultdict[str, Tally] = defaultdict(Tally)
        """Sums by lead or quantile level, and by hour, weekday and month."""
        self.recent = mixer.blank(0, len(baselines))
        self.worst = Worst(by_day=self.clock.dated and bool(self.clock.step) and self.season.step < DAY)
        self.suspects: dict[int, float] = {}
        """The latest suspect outcomes, by time."""
        self.last: dict[str, Ints] = {"present": np.zeros(0, np.int64), "wild": np.zeros(0, np.int64)}
        """The last time at which each expert was so."""
        self.keys: dict[int, str] = {}
        """What the times are called, where rounds have keys."""
        self._waiting: list[Rounds] = []
        self._waiting_rounds = 0

    def add(self, scored: Rounds, keys: Mapping[int, str] | None = None) -> None:
        """Take in rounds that have their outcome. The caller may reuse the table."""
        if scored.size:
            rivals = scored.rivals[:, scored.rivals.shape[1] - len(self.baselines) :]
            self._waiting.append(scored._replace(notes=scored.notes[:, :0], rivals=rivals).copy())
            self._waiting_rounds += scored.size
            self.keys |= keys or {}
        if self._waiting_rounds >= 2 * HELD_ROUNDS:
            self.flush(HELD_ROUNDS)

    def amend(self, amended: Rounds) -> None:
        """Outcomes have been corrected, restored or set aside. Rounds that have been summed stay as they were."""
        changed = amended.head[amended.head["serial"].argsort()]
        for head in (table.head for table in self._waiting if amended.size):
            rows, now = look_up(head["serial"], changed["serial"], changed)
            for name in "y", "loss", "suspect":
                head[name][rows] = now[name]

    def flush(self, held: int = 0) -> None:
        """Bring the sums up to date, but for so many of the latest rounds."""
        self._widen()
        if not self._waiting:
            return
        rounds = Rounds.concat([table.widened(len(self.mixer.names)) for table in self._waiting])
        stop = rounds.size - held
        self._waiting, self._waiting_rounds = [rounds.part(stop).copy()] if held else [], held
        rounds = rounds.part(0, stop)
        head = rounds.head
        is_timeless, numbers = head["time"] == EARLIEST, self.count + np.arange(rounds.size)
        for name, shift in ("time", 0), ("known", 0), ("origin", -1):
            head[name] = np.where(is_timeless, numbers + shift, head[name])
        self.count += rounds.size
        rounds = rounds if (has_outcome := np.isfinite(head["y"])).all() else rounds.where(has_outcome)
        walls = self.clock.wall(rounds.head["time"].copy())
        naive = np.full(rounds.size, np.nan) if self.mixer.taus else self._naive.forecasts(rounds.head, walls)
        if (wanted := is_timeless[has_outcome] | (rounds.head["time"] >= self.mixer.score_from)).any():
            rounds, walls = rounds if wanted.all() else rounds.where(wanted), walls[wanted]
            self._sum(rounds, walls, naive[wanted])
            self._remember(rounds, walls)

    @property
    def has_scores(self) -> bool:
        self.flush()
        return bool(self.buckets.keys.size and self.buckets["sound"].any())

    @property
    def bucket_times(self) -> Floats:
        return self.buckets["time"] / self.buckets["rounds"]

    def when(self, time: int) -> str:
        return when(time, self.clock, self.keys)

    def moment(self, time: Any) -> int:
        """A time as a summary writes it."""
        return self.clock.parse(time) if self.clock.dated else int(time)

    def _widen(self) -> None:
        """Experts that have joined were absent so far."""
        if more := len(self.mixer.names) - self.last["wild"].size:
            self.last = {name: np.pad(times, (0, more), constant_values=EARLIEST) for name, times in self.last.items()}
            if sums := self.buckets.sums:
                for name in "weight", "absent", "wild", "judged", "own", "regret":
                    sums[name] = np.pad(sums[name], ((0, 0), (0, more)))
                sums["absent"][:, -more:] = sums["rounds"][:, None]

    def losses(self, head: Records, forecasts: Floats, counted: Any) -> Floats:
        """Of each column of forecasts. Where they are not counted it is 0."""
        rows, losses = counted.any(axis=1), np.zeros(forecasts.shape)
        scoring = Scoring(self.mixer.loss, head["y"][rows], head["tau"][rows] if self.mixer.taus else None)
        for k, column in enumerate(np.where(counted, forecasts, head["forecast"][:, None])[rows].T):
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
        # For each yardstick: the rows and the rounds that it shares with us, our loss on them and its own.
        duels = np.stack([paired, paired & whole[:, None], paired * loss[:, None], theirs], axis=2)
        terms = {"sound": sound, "loss": loss, "duels": duels}
        for name, keys in self._groups(head, walls).items():
            below = {"below": sound & (y <= forecast), "under": sound & (y < forecast)} if name == "level" else {}
            self.profiles[name].add(keys, terms | below)

        is_shared = np.delete(paired, -2, axis=1) if self.mixer.taus else paired
        terms |= {"rounds": np.ones(rounds.size), "whole": whole, "time": head["time"], "y": y, "forecast": forecast}
        terms["shared"] = duels * is_shared.all(axis=1)[:, None, None]
        present, wild, judged = rounds.trust > 0, rounds.wild, rounds.trust * sound[:, None]
        own = self.losses(head, rounds.given, judged > 0) * judged
        terms |= {"weight": rounds.weights, "absent": ~(present | wild), "wild": wild}
        terms |= {"judged": judged, "own": own, "regret": loss[:, None] * judged - own}
        self.buckets.add(self._buckets_of(walls - MONDAY * self.clock.dated), terms)
        for name, was in ("present", present), ("wild", wild):
            self.last[name] = np.maximum(self.last[name], np.where(was, head["time"][:, None], EARLIEST).max(axis=0))

    def _groups(self, head: Records, walls: Ints) -> dict[str, Ints]:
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
        """Buckets are first made as wide as it takes to hold these times too."""
        distinct = np.unique(np.append(self.buckets.keys, walls // self.width))
        wider = (width // self.width for width in WIDTHS if width >= self.width)
        factor = next(one for one in wider if np.count_nonzero(np.diff(distinct // one)) < MAX_BUCKETS)
        self.buckets.keys, self.width = self.buckets.keys // factor, self.width * factor
        return np.asarray(walls // self.width)

    def _remember(self, rounds: Rounds, walls: Ints) -> None:
        self.recent = latest(Rounds.concat([self.recent, rounds]))
        suspects = rounds.head[rounds.head["suspect"] != 0][["time", "y"]][-MAX_SUSPECTS:].tolist()
        rounds.head["loss"][rounds.head["suspect"] != 0] = np.nan  # rankings leave them out
        self.worst.add(rounds, walls)
        self.suspects = dict(sorted((self.suspects | dict(suspects)).items())[-MAX_SUSPECTS:])
        if self.keys:
            shown = [self.recent.head["time"], self.worst.rounds.head["time"], *self.last.values()]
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
