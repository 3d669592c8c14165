"""The part of a run that learns. It reads a history in order, and drafts each issue as it falls due."""

import bisect
from collections.abc import Callable, Iterator

import numpy as np

from aggregator.core.rounds import EARLIEST, LATEST, blank_heads
from aggregator.engine.events import Issue, Outcomes
from aggregator.engine.feeder import Feeder
from aggregator.engine.guesses import Guesses
from aggregator.engine.history import UNREAD, History
from aggregator.engine.layout import Layout
from aggregator.engine.schedule import Issues, Schedule, open_rounds
from aggregator.engine.season import season_length
from aggregator.engine.values import Values
from aggregator.numerics import Floats, Ints
from aggregator.settings import PoolSettings

CHUNK_ROUNDS = 8192


class Issuer:
    """It gets each outcome once, in order of time. After a correction, an earlier copy of it goes on instead."""

    def __init__(self, settings: PoolSettings, layout: Layout, schedule: Schedule) -> None:
        self.schedule, self.ahead, self.feeder = schedule, layout.ahead, Feeder(settings, layout, schedule)
        self.outcomes = Values()
        self.guesses = Guesses(settings, schedule, season_length(settings, layout))
        self.read = UNREAD
        self.made, self.upcoming = 0, schedule.issues(0, 1)
        self.now = EARLIEST
        """The time up to which outcomes have been settled."""
        self._now_step = EARLIEST
        self.has_run_ahead = False
        """Whether an issue has been made before the outcomes that the schedule expects for it."""

    @property
    def newest(self) -> int:
        return self.read.outcome

    def take(self, steps: Ints, y: Floats) -> Outcomes:
        self.outcomes.forget(min(self.feeder.taken, self.newest))
        self.outcomes.put(steps, y)
        self.read = self.read._replace(outcome=int(steps[-1]))
        return Outcomes("time", self.schedule.axis.times(steps), y, overdue=False)

    def skip_to(self, number: int) -> None:
        """Leave out the issues before this one."""
        if number > self.made:
            self.made, self.upcoming = number, self.schedule.issues(number, number + 1)

    def issue_due(self, history: History, *, reach: int = LATEST, most: int = LATEST) -> Iterator[Issue]:
        """Make the issues whose origin has passed and whose targets end within `reach`, until `most` are made."""
        schedule = self.schedule
        while self.upcoming.origin[0] <= self.newest and self.made < most:
            chunk = max(CHUNK_ROUNDS, open_rounds(schedule.horizon, schedule.every, 0)) // schedule.horizon + 1
            likely = (self.newest - int(self.upcoming.origin[0])) // schedule.every + 1
            issues = schedule.issues(self.made, self.made + min(chunk, likely, most - self.made) + 1)
            due = issues.origin[:-1] <= self.newest
            if reach < LATEST:
                due &= (issues.first + issues.size - 1)[:-1] <= reach
            if not (count := int(np.count_nonzero(due))):
                break
            self.made, self.upcoming = self.made + count, issues.part(count, count + 1)
            yield self._issue(history, issues.part(int(issues.origin[:count].searchsorted(0)), count), self._settled())
        if self._settled() > self._now_step:
            yield self.settle()

    def settle(self) -> Issue:
        """An event without rounds."""
        return self._issue(History(), self.upcoming.part(0, 0), self._settled())

    def issue_now(self, history: History, issues: Issues) -> Issue:
        """Make an issue with what there is, in or out of turn. Its origin is no later than the newest outcome."""
        self.has_run_ahead = True
        event = self._issue(history, issues, self.newest, sees_all=True)
        event.head["origin"] = np.minimum(event.head["origin"], event.now)
        return event

    def _settled(self) -> int:
        """The last step whose outcome may be learned before the next issue."""
        return min(self.newest, int(self.upcoming.origin[0]))

    def _issue(self, history: History, issues: Issues, settled: int, *, sees_all: bool = False) -> Issue:
        axis, names = self.schedule.axis, self.feeder.pool.names
        which = np.arange(issues.size.size).repeat(issues.size)
        head = blank_heads(which.size)
        event = Issue(head, names, np.empty((len(head), len(names))), int(axis.times(np.array([settled]))[0]))
        self.now, self._now_step = max(self.now, event.now), max(self._now_step, settled)
        self.feeder.judge(self.outcomes, max(settled, self.feeder.origin, *issues.origin[-1:].tolist()), event)
        if not len(head):
            return event
        leads = np.arange(which.size) - which.searchsorted(which)
        steps = issues.first[which] + leads
        head["origin"], head["lead"] = axis.times(issues.origin)[which], leads + 1
        head["time"] = head["known"] = axis.times(steps)
        head["y"], head["newest"] = self.outcomes.at(steps), self._newest_by(issues.origin)[which]
        self.guesses.fill(head, issues, self.feeder.gate)
        asking = issues._replace(origin=issues.origin + 1) if sees_all else issues
        announcements = list(
            history.announcements(self.ahead, asking, self.read, self.feeder.origin) if self.ahead else ()
        )
        self.feeder.forecast(issues, steps, announcements, event)
        self.read = self.read._replace(column=max(self.read.column, int(steps[-1])), version=int(issues.moment[-1]))
        return event

    def _newest_by(self, origins: Ints) -> Ints:
        """The time of the newest outcome at each of these rising origins."""
        seen = self.outcomes.steps.searchsorted(origins, side="right")
        first = max(int(seen[0]) - 1, 0)
        times = self.schedule.axis.times(self.outcomes.steps[first : seen[-1]])
        return np.concatenate([[EARLIEST], times])[seen - first]


def count_issues(schedule: Schedule, last: int, key: Callable[[Issues], Ints]) -> int:
    """How many issues have a `key` up to this step."""
    most = 2 * max(last, 0) // schedule.every + 3
    return bisect.bisect_right(range(most), last, key=lambda number: key(schedule.issues(number, number + 1))[0])
