"""The pool of a run, and the covariates and outcomes on their way to it."""

import copy
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from aggregator import kinds
from aggregator.engine.events import Issue
from aggregator.engine.gate import Gate
from aggregator.engine.history import Announcement
from aggregator.engine.layout import Layout
from aggregator.engine.panel import shared_regressors
from aggregator.engine.schedule import Axis, Issues, Schedule
from aggregator.engine.shared import Question
from aggregator.engine.values import Values
from aggregator.numerics import Floats, Ints
from aggregator.settings import PoolSettings
from experts.base import Expert
from experts.features import seasons
from experts.features.screen import Turn
from experts.pool import Pool, Setup
from streams.time.clock import DAY

SLOW_SECONDS = 0.1


@dataclass(frozen=True)
class _Wall:
    axis: Axis

    def __call__(self, steps: Ints) -> Ints:
        """The local time at which each step begins, or ends where the stamps mark ends."""
        return self.axis.clock.wall(self.axis.times(steps))


def new_pool(settings: PoolSettings, layout: Layout, schedule: Schedule) -> Pool:
    clock, first = layout.clock, schedule.issues(0, 1)
    assert clock.step
    weekly = clock.step.weekly
    setup = Setup(
        step_seconds=clock.step.seconds if clock.dated else None,
        step_months=clock.step.months,
        open_steps=(weekly.most_in(DAY), len(weekly.slots)) if weekly else None,
        horizon=schedule.horizon,
        every=schedule.every,
        gap=int(first.first[0] - first.origin[0] - 1),
        known=tuple(layout.known),
        forecasts=tuple(layout.forecasts),
        holidays=settings.holidays,
        seasons=tuple(kinds.seasons(settings.season)),
        mean=settings.aims_at_the_mean,
        panel=settings.has_panel_network,
        shared=tuple(shared_regressors(settings, layout)),
        static=tuple(layout.static),
    )
    return Pool(setup, _Wall(schedule.axis) if clock.dated else None, settings.models, settings.has_default_pool)


class Feeder:
    """Outcomes reach the pool only with an issue, so that what it has seen never depends on how the input was cut."""

    def __init__(self, settings: PoolSettings, layout: Layout, schedule: Schedule) -> None:
        self.pool, self.axis = new_pool(settings, layout, schedule), schedule.axis
        self.gate = Gate(
            self.axis, seasons.for_setup(self.pool.setup), guarded=settings.guards and settings.rules[0].guards
        )
        self.former: Pool | None = None
        """The pool as it was before a change that is still on trial."""
        self.shares = any(isinstance(model, Expert) for model in settings.models.values())
        self.baselines = {name: Values() for name in layout.baselines}
        self.covariates = {name: Values() for name in layout.known if self.shares}
        self.taken = self.origin = -1
        """The last step whose outcome the pool has, and the last issue's origin."""

    def announce(self, steps: Ints, columns: dict[str, NDArray[np.generic]]) -> None:
        for name, values in (*self.baselines.items(), *self.covariates.items()):
            if name in columns and columns[name].dtype.kind == "f":
                given = np.isfinite(columns[name])
                values.put(steps[given], np.asarray(columns[name][given], dtype=float))
        setup = self.pool.setup
        if wanted := {
            name: columns[name] for name in (*setup.known, *setup.forecasts, *setup.static) if name in columns
        }:
            for pool in filter(None, (self.pool, self.former)):
                pool.announce(steps, wanted)

    def judge(self, outcomes: Values, last: int, event: Issue) -> None:
        """Give an event the verdicts on the outcomes up to a step. Only then can they reach the pool."""
        event.verdicts = self.gate.judge(*outcomes.between(self.gate.newest, last))

    def forecast(self, issues: Issues, targets: Ints, announcements: Sequence[Announcement], event: Issue) -> None:
        """Fill in what the experts and the baselines say about the issues' targets."""
        count, ends = issues.size.size, [0, *issues.size.cumsum().tolist()]
        news = [*(one.issues for one in announcements), issues.origin.searchsorted(self.gate.delays())]
        cuts = sorted({0, count}.union(*[indices.tolist() for indices in news]))
        event.status = np.empty(event.values.shape, np.uint8)
        event.baselines = np.empty((targets.size, len(self.baselines)))
        for start, stop in itertools.pairwise(cuts):
            for name, firsts, steps, cells in announcements:
                low, high = firsts.searchsorted([start, stop]).tolist()
                if low < high:
                    self.announce(steps[low:high], {name: cells[low:high]})
            part, rounds = issues.part(start, stop), slice(ends[start], ends[stop])
            steps, y = self._outcomes(int(part.origin[-1]))
            event.values[rounds], event.status[rounds] = self.pool.advance(steps, y, np.array(part[:3]).T.copy())
            if self.pool.lessons:
                event.lessons += zip(self.axis.times(part.origin).tolist(), self.pool.lessons, strict=True)
                self.pool.lessons = []
            event.prompts += self.pool.prompts
            self.pool.prompts = []
            for column, values in enumerate(self.baselines.values()):
                event.baselines[rounds, column] = values.at(targets[rounds])
            if self.shares:
                new = steps > self.taken
                question = Question.of(self.axis, part, targets[rounds], steps[new], y[new], self.covariates)
                event.questions.append(question)
            for values in (*self.baselines.values(), *self.covariates.values()):
                values.forget(int(part.origin[-1]))
            if steps.size:
                self.taken = max(self.taken, int(steps[-1]))
        self.origin = int(issues.origin[-1])
        event.errors = self.pool.errors

    def slow_experts(self, own: Iterable[str]) -> dict[str, float]:
        """Their shares of the pool's time. Times vary from run to run, so only the user's own are judged."""
        seconds = self.pool.seconds
        total = sum(seconds.values())
        slow = max(SLOW_SECONDS, total * min(0.5, 3 / len(seconds)))
        return {name: round(seconds[name] / total, 2) for name in own if seconds[name] > slow}

    def _outcomes(self, origin: int) -> tuple[Ints, Floats]:
        """The believed outcomes up to an origin. Those before a trial's start or end go to the pool at once."""
        for steps, y, turn in self.gate.release(origin):
            if turn:
                self.pool.advance(steps, y, np.empty((0, 3), np.int64))
            if turn is Turn.TRIAL:
                self.former = copy.deepcopy(self.pool)
            elif turn is Turn.REVERSED and self.former:
                self.pool, self.former = self.former, None
            elif turn:
                self.former = None
        return steps, y
